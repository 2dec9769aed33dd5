/* Steps that took far longer than those around them. */
#ifndef SC_EVIDENCE_STEPS_STALLS_H
#define SC_EVIDENCE_STEPS_STALLS_H

#include "evidence/evidence.h"

/* Fills in `stalls` and `stall_period`. */
void sc_stalls_find(sc_evidence *evidence);

/* The phase in which the stalls lost most. */
sc_phase sc_stalls_main_phase(const sc_evidence *evidence);

/* The median time, in seconds, of a range of the lead's steps: of one phase, or with SC_PHASE_COUNT of the whole. */
double sc_steps_median_s(const sc_evidence *evidence, size_t first, size_t count, sc_phase phase);

#endif
