/* What a snapshot is checked for, as docs/reference/findings.md describes it. The members are those of an sc_rule. */
#ifndef SC_MEMORY_ANALYSIS_RULES_H
#define SC_MEMORY_ANALYSIS_RULES_H

#include "document/finding.h"

typedef struct {
    const char *id;
    sc_risk risk;
    const char *risk_note;
    const char *trigger, *fix;
} sc_snapshot_rule;

extern const sc_snapshot_rule sc_snapshot_fragmentation;

#endif
