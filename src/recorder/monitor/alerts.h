/* The monitor's five alerts. Each is raised when an episode begins, and an episode ends only once the figure is well
 * clear of its threshold, so that one which hovers there raises one alert. docs/reference/python-monitor.md has the
 * conditions. */
#ifndef SC_RECORDER_MONITOR_ALERTS_H
#define SC_RECORDER_MONITOR_ALERTS_H

#include "recorder/monitor/state.h"

/* Readings of memory that come sooner than this after the last play no part in its growth. */
enum { SC_MONITOR_READING_NS = 250000000 };

/* After sc_monitor_count. New alerts are added to the monitor's ring, and to the capture. */
void sc_alerts_check_call(sc_monitor *monitor, sc_metric *metric, double seconds, double self_s, int64_t now_ns);

/* Also raises the monitor's peaks. */
void sc_alerts_check_memory(sc_monitor *monitor, const sc_figures *figures, int64_t now_ns);

#endif
