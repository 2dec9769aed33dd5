/* What the driver said of the GPUs, as part of a run's report: `gpus`. */
#ifndef SC_REPORT_GPUS_H
#define SC_REPORT_GPUS_H

#include "document/result.h"
#include "evidence/evidence.h"

void sc_report_gpus(sc_result to, const sc_evidence *evidence);

#endif
