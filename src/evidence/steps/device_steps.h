/* What the steps that one rank timed on its device say of its whole window. */
#ifndef SC_EVIDENCE_STEPS_DEVICE_STEPS_H
#define SC_EVIDENCE_STEPS_DEVICE_STEPS_H

#include "evidence/evidence.h"

/* Shares of the wall time, by the host's phase whose work the device was at. `busy` and `idle` sum to 1. */
typedef struct {
    double steps;  /* that were timed; without one, the rest is 0 */
    double step_s; /* on the device, which is longer than on the host while the queue fills */
    double busy[SC_PHASE_COUNT], idle[SC_PHASE_COUNT];
    double maybe_idle[SC_PHASE_COUNT], maybe_busy[SC_PHASE_COUNT]; /* the parts of those that are guesses */
    double idle_after_waits;
    double utilisation; /* as the back end gave it; NaN if it did not */
} sc_device_split;

sc_device_split sc_device_split_of(const sc_evidence *evidence, const sc_rank *rank);

/* The same for the timed steps since `from_ns`, as they are. */
sc_device_split sc_device_split_since(const sc_process *process, int64_t from_ns);

/* Turns guesses over until the device is busy for `more` than it was, or for less, as far as they reach. */
void sc_device_split_correct(sc_device_split *split, double more);

/* How much longer than usual the lead's device stood idle in the window's first step, which starts with an empty queue.
 * NaN if unknown. */
double sc_device_refill_s(const sc_evidence *evidence);

double sc_phases_total(const double *by_phase);

#endif
