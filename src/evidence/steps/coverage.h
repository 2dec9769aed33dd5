/* Which steps an answer is about, and what they are known to leave out. */
#ifndef SC_EVIDENCE_STEPS_COVERAGE_H
#define SC_EVIDENCE_STEPS_COVERAGE_H

#include "evidence/steps/cycles.h"

typedef struct {
    size_t first_step, last_step; /* from 1 */
    sc_strings left_out;
    double look_ahead_s; /* that would take in the first of those; NaN if unknown */
} sc_coverage;

sc_coverage sc_coverage_of(size_t warmup, size_t steps);

/* Adds the cycles that are longer than `steps`, which take `step_s` each. */
void sc_coverage_leave_out(sc_arena *arena, sc_coverage *coverage, const sc_cycles *cycles, size_t steps,
                           double step_s);

/* "steps 6 to 55, which leave out the evaluation every 2,000 steps". */
const char *sc_coverage_say(sc_arena *arena, const sc_coverage *coverage);

/* A sentence on how to take in what was left out. */
const char *sc_coverage_advice(sc_arena *arena, const sc_coverage *coverage);

#endif
