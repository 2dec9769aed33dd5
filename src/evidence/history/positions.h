/* Where each trainer of a recording is, or was at its end, and whether it is stuck there. */
#ifndef SC_EVIDENCE_HISTORY_POSITIONS_H
#define SC_EVIDENCE_HISTORY_POSITIONS_H

#include "document/finding.h"
#include "evidence/evidence.h"

typedef struct {
    const sc_process *process;
    int rank; /* -1 for a process that has taken no step and was given no rank */
    int64_t steps;
    double silent_s; /* since its last step or, without one, since it was first seen */
    bool has_place, is_waiting, is_stuck;
    bool has_finished; /* its script came to an end */
    sc_phase phase;
    sc_place place;
    const char *activity; /* "evaluating", "saving" or "compiling", if that keeps it from its next step; else NULL */
} sc_position;

typedef SC_VECTOR(sc_position) sc_positions;

/* The ranks, and then any other process that was in the user's code at the end, other than loader workers. */
sc_positions sc_positions_find(const sc_evidence *evidence);

/* "rank 1", "process 4242", or "it" where there is only one. */
const char *sc_positions_say_who(sc_arena *arena, const sc_positions *positions, const sc_position *position);

/* The time of the latest record of any process on this machine, or of the launch. */
int64_t sc_evidence_latest_ns(const sc_evidence *evidence, size_t node);

/* Whether the command of a recording without an outcome is still running. This alone looks beyond the run directory. */
bool sc_evidence_find_live(const sc_evidence *evidence);

#endif
