#include "tensors/kernels/simd.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512dq,fma,f16c")))

enum { LANES = 8 };
typedef double reals __attribute__((vector_size(LANES * sizeof(double))));

TARGET static inline reals load(sc_dtype dtype, const void *at) {
    switch (dtype) {
    case SC_DTYPE_FLOAT16:
        return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128(at)));
    case SC_DTYPE_BFLOAT16:
        return _mm512_cvtps_pd(_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(at)), 16)));
    case SC_DTYPE_FLOAT32:
        return _mm512_cvtps_pd(_mm256_loadu_ps(at));
    default:
        return _mm512_loadu_pd(at);
    }
}

TARGET static inline reals larger(reals a, reals b) {
    return _mm512_max_pd(a, b);
}

TARGET static inline reals smaller(reals a, reals b) {
    return _mm512_min_pd(a, b);
}

#include "tensors/kernels/simd_loops.h"

const sc_simd sc_simd_avx512 = {"avx512", widen, summarise, compare, sc_simd_compare_halves};
#endif
