/* Turns the logged times into each event's part in an average step of the window.
 *
 * What logging an operator costs is taken off. Where the steps ran the same operators, each gets its median. Each pass
 * is then scaled to the window's own clock, which nothing disturbed. */
#ifndef SC_EVIDENCE_GRAPH_TIMES_H
#define SC_EVIDENCE_GRAPH_TIMES_H

#include "evidence/graph/log.h"

/* `window_s` has a step's seconds in each phase, or NaN to leave that unscaled. `logged_s` gets what was there before
 * the scaling. */
void sc_graph_find_times(sc_step_graph *graph, bool on_device, const double *window_s, double *logged_s);

/* The phase whose time an event's is. */
sc_phase sc_graph_phase(const sc_graph_event *event);

static inline double sc_graph_seconds(const sc_graph_event *event) {
    return event->work_s + event->gap_s;
}

#endif
