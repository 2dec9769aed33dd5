#include "recorder/monitor/alerts.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "recorder/monitor/output.h"

enum {
    CALM_CALLS = 20,
    CLEARLY_CALM_CALLS = 3,
    DROP_CALLS = 10,
    LAGGING_CALLS = 3,
    BOTTLENECK_CALLS = 5,
    FADE_PERIOD_NS = 1000000000,
};
static const double CLEAR = 0.8, MEMORY_CLEAR = 0.9; /* of a threshold */
static const double LEAST_LOST_S = 0.01, LEAST_BOTTLENECK_S = 0.001, HALF_LIFE_S = 60, GROWTH_PAUSE_S = 60;
static const double MIB = 1024 * 1024;

static const char *const level_words[SC_FIGURE_LEVELS] = {"Resident memory", "PyTorch's memory", "MLX's memory",
                                                          "JAX's memory"};

/* Frees `arena`, which holds the message. Without memory for it, the alert is lost. */
static void add(sc_monitor *monitor, sc_alert alert, sc_arena *arena, const char *message) {
    size_t message_bytes = strlen(message) + 1, metric_bytes = strlen(alert.metric) + 1;
    if (!monitor->alerts)
        monitor->alerts = calloc(SC_MONITOR_ALERTS, sizeof alert);
    if (monitor->alerts && (alert.message = malloc(message_bytes + metric_bytes))) {
        memcpy(alert.message, message, message_bytes);
        alert.metric = memcpy(alert.message + message_bytes, alert.metric, metric_bytes);
        alert.unix_s = sc_seconds(sc_clock_read_ns(CLOCK_REALTIME));
        if (monitor->next_alert - monitor->first_alert == SC_MONITOR_ALERTS)
            free(monitor->alerts[monitor->first_alert++ % SC_MONITOR_ALERTS].message);
        monitor->alerts[monitor->next_alert++ % SC_MONITOR_ALERTS] = alert;
        if (monitor->is_published)
            sc_publish_alert(&alert);
    }
    sc_arena_free(arena);
}

static void check_slow(sc_monitor *monitor, sc_metric *metric, double seconds, int64_t now_ns) {
    double ms = seconds * 1e3, limit_ms = monitor->thresholds[SC_THRESHOLD_SLOW_MS];
    if (ms <= limit_ms) {
        if (!metric->is_slow)
            return;
        metric->clearly_calm_calls = ms <= CLEAR * limit_ms ? metric->clearly_calm_calls + 1 : 0;
        metric->is_slow = ++metric->calm_calls < CALM_CALLS && metric->clearly_calm_calls < CLEARLY_CALM_CALLS;
        return;
    }
    metric->calm_calls = metric->clearly_calm_calls = 0;
    if (metric->is_slow)
        return;
    metric->is_slow = true;
    sc_arena *arena = sc_arena_new();
    add(monitor, (sc_alert){SC_ALERT_SLOW_OPERATION, metric->name, NULL, ms, limit_ms, now_ns}, arena,
        sc_format(arena, "`%s` took %s; the threshold is %g ms.", metric->name, sc_say_seconds(arena, seconds),
                  limit_ms));
}

/* One interruption can treble the mean of a hundred short calls. So the latest calls must each lag, and the time lost
 * must matter. */
static void check_drop(sc_monitor *monitor, sc_metric *metric, double seconds, int64_t now_ns) {
    double ratio = monitor->thresholds[SC_THRESHOLD_DROP_RATIO];
    bool lags = seconds * ratio * (double)metric->times.count > metric->times.sum;
    metric->lagging_calls = lags ? metric->lagging_calls + 1 : 0;
    if (!metric->has_dropped && (metric->lagging_calls < LAGGING_CALLS || metric->times.count < DROP_CALLS))
        return;
    double mean_s = sc_running_mean(&metric->times), recent_s = sc_metric_recent_mean_s(metric);
    if (metric->has_dropped) {
        metric->has_dropped = recent_s * (1 + ratio) / 2 > mean_s;
        return;
    }
    if (mean_s <= 0 || recent_s * ratio <= mean_s || (recent_s - mean_s) * SC_MONITOR_RECENT < LEAST_LOST_S)
        return;
    metric->has_dropped = true;
    sc_arena *arena = sc_arena_new();
    add(monitor, (sc_alert){SC_ALERT_THROUGHPUT_DROP, metric->name, NULL, mean_s / recent_s, ratio, now_ns}, arena,
        sc_format(arena, "The throughput of `%s` has dropped: its last %d calls took %s each, against %s overall.",
                  metric->name, SC_MONITOR_RECENT, sc_say_seconds(arena, recent_s), sc_say_seconds(arena, mean_s)));
}

/* Of the wall time or, where spans run side by side, of their sum. */
static double share_of(const sc_monitor *monitor, const sc_metric *metric, int64_t now_ns) {
    double wall_s = monitor->faded_wall_s + sc_seconds(now_ns - monitor->faded_at_ns);
    return metric->faded_self_s / fmax(1e-9, fmax(wall_s, monitor->faded_self_s));
}

