/* The wait for DDP's all-reduce. On the CPU it is inside the autograd engine, where there is no call to time, so it
 * comes from the stack samples. On an accelerator the host does not wait there at all. */
#ifndef SC_EVIDENCE_STEPS_COLLECTIVES_H
#define SC_EVIDENCE_STEPS_COLLECTIVES_H

#include "evidence/evidence.h"

/* Its share of a rank's time. The samples must have been weighed. */
double sc_collectives_engine_share(const sc_evidence *evidence, const sc_rank *rank);

/* Moves it from backward to communication, for every rank and in the mean. */
void sc_collectives_reassign(sc_evidence *evidence);

#endif
