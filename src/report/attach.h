/* The answer about a job that was sampled from outside. */
#ifndef SC_REPORT_ATTACH_H
#define SC_REPORT_ATTACH_H

#include "document/result.h"
#include "findings/diagnosis.h"

sc_result sc_report_attach(const sc_diagnosis *diagnosis);

#endif