static void fade(sc_monitor *monitor, int64_t now_ns) {
    double passed_s = sc_seconds(now_ns - monitor->faded_at_ns), kept = exp2(-passed_s / HALF_LIFE_S);
    monitor->faded_wall_s = (monitor->faded_wall_s + passed_s) * kept;
    monitor->faded_self_s *= kept;
    monitor->faded_at_ns = now_ns;
    for (size_t i = 0; i < monitor->metric_count; i++)
        monitor->metrics[i]->faded_self_s *= kept;
}

/* A share is judged only when its own call has just ended, so that it does not swing with the phases of a loop. */
static void check_bottleneck(sc_monitor *monitor, sc_metric *metric, double self_s, int64_t now_ns) {
    double limit = monitor->thresholds[SC_THRESHOLD_BOTTLENECK_SHARE];
    if (self_s < 0)
        return;
    if (!monitor->faded_at_ns) {
        monitor->faded_at_ns = now_ns;
        monitor->faded_wall_s = self_s;
    }
    metric->faded_self_s += self_s;
    monitor->faded_self_s += self_s;
    if (now_ns - monitor->faded_at_ns > FADE_PERIOD_NS)
        fade(monitor, now_ns);
    if (metric->is_bottleneck) {
        metric->is_bottleneck = share_of(monitor, metric, now_ns) > CLEAR * limit;
        return;
    }
    if (self_s < LEAST_BOTTLENECK_S || metric->times.count < BOTTLENECK_CALLS || monitor->used_count < 2)
        return;
    double share = share_of(monitor, metric, now_ns);
    if (share <= limit)
        return;
    metric->is_bottleneck = true;
    sc_arena *arena = sc_arena_new();
    add(monitor, (sc_alert){SC_ALERT_BOTTLENECK, metric->name, NULL, share, limit, now_ns}, arena,
        sc_format(arena, "`%s` is the bottleneck: it takes %s of the time, without the spans inside it.", metric->name,
                  sc_say_share(arena, share)));
}

void sc_alerts_check_call(sc_monitor *monitor, sc_metric *metric, double seconds, double self_s, int64_t now_ns) {
    check_slow(monitor, metric, seconds, now_ns);
    check_drop(monitor, metric, seconds, now_ns);
    check_bottleneck(monitor, metric, self_s, now_ns);
}

static void check_high(sc_monitor *monitor, sc_figure figure, double mib, int64_t now_ns) {
    sc_alert_level *level = &monitor->levels[figure];
    double limit = monitor->thresholds[SC_THRESHOLD_MEMORY_MIB];
    bool was_high = level->is_high;
    level->is_high = mib > (was_high ? MEMORY_CLEAR * limit : limit);
    if (was_high || !level->is_high)
        return;
    sc_arena *arena = sc_arena_new();
    add(monitor, (sc_alert){SC_ALERT_MEMORY_HIGH, sc_figure_names[figure], NULL, mib, limit, now_ns}, arena,
        sc_format(arena, "%s is %s; the threshold is %g MiB.", level_words[figure], sc_say_bytes(arena, mib * MIB),
                  limit));
}

/* A minute's worth must really have been gained: a few seconds at that rate are usual while a program warms up. */
static void check_growth(sc_monitor *monitor, sc_figure figure, double mib, int64_t now_ns) {
    sc_alert_level *level = &monitor->levels[figure];
    if (level->climb && now_ns - level->read_at_ns < SC_MONITOR_READING_NS)
        return;
    if (!level->climb && !(level->climb = calloc(1, sizeof *level->climb)))
        return;
    level->read_at_ns = now_ns;
    sc_climb_add(level->climb, sc_seconds(now_ns), mib);
    double limit = monitor->thresholds[SC_THRESHOLD_GROWTH_MIB_A_MINUTE],
           rate = 60 * sc_climb_rate(level->climb, limit);
    if (rate <= limit) {
        level->is_growing &= sc_seconds(now_ns - level->grew_at_ns) < GROWTH_PAUSE_S;
        return;
    }
    level->grew_at_ns = now_ns;
    if (level->is_growing)
        return;
    level->is_growing = true;
    sc_arena *arena = sc_arena_new();
    add(monitor, (sc_alert){SC_ALERT_MEMORY_GROWTH, sc_figure_names[figure], NULL, rate, limit, now_ns}, arena,
        sc_format(arena, "%s shows steady growth of %s a minute, and is now %s.", level_words[figure],
                  sc_say_bytes(arena, rate * MIB), sc_say_bytes(arena, mib * MIB)));
}

void sc_alerts_check_memory(sc_monitor *monitor, const sc_figures *figures, int64_t now_ns) {
    for (sc_figure figure = 0; figure < SC_FIGURE_COUNT; figure++) {
        double mib = figures->mib[figure];
        monitor->peaks.mib[figure] = fmax(monitor->peaks.mib[figure], mib);
        if (figure < SC_FIGURE_LEVELS && !isnan(mib) && monitor->raises_alerts) {
            check_high(monitor, figure, mib, now_ns);
            check_growth(monitor, figure, mib, now_ns);
        }
    }
}
