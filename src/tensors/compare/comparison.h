/* The rules that decide whether two points match. */
#ifndef SC_TENSORS_COMPARE_COMPARISON_H
#define SC_TENSORS_COMPARE_COMPARISON_H

#include "base/observer.h"
#include "tensors/kernels/difference.h"
#include "tensors/point.h"

/* Of several, the largest holds. */
typedef enum { SC_TENSORS_MATCH, SC_TENSORS_INCONCLUSIVE, SC_TENSORS_MISMATCH } sc_agreement;

typedef struct {
    sc_tolerance tolerance;
    bool promote_dtypes, ignore_layout;
} sc_tensor_rules;

typedef struct {
    const sc_tensor_observation *reference, *candidate; /* one may be NULL */
    sc_agreement status;
    const char *kind, *reason;
    const char *advice;   /* the way around what kept the values from matching or from being compared, or NULL */
    bool differs_in_form; /* in shape, strides or dtype */
    const sc_tensor_difference *difference; /* NULL where the values could not be compared */
} sc_observation_result;

typedef struct {
    const sc_tensor_point *reference, *candidate;
    SC_VECTOR(sc_observation_result) observations; /* in the reference's order, then the candidate's own */
    sc_strings warnings;
} sc_point_result;

/* Memory does not grow with the size of the tensors. A payload that is damaged is an error. */
SC_MUST_USE sc_status sc_tensor_compare_points(sc_arena *arena, const sc_tensor_point *reference,
                                               const sc_tensor_point *candidate, const sc_tensor_rules *rules,
                                               const sc_observer *observer, sc_point_result *out, sc_error *err);

#endif
