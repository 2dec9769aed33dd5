/* Decides which optimizer step ends a training step. */
#ifndef SC_RECORDER_STEPS_CADENCE_H
#define SC_RECORDER_STEPS_CADENCE_H

#include <stdbool.h>
#include <stdint.h>

enum { SC_MAX_OPTIMIZERS = 16 };

typedef struct {
    const void *identity;
    uint32_t in_step, in_batch; /* its steps in the open training step, and since the last batch */
    uint32_t per_batch;         /* learnt; 0 means 1 */
} sc_optimizer_habit;

/* Zeroed to begin. */
typedef struct {
    sc_optimizer_habit optimizers[SC_MAX_OPTIMIZERS];
    unsigned count;
    sc_optimizer_habit *last, *closer;
    const sc_optimizer_habit *previous_last; /* of the batch before */
    uint32_t previous_steps, steps_in_batch;
    bool seen_batch, learnt;
} sc_cadence;

/* Before an optimizer steps: true if it has had its turns, so the open training step ended with the last one to step.
 */
bool sc_cadence_is_repeat(const sc_cadence *cadence, const void *optimizer);

/* After it has stepped: true if that ends the training step. */
bool sc_cadence_stepped(sc_cadence *cadence, const void *optimizer);

/* A loader is asked for a batch. */
void sc_cadence_batch(sc_cadence *cadence);

/* The training step has been closed, for whatever reason. */
void sc_cadence_closed(sc_cadence *cadence);

/* Whether the first batch is still being stepped on, so that how many steps a batch takes is not yet known. */
bool sc_cadence_is_learning(const sc_cadence *cadence);

#endif
