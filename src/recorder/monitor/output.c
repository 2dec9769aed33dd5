#include "recorder/monitor/output.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "recorder/output.h"

enum {
    MOST_NAMES = 256,
    MOST_ALERTS = 64,
    TOTALS_PERIOD_NS = 1000000000,
    TOTALS_NS_A_NAME = 50000000, /* with many names, totals are written less often */

    /* The timeline's budget, in calls. Its last part is kept for long ones. */
    BUDGET = 20000,
    RESERVE = 1000,
    REFILL_A_SECOND = 200,
    LONG_CALL_NS = 10000000,
    ALERT_BUDGET = 256, /* refilled by one a second */
};

typedef struct {
    int64_t calls;
    double total_s, self_s;
    sc_running times; /* of the calls that lay wholly inside */
} totals;

typedef struct sc_published {
    char *name;
    uint32_t id;
    sc_category category;
    bool has_changed;
    totals all, window;
} published;

typedef struct {
    double spent;
    int64_t at_ns;
} budget;

static published *names[MOST_NAMES + 1];
static size_t name_count;

static struct {
    uint32_t generation;
    int64_t window_start_ns, window_end_ns, totals_due_ns, alerts;
    budget calls_budget, alerts_budget;
} state;

static void clear(totals *part) {
    sc_running_clear(&part->times);
    *part = (totals){0};
}

/* The child of a fork has a capture of its own, and starts from nothing. */
static bool is_recorded(void) {
    if (!sc_output_control)
        return false;
    if (state.generation == sc_output_generation())
        return true;
    memset(&state, 0, sizeof state);
    state.generation = sc_output_generation();
    for (size_t i = 0; i < name_count; i++) {
        clear(&names[i]->all);
        clear(&names[i]->window);
        names[i]->has_changed = false;
    }
    return true;
}

static bool spend(budget *from, double limit, double refill_a_second, int64_t now_ns) {
    from->spent = fmax(0, from->spent - sc_seconds(now_ns - from->at_ns) * refill_a_second);
    from->at_ns = now_ns;
    if (from->spent + 1 > limit)
        return false;
    from->spent++;
    return true;
}

static published *published_as(sc_metric *metric) {
    for (size_t i = 0; !metric->published && i < name_count; i++)
        if (i == MOST_NAMES || strcmp(names[i]->name, metric->name) == 0)
            metric->published = names[i];
    if (metric->published)
        return metric->published;
    bool fits = name_count < MOST_NAMES;
    published *added = calloc(1, sizeof *added);
    if (!added || !(added->name = strdup(fits ? metric->name : SC_MONITOR_OVERFLOW))) {
        free(added);
        return NULL;
    }
    added->category = fits ? metric->category : SC_CATEGORY_OVERALL;
    names[name_count++] = added;
    added->id = (uint32_t)name_count;
    return metric->published = added;
}

static void add_totals(sc_json to, const totals *part) {
    sc_json_add_int(to, "calls", part->calls);
    sc_json_add_number(to, "total_s", part->total_s);
    sc_json_add_number(to, "self_s", part->self_s);
    if (!part->times.count)
        return;
    sc_json_add_number(to, "mean_s", sc_running_mean(&part->times));
    sc_json_add_number(to, "min_s", part->times.min);
    sc_json_add_number(to, "p50_s", sc_running_quantile(&part->times, 0.5));
    sc_json_add_number(to, "p90_s", sc_running_quantile(&part->times, 0.9));
    sc_json_add_number(to, "p99_s", sc_running_quantile(&part->times, 0.99));
    sc_json_add_number(to, "max_s", part->times.max);
}

