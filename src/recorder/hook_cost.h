/* What the hooks cost a step. That depends on what the script leaves in the caches, so it is measured where it is paid:
 * in one step out of so many, the time inside them is added up. */
#ifndef SC_RECORDER_HOOK_COST_H
#define SC_RECORDER_HOOK_COST_H

#include "recorder/language.h"

enum { SC_HOOK_COST_READINGS = 31 };

/* Zeroed to begin. */
typedef struct {
    unsigned steps_left, readings, batches;
    bool is_metering;
    double batch_ns[SC_HOOK_COST_READINGS], medians_ns; /* the open batch, and the sum over the others */
} sc_hook_cost;

/* At the end of each step. */
void sc_hook_cost_step(sc_hook_cost *cost, const sc_language *language);

/* The mean over the run of each batch's median, since a hook may also have waited for a device or a turn. 0 before the
 * first reading. */
double sc_hook_cost_ns(const sc_hook_cost *cost);

#endif
