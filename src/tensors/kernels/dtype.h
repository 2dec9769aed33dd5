/* Element types, and single elements. Nothing here allocates, and data may have any alignment. */
#ifndef SC_TENSORS_KERNELS_DTYPE_H
#define SC_TENSORS_KERNELS_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The numbers are never stored. */
typedef enum {
    SC_DTYPE_BOOL,
    SC_DTYPE_UINT8,
    SC_DTYPE_INT8,
    SC_DTYPE_UINT16,
    SC_DTYPE_INT16,
    SC_DTYPE_UINT32,
    SC_DTYPE_INT32,
    SC_DTYPE_UINT64,
    SC_DTYPE_INT64,
    SC_DTYPE_FLOAT8_E4M3FN,
    SC_DTYPE_FLOAT8_E4M3FNUZ,
    SC_DTYPE_FLOAT8_E5M2,
    SC_DTYPE_FLOAT8_E5M2FNUZ,
    SC_DTYPE_FLOAT8_E8M0FNU,
    SC_DTYPE_FLOAT16,
    SC_DTYPE_BFLOAT16,
    SC_DTYPE_FLOAT32,
    SC_DTYPE_FLOAT64,
    SC_DTYPE_COUNT,
} sc_dtype;

typedef struct {
    const char *name;             /* PyTorch's and NumPy's: "bfloat16" */
    const char *safetensors_name; /* "BF16" */
    size_t bytes;
    double epsilon;    /* the gap between 1 and the next value; 0 for integers and bool */
    double rtol, atol; /* the default tolerances; 0 for integers and bool */
} sc_dtype_info;

extern const sc_dtype_info sc_dtypes[SC_DTYPE_COUNT];

static inline bool sc_dtype_is_float(sc_dtype dtype) {
    return dtype >= SC_DTYPE_FLOAT8_E4M3FN;
}

/* By either of its names, with or without "torch." before it. Accepts NULL. */
bool sc_dtype_find(const char *name, sc_dtype *out);

/* Exact, except for 64-bit integers beyond 2^53. */
void sc_dtype_widen(sc_dtype dtype, const void *data, size_t count, double *out);

/* A copy of one element. */
typedef struct {
    sc_dtype dtype;
    unsigned char bytes[8];
} sc_scalar;

typedef struct {
    char text[32];
} sc_scalar_text;

sc_scalar sc_scalar_at(sc_dtype dtype, const void *data, size_t index);
double sc_scalar_number(sc_scalar scalar);

/* With enough digits to tell it from its neighbours: "0.1", "-7", "true", "nan", "-inf". */
sc_scalar_text sc_scalar_say(sc_scalar scalar);

/* Exact. Only for integers and bool. */
__int128 sc_scalar_integer(sc_scalar scalar);

#endif
