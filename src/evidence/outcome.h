/* How a run ended, and what that means for the answer. */
#ifndef SC_EVIDENCE_OUTCOME_H
#define SC_EVIDENCE_OUTCOME_H

#include "evidence/evidence.h"

/* Sets `failure`, and adds the limits that come from the run rather than from a rule. */
void sc_outcome_explain(sc_evidence *evidence);

/* A sentence that names what a run has left among the user's files, or NULL. */
const char *sc_outcome_say_leftovers(sc_arena *arena, const sc_manifest *run);

/* Why the recorder saw no step, and what to do about it. */
const char *sc_outcome_why_no_hook(const sc_evidence *evidence);

#endif
