/* From a run directory to its evidence. */
#ifndef SC_EVIDENCE_LOAD_H
#define SC_EVIDENCE_LOAD_H

#include "evidence/evidence.h"

/* Reads a folder that sc_run_finish completed, or that a killed stepscope left. */
SC_MUST_USE sc_status sc_evidence_load(sc_arena *arena, const char *folder, sc_evidence **out, sc_error *err);

#endif
