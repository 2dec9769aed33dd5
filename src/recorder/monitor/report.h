/* A monitor's results, for the program that holds it: as JSON, as advice, and as documents. */
#ifndef SC_RECORDER_MONITOR_REPORT_H
#define SC_RECORDER_MONITOR_REPORT_H

#include "document/result.h"
#include "recorder/monitor/state.h"

typedef struct {
    sc_arena *arena;
    const sc_monitor *monitor;
    int64_t now_ns;
    sc_figures memory;
    sc_strings compiled; /* names met in compiled code, where nothing is timed */
} sc_monitor_view;

typedef SC_VECTOR(const sc_metric *) sc_metrics;

/* Those whose mean reaches the bound, by total time. */
sc_metrics sc_monitor_bottlenecks(sc_arena *arena, const sc_monitor *monitor, double least_ms);

sc_result sc_monitor_summary(const sc_monitor_view *view, bool detailed);
sc_strings sc_monitor_advice(const sc_monitor_view *view);

sc_document *sc_monitor_bottlenecks_document(const sc_monitor_view *view, size_t most);

/* Every name, and nothing else. */
sc_document *sc_monitor_timer_document(const sc_monitor_view *view);

#endif
