/* What a report says of the training steps: their speed, their phases, and each rank. */
#ifndef SC_REPORT_STEPS_H
#define SC_REPORT_STEPS_H

#include "document/result.h"
#include "evidence/evidence.h"

/* The figures for which a recording looks beyond the steps that it has in detail. */
typedef struct {
    double warmup, measured, seconds, first_loss, rss_peak_bytes;
    const char *steps; /* the same for people; NULL if none was measured */
} sc_report_totals;

sc_report_totals sc_report_window_totals(const sc_evidence *evidence);

void sc_report_steps(sc_result to, const sc_evidence *evidence, const sc_report_totals *totals);
void sc_report_step_plot(sc_result to, const sc_evidence *evidence);
void sc_report_ranks(sc_result to, const sc_evidence *evidence);

#endif
