/* Pinned host memory that can be given up from anywhere.
 *
 * The last user of a block may be a host function or a graph's destructor, which must not call CUDA, or a garbage
 * collection in the middle of a capture, which freeing would spoil. So a block is only retired. Retired blocks are
 * used again, or freed by a sweep. */
#ifndef SC_RECORDER_PROBES_PINNED_H
#define SC_RECORDER_PROBES_PINNED_H

#include "platform/gpu/cuda_driver.h"

typedef struct sc_pinned {
    void *bytes;
    sc_cuda_address address; /* the same memory, as a kernel sees it */
    sc_cuda_event event;     /* NULL, or one that its user made; it stays with the block */
    size_t capacity;
    int device;
    struct sc_pinned *next;
} sc_pinned;

/* At least `length` bytes, which are zeroed. Allowed during capture. */
SC_MUST_USE sc_status sc_pinned_new(const sc_cuda *cuda, size_t length, sc_pinned **out, sc_error *err);

/* For a block that no queued work and no graph refers to. Makes no call to CUDA. Accepts NULL. */
void sc_pinned_retire(sc_pinned *block);

/* Frees the retired blocks. It may wait for the device, so never during capture. */
void sc_pinned_sweep(void);

#endif
