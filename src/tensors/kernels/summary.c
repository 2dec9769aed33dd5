#include "tensors/kernels/summary.h"

#include <math.h>

/* Squares of a block's elements less one of them lose at most three digits, however far from zero the data lie. */
static double first_finite(sc_dtype dtype, const void *data, size_t count) {
    for (size_t at = 0; at < count; at += SC_SIMD_LANES) {
        double values[SC_SIMD_LANES];
        sc_dtype_widen(dtype, (const char *)data + at * sc_dtypes[dtype].bytes, SC_SIMD_LANES, values);
        for (size_t i = 0; i < SC_SIMD_LANES; i++)
            if (isfinite(values[i]))
                return values[i];
    }
    return 0;
}

static sc_simd_summary summarise_block(const sc_simd *simd, sc_dtype dtype, const void *data, size_t count,
                                       double *shift) {
    double wide[SC_SIMD_BLOCK];
    size_t padded = count;
    if (!sc_simd_reads(dtype) || count % SC_SIMD_LANES) {
        padded = sc_simd_widen(simd, dtype, data, count, NAN, wide);
        dtype = SC_DTYPE_FLOAT64;
        data = wide;
    }
    *shift = first_finite(dtype, data, padded);
    sc_simd_summary block = simd->summarise(dtype, data, padded, *shift);
    block.nans -= padded - count;
    return block;
}

/* The pairwise update of Chan, Golub and LeVeque. */
static void merge(sc_tensor_summary *summary, const sc_simd_summary *block, size_t count, double shift) {
    size_t finite = count - block->nans - block->positive_infinities - block->negative_infinities;
    size_t before = summary->finite_count;
    summary->count += count;
    summary->finite_count += finite;
    summary->nan_count += block->nans;
    summary->pos_inf_count += block->positive_infinities;
    summary->neg_inf_count += block->negative_infinities;
    summary->zero_count += block->zeros;
    if (!finite)
        return;
    summary->minimum = before && summary->minimum < block->minimum ? summary->minimum : block->minimum;
    summary->maximum = before && summary->maximum > block->maximum ? summary->maximum : block->maximum;
    if (!before)
        summary->running.origin = shift;
    double shifted_mean = block->shifted_sum / (double)finite, share = (double)finite / (double)(before + finite);
    double gap = (shift - summary->running.origin) + shifted_mean - summary->running.mean;
    summary->running.sum += block->sum;
    summary->running.squares += block->squares;
    summary->running.mean += gap * share;
    summary->running.deviation_squares +=
        (block->shifted_squares - block->shifted_sum * shifted_mean) + (double)before * share * gap * gap;
}

void sc_tensor_summary_add(sc_tensor_summary *summary, sc_dtype dtype, const void *data, size_t count) {
    const sc_simd *simd = summary->simd ? summary->simd : sc_simd_best();
    for (size_t at = 0; at < count; at += SC_SIMD_BLOCK) {
        size_t length = count - at < SC_SIMD_BLOCK ? count - at : SC_SIMD_BLOCK;
        double shift;
        sc_simd_summary block =
            summarise_block(simd, dtype, (const char *)data + at * sc_dtypes[dtype].bytes, length, &shift);
        merge(summary, &block, length, shift);
    }
    if (!summary->finite_count) {
        summary->minimum = summary->maximum = summary->mean = summary->std = summary->l2_norm = NAN;
        return;
    }
    double variance = summary->running.deviation_squares / (double)summary->finite_count;
    summary->mean = summary->running.sum / (double)summary->finite_count;
    summary->std = variance < 0 && isfinite(variance) ? 0 : sqrt(variance);
    summary->l2_norm = sqrt(summary->running.squares);
}

sc_tensor_summary sc_tensor_summarise(const sc_tensor *tensor) {
    sc_tensor_summary summary = {0};
    sc_tensor_summary_add(&summary, tensor->dtype, tensor->data, sc_tensor_count(tensor));
    return summary;
}

size_t sc_tensor_find_nonfinite(sc_dtype dtype, const void *data, size_t count, bool allow_infinity) {
    for (size_t at = 0; at < count && sc_dtype_is_float(dtype); at += SC_SIMD_BLOCK) {
        size_t length = count - at < SC_SIMD_BLOCK ? count - at : SC_SIMD_BLOCK;
        double shift;
        sc_simd_summary block =
            summarise_block(sc_simd_best(), dtype, (const char *)data + at * sc_dtypes[dtype].bytes, length, &shift);
        if (!block.nans && (allow_infinity || !(block.positive_infinities + block.negative_infinities)))
            continue;
        for (size_t i = at; i < at + length; i++) {
            double value = sc_scalar_number(sc_scalar_at(dtype, data, i));
            if (allow_infinity ? isnan(value) : !isfinite(value))
                return i;
        }
    }
    return count;
}
