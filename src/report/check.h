/* The result of `check`. */
#ifndef SC_REPORT_CHECK_H
#define SC_REPORT_CHECK_H

#include "document/result.h"
#include "findings/rehearsal/diagnosis.h"

/* `evidence` is the first run's, whose folder has the reports. */
sc_result sc_report_check(const sc_evidence *evidence, const sc_check_diagnosis *diagnosis);

#endif
