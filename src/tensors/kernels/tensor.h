/* A view of a dense, row-major tensor in host memory. Nothing here allocates. */
#ifndef SC_TENSORS_KERNELS_TENSOR_H
#define SC_TENSORS_KERNELS_TENSOR_H

#include "tensors/kernels/dtype.h"

enum { SC_TENSOR_MAX_DIMENSIONS = 64 };

/* Everything is borrowed. */
typedef struct {
    sc_dtype dtype;
    size_t dimensions; /* 0 for a scalar */
    const int64_t *shape;
    const void *data; /* NULL if it is empty, or is not in memory */
} sc_tensor;

/* False for too many dimensions, a negative one, or more than 2^60 bytes. The rest take valid tensors only. */
bool sc_tensor_is_valid(const sc_tensor *tensor);

size_t sc_tensor_count(const sc_tensor *tensor);
size_t sc_tensor_bytes(const sc_tensor *tensor);
bool sc_tensor_same_shape(const sc_tensor *a, const sc_tensor *b);

/* Both write `dimensions` numbers: the coordinates of an element that exists, and strides in elements. */
void sc_tensor_coordinates(const sc_tensor *tensor, size_t index, int64_t *out);
void sc_tensor_dense_strides(const sc_tensor *tensor, int64_t *out);

#endif
