/* The traced steps of a profile, as part of its report: `operators`. */
#ifndef SC_REPORT_TRACED_H
#define SC_REPORT_TRACED_H

#include "document/result.h"
#include "evidence/steps/traced.h"

/* One line on the device; and then the tables of kernels and operators. */
void sc_report_traced_device(sc_result to, const sc_evidence *evidence, const sc_traced *traced);
void sc_report_traced_tops(sc_result to, const sc_traced *traced);

#endif
