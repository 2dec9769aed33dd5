/* A whole run of one process, in a fixed amount of room. Records are added in the order in which they were written.
 *
 * A recording's writer keeps one of these in place of the segments that it deletes, and a reader goes on from there
 * with those that are left, so the result does not depend on when folding happened. */
#ifndef SC_CAPTURE_HISTORY_H
#define SC_CAPTURE_HISTORY_H

#include "capture/history_format.h"
#include "capture/reader.h"

#define SC_MOST_STEPS ((int64_t)1 << 48)

/* A history begins zeroed. Steps may be missing. Records that it has no use for, or that cannot be right, are skipped.
 */
void sc_history_add(sc_history *history, const sc_record *record);

/* The latest step; zeros without one. */
const sc_step_record *sc_history_latest(const sc_history *history);

/* Looks for stalls among the latest steps too, without waiting for their neighbours. For when the reading is over. */
void sc_history_settle(sc_history *history);

/* Takes an SC_RECORD_HISTORY. False if it cannot be right. */
bool sc_history_restore(sc_history *history, const sc_record *piece);

/* Whether a restored history is safe to use. Its frames and doubles may still be anything. */
bool sc_history_is_sound(const sc_history *history);

/* Whether its times are in range and its phases add up. */
bool sc_step_is_sound(const sc_step_record *step);

/* Moves it to another clock. */
void sc_history_shift(sc_history *history, double by_ns);

void sc_period_add(sc_period *sum, const sc_period *later);

/* The steps after the warm-up. */
sc_period sc_history_measured(const sc_history *history);

/* The time of the step at a quantile, after the warm-up, to within about 2%. */
double sc_history_quantile_ns(const sc_history *history, double quantile);

#endif
