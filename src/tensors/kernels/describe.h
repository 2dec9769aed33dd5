/* Tensors, summaries and differences as JSON and as text. Numbers keep every digit, and are null unless finite. */
#ifndef SC_TENSORS_KERNELS_DESCRIBE_H
#define SC_TENSORS_KERNELS_DESCRIBE_H

#include "base/fields.h"
#include "tensors/kernels/difference.h"
#include "tensors/kernels/summary.h"

void sc_describe_number(sc_json to, const char *key, double value);
void sc_describe_integers(sc_json to, const char *key, const int64_t *values, size_t count); /* null for NULL */

/* A count of elements that is not stored reads as SIZE_MAX. */
extern const sc_field sc_tensor_summary_fields[];

/* Adds each of those fields, after `prefix`. */
void sc_describe_summary(sc_json to, const char *prefix, const sc_tensor_summary *summary);

/* Adds rtol, atol, mismatch_count, mismatch_fraction, nonfinite_mismatch_count, max_abs_error, max_relative_error,
 * mean_abs_error, error_l2, relative_l2_error, reference_l2, candidate_l2, first_mismatch_index (coordinates in
 * `shaped`), reference_value and candidate_value. All are null for a NULL difference, the last three without a
 * mismatch, and the five errors if a NaN or an infinity is among the mismatches. */
void sc_describe_difference(sc_json to, const sc_tensor_difference *difference, const sc_tensor *shaped);

/* "[2, 3]" */
const char *sc_say_integers(sc_arena *arena, const int64_t *values, size_t count);

/* An array of at most SC_TENSOR_MAX_DIMENSIONS integers, or else NULL. */
int64_t *sc_read_dimensions(sc_arena *arena, yyjson_val *array);

#endif
