/* Open spans, and how they nest.
 *
 * The spans that one monitor has open for one owner (a thread, or an asyncio task) form a track. Each moment belongs to
 * the track's newest span, which gives self time; and to its newest span of each name, which gives a total that counts
 * recursion once. No span points at its parent, so they may close in any order and from any thread. */
#ifndef SC_RECORDER_MONITOR_SPANS_H
#define SC_RECORDER_MONITOR_SPANS_H

#include <pthread.h>

#include "recorder/monitor/state.h"

typedef struct {
    bool runs;
    int64_t since_ns, ns;
    int64_t before_window_ns; /* the part of `ns` from before the measured window */
} sc_stopwatch;

/* The caller sets the first two, and keeps it in place while it is open. */
typedef struct sc_open_span {
    sc_monitor *monitor;
    sc_metric *metric;
    struct sc_open_span *older, **link; /* in its bucket; `link` is NULL unless it is open */
    uintptr_t owner;
    pthread_t thread;
    uint32_t lane; /* in the timeline, from 1; 0 if it has none */
    int64_t start_ns;
    sc_stopwatch self, total;
} sc_open_span;

void sc_spans_open(sc_open_span *span, uintptr_t owner, int64_t now_ns);

/* Counts it, checks its alerts and publishes it. Returns its duration. */
double sc_spans_close(sc_open_span *span, int64_t now_ns);

/* Closes it, if it is open, without counting it. */
void sc_spans_abandon(sc_open_span *span, int64_t now_ns);

/* Counts a value as if it were the duration of a span outside all others. */
void sc_spans_record(sc_monitor *monitor, sc_metric *metric, double seconds, int64_t now_ns);

/* Spans that are open at an edge of the measured window are cut there, for the run's report. */
void sc_spans_cross_window(bool is_end, int64_t now_ns);

/* For the child of a fork, in which the other threads' spans will never end. */
void sc_spans_forked(int64_t now_ns);

#endif
