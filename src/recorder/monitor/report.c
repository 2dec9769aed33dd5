#include "recorder/monitor/report.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

enum { SHOWN_NAMES = 40, SHOWN_ALERTS = 5, ADVISED_NAMES = 5, FEWEST_VARYING = 10, NAME_CHARACTERS = 48 };
static const double BOTTLENECK_MS = 1, SLOW_ENVIRONMENT_S = 0.01, HIGH_DEVICE_MIB = 4000, MOST_VARIATION = 3;
static const double MIB = 1024 * 1024;

static int by_total(const void *a, const void *b) {
    const sc_metric *left = *(const sc_metric *const *)a, *right = *(const sc_metric *const *)b;
    return left->total_s != right->total_s ? SC_ORDER(right->total_s, left->total_s) : strcmp(left->name, right->name);
}

sc_metrics sc_monitor_bottlenecks(sc_arena *arena, const sc_monitor *monitor, double least_ms) {
    sc_metrics found = {0};
    for (size_t i = 0; i < monitor->metric_count; i++)
        if (monitor->metrics[i]->times.count && sc_running_mean(&monitor->metrics[i]->times) * 1e3 >= least_ms)
            *SC_PUSH(arena, &found) = monitor->metrics[i];
    SC_SORT(&found, by_total);
    return found;
}

static sc_metrics all_of(const sc_monitor_view *view) {
    return sc_monitor_bottlenecks(view->arena, view->monitor, -INFINITY);
}

static double runtime_s(const sc_monitor_view *view) {
    return fmax(1e-9, sc_seconds(view->now_ns - view->monitor->began_ns));
}

static double measured_share(const sc_monitor_view *view) {
    return fmin(1, fmax(0, sc_monitor_measured_s(view->monitor, view->now_ns) / runtime_s(view)));
}

typedef struct {
    double self_s;
    int64_t calls;
    sc_strings names;
} category_sum;

/* With SC_CATEGORY_COUNT, of all. */
static category_sum sum_category(sc_arena *arena, const sc_metrics *metrics, sc_category category) {
    category_sum sum = {0};
    SC_EACH (metric, metrics) {
        if (category != SC_CATEGORY_COUNT && (*metric)->category != category)
            continue;
        sum.self_s += (*metric)->self_s;
        sum.calls += (*metric)->times.count;
        *SC_PUSH(arena, &sum.names) = (*metric)->name;
    }
    return sum;
}

/* ---- Advice ---- */

static const char *advise_on_environment(sc_arena *arena, const sc_metric *metric) {
    double mean_s = sc_running_mean(&metric->times);
    if (metric->category != SC_CATEGORY_ENVIRONMENT || mean_s <= SLOW_ENVIRONMENT_S)
        return NULL;
    return sc_format(arena,
                     "The environment's `%s` takes %s a call. Vectorise it: step several environments at once, or in "
                     "parallel processes.",
                     metric->name, sc_say_seconds(arena, mean_s));
}

static const char *advise_on_policy(sc_arena *arena, const sc_metric *metric) {
    double mean_s = sc_running_mean(&metric->times);
    if (metric->category != SC_CATEGORY_POLICY || mean_s * 1e3 < BOTTLENECK_MS)
        return NULL;
    return sc_format(arena,
                     "The policy's `%s` takes %s a call. If it runs on one observation at a time, batch the inference.",
                     metric->name, sc_say_seconds(arena, mean_s));
}

/* Calls of under a millisecond vary threefold whenever the process is interrupted. */
static const char *advise_on_variation(sc_arena *arena, const sc_metric *metric) {
    double least_s = INFINITY, most_s = 0;
    size_t count = sc_metric_recent_count(metric);
    for (size_t i = 0; i < count; i++) {
        least_s = fmin(least_s, sc_metric_recent_s(metric, i));
        most_s = fmax(most_s, sc_metric_recent_s(metric, i));
    }
    if (count < FEWEST_VARYING || least_s <= 0 || most_s <= MOST_VARIATION * least_s ||
        sc_metric_recent_mean_s(metric) * 1e3 < BOTTLENECK_MS)
        return NULL;
    return sc_format(arena,
                     "The time of `%s` varies: from %s to %s in its last %zu calls. Look for inputs of changing size, "
                     "recompilation, or waits for data.",
                     metric->name, sc_say_seconds(arena, least_s), sc_say_seconds(arena, most_s), count);
}

