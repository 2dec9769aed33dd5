/* The report of `trace`. docs/how-it-works/trace.md lists its keys. */
#ifndef SC_REPORT_TRACE_H
#define SC_REPORT_TRACE_H

#include "document/result.h"
#include "findings/trace/diagnosis.h"

/* `top` is how many kernels and operators each list holds. */
sc_result sc_report_trace(const sc_trace_diagnosis *diagnosis, size_t top);

/* One trace's top kernels and operators. `of` ends their headings. */
void sc_report_trace_tops(sc_result to, const sc_trace *trace, const char *of, size_t top);

#endif
