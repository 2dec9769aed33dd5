/* The Memory findings. docs/memory.md describes each. */
#ifndef SC_FINDINGS_MEMORY_PEAK_H
#define SC_FINDINGS_MEMORY_PEAK_H

#include "evidence/memory/load.h"

typedef struct {
    sc_findings findings; /* what grows without end comes first, and then the larger share of the peak */
    bool grows;
    bool growth_was_checked;
    sc_strings limits;
} sc_memory_diagnosis;

sc_memory_diagnosis sc_memory_diagnose(const sc_memory_profile *run);

#endif
