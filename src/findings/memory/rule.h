/* What the files of the Memory family share. A rule looks at one rank, and the rank on which it scores highest wins. */
#ifndef SC_FINDINGS_MEMORY_RULE_H
#define SC_FINDINGS_MEMORY_RULE_H

#include "evidence/memory/load.h"

typedef struct {
    sc_arena *arena;
    const sc_memory_profile *run;
    const sc_memory_rank *rank;
    double peak;
} sc_memory_case;

typedef struct {
    const char *id;
    sc_risk risk;
    const char *risk_note;
    bool (*check)(const sc_memory_case *c, sc_finding *finding);
} sc_memory_rule;

/* Ends with a rule that has no id. */
extern const sc_memory_rule sc_memory_growth_rules[];

/* Whether the rank took enough steps for those rules. */
bool sc_memory_can_show_growth(const sc_memory_profile *run, const sc_memory_rank *rank);

/* Names the largest lines that may be of this part; with SC_MEMORY_PART_COUNT, of any. */
void sc_memory_blame(const sc_memory_case *c, sc_finding *finding, const sc_memory_lines *lines, sc_memory_part part);

#endif
