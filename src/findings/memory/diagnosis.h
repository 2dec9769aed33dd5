/* The answer of `memory profile`. docs/how-it-works/memory.md describes each finding. */
#ifndef SC_FINDINGS_MEMORY_PEAK_H
#define SC_FINDINGS_MEMORY_PEAK_H

#include "document/document.h"
#include "evidence/memory/load.h"
#include "findings/memory/scaling.h"

typedef struct {
    const sc_evidence *evidence;
    const sc_memory_profile *run;
    const sc_memory_rank *fullest; /* NULL if nothing was recorded */
    sc_findings findings;          /* what grows without end comes first, and then the larger share of the peak */
    const char *verdict, *next_step;
    sc_tone tone;
    double most_bytes; /* from --max-peak; NaN without it */
    bool is_over;      /* the peak is higher than that, or unknown */
    sc_memory_scaling scaling;
    sc_strings limits;
} sc_memory_diagnosis;

/* From --max-peak and --capacity; NaN without them. */
typedef struct {
    double most_bytes, capacity_bytes;
} sc_memory_bounds;

sc_memory_diagnosis sc_memory_diagnose(const sc_evidence *evidence, const sc_memory_profile *run,
                                       sc_memory_bounds bounds);

#endif
