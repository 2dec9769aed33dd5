/* 128-bit vectors, which the compiler turns into NEON on AArch64, SSE2 on x86-64, and scalar code at worst. */
#include <string.h>

#include "tensors/kernels/simd.h"

#define TARGET

enum { LANES = 2 };
typedef double reals __attribute__((vector_size(LANES * sizeof(double))));
typedef int64_t longs __attribute__((vector_size(LANES * sizeof(int64_t))));
typedef float floats __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));

static inline reals choose(longs where, reals a, reals b) {
    return (reals)((where & (longs)a) | (~where & (longs)b));
}

/* Moves the fields to where a double has them. A subnormal is read as 1.fraction, and the 1 is then taken off. */
static inline reals from_float16(longs half) {
    reals size = (reals)(((half & 0x7FFF) << 42) + ((int64_t)(1023 - 15) << 52));
    size = choose((longs)(size < 0x1p-14), 2 * size - 0x1p-14, size);
    longs all_ones_exponent = (longs)(size >= 0x1p16) & ((int64_t)0x7FF << 52);
    return (reals)((longs)size | all_ones_exponent | (half & 0x8000) << 48);
}

static inline reals load(sc_dtype dtype, const void *at) {
    reals wide;
    floats narrow;
    uint16_t halves[LANES];
    if (dtype == SC_DTYPE_FLOAT64) {
        memcpy(&wide, at, sizeof wide);
        return wide;
    }
    if (dtype == SC_DTYPE_FLOAT32) {
        memcpy(&narrow, at, sizeof narrow);
        return __builtin_convertvector(narrow, reals);
    }
    memcpy(halves, at, sizeof halves);
    if (dtype == SC_DTYPE_BFLOAT16)
        return __builtin_convertvector((floats)((words){halves[0], halves[1]} << 16), reals);
    return from_float16((longs){halves[0], halves[1]});
}

static inline reals larger(reals a, reals b) {
    return choose((longs)(a > b), a, b);
}

static inline reals smaller(reals a, reals b) {
    return choose((longs)(a < b), a, b);
}

#include "tensors/kernels/simd_loops.h"

const sc_simd sc_simd_portable = {"portable", widen, summarise, compare};
