/* How often a run is fed a sample that it has had before. Each arm is judged by its own rate, because the arms' samples
 * may rightly differ: in their order, or in where they are augmented. */
#ifndef SC_COMPARE_REPEATS_H
#define SC_COMPARE_REPEATS_H

#include "compare/arm_run.h"

typedef struct {
    double rate[SC_ARMS]; /* over equally many samples; NaN without fingerprints */
    bool excessive;       /* the candidate's is higher than chance explains */
} sc_repeats;

sc_repeats sc_repeats_compare(sc_arena *arena, const sc_arm_run *baseline, const sc_arm_run *candidate);

#endif
