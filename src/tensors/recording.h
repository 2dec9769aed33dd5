/* Writes a run of tensor points: to a bundle, or, with a NULL `folder`, only to the JSON that the caller holds.
 *
 * No state is kept between calls. A run in memory is its manifest with the records added as `points`, together with the
 * bytes of each full observation, which the caller keeps under its `sha256`: see sc_tensor_run_open. */
#ifndef SC_TENSORS_RECORDING_H
#define SC_TENSORS_RECORDING_H

#include "base/json.h"
#include "tensors/kernels/tensor.h"

#define SC_TENSOR_SCHEMA "stepscope/tensor-run"

typedef struct {
    const char *name;       /* not empty; a repeat gets the next invocation index */
    sc_tensor tensor;       /* a dense copy of the source */
    const int64_t *strides; /* the source's, in elements; NULL if it was dense */
    const char *device;     /* the source's; NULL for "cpu" */
    bool summary_only;      /* keep its statistics and digest, but not its bytes */
} sc_tensor_input;

/* Adds whichever of these `manifest` lacks: schema, format_version, run_id (random), name, execution ("eager"), rank,
 * group_id, world_size, created_at, finished_at, complete (false), default_payload ("full"), provenance and
 * run_metadata. Then claims the folder, which must be missing or empty (else SC_ERR_USAGE), and writes it there. */
SC_MUST_USE sc_status sc_tensor_recording_open(sc_json manifest, const char *folder, sc_error *err);

/* `record` has `index`, which counts from 0, and a `label` that no earlier point has. Adds whichever of timestamp,
 * metadata and replay_index it lacks, and `observations`: for each input, its order, name, invocation_index, shape,
 * stride, dtype, source_device, nbytes, payload ("full" or "summary"), sha256 and summary.
 *
 * In a folder, it writes the full inputs to one safetensors file, named in the record's `file`, each under its
 * observation's `tensor_key`, and then appends the record. After a failure or a crash the bundle loads without it. */
SC_MUST_USE sc_status sc_tensor_recording_add(sc_json record, const sc_tensor_input *inputs, size_t count,
                                              const char *folder, sc_error *err);

/* Sets finished_at, complete and point_count in `manifest`, and writes it again. */
SC_MUST_USE sc_status sc_tensor_recording_finish(sc_json manifest, size_t point_count, bool complete,
                                                 const char *folder, sc_error *err);

#endif
