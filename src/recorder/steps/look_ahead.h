/* A window that has met its minimums goes on until it has held every period that is known and within reach, and then
 * ends after a whole number of them. Otherwise an evaluation every 100 steps counts for nothing in 55, and for double
 * in 105. */
#ifndef SC_RECORDER_STEPS_LOOK_AHEAD_H
#define SC_RECORDER_STEPS_LOOK_AHEAD_H

#include "capture/control.h"
#include "capture/recurrence.h"

/* The window so far. Zeroed to begin. */
typedef struct {
    sc_recurrences seen; /* the warm-up's too */
    int64_t steps, active_ns, longest_ns;
    int64_t since_ns; /* `active_ns` when the minimums were met; 0 before that */
} sc_look_ahead;

/* In steps, or 0: the longest period that has been seen to cost time, and the longest that the script is set to. */
typedef struct {
    int64_t measured, expected;
} sc_periods;

sc_periods sc_look_ahead_periods(const sc_look_ahead *so_far, const sc_control *control, double most_steps);

/* Whether something has come only once, and would matter if it came back now. */
bool sc_look_ahead_awaits(const sc_look_ahead *so_far);

bool sc_look_ahead_is_over(const sc_look_ahead *so_far, const sc_control *control);

#endif
