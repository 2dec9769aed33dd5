#include "tensors/kernels/difference.h"

#include <math.h>
#include <string.h>

sc_tensor_difference sc_tensor_difference_start(sc_dtype reference, sc_dtype candidate, sc_tolerance tolerance) {
    const sc_dtype_info *coarser =
        &sc_dtypes[sc_dtypes[reference].epsilon >= sc_dtypes[candidate].epsilon ? reference : candidate];
    bool has_tolerance = !tolerance.exact && (sc_dtype_is_float(reference) || sc_dtype_is_float(candidate));
    tolerance.rtol = !has_tolerance ? 0 : tolerance.rtol >= 0 ? tolerance.rtol : coarser->rtol;
    tolerance.atol = !has_tolerance ? 0 : tolerance.atol >= 0 ? tolerance.atol : coarser->atol;
    return (sc_tensor_difference){reference, candidate, tolerance, .simd = sc_simd_best()};
}

static bool compares_bits(const sc_tensor_difference *d) {
    return d->tolerance.exact && d->reference_dtype == d->candidate_dtype && sc_dtype_is_float(d->reference_dtype);
}

static bool are_integers(const sc_tensor_difference *d) {
    return !sc_dtype_is_float(d->reference_dtype) && !sc_dtype_is_float(d->candidate_dtype);
}

static bool passes(const sc_tensor_difference *d, sc_scalar reference, sc_scalar candidate) {
    if (are_integers(d))
        return sc_scalar_integer(reference) == sc_scalar_integer(candidate);
    double r = sc_scalar_number(reference), c = sc_scalar_number(candidate);
    if (d->tolerance.equal_nan && isnan(r) && isnan(c))
        return true;
    if (compares_bits(d))
        return memcmp(reference.bytes, candidate.bytes, sizeof reference.bytes) == 0;
    return r == c || (isfinite(r) && isfinite(c) && fabs(c - r) <= d->tolerance.atol + fabs(d->tolerance.rtol * r));
}

static inline __int128 integer_at(sc_dtype dtype, const void *data, size_t index) {
    uint64_t bits;
    if (sc_dtypes[dtype].bytes != sizeof bits)
        return sc_scalar_integer(sc_scalar_at(dtype, data, index));
    memcpy(&bits, (const char *)data + index * sizeof bits, sizeof bits);
    return dtype == SC_DTYPE_INT64 ? (__int128)(int64_t)bits : (__int128)bits;
}

/* A double cannot hold every 64-bit integer, so the errors that were found with doubles are replaced. */
static void redo_long_integers(const sc_tensor_difference *d, const void *reference, const void *candidate,
                               size_t count, sc_simd_difference *block) {
    *block = (sc_simd_difference){.reference_squares = block->reference_squares,
                                  .candidate_squares = block->candidate_squares};
    for (size_t i = 0; i < count; i++) {
        __int128 r = integer_at(d->reference_dtype, reference, i), c = integer_at(d->candidate_dtype, candidate, i);
        if (r == c)
            continue;
        double error = fabs((double)(c - r));
        block->finite_mismatches++;
        block->max_abs = fmax(block->max_abs, error);
        block->max_relative = fmax(block->max_relative, error / fabs((double)r));
        block->sum_abs += error;
        block->error_squares += error * error;
    }
}

static inline size_t count_unequal(const char *a, const char *b, size_t count, size_t width) {
    size_t unequal = 0;
    for (size_t i = 0; i < count; i++)
        unequal += memcmp(a + i * width, b + i * width, width) != 0;
    return unequal;
}

static void recount_by_bits(const sc_tensor_difference *d, const void *reference, const void *candidate, size_t count,
                            sc_simd_difference *block) {
    size_t width = sc_dtypes[d->reference_dtype].bytes;
    block->finite_mismatches = block->nonfinite_mismatches = 0;
    if (memcmp(reference, candidate, count * width) == 0)
        return;
    if (!block->nonfinite_pairs) {
        block->finite_mismatches = width == 1   ? count_unequal(reference, candidate, count, 1)
                                   : width == 2 ? count_unequal(reference, candidate, count, 2)
                                   : width == 4 ? count_unequal(reference, candidate, count, 4)
                                                : count_unequal(reference, candidate, count, 8);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        sc_scalar r = sc_scalar_at(d->reference_dtype, reference, i),
                  c = sc_scalar_at(d->candidate_dtype, candidate, i);
        if (passes(d, r, c))
            continue;
        bool finite = isfinite(sc_scalar_number(r)) && isfinite(sc_scalar_number(c));
        block->finite_mismatches += finite;
        block->nonfinite_mismatches += !finite;
    }
}

