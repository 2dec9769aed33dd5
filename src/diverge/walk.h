/* Finds the difference between two runs that matters, and says what it looks like. */
#ifndef SC_DIVERGE_WALK_H
#define SC_DIVERGE_WALK_H

#include "diverge/cause.h"

sc_cause sc_walk_to_cause(sc_arena *arena, const sc_differences *differences);

#endif
