/* The kernels and operators that differ between two jobs. */
#ifndef SC_TRACE_CHANGES_H
#define SC_TRACE_CHANGES_H

#include "trace/trace.h"

/* Index 0 is the baseline and 1 the candidate. Figures are means over ranks. */
typedef struct {
    const char *name;
    double count[2];
    double us[2]; /* for an operator, its self time on the host */
} sc_trace_change;

typedef SC_VECTOR(sc_trace_change) sc_trace_change_list;

typedef struct {
    bool is_per_step; /* if every file marks steps; otherwise figures are for whole traces */
    double window_us[2], busy_us[2];
    /* Those whose count differs, or whose time does by over 5%; the largest difference in time first. */
    sc_trace_change_list kernels, operators;
} sc_trace_changes;

sc_trace_changes sc_trace_changes_between(sc_arena *arena, const sc_trace_job *baseline, const sc_trace_job *candidate);

/* "added", "removed", "more time", "less time", or where only the count differs, "more calls" or "fewer calls". */
const char *sc_trace_change_name(const sc_trace_change *change);

#endif