sc_strings sc_monitor_advice(const sc_monitor_view *view) {
    static const char *(*const advisers[])(sc_arena *, const sc_metric *) = {advise_on_environment, advise_on_policy,
                                                                             advise_on_variation};
    sc_arena *arena = view->arena;
    sc_metrics all = all_of(view);
    sc_strings advice = {0};
    for (size_t i = 0; i < SC_COUNT(advisers); i++) {
        size_t limit = advice.count + ADVISED_NAMES;
        SC_EACH (metric, &all) {
            const char *text = advice.count < limit ? advisers[i](arena, *metric) : NULL;
            if (text)
                *SC_PUSH(arena, &advice) = text;
        }
    }
    for (sc_figure figure = SC_FIGURE_TORCH; figure < SC_FIGURE_LEVELS; figure++)
        if (view->memory.mib[figure] > HIGH_DEVICE_MIB)
            *SC_PUSH(arena, &advice) = sc_format(
                arena, "High device memory: %s is %s. Use smaller batches, or drop arrays that are no longer needed.",
                sc_figure_names[figure], sc_say_bytes(arena, view->memory.mib[figure] * MIB));
    if (all.count && measured_share(view) < 0.5)
        *SC_PUSH(arena, &advice) = sc_format(
            arena,
            "Only %s of the time is measured. Put spans around the rest, or run the script under `stepscope profile`.",
            sc_say_share(arena, measured_share(view)));
    return advice;
}

/* ---- Results ---- */

/* The API's dictionaries have no `kind` or `schema`. */
static sc_result new_result(const sc_monitor_view *view, const char *title) {
    return (sc_result){sc_json_new(view->arena), sc_document_new(view->arena, title, NULL)};
}

static void add_table(sc_result to, const sc_metrics *metrics, size_t most) {
    sc_arena *arena = to.json.arena;
    sc_result list = sc_result_list(to, NULL, NULL);
    list.blank = "unknown";
    for (size_t i = 0; i < metrics->count && i < most; i++) {
        const sc_metric *metric = metrics->items[i];
        const sc_running *times = &metric->times;
        sc_result row = sc_result_row(list, true);
        sc_result_text(row, NULL, "span", sc_shorten(arena, metric->name, NAME_CHARACTERS));
        sc_result_number(row, NULL, "calls", (double)times->count, SC_UNIT_COUNT);
        sc_result_number(row, NULL, "total", metric->total_s, SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "self", metric->self_s, SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "mean", sc_running_mean(times), SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "p50", sc_running_quantile(times, 0.5), SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "p99", sc_running_quantile(times, 0.99), SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "max", times->max, SC_UNIT_SECONDS);
    }
    if (metrics->count > most)
        sc_document_paragraph(to.document, sc_format(arena, "And %zu more.", metrics->count - most));
}

static void add_categories(sc_result to, const sc_monitor_view *view, const sc_metrics *all) {
    sc_result list = sc_result_list(to, NULL, NULL), by_name = sc_result_object(to, "categories");
    for (sc_category category = 0; category < SC_CATEGORY_COUNT; category++) {
        category_sum sum = sum_category(view->arena, all, category);
        if (!sum.calls)
            continue;
        sc_result row = sc_result_row(list, true);
        row.json = sc_result_object(by_name, sc_category_names[category]).json;
        sc_result_text(row, NULL, "category", sc_category_names[category]);
        sc_result_number(row, "call_count", "calls", (double)sum.calls, SC_UNIT_COUNT);
        sc_result_number(row, "total_time", "self", sum.self_s, SC_UNIT_SECONDS);
        sc_result_number(row, NULL, "of the run", sum.self_s / runtime_s(view), SC_UNIT_SHARE);
        sc_result_strings(row, "operations", NULL, &sum.names);
    }
}

