/* The monitor's part of a capture. Each function does nothing unless the process is being recorded.
 *
 * A "span" fact for each name carries its running totals, for the whole process and for the measured window. They are
 * the sum over all monitors, and a monitor's reset leaves them alone. Single calls are written too, for the timeline,
 * but only as many as a budget allows: a recording may last for days. */
#ifndef SC_RECORDER_MONITOR_OUTPUT_H
#define SC_RECORDER_MONITOR_OUTPUT_H

#include "recorder/monitor/state.h"

typedef struct {
    int64_t start_ns, end_ns;
    uint32_t lane; /* 0 keeps it out of the timeline */
    double seconds, total_s, self_s;
    double total_before_window_s, self_before_window_s;
} sc_metric_call;

void sc_publish_call(sc_metric *metric, const sc_metric_call *call);

/* What has passed of a call that is still open when the window ends. */
void sc_publish_open_call(sc_metric *metric, const sc_metric_call *call);

void sc_publish_window(bool is_end, int64_t now_ns);
void sc_publish_alert(const sc_alert *alert);

/* Writes the totals that have changed. That also happens about once a second, as calls end. */
void sc_publish_totals(int64_t now_ns);

#endif
