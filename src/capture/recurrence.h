/* How often training is interrupted to evaluate, to save, or to gather its own data. The recorder follows this to know
 * when its window has held a whole period, and the evidence to say what a window was about. */
#ifndef SC_CAPTURE_RECURRENCE_H
#define SC_CAPTURE_RECURRENCE_H

#include <stdbool.h>

#include "capture/format.h"

enum { SC_RECURRING_PHASES = 3 };

/* What comes back is worth holding in a window from this share of the time on. */
#define SC_COSTLY_SHARE 0.01

typedef struct {
    sc_phase phase;
    int64_t step, cost_ns; /* of the latest; 0 before the first */
    int64_t period;        /* the most steps between two; 0 before the second */
} sc_recurrence;

/* Zeroed to begin. */
typedef struct {
    sc_recurrence of[SC_RECURRING_PHASES];
} sc_recurrences;

/* `number` counts from 1, and only ever rises. */
void sc_recurrences_add(sc_recurrences *all, const sc_step_record *step, int64_t number);

/* Whether it has come back, and costs at least SC_COSTLY_SHARE among steps of `usual_ns`. */
bool sc_recurrence_is_costly(const sc_recurrence *one, double usual_ns);

/* Whether it has come only once, and would cost at least 5% if it came back after `waited_ns`. */
bool sc_recurrence_is_awaited(const sc_recurrence *one, double waited_ns);

#endif
