/* A run of tensor points, opened to be read: our bundle, torch-cudagraph-debug's, one that is only in memory, or a
 * safetensors checkpoint as a run of one point. Opening checks every record, and reads no tensor. */
#ifndef SC_TENSORS_RUN_H
#define SC_TENSORS_RUN_H

#include "bundle/bundle.h"
#include "tensors/safetensors.h"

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
    const char *name;
    int64_t invocation_index;
    sc_tensor tensor;       /* its data is set only for a run in memory */
    const int64_t *strides; /* NULL in a checkpoint */
    const char *sha256;     /* NULL in a checkpoint */
    bool has_payload;
    yyjson_val *record; /* as in recording.h; a checkpoint's has no stride, sha256 or summary */
    /* Only in a checkpoint. */
    const sc_safetensors *file;
    const sc_safetensors_entry *entry;
} sc_tensor_observation;

typedef struct {
    const sc_bundle *bundle;
    const char *label;
    yyjson_val *record;
    SC_VECTOR(sc_tensor_observation) observations; /* in call order; a checkpoint's by name, with 2 before 10 */
    const sc_tensor_observation **by_key;
} sc_tensor_point;

typedef struct {
    const sc_bundle *bundle;
    sc_tensor_point *points; /* as many as the bundle has */
    size_t count;
    bool is_checkpoint;
} sc_tensor_run;

/* `source` is a path: a bundle, a safetensors file, or a folder of such files that are one checkpoint's shards. Or it
 * is an object with a `manifest` that lists any unbroken range of its `points`, and perhaps a `folder`. Without a
 * folder, payloads come from `memory`, which may be NULL and must outlive the run. */
SC_MUST_USE sc_status sc_tensor_run_open(sc_arena *arena, yyjson_val *source, const sc_tensor_memory *memory,
                                         sc_tensor_run *out, sc_error *err);
SC_MUST_USE sc_status sc_tensor_run_from_bundle(sc_arena *arena, const sc_bundle *bundle,
                                                const sc_tensor_memory *memory, sc_tensor_run *out, sc_error *err);

/* Adds source, name, run_id, rank, execution and complete. */
void sc_tensor_run_describe(sc_json to, const sc_tensor_run *run);

/* "name" for the first invocation, and "name[2]" for the third. */
const char *sc_tensor_observation_say(sc_arena *arena, const sc_tensor_observation *observation);

/* NULL if there is none. */
const sc_tensor_observation *sc_tensor_point_find(const sc_tensor_point *point, const char *name,
                                                  int64_t invocation_index);

/* Copies the values to `into`, which has room for sc_tensor_bytes(), and checks their size and digest. SC_ERR_USAGE if
 * only a summary was kept. */
SC_MUST_USE sc_status sc_tensor_point_read(const sc_tensor_point *point, const sc_tensor_observation *observation,
                                           void *into, sc_error *err);

#endif
