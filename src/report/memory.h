/* The report of `memory profile`. docs/how-it-works/memory.md lists its keys. */
#ifndef SC_REPORT_MEMORY_H
#define SC_REPORT_MEMORY_H

#include "document/result.h"
#include "findings/memory/diagnosis.h"

sc_result sc_report_memory(const sc_memory_diagnosis *diagnosis);

/* A row's `indicators`, and a row of `samples`. Both take bytes, and write MiB in one of its two units. */
void sc_report_memory_indicators(sc_result row, const double *bytes, sc_unit unit);
void sc_report_memory_sample(sc_result row, int64_t step, const char *phase, const sc_memory_reading *reading,
                             sc_unit unit);

#endif
