/* The activations that each module keeps. A storage counts once, for the call in which it was first saved and for that
 * call's callers. */
#ifndef SC_EVIDENCE_MEMORY_MODULES_H
#define SC_EVIDENCE_MEMORY_MODULES_H

#include "evidence/evidence.h"
#include "evidence/memory/profile.h"

sc_memory_activations sc_memory_activations_of(const sc_evidence *evidence, const sc_process *process);

#endif
