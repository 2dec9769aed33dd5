/* What a run is known to do every so many steps, and so what a window of it does and does not show. */
#ifndef SC_EVIDENCE_STEPS_CYCLES_H
#define SC_EVIDENCE_STEPS_CYCLES_H

#include "evidence/evidence.h"

typedef struct {
    const char *what; /* "the evaluation every 100 steps" */
    double steps;     /* that a window needs to hold it; infinite if that is not known */
    bool is_regular;  /* `steps` is its period */
    bool is_costly;   /* it was seen to take 1% of the time or more */
} sc_cycle;

typedef SC_VECTOR(sc_cycle) sc_cycles;

/* From the script's settings, its steps and an earlier run; the shortest first. One that the window held and that cost
 * next to nothing is left out. */
sc_cycles sc_cycles_find(sc_arena *arena, const sc_evidence *evidence);

/* The longest period that was seen to be costly, or 0. */
int64_t sc_cycles_longest_costly(const sc_cycles *cycles);

/* The same, from the latest profiles and recordings of a command among the runs in `out`. */
int64_t sc_cycles_of_earlier_runs(const char *out, const char *cwd, const sc_strings *command);

/* What an answer is about. */
typedef struct {
    size_t first_step, last_step; /* from 1 */
    sc_strings left_out;
    double look_ahead_s; /* that would take in the first of those; NaN if unknown */
} sc_scope;

sc_scope sc_scope_of(size_t warmup, size_t steps);

/* Adds the cycles that are longer than `steps`, which take `step_s` each. */
void sc_scope_leave_out(sc_arena *arena, sc_scope *scope, const sc_cycles *cycles, size_t steps, double step_s);

/* "steps 6 to 55, which leave out the evaluation every 2,000 steps". */
const char *sc_scope_say(sc_arena *arena, const sc_scope *scope);

/* A sentence on how to take in what was left out. */
const char *sc_scope_advice(sc_arena *arena, const sc_scope *scope);

#endif
