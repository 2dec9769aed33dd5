/* Statistics of one tensor, in float64 and in one pass over memory.
 *
 * Nothing here allocates, locks or fails, so it may run in a CUDA host function. It needs about 12 KB of stack. */
#ifndef SC_TENSORS_KERNELS_SUMMARY_H
#define SC_TENSORS_KERNELS_SUMMARY_H

#include "tensors/kernels/simd.h"
#include "tensors/kernels/tensor.h"

/* Start with `{0}`. The figures are up to date after each sc_tensor_summary_add, even of no elements. */
typedef struct {
    size_t count, finite_count, nan_count, pos_inf_count, neg_inf_count, zero_count;
    /* Of the finite elements; NaN if there is none. The last three are not finite after an overflow. */
    double minimum, maximum, mean, std, l2_norm; /* std is the population form */

    const sc_simd *simd; /* NULL for sc_simd_best() */
    struct {
        double sum, squares, origin, mean, deviation_squares; /* the mean is measured from the origin */
    } running;
} sc_tensor_summary;

/* Takes the next `count` elements. */
void sc_tensor_summary_add(sc_tensor_summary *summary, sc_dtype dtype, const void *data, size_t count);

sc_tensor_summary sc_tensor_summarise(const sc_tensor *tensor);

/* The index of the first NaN or, unless `allow_infinity`, infinity; `count` if there is none. */
size_t sc_tensor_find_nonfinite(sc_dtype dtype, const void *data, size_t count, bool allow_infinity);

#endif
