/* Phases from stacks alone, for a process that was sampled from outside. They follow the recorder's. */
#ifndef SC_EVIDENCE_OUTSIDE_PHASES_H
#define SC_EVIDENCE_OUTSIDE_PHASES_H

#include "evidence/process/process.h"

/* Gives each of its samples, and each of its holders, a phase. */
void sc_outside_find_phases(sc_arena *arena, sc_process *process);

#endif
