/* What the rules about a memory profile share. Each looks at one rank. docs/how-it-works/memory.md describes them. */
#ifndef SC_FINDINGS_MEMORY_BLAME_H
#define SC_FINDINGS_MEMORY_BLAME_H

#include "findings/rule.h"

static inline const sc_memory_rank *sc_case_memory(const sc_case *c) {
    return &c->memory->ranks.items[c->rank];
}

static inline double sc_case_peak(const sc_case *c) {
    return sc_case_memory(c)->indicators[SC_MAXIMUM_PEAK];
}

/* Whether the rank took enough steps for the rules about growth. */
bool sc_memory_can_show_growth(const sc_memory_profile *run, const sc_memory_rank *rank);

/* Gives a finding its share of the memory, and its rank. False if the rank measured nothing. Call it last. */
bool sc_memory_claim(const sc_case *c, sc_finding *f, double share);

/* Names the largest lines that may be of this part; with SC_MEMORY_PART_COUNT, of any. */
void sc_memory_blame(sc_finding *f, const sc_memory_lines *lines, sc_memory_part part);

#endif
