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

#endif
