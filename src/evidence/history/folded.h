/* Widens the window of a folded recording to all its steps after the warm-up. */
#ifndef SC_EVIDENCE_HISTORY_FOLDED_H
#define SC_EVIDENCE_HISTORY_FOLDED_H

#include "evidence/evidence.h"

/* Sets the window's edges, `counted_steps` and `step_ms`, and each rank's totals, with its phases in seconds. The
 * ranks must have been summed over the detail, which is all that an older summary can be judged by. */
void sc_folded_widen(sc_evidence *evidence);

/* Ended workers' captures are deleted from a recording, so the samples of those that are left stand for them all. */
void sc_folded_stretch_workers(const sc_evidence *evidence);

#endif
