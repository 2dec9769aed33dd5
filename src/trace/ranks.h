/* Which rank the others wait for. */
#ifndef SC_TRACE_RANKS_H
#define SC_TRACE_RANKS_H

#include "trace/trace.h"

typedef struct {
    const char *not_checked; /* why the ranks could not be compared; NULL if they were */
    const sc_trace *last;    /* the rank that caused the most waiting; NULL if nobody waited */
    const bool *is_late;     /* by file: `last`, and those that are about as late */
    size_t late_ranks;
    size_t collectives, steps;
    size_t steps_last;   /* the steps in which `last` caused the most waiting */
    double waited_us;    /* for `last`, by each of the others on average */
    double all_waits_us; /* the same, for any rank */
    double compared_us;  /* the length of the compared steps */
} sc_trace_waiting;

/* For a job of two files or more. */
sc_trace_waiting sc_trace_waiting_of(sc_arena *arena, const sc_trace_job *job);

#endif
