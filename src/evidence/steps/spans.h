/* The spans and alerts that stepscope.monitor wrote in a run. */
#ifndef SC_EVIDENCE_STEPS_SPANS_H
#define SC_EVIDENCE_STEPS_SPANS_H

#include "evidence/evidence.h"

/* One name in one process. The figures of single calls are NaN if no call lay wholly in the period. */
typedef struct {
    const sc_process *process;
    int rank; /* -1 for a process that is no trainer, such as a loader's worker */
    const char *name, *category;
    bool is_of_window; /* otherwise, of the process's whole life */
    double calls, total_s, self_s;
    double mean_s, min_s, p50_s, p90_s, p99_s, max_s;
} sc_span_total;

typedef struct {
    const sc_process *process;
    int rank;
    int64_t at_ns;
    const char *type, *message, *metric;
    double value, threshold;
} sc_span_alert;

typedef SC_VECTOR(sc_span_total) sc_span_totals;
typedef SC_VECTOR(sc_span_alert) sc_span_alerts;

/* The ranks come first, then other processes; within each, by total time. In a bounded run, a rank's figures are those
 * of the measured window. */
sc_span_totals sc_span_totals_of(const sc_evidence *evidence);

/* Of all processes, oldest first. */
sc_span_alerts sc_span_alerts_of(const sc_evidence *evidence);

/* A process's "span" facts by id, with NULL for the unknown ones. Ids that are not below SC_SPAN_IDS are unknown. */
enum { SC_SPAN_IDS = 1024 };
const sc_span_fact **sc_span_facts_by_id(sc_arena *arena, const sc_process *process);

/* -1 if it is no trainer. */
int sc_span_rank_of(const sc_evidence *evidence, const sc_process *process);

#endif
