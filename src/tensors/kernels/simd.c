#include "tensors/kernels/simd.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/text.h"

enum { BYTE_CODES = 256 };

const sc_simd *sc_simd_find(const char *name) {
#ifdef __x86_64__
    /* These also ask whether the system saves the wide registers. Every processor with AVX2 has F16C. */
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (sc_equal(name, sc_simd_avx2.name) && has_avx2)
        return &sc_simd_avx2;
    if (sc_equal(name, sc_simd_avx512.name) && has_avx2 && __builtin_cpu_supports("avx512f") &&
        __builtin_cpu_supports("avx512dq"))
        return &sc_simd_avx512;
#endif
    return sc_equal(name, sc_simd_portable.name) ? &sc_simd_portable : NULL;
}

const sc_simd *sc_simd_best(void) {
    static _Atomic(const sc_simd *) chosen;
    const sc_simd *best = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (best)
        return best;
    const char *const wanted[] = {getenv("STEPSCOPE_SIMD"), "avx512", "avx2"};
    for (size_t i = 0; i < SC_COUNT(wanted) && !best; i++)
        best = sc_simd_find(wanted[i]);
    best = best ? best : &sc_simd_portable;
    atomic_store_explicit(&chosen, best, memory_order_relaxed);
    return best;
}

/* Decoding each of the 256 codes once is quicker than decoding a whole block. */
static void widen_by_table(sc_dtype dtype, const unsigned char *data, size_t count, double *out) {
    unsigned char codes[BYTE_CODES];
    double values[BYTE_CODES];
    for (size_t i = 0; i < BYTE_CODES; i++)
        codes[i] = (unsigned char)i;
    sc_dtype_widen(dtype, codes, BYTE_CODES, values);
    for (size_t i = 0; i < count; i++)
        out[i] = values[data[i]];
}

size_t sc_simd_widen(const sc_simd *simd, sc_dtype dtype, const void *data, size_t count, double padding, double *out) {
    size_t done = sc_simd_reads(dtype) ? count - count % SC_SIMD_LANES : 0;
    if (done)
        simd->widen(dtype, data, done, out);
    else if (sc_dtype_is_float(dtype) && count > BYTE_CODES)
        widen_by_table(dtype, data, done = count, out);
    sc_dtype_widen(dtype, (const char *)data + done * sc_dtypes[dtype].bytes, count - done, out + done);
    for (; count % SC_SIMD_LANES; count++)
        out[count] = padding;
    return count;
}
