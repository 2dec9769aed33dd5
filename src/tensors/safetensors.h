/* The safetensors format: 8 bytes that give a header's length, the header in JSON, then each tensor's bytes. */
#ifndef SC_TENSORS_SAFETENSORS_H
#define SC_TENSORS_SAFETENSORS_H

#include "base/error.h"
#include "base/vector.h"
#include "tensors/kernels/tensor.h"

enum { SC_SAFETENSORS_MAX_HEADER_BYTES = 100000000 }; /* the format's own limit */

typedef struct {
    const char *name;
    sc_tensor tensor;
    /* The writer ignores these two. */
    uint64_t offset; /* of its data, from the start of the file */
    /* NULL, or the dtype in the file where `tensor` only stands in for it: "C64" is float32 with a last dimension of 2,
     * and any other that is not an sc_dtype is a row of uint8. */
    const char *stored_as;
} sc_safetensors_entry;

typedef struct {
    const char *origin;                      /* what messages call it */
    int fd;                                  /* closed with the arena */
    SC_VECTOR(sc_safetensors_entry) entries; /* in strcmp order */
} sc_safetensors;

/* Reads only the header, so each `tensor.data` is NULL. Tensors must fill the file, with no gap or overlap. */
SC_MUST_USE sc_status sc_safetensors_open(sc_arena *arena, const char *path, sc_safetensors *out, sc_error *err);

/* NULL if there is none. */
const sc_safetensors_entry *sc_safetensors_find(const sc_safetensors *file, const char *name);

/* Readers see the whole file or none. `metadata` has keys and values in turn, and may be NULL. Names must differ, and
 * none may be "__metadata__". No tensor's data is copied. */
SC_MUST_USE sc_status sc_safetensors_write(sc_arena *arena, const char *path, const sc_safetensors_entry *entries,
                                           size_t count, const sc_strings *metadata, sc_error *err);

#endif
