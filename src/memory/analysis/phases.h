/* One phase in two runs. The gap at its end is the gap at its start, plus what the candidate added, less what the
 * baseline added. Private to this folder. */
#ifndef SC_MEMORY_ANALYSIS_PHASES_H
#define SC_MEMORY_ANALYSIS_PHASES_H

#include "memory/analysis/parts.h"

enum { SC_BASELINE_CHANGE, SC_CANDIDATE_CHANGE, SC_CHANGE_GAP, SC_START_GAP, SC_END_GAP, SC_GAP_QUANTITIES };

extern const char *const sc_gap_names[SC_GAP_QUANTITIES];

typedef struct {
    int64_t of[SC_SCOPE_DEVICE][SC_USAGE_ADDITIVE_METRICS][SC_GAP_QUANTITIES];
} sc_gaps;

/* Whether the quantities of one metric add up as said above. */
bool sc_gaps_add_up(const int64_t *gaps);

/* `runs` are the baseline and the candidate. In a group, the rank is tagged. */
SC_MUST_USE sc_status sc_phases_compare(sc_memory_analysis *a, sc_memory_run *runs, sc_gaps *out);

#endif
