/* The stalls of a run, and whether they come regularly. capture/stalls.h says what a stall is. */
#ifndef SC_EVIDENCE_STEPS_STALLS_H
#define SC_EVIDENCE_STEPS_STALLS_H

#include "evidence/evidence.h"

/* Fills in `stalls` and `stall_period`. */
void sc_stalls_find(sc_evidence *evidence);

/* The stalls in the phase that lost most to them. */
typedef struct {
    sc_phase phase;
    double share, each_s;
    double period; /* in steps, if the run's stalls are regular; else 0 */
} sc_stall_pattern;

/* Over the whole run, folded or not. */
sc_stall_pattern sc_stalls_pattern(const sc_evidence *evidence);

#endif
