/* Findings from torch.profiler traces, and the answer that `trace` gives. */
#ifndef SC_FINDINGS_TRACE_TRACE_H
#define SC_FINDINGS_TRACE_TRACE_H

#include "document/document.h"
#include "trace/changes.h"

#define SC_LAUNCH_ADVICE                                                                                               \
    "Launch fewer, larger kernels: a larger batch, a fused optimizer, or CUDA Graphs through "                         \
    "`torch.compile(mode=\"reduce-overhead\")`."

typedef struct {
    sc_arena *arena;
    const sc_trace_job *job;
    const sc_trace_changes *changes; /* NULL without a baseline */
    const sc_trace *subject;         /* the rank that the first finding is about; or else the first */
    const char *verdict;
    sc_findings findings; /* ranked */
    sc_strings limits;
} sc_trace_diagnosis;

/* Of the trace's window. */
double sc_trace_share(const sc_trace *trace, double us);

/* `baseline` may be NULL. Both jobs are borrowed. */
const sc_trace_diagnosis *sc_trace_diagnose(sc_arena *arena, const sc_trace_job *job, const sc_trace_job *baseline);

#endif
