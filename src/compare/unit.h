/* Chooses what a comparison counts as work, so that a change of shape or of layout cannot turn its ratio round. */
#ifndef SC_COMPARE_UNIT_H
#define SC_COMPARE_UNIT_H

#include "compare/arm_run.h"

/* From a run of each arm. It is samples, unless they mean different things in the two. */
sc_work_unit sc_unit_choose(const sc_arm_run *baseline, const sc_arm_run *candidate);

/* Says how the arms' samples differ, and what was made of that. NULL if they do not. */
const char *sc_unit_limit(sc_arena *arena, const sc_arm_run *baseline, const sc_arm_run *candidate);

#endif
