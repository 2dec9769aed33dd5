/* The loops of simd.h, written once on the compiler's vector types. Each instruction set's file includes this after it
 * has defined:
 *
 *     TARGET                 the attribute that allows its instructions
 *     LANES, reals           a vector of that many doubles
 *     load(dtype, at)        the next LANES elements, widened
 *     larger, smaller        each gives its second argument if the first is NaN
 *
 * A loop first runs as if everything were finite. A sum that is not finite shows that it was wrong, and the block,
 * which is now in the cache, is done again with masks. */
#include <math.h>
#include <string.h>

#include "tensors/kernels/simd.h"

#define LOOP TARGET static inline __attribute__((always_inline))

/* A comparison gives -1 in a lane where it holds, so subtracting masks counts. */
typedef int64_t masks __attribute__((vector_size(sizeof(reals))));

LOOP reals all(double value) {
    return value - (reals){0};
}

LOOP reals keep(masks where, reals x) {
    return (reals)(where & (masks)x);
}

LOOP reals magnitude(reals x) {
    return (reals)((masks)x & INT64_MAX);
}

LOOP masks is_nan(reals x) {
    return (masks)(x != x); // NOLINT(misc-redundant-expression)
}

LOOP masks is_finite(reals x) {
    return (masks)(magnitude(x) < all(INFINITY));
}

LOOP size_t lane_count(masks x) {
    int64_t count = 0;
    for (int i = 0; i < LANES; i++)
        count += x[i];
    return (size_t)count;
}

LOOP double lane_sum(reals x) {
    double sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += x[i];
    return sum;
}

LOOP double lane_maximum(reals x) {
    double maximum = x[0];
    for (int i = 1; i < LANES; i++)
        maximum = x[i] > maximum ? x[i] : maximum;
    return maximum;
}

/* The processor's own prefetcher stops at the end of each page. A prefetch never faults. */
LOOP reals load_at(sc_dtype dtype, const void *data, size_t index) {
    const char *at = (const char *)data + index * (dtype == SC_DTYPE_FLOAT64 ? 8 : dtype == SC_DTYPE_FLOAT32 ? 4 : 2);
    __builtin_prefetch((const void *)((uintptr_t)at + 2048));
    return load(dtype, at);
}

LOOP void widen_as(sc_dtype dtype, const void *data, size_t count, double *out) {
    for (size_t i = 0; i < count; i += LANES) {
        reals x = load_at(dtype, data, i);
        memcpy(out + i, &x, sizeof x);
    }
}

LOOP sc_simd_summary summary_loop(sc_dtype dtype, bool masked, const void *data, size_t count, double shift) {
    masks nans = {0}, above = {0}, below = {0}, zeros = {0};
    reals minimum = all(INFINITY), maximum = all(-INFINITY);
    reals sum = {0}, squares = {0}, shifted_sum = {0}, shifted_squares = {0};
    for (size_t i = 0; i < count; i += LANES) {
        reals x = load_at(dtype, data, i), shifted = x - shift, finite_or_nan = x;
        zeros -= (masks)(x == all(0));
        if (masked) {
            masks finite = is_finite(x);
            nans -= is_nan(x);
            above -= (masks)(x == all(INFINITY));
            below -= (masks)(x == all(-INFINITY));
            finite_or_nan = (reals)((masks)x | ~finite);
            x = keep(finite, x);
            shifted = keep(finite, shifted);
        }
        minimum = smaller(finite_or_nan, minimum);
        maximum = larger(finite_or_nan, maximum);
        sum += x;
        squares += x * x;
        shifted_sum += shifted;
        shifted_squares += shifted * shifted;
    }
    return (sc_simd_summary){
        .nans = lane_count(nans),
        .positive_infinities = lane_count(above),
        .negative_infinities = lane_count(below),
        .zeros = lane_count(zeros),
        .minimum = -lane_maximum(-minimum),
        .maximum = lane_maximum(maximum),
        .sum = lane_sum(sum),
        .squares = lane_sum(squares),
        .shifted_sum = lane_sum(shifted_sum),
        .shifted_squares = lane_sum(shifted_squares),
    };
}

