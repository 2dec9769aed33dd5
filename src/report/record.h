/* The report of `record`: a profile's, and the course of the whole run. docs/how-it-works/record.md lists the keys that
 * it adds. */
#ifndef SC_REPORT_RECORD_H
#define SC_REPORT_RECORD_H

#include "document/result.h"
#include "findings/diagnosis.h"

sc_result sc_report_record(const sc_diagnosis *diagnosis);

/* "1.20 s in 3 steps: logging on rank 1". */
const char *sc_report_say_stalls(sc_arena *arena, const sc_whole_run *run, const sc_explained_stall *cause);

#endif
