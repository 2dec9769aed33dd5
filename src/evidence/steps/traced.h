/* The steps that ran under torch.profiler after the window, and what they say about the window.
 *
 * The profiler slows the host but not the device. So the device's work in a step comes from the trace, and the length
 * of a step from the window. */
#ifndef SC_EVIDENCE_STEPS_TRACED_H
#define SC_EVIDENCE_STEPS_TRACED_H

#include "evidence/evidence.h"
#include "trace/trace.h"

enum { SC_MOST_TRACED_RANKS = 64 }; /* of a larger job, only the first rank's trace is read */

/* Shares are of the window's wall time, and NaN unless the trace has device work. */
typedef struct {
    const sc_trace *trace; /* NULL if there is none to use */
    double steps;
    double busy_share;    /* computing or copying */
    double exposed_share; /* in a collective, with no compute beside it */
    double idle_share;
} sc_traced_rank;

typedef struct {
    sc_traced_rank lead;
    sc_traced_rank *ranks; /* like the evidence's; NULL unless every rank's device was seen */
    sc_strings limits;
} sc_traced;

/* The run that has the steps after the window: this one, or its second start. */
const sc_evidence *sc_traced_run(const sc_evidence *evidence);

/* For evidence with measured steps. A trace that is missing or damaged gives a limit. */
sc_traced sc_traced_load(const sc_evidence *evidence);

bool sc_traced_saw_device(const sc_traced *traced);

/* The share of the window that so much of a rank's trace stands for. */
double sc_traced_share(const sc_evidence *evidence, const sc_traced_rank *rank, double traced_us);

#endif
