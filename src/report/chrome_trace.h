/* A run's steps as Chrome trace JSON, which Perfetto opens. */
#ifndef SC_REPORT_CHROME_TRACE_H
#define SC_REPORT_CHROME_TRACE_H

#include "evidence/evidence.h"

/* Each rank is a process with a track of steps and their phases, a track of timed calls, and its loss as a counter.
 * stepscope.monitor's spans and alerts have tracks of their own, also in processes that take no steps.
 * Needs no memory for each step. A regular file at `path` is replaced only by a complete trace. */
SC_MUST_USE sc_status sc_chrome_trace_write(const sc_evidence *evidence, const char *path, sc_error *err);

#endif
