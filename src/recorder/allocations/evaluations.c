#include "recorder/allocations/evaluations.h"

#include <stddef.h>

/* After its last pass, an evaluation may work out a loss or join its outputs. What rises higher than this many times
 * its passes did is something else, such as a copy of the weights. */
enum { MOST_RISE_AFTER_PASSES = 3 };

static void raise_to(int64_t *high_bytes, int64_t bytes) {
    *high_bytes = bytes > *high_bytes ? bytes : *high_bytes;
}

void sc_evaluations_pass(sc_evaluations *seen, sc_memory_level now) {
    raise_to(seen->is_open ? &seen->open.high_bytes : &seen->other_high_bytes, now.high_bytes);
    seen->open.pass_high_bytes = seen->open.high_bytes;
    seen->open.last_serial = now.serial;
}

void sc_evaluations_between(sc_evaluations *seen, sc_memory_level now) {
    sc_memory_stretch *open = &seen->open;
    int64_t rise_bytes = now.high_bytes - open->start_bytes;
    bool is_own = seen->is_open && rise_bytes <= MOST_RISE_AFTER_PASSES * (open->pass_high_bytes - open->start_bytes);
    raise_to(is_own ? &open->high_bytes : &seen->other_high_bytes, now.high_bytes);
    open->last_serial = is_own ? now.serial : open->last_serial;
}

void sc_evaluations_open(sc_evaluations *seen, sc_memory_level now, uint32_t stack, bool has_gradients) {
    sc_evaluations_close(seen, now);
    seen->is_open = true;
    seen->open = (sc_memory_stretch){.has_gradients = has_gradients,
                                     .start_bytes = now.bytes,
                                     .high_bytes = now.bytes,
                                     .pass_high_bytes = now.bytes,
                                     .start_serial = now.serial,
                                     .last_serial = now.serial,
                                     .stack = stack};
}

/* A loop's variables keep one batch's results until the next is done, so only growth after that is gathering. */
void sc_evaluations_batch(sc_evaluations *seen, sc_memory_level now) {
    sc_memory_stretch *open = &seen->open;
    sc_evaluations_pass(seen, now);
    if (++open->batches == 2)
        open->second_batch_bytes = now.bytes;
    else if (open->batches > 2)
        raise_to(&open->gathered_bytes, now.bytes - open->second_batch_bytes);
}

void sc_evaluations_close(sc_evaluations *seen, sc_memory_level now) {
    const sc_memory_stretch *open = &seen->open;
    sc_evaluations_between(seen, now);
    if (seen->is_open && !open->is_evaluation)
        raise_to(&seen->other_high_bytes, open->high_bytes);
    if (sc_evaluations_worst(seen) == open)
        seen->highest = *open;
    seen->is_open = false;
}

const sc_memory_stretch *sc_evaluations_worst(const sc_evaluations *seen) {
    const sc_memory_stretch *open = &seen->open;
    if (seen->is_open && open->is_evaluation && (open->has_failed || open->high_bytes > seen->highest.high_bytes))
        return open;
    return seen->highest.is_evaluation ? &seen->highest : NULL;
}
