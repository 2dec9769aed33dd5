/* How the two arms of a pair share the machine, and how much work each does. Chosen from a run of each arm alone. */
#ifndef SC_COMPARE_PROTOCOL_H
#define SC_COMPARE_PROTOCOL_H

#include "compare/arm_run.h"
#include "launch/bounded/run.h"

typedef enum {
    SC_PROTOCOL_AUTO,
    SC_PROTOCOL_LOCKSTEP,    /* both alive, in short turns */
    SC_PROTOCOL_LONG_SLICES, /* the same, in turns far longer than any wait */
    SC_PROTOCOL_WHOLE_RUNS,  /* one after the other */
} sc_protocol;

extern const char *const sc_protocol_names[];

/* Whether it spends enough time off the processor for short turns to flatter it. */
bool sc_protocol_must_allow_for_waits(const sc_arm_run *run);

/* One arm, run alone. Device figures are 0 on the CPU. */
typedef struct {
    const sc_arm_run *run; /* usable */
    double device_reserved_bytes, device_free_bytes;
} sc_scout;

typedef struct {
    sc_protocol protocol; /* never SC_PROTOCOL_AUTO */
    const char *reason;   /* completes "..., because" */
    bool by_samples;      /* work is counted in the runs' unit, over all ranks, or else in steps */
    double work;          /* what each arm does after its warm-up */
    double slice;         /* what it does in one turn */
    double work_per_sample[SC_ARMS];
    bool share_device; /* so they warm up one at a time, or each would tune its kernels beside the other */
    bool share_core;   /* each turn begins on the core where the last one ended */
} sc_plan;

/* The window of a pair whose arms start in `start_s`, for a comparison that has `budget_s`. It is never longer than
 * `window`, and where a scout met stalls that show no period, it is not shorter than the scout's. */
sc_window sc_window_for_budget(const sc_scout scouts[SC_ARMS], sc_window window, double start_s, double budget_s);

/* `host_free_bytes` is NaN if unknown. `wanted` is followed, unless the arms cannot be held at all. */
sc_plan sc_plan_choose(sc_arena *arena, const sc_scout scouts[SC_ARMS], sc_window window, sc_protocol wanted,
                       double host_free_bytes);

#endif
