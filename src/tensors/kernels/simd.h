/* The vector loops under summary.h and difference.h, one set for each instruction set.
 *
 * Every set gives the counts and extremes that arithmetic in float64 does, and float64 sums that differ only by their
 * order. */
#ifndef SC_TENSORS_KERNELS_SIMD_H
#define SC_TENSORS_KERNELS_SIMD_H

#include "tensors/kernels/dtype.h"

enum {
    SC_SIMD_BLOCK = 1024, /* the most elements in one call; going over them again costs no memory traffic */
    SC_SIMD_LANES = 8,    /* a count must be a multiple of this */
};

/* Sums and extremes are of the finite elements. */
typedef struct {
    size_t nans, positive_infinities, negative_infinities, zeros;
    double minimum, maximum, sum, squares;
    double shifted_sum, shifted_squares; /* of the elements less `shift` */
} sc_simd_summary;

typedef struct {
    double rtol, atol;
    bool equal_nan;
} sc_simd_tolerance;

/* Sums and extremes are of the pairs that are finite on both sides. */
typedef struct {
    size_t finite_mismatches, nonfinite_pairs, nonfinite_mismatches;
    double max_abs, max_relative, sum_abs, error_squares, reference_squares, candidate_squares;
} sc_simd_difference;

/* Each takes only the dtypes that sc_simd_reads. */
typedef struct {
    const char *name; /* "avx512", "avx2" or "portable" */
    void (*widen)(sc_dtype dtype, const void *data, size_t count, double *out);
    sc_simd_summary (*summarise)(sc_dtype dtype, const void *data, size_t count, double shift);
    sc_simd_difference (*compare)(sc_dtype dtype, const void *reference, const void *candidate, size_t count,
                                  sc_simd_tolerance tolerance);
    /* A quicker `compare`, for float16 and bfloat16 only; may be NULL. False if it leaves the block to `compare`.
     * `known_relative` is the largest relative error so far; `max_relative` is right only where it is above that. */
    bool (*compare_halves)(sc_dtype dtype, const void *reference, const void *candidate, size_t count,
                           sc_simd_tolerance tolerance, double known_relative, sc_simd_difference *out);
} sc_simd;

static inline bool sc_simd_reads(sc_dtype dtype) {
    return dtype >= SC_DTYPE_FLOAT16;
}

/* NULL if there is no such set, or this processor cannot run it. */
const sc_simd *sc_simd_find(const char *name);

/* The widest that runs here, or the one that STEPSCOPE_SIMD names if that runs here. Chosen at the first call. */
const sc_simd *sc_simd_best(void);

/* For any dtype and count. Fills `out` up to a multiple of SC_SIMD_LANES with `padding`, and gives that multiple. */
size_t sc_simd_widen(const sc_simd *simd, sc_dtype dtype, const void *data, size_t count, double padding, double *out);

/* Private to the files that define and choose them. */
extern const sc_simd sc_simd_portable, sc_simd_avx2, sc_simd_avx512;
bool sc_simd_compare_halves(sc_dtype dtype, const void *reference, const void *candidate, size_t count,
                            sc_simd_tolerance tolerance, double known_relative, sc_simd_difference *out);

#endif
