#include "tensors/kernels/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* float32 keeps the tolerances of torch.allclose, and the 16-bit types take those of torch.testing.assert_close. An
 * 8-bit float may be one step off, except for the type that holds only powers of two. */
const sc_dtype_info sc_dtypes[SC_DTYPE_COUNT] = {
    [SC_DTYPE_BOOL] = {"bool", "BOOL", 1},
    [SC_DTYPE_UINT8] = {"uint8", "U8", 1},
    [SC_DTYPE_INT8] = {"int8", "I8", 1},
    [SC_DTYPE_UINT16] = {"uint16", "U16", 2},
    [SC_DTYPE_INT16] = {"int16", "I16", 2},
    [SC_DTYPE_UINT32] = {"uint32", "U32", 4},
    [SC_DTYPE_INT32] = {"int32", "I32", 4},
    [SC_DTYPE_UINT64] = {"uint64", "U64", 8},
    [SC_DTYPE_INT64] = {"int64", "I64", 8},
    [SC_DTYPE_FLOAT8_E4M3FN] = {"float8_e4m3fn", "F8_E4M3", 1, 0x1p-3, 0x1p-3, 0x1p-9},
    [SC_DTYPE_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", "F8_E4M3FNUZ", 1, 0x1p-3, 0x1p-3, 0x1p-10},
    [SC_DTYPE_FLOAT8_E5M2] = {"float8_e5m2", "F8_E5M2", 1, 0x1p-2, 0x1p-2, 0x1p-16},
    [SC_DTYPE_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", "F8_E5M2FNUZ", 1, 0x1p-2, 0x1p-2, 0x1p-17},
    [SC_DTYPE_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", "F8_E8M0", 1, 1, 0, 0},
    [SC_DTYPE_FLOAT16] = {"float16", "F16", 2, 0x1p-10, 1e-3, 1e-5},
    [SC_DTYPE_BFLOAT16] = {"bfloat16", "BF16", 2, 0x1p-7, 1.6e-2, 1e-5},
    [SC_DTYPE_FLOAT32] = {"float32", "F32", 4, 0x1p-23, 1e-5, 1e-8},
    [SC_DTYPE_FLOAT64] = {"float64", "F64", 8, 0x1p-52, 1e-7, 1e-8},
};

bool sc_dtype_find(const char *name, sc_dtype *out) {
    if (sc_starts_with(name, "torch."))
        name += strlen("torch.");
    for (sc_dtype dtype = 0; dtype < SC_DTYPE_COUNT; dtype++)
        if (sc_equal(sc_dtypes[dtype].name, name) || sc_equal(sc_dtypes[dtype].safetensors_name, name)) {
            *out = dtype;
            return true;
        }
    return false;
}

static inline double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The finite values of a float of `width` bits. */
static inline double small_float(unsigned bits, int width, int fraction_bits, int bias) {
    unsigned magnitude = bits & ((1U << (width - 1)) - 1), fraction = bits & ((1U << fraction_bits) - 1);
    int exponent = (int)(magnitude >> fraction_bits);
    double value = (exponent ? fraction | 1U << fraction_bits : fraction) *
                   power_of_two((exponent ? exponent : 1) - bias - fraction_bits);
    return value * (1 - 2 * (int)(bits >> (width - 1)));
}

static inline double from_float16(unsigned bits) {
    if ((bits & 0x7C00) != 0x7C00)
        return small_float(bits, 16, 10, 15);
    return bits & 0x3FF ? NAN : bits >> 15 ? -INFINITY : INFINITY;
}

static inline double from_bfloat16(uint32_t bits) {
    float value;
    bits <<= 16;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WIDEN(dtype, type, value)                                                                                      \
    case dtype:                                                                                                        \
        for (size_t i = 0; i < count; i++) {                                                                           \
            type x;                                                                                                    \
            memcpy(&x, (const char *)data + i * sizeof x, sizeof x);                                                   \
            out[i] = (double)(value);                                                                                  \
        }                                                                                                              \
        break
/* NOLINTEND(bugprone-macro-parentheses) */

void sc_dtype_widen(sc_dtype dtype, const void *data, size_t count, double *out) {
    switch (dtype) {
        WIDEN(SC_DTYPE_BOOL, uint8_t, x != 0);
        WIDEN(SC_DTYPE_UINT8, uint8_t, x);
        WIDEN(SC_DTYPE_INT8, int8_t, x);
        WIDEN(SC_DTYPE_UINT16, uint16_t, x);
        WIDEN(SC_DTYPE_INT16, int16_t, x);
        WIDEN(SC_DTYPE_UINT32, uint32_t, x);
        WIDEN(SC_DTYPE_INT32, int32_t, x);
        WIDEN(SC_DTYPE_UINT64, uint64_t, x);
        WIDEN(SC_DTYPE_INT64, int64_t, x);
        WIDEN(SC_DTYPE_FLOAT8_E4M3FN, uint8_t, (x & 0x7F) == 0x7F ? NAN : small_float(x, 8, 3, 7));
        WIDEN(SC_DTYPE_FLOAT8_E4M3FNUZ, uint8_t, x == 0x80 ? NAN : small_float(x, 8, 3, 8));
        WIDEN(SC_DTYPE_FLOAT8_E5M2, uint8_t, from_float16((unsigned)x << 8));
        WIDEN(SC_DTYPE_FLOAT8_E5M2FNUZ, uint8_t, x == 0x80 ? NAN : small_float(x, 8, 2, 16));
        WIDEN(SC_DTYPE_FLOAT8_E8M0FNU, uint8_t, x == 0xFF ? NAN : power_of_two(x - 127));
        WIDEN(SC_DTYPE_FLOAT16, uint16_t, from_float16(x));
        WIDEN(SC_DTYPE_BFLOAT16, uint16_t, from_bfloat16(x));
        WIDEN(SC_DTYPE_FLOAT32, float, x);
    default:
        WIDEN(SC_DTYPE_FLOAT64, double, x);
    }
}

sc_scalar sc_scalar_at(sc_dtype dtype, const void *data, size_t index) {
    sc_scalar scalar = {dtype};
    memcpy(scalar.bytes, (const char *)data + index * sc_dtypes[dtype].bytes, sc_dtypes[dtype].bytes);
    return scalar;
}

double sc_scalar_number(sc_scalar scalar) {
    double number;
    sc_dtype_widen(scalar.dtype, scalar.bytes, 1, &number);
    return number;
}

__int128 sc_scalar_integer(sc_scalar scalar) {
    uint64_t bits;
    memcpy(&bits, scalar.bytes, sizeof bits);
    if (scalar.dtype == SC_DTYPE_UINT64)
        return bits;
    return scalar.dtype == SC_DTYPE_INT64 ? (int64_t)bits : (int64_t)sc_scalar_number(scalar);
}

sc_scalar_text sc_scalar_say(sc_scalar scalar) {
    sc_scalar_text out;
    double number = sc_scalar_number(scalar);
    if (scalar.dtype == SC_DTYPE_BOOL)
        snprintf(out.text, sizeof out.text, "%s", number != 0 ? "true" : "false");
    else if (scalar.dtype == SC_DTYPE_UINT64)
        snprintf(out.text, sizeof out.text, "%" PRIu64, (uint64_t)sc_scalar_integer(scalar));
    else if (!sc_dtype_is_float(scalar.dtype))
        snprintf(out.text, sizeof out.text, "%" PRId64, (int64_t)sc_scalar_integer(scalar));
    else if (isnan(number))
        snprintf(out.text, sizeof out.text, "nan");
    else
        for (int digits = 6; digits <= 17; digits++) {
            snprintf(out.text, sizeof out.text, "%.*g", digits, number);
            if (scalar.dtype == SC_DTYPE_FLOAT64 ? strtod(out.text, NULL) == number
                                                 : scalar.dtype != SC_DTYPE_FLOAT32 || strtof(out.text, NULL) == number)
                break;
        }
    char *comma = strchr(out.text, ','); /* in some locales */
    if (comma)
        *comma = '.';
    return out;
}
