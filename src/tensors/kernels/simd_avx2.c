#include "tensors/kernels/simd.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma,f16c")))

enum { LANES = 4 };
typedef double reals __attribute__((vector_size(LANES * sizeof(double))));

TARGET static inline reals load(sc_dtype dtype, const void *at) {
    switch (dtype) {
    case SC_DTYPE_FLOAT16:
        return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64(at)));
    case SC_DTYPE_BFLOAT16:
        return _mm256_cvtps_pd(_mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64(at))));
    case SC_DTYPE_FLOAT32:
        return _mm256_cvtps_pd(_mm_loadu_ps(at));
    default:
        return _mm256_loadu_pd(at);
    }
}

TARGET static inline reals larger(reals a, reals b) {
    return _mm256_max_pd(a, b);
}

TARGET static inline reals smaller(reals a, reals b) {
    return _mm256_min_pd(a, b);
}

#include "tensors/kernels/simd_loops.h"

const sc_simd sc_simd_avx2 = {"avx2", widen, summarise, compare, sc_simd_compare_halves};
#endif
