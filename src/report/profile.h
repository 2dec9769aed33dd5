/* The report of `profile`. docs/how-it-works/profile.md lists its keys. */
#ifndef SC_REPORT_PROFILE_H
#define SC_REPORT_PROFILE_H

#include "findings/diagnosis.h"
#include "report/steps.h"

sc_result sc_report_profile(const sc_diagnosis *diagnosis);

/* Its three parts, between which a recording puts sections of its own: the verdict and the speed; the ranks, GPUs,
 * spans and findings; and the lines, the limits and the run. */
sc_result sc_report_profile_opening(const sc_diagnosis *diagnosis, const sc_report_totals *totals);
void sc_report_profile_body(sc_result to, const sc_diagnosis *diagnosis);
void sc_report_profile_closing(sc_result to, const sc_diagnosis *diagnosis, const sc_report_totals *totals);

/* Two parts of the closing: the lines, other threads and flame graphs; and the terminal's limits and next step. */
void sc_report_where_time_goes(sc_result to, const sc_evidence *evidence);
void sc_report_end_in_terminal(sc_result to, const sc_diagnosis *diagnosis);

#endif
