/* A safetensors checkpoint, as a run of one point. */
#ifndef SC_TENSORS_CHECKPOINT_H
#define SC_TENSORS_CHECKPOINT_H

#include "tensors/point.h"

/* `path` is a file, or a folder of shards: those that its index names, or else every safetensors file in it. The files
 * stay open with the arena, so a checkpoint that is replaced meanwhile is still read as it was. */
SC_MUST_USE sc_status sc_checkpoint_open(sc_arena *arena, const char *path, sc_tensor_point *out, sc_error *err);

#endif
