/* The traced steps of a profile, as part of its report: `operators`. */
#ifndef SC_REPORT_TRACED_H
#define SC_REPORT_TRACED_H

#include "document/result.h"
#include "evidence/steps/device_time.h"

/* The figures of the device, in the JSON; and then the tables of kernels and operators. */
void sc_report_traced_device(sc_result to, const sc_evidence *evidence, const sc_traced *traced,
                             const sc_device_time *device);
void sc_report_traced_tops(sc_result to, const sc_traced *traced);

#endif
