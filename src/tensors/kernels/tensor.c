#include "tensors/kernels/tensor.h"

#include <string.h>

bool sc_tensor_is_valid(const sc_tensor *tensor) {
    if ((unsigned)tensor->dtype >= SC_DTYPE_COUNT || tensor->dimensions > SC_TENSOR_MAX_DIMENSIONS)
        return false;
    int64_t bytes = (int64_t)sc_dtypes[tensor->dtype].bytes;
    for (size_t i = 0; i < tensor->dimensions; i++) /* an empty tensor's strides must fit too */
        if (tensor->shape[i] < 0 || __builtin_mul_overflow(bytes, tensor->shape[i] ? tensor->shape[i] : 1, &bytes))
            return false;
    return bytes <= INT64_C(1) << 60;
}

size_t sc_tensor_count(const sc_tensor *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->dimensions; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

size_t sc_tensor_bytes(const sc_tensor *tensor) {
    return sc_tensor_count(tensor) * sc_dtypes[tensor->dtype].bytes;
}

bool sc_tensor_same_shape(const sc_tensor *a, const sc_tensor *b) {
    return a->dimensions == b->dimensions &&
           (!a->dimensions || memcmp(a->shape, b->shape, a->dimensions * sizeof *a->shape) == 0);
}

void sc_tensor_coordinates(const sc_tensor *tensor, size_t index, int64_t *out) {
    for (size_t i = tensor->dimensions; i--; index /= (size_t)tensor->shape[i])
        out[i] = (int64_t)(index % (size_t)tensor->shape[i]);
}

void sc_tensor_dense_strides(const sc_tensor *tensor, int64_t *out) {
    int64_t stride = 1;
    for (size_t i = tensor->dimensions; i--; stride *= tensor->shape[i] ? tensor->shape[i] : 1)
        out[i] = stride;
}
