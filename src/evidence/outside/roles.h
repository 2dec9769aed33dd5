/* Which of a job's processes train, which load their batches, and which only start or help those. */
#ifndef SC_EVIDENCE_OUTSIDE_ROLES_H
#define SC_EVIDENCE_OUTSIDE_ROLES_H

#include "evidence/evidence.h"

/* For processes that were sampled from outside, once their samples have phases. Fills in the ranks, in order, and each
 * trainer's `workers` fact. Ranks are left empty if no process runs the user's code. */
void sc_outside_find_roles(sc_evidence *evidence);

/* NULL if the parent was not sampled. */
const sc_process *sc_outside_parent(const sc_evidence *evidence, const sc_process *process);

/* "trainer", "worker" or "other". *rank is that of the trainer, or of a worker's trainer; else -1. */
const char *sc_outside_role(const sc_evidence *evidence, const sc_process *process, int *rank);

#endif
