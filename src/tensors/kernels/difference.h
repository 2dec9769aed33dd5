/* Two tensors compared element by element, in float64 and in one pass over memory.
 *
 * Nothing here allocates, locks or fails, so it may run in a CUDA host function. It needs about 30 KB of stack. */
#ifndef SC_TENSORS_KERNELS_DIFFERENCE_H
#define SC_TENSORS_KERNELS_DIFFERENCE_H

#include "tensors/kernels/simd.h"
#include "tensors/kernels/tensor.h"

/* A pair passes if it is equal, or is finite with |candidate - reference| <= atol + rtol * |reference|, or is NaN twice
 * with `equal_nan`. Where neither side is a float, it must be equal.
 *
 * `exact` compares bits instead, so -0 is not 0, and a NaN equals the same NaN, or any with `equal_nan`. If the dtypes
 * differ it compares values, with no tolerance. */
typedef struct {
    double rtol, atol; /* finite; a negative one stands for the default of the coarser dtype */
    bool equal_nan, exact;
} sc_tolerance;

#define SC_TOLERANCE_DEFAULT ((sc_tolerance){.rtol = -1, .atol = -1})

/* The figures are up to date at the start, and after each sc_tensor_difference_add. */
typedef struct {
    sc_dtype reference_dtype, candidate_dtype;
    sc_tolerance tolerance; /* as it is applied: never negative, and 0 where it plays no part */

    size_t count, mismatch_count;
    size_t nonfinite_count;          /* of pairs with a NaN or an infinity on either side */
    size_t nonfinite_mismatch_count; /* of those that are mismatches */
    /* These three are set once there is a mismatch. */
    size_t first_mismatch; /* the index, from the first element ever added; SIZE_MAX if made without the values */
    sc_scalar reference_value, candidate_value;

    /* Of the pairs that are finite on both sides; 0 if there is none. */
    double max_abs_error, mean_abs_error;
    double max_relative_error; /* |error / reference|, so infinite where a reference of 0 is missed */
    double error_l2, reference_l2, candidate_l2;
    double relative_l2_error; /* error_l2 / reference_l2; 0 without error, else infinite for a reference of zeros */

    const sc_simd *simd; /* may be replaced before anything is added */
    struct {
        double sum_abs, error_squares, reference_squares, candidate_squares;
    } running;
} sc_tensor_difference;

/* The dtypes may differ. */
sc_tensor_difference sc_tensor_difference_start(sc_dtype reference, sc_dtype candidate, sc_tolerance tolerance);

/* Takes the next `count` elements of each. */
void sc_tensor_difference_add(sc_tensor_difference *difference, const void *reference, const void *candidate,
                              size_t count);

/* Both must have the same number of elements. */
sc_tensor_difference sc_tensor_compare(const sc_tensor *reference, const sc_tensor *candidate, sc_tolerance tolerance);

#endif
