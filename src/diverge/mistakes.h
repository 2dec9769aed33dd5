/* Two of the mistakes that `check` finds, where they are what parts the runs: a mode, and gradients that the ranks do
 * not average. */
#ifndef SC_DIVERGE_MISTAKES_H
#define SC_DIVERGE_MISTAKES_H

#include "diverge/cause.h"

/* If one explains `cause`, this gives it that reason and its line. `rank_index` is the rank that it was found on. */
void sc_mistakes_explain(sc_arena *arena, const sc_observed_ranks ranks[SC_ARMS], size_t rank_index, sc_cause *cause);

#endif
