/* What a report says of the launch itself: how it ended, and what ran where, with which settings. */
#ifndef SC_REPORT_RUN_H
#define SC_REPORT_RUN_H

#include "document/result.h"
#include "evidence/evidence.h"

/* Starts the report of a run, with `run_dir`. `command` is its title, with the run's label. */
sc_result sc_report_new(const sc_evidence *evidence, const char *kind, const char *command);

/* `error`, which is null if the command did not fail. People are shown the end of its stderr. */
void sc_report_error(sc_result to, const sc_failure *failure);

/* The cells "Line" and "Source" of a row, which are empty for NULL. */
void sc_report_line(sc_result row, const sc_place *place);

/* The section "The run", and the files that it diverted. `steps` says which steps were measured, and may be NULL. */
void sc_report_run(sc_result to, const sc_evidence *evidence, const char *steps, double rss_peak_bytes);

#endif
