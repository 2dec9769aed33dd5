/* The tensors of one point, as their records describe them. Their values are read through stream.h. */
#ifndef SC_TENSORS_POINT_H
#define SC_TENSORS_POINT_H

#include "bundle/bundle.h"
#include "tensors/kernels/summary.h"
#include "tensors/safetensors.h"

typedef struct {
    const char *name;
    int64_t invocation_index;
    sc_tensor tensor;       /* its data is set only for a run in memory */
    const char *dtype;      /* as it is stored, which in a checkpoint may be one that `tensor` only stands in for */
    const char *payload;    /* "full" or "summary" */
    const int64_t *strides; /* NULL in a checkpoint */
    const char *sha256;     /* NULL in a checkpoint */
    bool has_payload, has_summary;
    sc_tensor_summary summary;
    yyjson_val *record; /* as in recording.h; NULL in a checkpoint */
    /* Where the values are: in our bundle, in torch-cudagraph-debug's, or in a checkpoint. */
    const char *tensor_key, *blob_file;
    const sc_safetensors *file;
    const sc_safetensors_entry *entry;
} sc_tensor_observation;

typedef struct {
    const sc_bundle *bundle;
    const char *label;
    int64_t index;
    yyjson_val *replay_index;
    const char *file;       /* of its values, in our bundle */
    sc_strings overwritten; /* the names that an eager probe saw more than once */
    sc_strings warnings;
    SC_VECTOR(sc_tensor_observation) observations; /* in call order; a checkpoint's by name, with 2 before 10 */
    const sc_tensor_observation **by_key;
} sc_tensor_point;

/* Sets `by_key`. Two observations with one key are an error. */
SC_MUST_USE sc_status sc_tensor_point_index(sc_arena *arena, sc_tensor_point *point, sc_error *err);

/* NULL if there is none. */
const sc_tensor_observation *sc_tensor_point_find(const sc_tensor_point *point, const char *name,
                                                  int64_t invocation_index);

/* "name" for the first invocation, and "name[2]" for the third. */
const char *sc_tensor_observation_say(sc_arena *arena, const sc_tensor_observation *observation);

/* Its record, or as much of one as a checkpoint has. Null for NULL. */
void sc_tensor_observation_add_json(sc_json to, const char *key, const sc_tensor_observation *observation);

#endif
