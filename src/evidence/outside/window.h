/* The window of a job that was sampled from outside. It has no steps, so whatever is counted by the step is NaN. */
#ifndef SC_EVIDENCE_OUTSIDE_WINDOW_H
#define SC_EVIDENCE_OUTSIDE_WINDOW_H

#include "evidence/evidence.h"

/* Fills in the ranks, the phases and the samples' seconds, and the facts and calls that the stacks imply. */
void sc_outside_measure(sc_evidence *evidence);

/* Whether any rank was seen in a backward pass or an optimizer. */
bool sc_outside_saw_updates(const sc_evidence *evidence);

#endif
