/* A run of tensor points, opened to be read: our bundle, torch-cudagraph-debug's, one that is only in memory, or a
 * safetensors checkpoint as a run of one point. Opening checks every record, and reads no tensor. */
#ifndef SC_TENSORS_RUN_H
#define SC_TENSORS_RUN_H

#include "tensors/point.h"

/* The bytes of a full observation that is in no folder. They are trusted to have that digest. */
typedef struct {
    const char *sha256;
    const void *data;
    size_t bytes;
} sc_tensor_held;

/* Sort it with sc_tensor_memory_sort before it is used. A digest may repeat. */
typedef SC_VECTOR(sc_tensor_held) sc_tensor_memory;

void sc_tensor_memory_sort(sc_tensor_memory *memory);

typedef struct {
    const sc_bundle *bundle;
    sc_tensor_point *points; /* as many as the bundle has */
    size_t count;
    bool is_checkpoint;
} sc_tensor_run;

/* A path may also be a safetensors file, or a folder of such files that are one checkpoint's shards. Without a folder,
 * payloads come from `memory`, which may be NULL and must outlive the run. */
SC_MUST_USE sc_status sc_tensor_run_open(sc_arena *arena, const sc_bundle_source *source,
                                         const sc_tensor_memory *memory, sc_tensor_run *out, sc_error *err);
SC_MUST_USE sc_status sc_tensor_run_from_bundle(sc_arena *arena, const sc_bundle *bundle,
                                                const sc_tensor_memory *memory, sc_tensor_run *out, sc_error *err);

#endif
