/* The activations of a memory profile, by module. */
#ifndef SC_REPORT_MEMORY_MODULES_H
#define SC_REPORT_MEMORY_MODULES_H

#include "document/result.h"
#include "evidence/memory/profile.h"

/* `modules` and `outside_modules_mib`, which are only in the JSON. */
void sc_report_memory_modules(sc_result to, const sc_memory_activations *kept);

/* `blocks`: those that keep most, with repeated modules as one row. The terminal shows the first few. */
void sc_report_memory_blocks(sc_result to, const sc_memory_activations *kept);

#endif
