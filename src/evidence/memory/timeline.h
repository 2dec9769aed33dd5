/* How each moment of a step would fill memory with another batch.
 *
 * The recorder logs every allocation and free of two steps. `memory_events` facts hold them in order, each for one
 * phase: an address, and the bytes that it gained. A `memory_timeline` fact follows each step, and names the log that
 * counts, with its `events`, of which `earlier_events` came before that step. It also lists numbers of elements:
 * `weights` of parameters, `batched` of what modules were given and autograd followed, and `paired` of square products
 * of two such tensors. With `is_opaque`, the last two are incomplete. */
#ifndef SC_EVIDENCE_MEMORY_TIMELINE_H
#define SC_EVIDENCE_MEMORY_TIMELINE_H

#include "evidence/process/process.h"

typedef enum {
    SC_BYTES_FIXED,
    SC_BYTES_BATCHED,
    SC_BYTES_PAIRED,   /* grow with the square of the batch */
    SC_BYTES_DOUBTFUL, /* fixed or batched */
    SC_BYTES_KINDS
} sc_bytes_kind;

typedef struct {
    sc_memory_phase phase;
    double bytes[SC_BYTES_KINDS];
} sc_memory_moment;

typedef struct {
    const char *unknown; /* why there are no moments */
    SC_VECTOR(sc_memory_moment) moments;
    sc_memory_moment between_steps;
} sc_memory_timeline;

/* `batch` is what the logged steps had. */
sc_memory_timeline sc_memory_timeline_load(sc_arena *arena, const sc_process *process, int64_t batch);

/* For `times` that batch. What is in doubt counts as whichever is more or, with `is_hopeful`, less. */
double sc_memory_moment_bytes(const sc_memory_moment *moment, double times, bool is_hopeful);

#endif