static void add_memory(sc_result to, const sc_monitor_view *view) {
    static const char *const words[SC_FIGURE_LEVELS] = {"resident", "in PyTorch", "in MLX", "in JAX"};
    sc_result memory = sc_result_object(to, "memory_stats");
    sc_strings parts = {0};
    for (int i = 0; i < SC_FIGURE_COUNT; i++) {
        double mib = view->memory.mib[i];
        if (isnan(mib))
            continue;
        sc_result_number(memory, sc_figure_names[i], NULL, mib, SC_UNIT_MIB);
        if (i < SC_FIGURE_LEVELS)
            *SC_PUSH(view->arena, &parts) =
                sc_format(view->arena, "%s %s", sc_say_bytes(view->arena, mib * MIB), words[i]);
    }
    sc_result_strings(to, NULL, "memory", &parts);
}

static void add_alerts(sc_document *document, const sc_monitor_view *view) {
    const sc_monitor *monitor = view->monitor;
    sc_strings latest = {0};
    for (uint64_t serial = monitor->first_alert; serial < monitor->next_alert; serial++)
        if (monitor->next_alert - serial <= SHOWN_ALERTS)
            *SC_PUSH(view->arena, &latest) = monitor->alerts[serial % SC_MONITOR_ALERTS].message;
    sc_document_list(document, "alert", &latest);
}

sc_result sc_monitor_summary(const sc_monitor_view *view, bool detailed) {
    sc_arena *arena = view->arena;
    const sc_monitor *monitor = view->monitor;
    sc_metrics all = all_of(view), bottlenecks = sc_monitor_bottlenecks(arena, monitor, BOTTLENECK_MS);
    sc_result to = new_result(view, "Performance summary");
    sc_result_number(to, "total_runtime_seconds", NULL, runtime_s(view), SC_UNIT_SECONDS);
    sc_result_number(to, "total_measured_time", NULL, sc_monitor_measured_s(monitor, view->now_ns), SC_UNIT_SECONDS);
    sc_result_number(to, "overhead_ratio", NULL, 1 - measured_share(view), SC_UNIT_SHARE);
    sc_result_say(to, "runtime", "%s, of which %s is measured", sc_say_seconds(arena, runtime_s(view)),
                  sc_say_share(arena, measured_share(view)));
    sc_result_number(to, "total_operations", "calls", (double)sum_category(arena, &all, SC_CATEGORY_COUNT).calls,
                     SC_UNIT_COUNT);
    sc_result_number(to, "num_bottlenecks", NULL, (double)bottlenecks.count, SC_UNIT_COUNT);
    sc_result_text(to, "top_bottleneck", "most time in", bottlenecks.count ? bottlenecks.items[0]->name : NULL);
    add_memory(to, view);
    sc_result_number(to, "num_alerts", "alerts", (double)(monitor->next_alert - monitor->first_alert), SC_UNIT_COUNT);
    sc_result_strings(to, "compiled_spans", "not timed inside torch.compile", &view->compiled);
    add_categories(to, view, &all);
    if (detailed) {
        sc_strings advice = sc_monitor_advice(view);
        add_table(to, &all, SHOWN_NAMES);
        add_alerts(to.document, view);
        sc_document_list(to.document, "advice", &advice);
    }
    return to;
}

sc_document *sc_monitor_bottlenecks_document(const sc_monitor_view *view, size_t most) {
    sc_metrics bottlenecks = sc_monitor_bottlenecks(view->arena, view->monitor, BOTTLENECK_MS);
    sc_result to = new_result(view, "Bottlenecks");
    if (!bottlenecks.count)
        sc_document_paragraph(to.document, "No bottlenecks: no span takes 1 ms or more on average.");
    add_table(to, &bottlenecks, most);
    return to.document;
}

sc_document *sc_monitor_timer_document(const sc_monitor_view *view) {
    sc_metrics all = all_of(view);
    sc_result to = new_result(view, "Timer");
    if (!all.count)
        sc_document_paragraph(to.document, "Nothing has been timed.");
    add_table(to, &all, all.count);
    return to.document;
}
