/* A run's report.md, report.json and report.html. */
#ifndef SC_REPORT_FILES_H
#define SC_REPORT_FILES_H

#include "document/result.h"

/* Also adds their paths to the result. */
SC_MUST_USE sc_status sc_report_write_files(sc_result result, const char *folder, sc_error *err);

#endif
