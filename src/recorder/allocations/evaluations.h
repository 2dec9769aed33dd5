/* How high memory rises during evaluation, and how high at all other times.
 *
 * A stretch begins with a forward pass that does not train, or with a framework's evaluation loop, and ends when
 * training goes on. Until it is shown to be evaluation, it may be a frozen teacher's pass, and counts as training. */
#ifndef SC_RECORDER_ALLOCATIONS_EVALUATIONS_H
#define SC_RECORDER_ALLOCATIONS_EVALUATIONS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t bytes, high_bytes; /* now, and the most since the last level was taken */
    uint64_t serial;           /* of the latest allocation */
} sc_memory_level;

typedef struct {
    bool is_evaluation, has_gradients, has_failed;
    int64_t start_bytes, high_bytes;
    int64_t gradient_bytes;  /* among those at its start */
    int64_t pass_high_bytes; /* up to the end of its latest pass */
    int64_t batches, second_batch_bytes;
    int64_t gathered_bytes;             /* left by its batches, from the second on */
    uint64_t start_serial, last_serial; /* it made the allocations after the first, up to the second */
    uint32_t stack;
    unsigned loader; /* 0 if it used none */
} sc_memory_stretch;

/* Zeroed to begin. */
typedef struct {
    bool is_open;
    sc_memory_stretch open, highest; /* the second is the highest evaluation that has ended */
    int64_t other_high_bytes;
} sc_evaluations;

/* Every level must be given to one of these five. The first is for a moment in or just after a forward pass, the second
 * for any other, and the fourth for the start of each of the open stretch's batches. */
void sc_evaluations_pass(sc_evaluations *seen, sc_memory_level now);
void sc_evaluations_between(sc_evaluations *seen, sc_memory_level now);
void sc_evaluations_open(sc_evaluations *seen, sc_memory_level now, uint32_t stack, bool has_gradients);
void sc_evaluations_batch(sc_evaluations *seen, sc_memory_level now);
void sc_evaluations_close(sc_evaluations *seen, sc_memory_level now);

/* The evaluation that failed or else rose highest, which may be the open one; NULL if there was none. */
const sc_memory_stretch *sc_evaluations_worst(const sc_evaluations *seen);

#endif
