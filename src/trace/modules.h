/* The time of a model's modules, each without the modules inside it. */
#ifndef SC_TRACE_MODULES_H
#define SC_TRACE_MODULES_H

#include "trace/events.h"

/* Every `nn.Module` event of one class. */
typedef struct {
    const char *type;
    double forward_us, backward_us, recompute_us;
} sc_trace_module_type;

static inline double sc_trace_module_type_us(const sc_trace_module_type *type) {
    return type->forward_us + type->backward_us + type->recompute_us;
}

typedef struct {
    SC_VECTOR(sc_trace_module_type) types; /* most costly first; empty if a device's work is missing from the file */
    double outside_us;                     /* the work of no module */
    double unnamed_share; /* of modules' time: operators that build a graph inside backward, with no call around them */
    bool were_recorded;
    bool is_host_time; /* there are no kernels, so operators' own time stands for them */
} sc_trace_modules;

/* The results live in `arena`; work is done in the events' own. */
sc_trace_modules sc_trace_modules_by_type(sc_arena *arena, const sc_trace_events *events);

#endif
