/* What each of the host's phases costs a run. The host of an accelerator runs ahead, and waits wherever the queue
 * happens to be full, so there the answer is the device's: from timing events if there are any, corrected by the traced
 * steps or the driver, and otherwise from those alone. */
#ifndef SC_EVIDENCE_STEPS_DEVICE_TIME_H
#define SC_EVIDENCE_STEPS_DEVICE_TIME_H

#include "evidence/steps/traced.h"

typedef enum {
    SC_DEVICE_IS_HOST,
    SC_DEVICE_UNSEEN,
    SC_DEVICE_BY_DRIVER,
    SC_DEVICE_BY_TRACE,
    SC_DEVICE_BY_EVENTS
} sc_device_source;

/* Shares are of the wall time, and means over the ranks. Until a device is seen, they are the host's. */
typedef struct {
    sc_device_source source;
    sc_device_source corrected_by; /* with events: the trace, the driver, or SC_DEVICE_UNSEEN */
    double busy_share;             /* without waiting for other ranks; NaN until it is seen */
    double share[SC_PHASE_COUNT];  /* that the run would gain without the phase */
    double idle[SC_PHASE_COUNT];   /* the part of that which faster host code could gain */
    double wait_cost;              /* the idle time that comes of the host's waits for the device */
    double *exposed;               /* by rank: its device waited for the others; NULL if unknown */

    /* Only with events. */
    double timed_steps, step_s;
    double busy[SC_PHASE_COUNT];
    double guessed_share; /* which nothing has corrected */
    double driver_share;  /* the driver's utilisation; NaN if it cannot be relied on */
} sc_device_time;

/* For evidence with ranks. */
sc_device_time sc_device_time_of(const sc_evidence *evidence, const sc_traced *traced);

static inline bool sc_device_was_seen(const sc_device_time *device) {
    return device->source > SC_DEVICE_UNSEEN;
}

#endif
