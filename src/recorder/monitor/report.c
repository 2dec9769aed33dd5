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

sc_json sc_monitor_summary(const sc_monitor_view *view) {
    const sc_monitor *monitor = view->monitor;
    sc_metrics all = all_of(view), bottlenecks = sc_monitor_bottlenecks(view->arena, monitor, BOTTLENECK_MS);
    sc_json json = sc_json_new(view->arena);
    sc_json_add_number(json, "total_runtime_seconds", runtime_s(view));
    sc_json_add_int(json, "total_operations", sum_category(view->arena, &all, SC_CATEGORY_COUNT).calls);
    sc_json_add_number(json, "total_measured_time", sc_monitor_measured_s(monitor, view->now_ns));
    sc_json_add_number(json, "overhead_ratio", 1 - measured_share(view));
    sc_json_add_int(json, "num_alerts", (int64_t)(monitor->next_alert - monitor->first_alert));
    sc_json_add_int(json, "num_bottlenecks", (int64_t)bottlenecks.count);
    sc_json_add_string(json, "top_bottleneck", bottlenecks.count ? bottlenecks.items[0]->name : NULL);
    sc_json memory = sc_json_add_object(json, "memory_stats");
    for (int i = 0; i < SC_FIGURE_COUNT; i++)
        if (!isnan(view->memory.mib[i]))
            sc_json_add_number(memory, sc_figure_names[i], view->memory.mib[i]);
    sc_json categories = sc_json_add_object(json, "categories");
    for (sc_category category = 0; category < SC_CATEGORY_COUNT; category++) {
        category_sum sum = sum_category(view->arena, &all, category);
        if (!sum.calls)
            continue;
        sc_json entry = sc_json_add_object(categories, sc_category_names[category]);
        sc_json_add_number(entry, "total_time", sum.self_s);
        sc_json_add_int(entry, "call_count", sum.calls);
        sc_json_add_strings(entry, "operations", &sum.names);
    }
    sc_json_add_strings(json, "compiled_spans", &view->compiled);
    return json;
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

/* ---- Documents ---- */

static void add_table(sc_document *document, const sc_monitor_view *view, const sc_metrics *metrics, size_t most) {
    static const char *const headings[] = {"span", ">calls", ">total", ">self", ">mean", ">p50", ">p99", ">max"};
    sc_arena *arena = view->arena;
    if (metrics->count && most)
        sc_document_table(document, headings, SC_COUNT(headings));
    for (size_t i = 0; i < metrics->count && i < most; i++) {
        const sc_metric *metric = metrics->items[i];
        const sc_running *times = &metric->times;
        sc_document_row(
            document,
            (const char *[]){
                sc_shorten(arena, metric->name, NAME_CHARACTERS), sc_say_number(arena, (double)times->count),
                sc_say_seconds(arena, metric->total_s), sc_say_seconds(arena, metric->self_s),
                sc_say_seconds(arena, sc_running_mean(times)), sc_say_seconds(arena, sc_running_quantile(times, 0.5)),
                sc_say_seconds(arena, sc_running_quantile(times, 0.99)), sc_say_seconds(arena, times->max)});
    }
    if (metrics->count > most)
        sc_document_paragraph(document, sc_format(arena, "And %zu more.", metrics->count - most));
}

static void add_categories(sc_document *document, const sc_monitor_view *view, const sc_metrics *all) {
    static const char *const headings[] = {"category", ">calls", ">self", ">of the run"};
    sc_arena *arena = view->arena;
    sc_document_table(document, headings, SC_COUNT(headings));
    for (sc_category category = 0; category < SC_CATEGORY_COUNT; category++) {
        category_sum sum = sum_category(arena, all, category);
        if (sum.calls)
            sc_document_row(document,
                            (const char *[]){sc_category_names[category], sc_say_number(arena, (double)sum.calls),
                                             sc_say_seconds(arena, sum.self_s),
                                             sc_say_share(arena, sum.self_s / runtime_s(view))});
    }
}

static void add_memory(sc_document *document, const sc_monitor_view *view) {
    static const char *const words[SC_FIGURE_LEVELS] = {"resident", "in PyTorch", "in MLX", "in JAX"};
    sc_strings parts = {0};
    for (int i = 0; i < SC_FIGURE_LEVELS; i++)
        if (!isnan(view->memory.mib[i]))
            *SC_PUSH(view->arena, &parts) =
                sc_format(view->arena, "%s %s", sc_say_bytes(view->arena, view->memory.mib[i] * MIB), words[i]);
    if (parts.count)
        sc_document_fact(document, "memory", sc_strings_join(view->arena, &parts, ", "));
}

static void add_alerts(sc_document *document, const sc_monitor_view *view) {
    const sc_monitor *monitor = view->monitor;
    sc_strings latest = {0};
    for (uint64_t serial = monitor->first_alert; serial < monitor->next_alert; serial++)
        if (monitor->next_alert - serial <= SHOWN_ALERTS)
            *SC_PUSH(view->arena, &latest) = monitor->alerts[serial % SC_MONITOR_ALERTS].message;
    if (latest.count)
        sc_document_list(document, "alert", &latest);
}

sc_document *sc_monitor_summary_document(const sc_monitor_view *view, bool detailed) {
    sc_arena *arena = view->arena;
    sc_metrics all = all_of(view), bottlenecks = sc_monitor_bottlenecks(arena, view->monitor, BOTTLENECK_MS);
    sc_document *document = sc_document_new(arena, "Performance summary", NULL);
    sc_document_fact(document, "runtime",
                     sc_format(arena, "%s, of which %s is measured", sc_say_seconds(arena, runtime_s(view)),
                               sc_say_share(arena, measured_share(view))));
    sc_document_fact(document, "calls",
                     sc_say_number(arena, (double)sum_category(arena, &all, SC_CATEGORY_COUNT).calls));
    if (bottlenecks.count)
        sc_document_fact(document, "most time in", bottlenecks.items[0]->name);
    add_memory(document, view);
    sc_document_fact(document, "alerts",
                     sc_say_number(arena, (double)(view->monitor->next_alert - view->monitor->first_alert)));
    if (view->compiled.count)
        sc_document_fact(document, "not timed inside torch.compile", sc_strings_join(arena, &view->compiled, ", "));
    if (all.count)
        add_categories(document, view, &all);
    if (!detailed)
        return document;
    add_table(document, view, &all, SHOWN_NAMES);
    add_alerts(document, view);
    sc_strings advice = sc_monitor_advice(view);
    if (advice.count)
        sc_document_list(document, "advice", &advice);
    return document;
}

sc_document *sc_monitor_bottlenecks_document(const sc_monitor_view *view, size_t most) {
    sc_metrics bottlenecks = sc_monitor_bottlenecks(view->arena, view->monitor, BOTTLENECK_MS);
    sc_document *document = sc_document_new(view->arena, "Bottlenecks", NULL);
    if (!bottlenecks.count)
        sc_document_paragraph(document, "No bottlenecks: no span takes 1 ms or more on average.");
    add_table(document, view, &bottlenecks, most);
    return document;
}

sc_document *sc_monitor_timer_document(const sc_monitor_view *view) {
    sc_metrics all = all_of(view);
    sc_document *document = sc_document_new(view->arena, "Timer", NULL);
    if (!all.count)
        sc_document_paragraph(document, "Nothing has been timed.");
    add_table(document, view, &all, all.count);
    return document;
}
