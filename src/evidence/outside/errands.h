/* A script's own validation, rollouts and making of batches, which no library's function marks on the stack. */
#ifndef SC_EVIDENCE_OUTSIDE_ERRANDS_H
#define SC_EVIDENCE_OUTSIDE_ERRANDS_H

#include "evidence/process/process.h"

/* Moves such samples to `evaluation` or `data`. */
void sc_outside_find_errands(sc_arena *arena, sc_process *process);

static inline bool sc_sample_updates(const sc_sample *sample) {
    return sample->record.phase == SC_PHASE_BACKWARD || sample->record.phase == SC_PHASE_OPTIMIZER;
}

#endif