static sc_simd_difference compare_block(const sc_tensor_difference *d, const void *reference, const void *candidate,
                                        size_t count) {
    sc_simd_tolerance tolerance = {d->tolerance.rtol, d->tolerance.atol, d->tolerance.equal_nan};
    sc_simd_difference block;
    if (d->reference_dtype == d->candidate_dtype && sc_simd_reads(d->reference_dtype) && count % SC_SIMD_LANES == 0) {
        sc_dtype dtype = d->reference_dtype;
        if (sc_dtypes[dtype].bytes != 2 || !d->simd->compare_halves ||
            !d->simd->compare_halves(dtype, reference, candidate, count, tolerance, d->max_relative_error, &block))
            block = d->simd->compare(dtype, reference, candidate, count, tolerance);
    } else {
        double r[SC_SIMD_BLOCK], c[SC_SIMD_BLOCK];
        sc_simd_widen(d->simd, d->reference_dtype, reference, count, 0, r);
        size_t padded = sc_simd_widen(d->simd, d->candidate_dtype, candidate, count, 0, c);
        block = d->simd->compare(SC_DTYPE_FLOAT64, r, c, padded, tolerance);
    }
    if (are_integers(d) && block.reference_squares + block.candidate_squares >= 0x1p104)
        redo_long_integers(d, reference, candidate, count, &block);
    if (compares_bits(d))
        recount_by_bits(d, reference, candidate, count, &block);
    return block;
}

static void find_first(sc_tensor_difference *d, const void *reference, const void *candidate, size_t count) {
    for (size_t i = 0; i < count; i++) {
        d->first_mismatch = d->count + i;
        d->reference_value = sc_scalar_at(d->reference_dtype, reference, i);
        d->candidate_value = sc_scalar_at(d->candidate_dtype, candidate, i);
        if (!passes(d, d->reference_value, d->candidate_value))
            return;
    }
}

void sc_tensor_difference_add(sc_tensor_difference *d, const void *reference, const void *candidate, size_t count) {
    for (size_t at = 0; at < count; at += SC_SIMD_BLOCK) {
        size_t length = count - at < SC_SIMD_BLOCK ? count - at : SC_SIMD_BLOCK;
        const char *r = (const char *)reference + at * sc_dtypes[d->reference_dtype].bytes;
        const char *c = (const char *)candidate + at * sc_dtypes[d->candidate_dtype].bytes;
        sc_simd_difference block = compare_block(d, r, c, length);
        size_t mismatches = block.finite_mismatches + block.nonfinite_mismatches;
        if (mismatches && !d->mismatch_count)
            find_first(d, r, c, length);
        d->count += length;
        d->mismatch_count += mismatches;
        d->nonfinite_count += block.nonfinite_pairs;
        d->nonfinite_mismatch_count += block.nonfinite_mismatches;
        d->max_abs_error = block.max_abs > d->max_abs_error ? block.max_abs : d->max_abs_error;
        d->max_relative_error = block.max_relative > d->max_relative_error ? block.max_relative : d->max_relative_error;
        d->running.sum_abs += block.sum_abs;
        d->running.error_squares += block.error_squares;
        d->running.reference_squares += block.reference_squares;
        d->running.candidate_squares += block.candidate_squares;
    }
    size_t finite = d->count - d->nonfinite_count;
    d->mean_abs_error = finite ? d->running.sum_abs / (double)finite : 0;
    d->error_l2 = sqrt(d->running.error_squares);
    d->reference_l2 = sqrt(d->running.reference_squares);
    d->candidate_l2 = sqrt(d->running.candidate_squares);
    d->relative_l2_error = d->error_l2 == 0 ? 0 : isinf(d->reference_l2) ? NAN : d->error_l2 / d->reference_l2;
}

sc_tensor_difference sc_tensor_compare(const sc_tensor *reference, const sc_tensor *candidate, sc_tolerance tolerance) {
    sc_tensor_difference difference = sc_tensor_difference_start(reference->dtype, candidate->dtype, tolerance);
    sc_tensor_difference_add(&difference, reference->data, candidate->data, sc_tensor_count(reference));
    return difference;
}
