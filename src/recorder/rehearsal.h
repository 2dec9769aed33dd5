/* `check` in the training process: writes its acts, and decides which steps to watch closely, where an epoch ends, and
 * when enough has been seen. Callers hold the recorder's lock.
 *
 * Ranks must end their epochs together, so that depends on counts alone, and never on a clock. */
#ifndef SC_RECORDER_REHEARSAL_H
#define SC_RECORDER_REHEARSAL_H

#include <stddef.h>

#include "capture/course.h"

/* Fills in its time, its step and a call's purpose. A long tail goes into several records, each with whole items of
 * `item_bytes`. */
void sc_rehearsal_write(sc_act_record *act, const void *tail, size_t tail_bytes, size_t item_bytes);

const sc_course *sc_rehearsal_course(void);

/* The step under way, from 1. */
uint32_t sc_rehearsal_step(void);

/* Whether parameters, modes and inputs are worth their cost just now: in the first updates, in a few after each
 * evaluation and each start of an epoch, and ever more rarely otherwise. */
bool sc_rehearsal_watches(void);
void sc_rehearsal_watch_next(void);

/* Whether each operator's result is still looked at. That ends half-way through the budget, so that a script which
 * counts steps gets further. */
bool sc_rehearsal_scans(void);

/* The batches that an epoch should have: a multiple of `accumulated`, or 0 if epochs are left whole. */
uint32_t sc_rehearsal_epoch_batches(uint32_t accumulated);

/* Whether the loader's epoch should end here. In training, that waits for the end of its second update. */
bool sc_rehearsal_epoch_is_over(uint32_t loader);

/* Nothing more can be learnt, as when the weights are NaN. */
void sc_rehearsal_end(void);

#endif
