/* A step ends at the last optimizer step before the next batch. That is known only afterwards, but the device must be
 * synchronised, and a lockstep arm held, at that very point. So the first step is closed in hindsight, when a batch is
 * fetched or an optimizer steps again, and whichever optimizer stepped last becomes the closer: from then on its step
 * closes the training step at once.
 *
 * An optimizer that steps several times on each batch (a critic, say) is given that many turns, once two batches in a
 * row agree. More than MAX_STEPS_PER_BATCH means that the "batch" is a chunk which the script slices. */
#include "recorder/steps/cadence.h"

#include <stddef.h>

enum { MAX_STEPS_PER_BATCH = 8 };

static int find(const sc_cadence *cadence, const void *optimizer) {
    for (unsigned i = 0; i < cadence->count; i++)
        if (cadence->optimizers[i].identity == optimizer)
            return (int)i;
    return -1;
}

/* With more optimizers than slots, one that is not part of the open step gives up its own. */
static sc_optimizer_habit *take_slot(sc_cadence *cadence, const void *optimizer) {
    int known = find(cadence, optimizer);
    if (known >= 0)
        return &cadence->optimizers[known];
    sc_optimizer_habit *slot = cadence->count < SC_MAX_OPTIMIZERS ? &cadence->optimizers[cadence->count++] : NULL;
    for (unsigned i = 0; !slot && i < cadence->count; i++)
        if (!cadence->optimizers[i].in_step && &cadence->optimizers[i] != cadence->closer)
            slot = &cadence->optimizers[i];
    if (slot)
        *slot = (sc_optimizer_habit){.identity = optimizer};
    return slot;
}

static bool has_had_turns(const sc_optimizer_habit *habit) {
    return habit->in_step >= (habit->per_batch ? habit->per_batch : 1);
}

bool sc_cadence_is_repeat(const sc_cadence *cadence, const void *optimizer) {
    int known = find(cadence, optimizer);
    return known >= 0 && has_had_turns(&cadence->optimizers[known]);
}

bool sc_cadence_stepped(sc_cadence *cadence, const void *optimizer) {
    sc_optimizer_habit *habit = take_slot(cadence, optimizer);
    cadence->steps_in_batch++;
    if (!habit)
        return false;
    habit->in_step++;
    habit->in_batch++;
    cadence->last = habit;
    return habit == cadence->closer && has_had_turns(habit);
}

void sc_cadence_batch(sc_cadence *cadence) {
    if (cadence->steps_in_batch && cadence->seen_batch) {
        bool repeated = cadence->last == cadence->previous_last && cadence->steps_in_batch == cadence->previous_steps;
        bool adopt = (repeated || !cadence->learnt) && cadence->steps_in_batch <= MAX_STEPS_PER_BATCH;
        /* What the first batch's steps have left over would make its optimizer seem to repeat, in every batch. */
        bool has_leftovers = !cadence->learnt && cadence->closer;
        for (unsigned i = 0; adopt && i < cadence->count; i++) {
            cadence->optimizers[i].per_batch = cadence->optimizers[i].in_batch;
            if (has_leftovers)
                cadence->optimizers[i].in_step = 0;
        }
        if (adopt)
            cadence->closer = cadence->last;
        cadence->previous_last = cadence->last;
        cadence->previous_steps = cadence->steps_in_batch;
        cadence->learnt = true;
    }
    for (unsigned i = 0; i < cadence->count; i++)
        cadence->optimizers[i].in_batch = 0;
    cadence->steps_in_batch = 0;
    cadence->seen_batch = true;
}

void sc_cadence_closed(sc_cadence *cadence) {
    cadence->closer = cadence->last;
    for (unsigned i = 0; i < cadence->count; i++)
        cadence->optimizers[i].in_step = 0;
}

bool sc_cadence_is_learning(const sc_cadence *cadence) {
    return cadence->seen_batch && !cadence->learnt && cadence->steps_in_batch <= MAX_STEPS_PER_BATCH;
}
