#include "recorder/monitor/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

const char *const sc_category_names[] = {"environment", "policy", "training", "data_loading",
                                         "logging",     "memory", "overall"};
const char *const sc_figure_names[] = {"python_memory_mb", "torch_memory_mb",   "mlx_memory_mb",
                                       "jax_memory_mb",    "python_virtual_mb", "torch_reserved_mb",
                                       "torch_peak_mb",    "mlx_peak_mb",       "jax_peak_mb"};
const char *const sc_threshold_names[] = {"slow_operation_ms", "memory_usage_mb", "throughput_drop_ratio",
                                          "memory_growth_rate", "bottleneck_share"};
const char *const sc_alert_names[] = {"slow_operation", "memory_high", "memory_growth", "throughput_drop",
                                      "bottleneck_detected"};

sc_figures sc_figures_none(void) {
    sc_figures figures;
    for (int i = 0; i < SC_FIGURE_COUNT; i++)
        figures.mib[i] = NAN;
    return figures;
}

void sc_monitor_init(sc_monitor *monitor, bool raises_alerts, bool is_published, int64_t now_ns) {
    *monitor = (sc_monitor){raises_alerts, is_published, .thresholds = {100, 8000, 0.7, 100, 0.5}};
    sc_monitor_reset(monitor, now_ns);
}

void sc_monitor_release(sc_monitor *monitor) {
    sc_monitor_reset(monitor, 0);
    free(monitor->metrics);
    free(monitor->alerts);
}

void sc_monitor_clear_alerts(sc_monitor *monitor, int64_t until_ns) {
    for (; monitor->first_alert < monitor->next_alert; monitor->first_alert++) {
        sc_alert *alert = &monitor->alerts[monitor->first_alert % SC_MONITOR_ALERTS];
        if (alert->at_ns > until_ns)
            break;
        free(alert->message);
    }
}

static void empty(sc_metric *metric) {
    sc_running_clear(&metric->times);
    *metric =
        (sc_metric){metric->name, metric->category, metric->holders, metric->open, .memory_change = sc_figures_none()};
}

void sc_monitor_reset(sc_monitor *monitor, int64_t now_ns) {
    size_t kept = 0;
    for (size_t i = 0; i < monitor->metric_count; i++) {
        sc_metric *metric = monitor->metrics[i];
        empty(metric);
        if (metric->holders) {
            monitor->metrics[kept++] = metric;
        } else {
            free(metric->name);
            free(metric);
        }
    }
    monitor->metric_count = kept;
    monitor->used_count = 0;
    for (int i = 0; i < SC_FIGURE_LEVELS; i++) {
        free(monitor->levels[i].climb);
        monitor->levels[i] = (sc_alert_level){0};
    }
    monitor->peaks = sc_figures_none();
    monitor->began_ns = monitor->covered_since_ns = now_ns;
    monitor->covered_ns = monitor->faded_at_ns = 0;
    monitor->recorded_s = monitor->faded_self_s = monitor->faded_wall_s = 0;
    sc_monitor_clear_alerts(monitor, INT64_MAX);
}

sc_metric *sc_monitor_find(const sc_monitor *monitor, const char *name) {
    for (size_t i = 0; i < monitor->metric_count; i++)
        if (strcmp(monitor->metrics[i]->name, name) == 0)
            return monitor->metrics[i];
    return NULL;
}

void sc_monitor_forget(sc_monitor *monitor, const char *name) {
    sc_metric *metric = sc_monitor_find(monitor, name);
    if (!metric)
        return;
    monitor->used_count -= metric->times.count > 0;
    empty(metric);
}

sc_metric *sc_monitor_metric(sc_monitor *monitor, const char *name, sc_category category) {
    size_t count = monitor->metric_count;
    if (count > SC_MONITOR_NAMES)
        return monitor->metrics[SC_MONITOR_NAMES];
    sc_metric *metric = sc_monitor_find(monitor, name);
    if (metric)
        return metric;
    sc_metric **metrics = realloc(monitor->metrics, (count + 1) * sizeof(sc_metric *));
    if (!metrics)
        return NULL;
    monitor->metrics = metrics;
    metric = calloc(1, sizeof *metric);
    if (!metric || !(metric->name = strdup(count < SC_MONITOR_NAMES ? name : SC_MONITOR_OVERFLOW))) {
        free(metric);
        return NULL;
    }
    metric->category = count < SC_MONITOR_NAMES ? category : SC_CATEGORY_OVERALL;
    metric->memory_change = sc_figures_none();
    return metrics[monitor->metric_count++] = metric;
}

void sc_monitor_count(sc_monitor *monitor, sc_metric *metric, double seconds, double total_s, double self_s) {
    size_t at = (size_t)metric->times.count % SC_MONITOR_RECENT;
    monitor->used_count += !metric->times.count;
    metric->recent_sum_s += seconds - metric->recent_s[at];
    metric->recent_s[at] = seconds;
    if (at == SC_MONITOR_RECENT - 1) { /* so that rounding errors do not pile up */
        double sum_s = 0;
        for (size_t i = 0; i < SC_MONITOR_RECENT; i++)
            sum_s += metric->recent_s[i];
        metric->recent_sum_s = sum_s;
    }
    metric->total_s += total_s;
    metric->self_s += self_s;
    sc_running_add(&metric->times, seconds);
}

double sc_monitor_measured_s(const sc_monitor *monitor, int64_t now_ns) {
    return sc_seconds(monitor->covered_ns + (monitor->open ? now_ns - monitor->covered_since_ns : 0)) +
           monitor->recorded_s;
}
