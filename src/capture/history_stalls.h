/* The part of a history that finds stalls and what to blame for them. Only history.c calls it. */
#ifndef SC_CAPTURE_HISTORY_STALLS_H
#define SC_CAPTURE_HISTORY_STALLS_H

#include "capture/history_format.h"
#include "capture/reader.h"

void sc_history_add_sample(sc_history *history, const sc_record *record);
void sc_history_add_call(sc_history *history, const sc_record *record);

/* Gives the samples and calls since the last step to this one, which has been counted; or to the run's tail. */
void sc_history_close_step(sc_history *history, const sc_step_record *step);
void sc_history_close_tail(sc_history *history, const sc_step_record *tail);

/* Looks for stalls among the steps that have not been searched. */
void sc_history_judge(sc_history *history);

#endif
