/* The answer of `memory profile`, as JSON and for people. */
#ifndef SC_REPORT_MEMORY_REPORT_H
#define SC_REPORT_MEMORY_REPORT_H

#include "document/document.h"
#include "findings/memory/peak.h"

typedef struct {
    const sc_evidence *evidence;
    const sc_memory_profile *run;
    const sc_memory_rank *fullest; /* NULL if nothing was recorded */
    sc_findings findings;
    const char *verdict, *next_step;
    sc_tone tone;
    double most_bytes; /* from --max-peak; NaN without it */
    bool is_over;      /* the peak is higher than that, or unknown */
    sc_strings limits;
} sc_memory_report;

sc_memory_report sc_memory_report_make(const sc_evidence *evidence, double most_bytes);
sc_json sc_memory_report_json(const sc_memory_report *report);
sc_document *sc_memory_report_document(const sc_memory_report *report);

#endif
