/* From the evidence of a `memory profile` run to its profile. */
#ifndef SC_EVIDENCE_MEMORY_LOAD_H
#define SC_EVIDENCE_MEMORY_LOAD_H

#include "evidence/evidence.h"
#include "evidence/memory/profile.h"

sc_memory_profile *sc_memory_run_load(const sc_evidence *evidence);

#endif