LOOP sc_simd_summary summarise_as(sc_dtype dtype, const void *data, size_t count, double shift) {
    sc_simd_summary summary = summary_loop(dtype, false, data, count, shift);
    return isfinite(summary.squares) ? summary : summary_loop(dtype, true, data, count, shift);
}

LOOP sc_simd_difference difference_loop(sc_dtype dtype, bool masked, const void *reference, const void *candidate,
                                        size_t count, sc_simd_tolerance tolerance) {
    masks too_far = {0}, nonfinite = {0}, nonfinite_unequal = {0},
          excuse_nan = (masks){0} - (int64_t)tolerance.equal_nan;
    reals max_abs = {0}, max_relative = {0}, sum_abs = {0};
    reals error_squares = {0}, reference_squares = {0}, candidate_squares = {0};
    for (size_t i = 0; i < count; i += LANES) {
        reals r = load_at(dtype, reference, i), c = load_at(dtype, candidate, i);
        if (masked) {
            masks finite = is_finite(r) & is_finite(c);
            nonfinite -= ~finite;
            nonfinite_unequal -= ~(finite | (masks)(r == c) | (excuse_nan & is_nan(r) & is_nan(c)));
            r = keep(finite, r);
            c = keep(finite, c);
        }
        reals error = magnitude(c - r);
        /* With the magnitude taken last, no compiler can fuse this and round it otherwise than NumPy does. */
        too_far -= (masks)(error > tolerance.atol + magnitude(tolerance.rtol * r));
        max_abs = larger(error, max_abs);
        max_relative = larger(error / magnitude(r), max_relative);
        sum_abs += error;
        error_squares += error * error;
        reference_squares += r * r;
        candidate_squares += c * c;
    }
    return (sc_simd_difference){
        .finite_mismatches = lane_count(too_far),
        .nonfinite_pairs = lane_count(nonfinite),
        .nonfinite_mismatches = lane_count(nonfinite_unequal),
        .max_abs = lane_maximum(max_abs),
        .max_relative = lane_maximum(max_relative),
        .sum_abs = lane_sum(sum_abs),
        .error_squares = lane_sum(error_squares),
        .reference_squares = lane_sum(reference_squares),
        .candidate_squares = lane_sum(candidate_squares),
    };
}

LOOP sc_simd_difference compare_as(sc_dtype dtype, const void *reference, const void *candidate, size_t count,
                                   sc_simd_tolerance tolerance) {
    sc_simd_difference found = difference_loop(dtype, false, reference, candidate, count, tolerance);
    return isfinite(found.sum_abs) ? found : difference_loop(dtype, true, reference, candidate, count, tolerance);
}

/* Gives each dtype its own copy of the loop. */
#define BY_DTYPE(function, dtype, ...)                                                                                 \
    ((dtype) == SC_DTYPE_FLOAT32    ? function(SC_DTYPE_FLOAT32, __VA_ARGS__)                                          \
     : (dtype) == SC_DTYPE_BFLOAT16 ? function(SC_DTYPE_BFLOAT16, __VA_ARGS__)                                         \
     : (dtype) == SC_DTYPE_FLOAT16  ? function(SC_DTYPE_FLOAT16, __VA_ARGS__)                                          \
                                    : function(SC_DTYPE_FLOAT64, __VA_ARGS__))

TARGET static void widen(sc_dtype dtype, const void *data, size_t count, double *out) {
    BY_DTYPE(widen_as, dtype, data, count, out);
}

TARGET static sc_simd_summary summarise(sc_dtype dtype, const void *data, size_t count, double shift) {
    return BY_DTYPE(summarise_as, dtype, data, count, shift);
}

TARGET static sc_simd_difference compare(sc_dtype dtype, const void *reference, const void *candidate, size_t count,
                                         sc_simd_tolerance tolerance) {
    return BY_DTYPE(compare_as, dtype, reference, candidate, count, tolerance);
}
