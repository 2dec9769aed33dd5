/* The device's side of a run's steps. */
#ifndef SC_REPORT_DEVICE_TIME_H
#define SC_REPORT_DEVICE_TIME_H

#include "document/result.h"
#include "evidence/steps/device_time.h"

/* `device_time`, and its bar under the host's. */
void sc_report_device_time(sc_result to, const sc_device_time *device);

#endif
