/* The trainers' other Python threads that were busy, as part of a run's report: `threads`. */
#ifndef SC_REPORT_THREADS_H
#define SC_REPORT_THREADS_H

#include "document/result.h"
#include "evidence/evidence.h"

void sc_report_threads(sc_result to, const sc_evidence *evidence);

#endif
