/* What one stepscope.monitor knows: a metric for each name, its thresholds, and its latest alerts.
 *
 * In all the monitor's files, callers hold a common lock (the GIL), and nothing calls back into the host. */
#ifndef SC_RECORDER_MONITOR_STATE_H
#define SC_RECORDER_MONITOR_STATE_H

#include <stdbool.h>
#include <stddef.h>

#include "stats/climb.h"
#include "stats/running.h"

enum { SC_MONITOR_NAMES = 4096, SC_MONITOR_NAME_BYTES = 1024, SC_MONITOR_RECENT = 100, SC_MONITOR_ALERTS = 256 };

/* Stands for all names past the limit. */
#define SC_MONITOR_OVERFLOW "(other names)"

typedef enum {
    SC_CATEGORY_ENVIRONMENT,
    SC_CATEGORY_POLICY,
    SC_CATEGORY_TRAINING,
    SC_CATEGORY_DATA_LOADING,
    SC_CATEGORY_LOGGING,
    SC_CATEGORY_MEMORY,
    SC_CATEGORY_OVERALL,
    SC_CATEGORY_COUNT
} sc_category;

/* The first few are levels of memory in use, which alerts watch. */
typedef enum {
    SC_FIGURE_RESIDENT,
    SC_FIGURE_TORCH,
    SC_FIGURE_MLX,
    SC_FIGURE_JAX,
    SC_FIGURE_LEVELS,
    SC_FIGURE_VIRTUAL = SC_FIGURE_LEVELS,
    SC_FIGURE_TORCH_RESERVED,
    SC_FIGURE_TORCH_PEAK,
    SC_FIGURE_MLX_PEAK,
    SC_FIGURE_JAX_PEAK,
    SC_FIGURE_COUNT
} sc_figure;

/* NaN where there is no such figure. */
typedef struct {
    double mib[SC_FIGURE_COUNT];
} sc_figures;

typedef enum {
    SC_THRESHOLD_SLOW_MS,
    SC_THRESHOLD_MEMORY_MIB,
    SC_THRESHOLD_DROP_RATIO,
    SC_THRESHOLD_GROWTH_MIB_A_MINUTE,
    SC_THRESHOLD_BOTTLENECK_SHARE,
    SC_THRESHOLD_COUNT
} sc_threshold;

typedef enum {
    SC_ALERT_SLOW_OPERATION,
    SC_ALERT_MEMORY_HIGH,
    SC_ALERT_MEMORY_GROWTH,
    SC_ALERT_THROUGHPUT_DROP,
    SC_ALERT_BOTTLENECK,
    SC_ALERT_TYPE_COUNT
} sc_alert_type;

/* As Python and the JSON spell them. */
extern const char *const sc_category_names[SC_CATEGORY_COUNT], *const sc_figure_names[SC_FIGURE_COUNT],
                                                                   *const sc_threshold_names[SC_THRESHOLD_COUNT],
                                                                       *const sc_alert_names[SC_ALERT_TYPE_COUNT];

typedef struct {
    sc_alert_type type;
    const char *metric;      /* points into `message`'s allocation */
    char *message;           /* owned */
    double value, threshold; /* in the threshold's unit */
    int64_t at_ns;
    double unix_s;
} sc_alert;

typedef struct {
    char *name;
    sc_category category;
    unsigned holders, open; /* spans that point here, and those of them that are running */
    double total_s;         /* a span inside another of its name counts once */
    double self_s;
    double recent_sum_s, faded_self_s;
    bool is_slow, has_dropped, is_bottleneck; /* an episode is under way */
    unsigned calm_calls, clearly_calm_calls, lagging_calls;
    int64_t non_finite;
    struct sc_published *published; /* NULL until it is first written to a capture */
    sc_running times;
    double recent_s[SC_MONITOR_RECENT]; /* a ring, by times.count */
    sc_figures memory_change;
} sc_metric;

typedef struct {
    bool is_high, is_growing;
    int64_t grew_at_ns, read_at_ns;
    sc_climb *climb; /* NULL until the figure is first seen */
} sc_alert_level;

typedef struct {
    bool raises_alerts, is_published;
    double thresholds[SC_THRESHOLD_COUNT];
    int64_t began_ns;

    /* The time in which any span was open, and the values that were recorded as durations. */
    unsigned open;
    int64_t covered_since_ns, covered_ns;
    double recorded_s;

    /* Sums whose past fades away, so that a bottleneck shows after hours as it does after seconds. */
    int64_t faded_at_ns;
    double faded_self_s, faded_wall_s;

    size_t metric_count, used_count; /* the second leaves out those with no call yet */
    sc_metric **metrics;

    sc_alert_level levels[SC_FIGURE_LEVELS];
    sc_figures peaks;

    uint64_t first_alert, next_alert; /* serial numbers */
    sc_alert *alerts;                 /* a ring, by serial number; NULL until the first */
} sc_monitor;

void sc_monitor_init(sc_monitor *monitor, bool raises_alerts, bool is_published, int64_t now_ns);

/* No span may be held. */
void sc_monitor_release(sc_monitor *monitor);

/* Forgets all but the thresholds. Metrics that no span holds are freed. */
void sc_monitor_reset(sc_monitor *monitor, int64_t now_ns);

/* The same, for one name. */
void sc_monitor_forget(sc_monitor *monitor, const char *name);

/* A linear search: hosts keep their own index. NULL if there is none. */
sc_metric *sc_monitor_find(const sc_monitor *monitor, const char *name);

/* Finds or adds. Past the limit on names, gives the overflow's metric. NULL if memory has run out. */
sc_metric *sc_monitor_metric(sc_monitor *monitor, const char *name, sc_category category);

/* Counts one call. */
void sc_monitor_count(sc_monitor *monitor, sc_metric *metric, double seconds, double total_s, double self_s);

double sc_monitor_measured_s(const sc_monitor *monitor, int64_t now_ns);

/* Drops the alerts raised up to that time. */
void sc_monitor_clear_alerts(sc_monitor *monitor, int64_t until_ns);

static inline size_t sc_metric_recent_count(const sc_metric *metric) {
    return metric->times.count < SC_MONITOR_RECENT ? (size_t)metric->times.count : SC_MONITOR_RECENT;
}

/* The oldest is 0. */
static inline double sc_metric_recent_s(const sc_metric *metric, size_t index) {
    return metric->recent_s[((size_t)metric->times.count - sc_metric_recent_count(metric) + index) % SC_MONITOR_RECENT];
}

static inline double sc_metric_recent_mean_s(const sc_metric *metric) {
    return metric->times.count ? metric->recent_sum_s / (double)sc_metric_recent_count(metric) : 0;
}

sc_figures sc_figures_none(void);

#endif
