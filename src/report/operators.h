/* The report of profile_model. docs/reference/json.md lists its keys. */
#ifndef SC_REPORT_OPERATORS_H
#define SC_REPORT_OPERATORS_H

#include "document/result.h"
#include "findings/operators/diagnosis.h"

/* Places below `folder` are shown as relative paths. */
sc_result sc_report_operators(const sc_model_diagnosis *diagnosis, const char *folder);

#endif
