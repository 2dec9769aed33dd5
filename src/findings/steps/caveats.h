/* What qualifies the answer about a run's steps: what the window missed, and what disturbed it. */
#ifndef SC_FINDINGS_STEPS_CAVEATS_H
#define SC_FINDINGS_STEPS_CAVEATS_H

#include "findings/rule.h"

void sc_caveats_add(const sc_case *c, sc_strings *limits);

/* Of a recording, with or without steps. */
void sc_caveats_add_recording(const sc_evidence *evidence, sc_strings *limits);

#endif