static void write_totals(published *name, int64_t now_ns) {
    sc_json fact = sc_output_new_fact("span");
    sc_json_add_int(fact, "id", name->id);
    sc_json_add_string(fact, "name", name->name);
    sc_json_add_string(fact, "category", sc_category_names[name->category]);
    add_totals(fact, &name->all);
    if (state.window_start_ns) {
        sc_json window = sc_json_add_object(fact, "window");
        add_totals(window, &name->window);
        sc_json_add_bool(window, "ended", state.window_end_ns);
    }
    sc_output_fact(fact, 0, now_ns);
    name->has_changed = false;
}

void sc_publish_totals(int64_t now_ns) {
    if (!is_recorded())
        return;
    int64_t pause_ns = 0;
    for (size_t i = 0; i < name_count; i++) {
        if (names[i]->has_changed) {
            write_totals(names[i], now_ns);
            pause_ns += TOTALS_NS_A_NAME;
        }
    }
    state.totals_due_ns = now_ns + (pause_ns > TOTALS_PERIOD_NS ? pause_ns : TOTALS_PERIOD_NS);
}

static bool is_in_window(void) {
    return state.window_start_ns && !state.window_end_ns;
}

static void add_to_window(published *name, const sc_metric_call *call) {
    name->window.total_s += call->total_s - call->total_before_window_s;
    name->window.self_s += call->self_s - call->self_before_window_s;
    name->has_changed = true;
}

void sc_publish_call(sc_metric *metric, const sc_metric_call *call) {
    published *name = is_recorded() ? published_as(metric) : NULL;
    if (!name)
        return;
    name->has_changed = true;
    name->all.calls++;
    name->all.total_s += call->total_s;
    name->all.self_s += call->self_s;
    sc_running_add(&name->all.times, call->seconds);
    if (is_in_window()) {
        add_to_window(name, call);
        name->window.calls++;
        if (call->start_ns >= state.window_start_ns)
            sc_running_add(&name->window.times, call->seconds);
    }

    /* A process may be killed in its first second, so totals are also written each time that the count doubles. */
    if (!(name->all.calls & (name->all.calls - 1)))
        write_totals(name, call->end_ns);
    if (call->end_ns >= state.totals_due_ns)
        sc_publish_totals(call->end_ns);

    sc_user_span_record record = {call->end_ns, call->end_ns - call->start_ns, name->id, call->lane - 1};
    int limit = record.duration_ns < LONG_CALL_NS ? BUDGET - RESERVE : BUDGET;
    if (call->lane && spend(&state.calls_budget, limit, REFILL_A_SECOND, call->end_ns))
        sc_output_write(SC_RECORD_USER_SPAN, &record, sizeof record, NULL, 0);
}

void sc_publish_open_call(sc_metric *metric, const sc_metric_call *call) {
    published *name = is_recorded() && is_in_window() ? published_as(metric) : NULL;
    if (name)
        add_to_window(name, call);
}

void sc_publish_window(bool is_end, int64_t now_ns) {
    if (!is_recorded())
        return;
    state.window_end_ns = is_end ? now_ns : 0;
    if (!is_end) {
        state.window_start_ns = now_ns;
        state.calls_budget.spent = 0;
    }
    for (size_t i = 0; i < name_count; i++) {
        if (!is_end)
            clear(&names[i]->window);
        names[i]->has_changed |= names[i]->all.calls > 0;
    }
    sc_publish_totals(now_ns);
}

void sc_publish_alert(const sc_alert *alert) {
    if (!is_recorded() || !spend(&state.alerts_budget, ALERT_BUDGET, 1, alert->at_ns))
        return;
    sc_output_curves.since.alerts++;
    sc_json fact = sc_output_new_fact("alert");
    sc_json_add_int(fact, "id", state.alerts++ % MOST_ALERTS + 1);
    sc_json_add_string(fact, "type", sc_alert_names[alert->type]);
    sc_json_add_string(fact, "message", alert->message);
    sc_json_add_string(fact, "metric", alert->metric);
    sc_json_add_number(fact, "value", alert->value);
    sc_json_add_number(fact, "threshold", alert->threshold);
    sc_output_fact(fact, 0, alert->at_ns);
}
