/* stepscope.monitor's spans and alerts, as part of a run's report. */
#ifndef SC_REPORT_SPANS_H
#define SC_REPORT_SPANS_H

#include "document/result.h"
#include "evidence/evidence.h"

void sc_report_spans(sc_result to, const sc_evidence *evidence);

#endif
