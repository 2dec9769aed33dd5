/* Charges every nanosecond of the training thread to exactly one phase. Totals only ever run on: a step is the
 * difference between two copies of them. */
#ifndef SC_RECORDER_STEPS_LEDGER_H
#define SC_RECORDER_STEPS_LEDGER_H

#include <stdatomic.h>
#include <stdbool.h>

#include "capture/format.h"

typedef struct {
    int64_t at_ns; /* up to which they are counted */
    int64_t phase_ns[SC_PHASE_COUNT];
    int64_t fetch_ns, environment_ns, acting_ns, environment_steps, environment_calls;
    int64_t left_out_ns; /* which belongs to no phase, since it was stepscope's */
    uint32_t tally[SC_TALLY_COUNT];
} sc_totals;

typedef struct {
    sc_totals totals;
    _Atomic sc_phase phase; /* the sampler's thread and signal handler read it */
} sc_ledger;

static inline void sc_ledger_switch(sc_ledger *ledger, sc_phase phase, int64_t now_ns) {
    ledger->totals.phase_ns[ledger->phase] += now_ns - ledger->totals.at_ns;
    ledger->totals.at_ns = now_ns;
    atomic_store_explicit(&ledger->phase, phase, memory_order_relaxed);
}

/* Takes up to `ns` out of the time that has passed since the last switch. */
static inline void sc_ledger_leave_out(sc_ledger *ledger, int64_t ns, int64_t now_ns) {
    int64_t passed_ns = now_ns - ledger->totals.at_ns;
    ns = ns < passed_ns ? ns : passed_ns;
    ledger->totals.at_ns += ns;
    ledger->totals.left_out_ns += ns;
}

/* Moves what loading, forward passes, device reads and the rest took between two copies of `phase_ns` to a phase that
 * has since proved to be the right one. Returns how much that was. */
int64_t sc_ledger_move(sc_ledger *ledger, const int64_t *start_ns, const int64_t *end_ns, sc_phase to);

/* A call in progress. */
typedef struct {
    bool timed; /* if not, ending it does nothing */
    sc_span_kind kind;
    sc_phase outer;
    uint32_t generation;
    int64_t start_ns; /* on a clock without the time that is left out */
} sc_span;

sc_phase sc_span_phase(sc_span_kind kind);

/* Whether a call of this kind gets its own phase when made during `current`. If not, its time stays with `current`. */
bool sc_span_interrupts(sc_span_kind kind, sc_phase current);

#endif
