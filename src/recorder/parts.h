/* What recorder.c and updates.c share. */
#ifndef SC_RECORDER_PARTS_H
#define SC_RECORDER_PARTS_H

#include "recorder/trainer.h"

extern sc_trainer sc_recorder_trainer;

void sc_recorder_begin_training(void);

/* For the child of a fork. */
void sc_recorder_forget_updates(void);

/* False if the span was not timed, or began before a fork. */
static inline bool sc_span_is_open(const sc_span *span) {
    return span->timed && span->generation == sc_output_generation();
}

/* Ends a span without counting or writing it. False if it was not open, or if recording has ended. */
bool sc_span_leave(const sc_span *span);

#endif
