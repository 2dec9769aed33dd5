#include <math.h>

#include "findings/trace/trace.h"
#include "run/manifest.h"

static void add_usage(sc_json to, const sc_trace_usage *usage, double span_us) {
    sc_json_add_number(to, "span_us", span_us);
    sc_json_add_number(to, "busy_us", usage->busy_us);
    sc_json_add_number(to, "idle_us", span_us - usage->busy_us);
    sc_json_add_number(to, "compute_us", usage->compute_us);
    sc_json_add_number(to, "communication_us", usage->communication_us);
    sc_json_add_number(to, "overlap_pct",
                       usage->communication_us > 0 ? 100 * usage->overlap_us / usage->communication_us : NAN);
}

static void add_totals(sc_json list, const sc_trace_totals *totals, size_t top, bool are_operators) {
    for (size_t i = 0; i < totals->count && i < top; i++) {
        const sc_trace_total *total = &totals->items[i];
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_string(json, "name", total->name);
        sc_json_add_number(json, "total_us", total->total_us);
        sc_json_add_int(json, "count", (int64_t)total->count);
        if (are_operators) {
            sc_json_add_number(json, "self_us", total->self_us);
            sc_json_add_number(json, "device_us", total->device_us);
        }
    }
}

void sc_trace_add_tops_json(sc_json to, const sc_trace *trace, size_t top) {
    add_totals(sc_json_add_array(to, "top_kernels"), &trace->kernels, top, false);
    add_totals(sc_json_add_array(to, "top_operators"), &trace->operators, top, true);
}

static void add_rank(sc_json json, const sc_trace *trace, size_t top) {
    sc_json_add_string(json, "file", trace->file);
    sc_json_add_int(json, "rank", trace->rank < 0 ? 0 : trace->rank);
    sc_json_add_string(json, "device", trace->device);
    sc_json_add_int(json, "events", (int64_t)trace->events);
    sc_json_add_int(json, "kernel_count", (int64_t)trace->kernel_count);
    sc_json_add_number(json, "kernel_us", trace->kernel_us);
    add_usage(json, &trace->usage, trace->span_us);
    sc_json_add_number(json, "window_us", trace->window_us);
    sc_json causes = sc_json_add_object(json, "idle_causes_us");
    for (sc_idle_cause cause = 0; trace->device_events && cause < SC_IDLE_COUNT; cause++)
        sc_json_add_number(causes, sc_idle_cause_name(cause), trace->idle.parts[cause].us);
    sc_trace_add_tops_json(json, trace, top);
    sc_json steps = sc_json_add_array(json, "steps");
    SC_EACH (step, &trace->steps) {
        sc_json item = sc_json_add_object(steps, NULL);
        sc_json_add_int(item, "step", step->number);
        add_usage(item, &step->usage, (double)(step->end_ns - step->start_ns) / 1e3);
    }
    sc_json_add_strings(json, "limits", &trace->limits);
}

static void add_change_list(sc_json list, const sc_trace_change_list *changes, size_t top) {
    for (size_t i = 0; i < changes->count && i < top; i++) {
        const sc_trace_change *change = &changes->items[i];
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_string(json, "name", change->name);
        sc_json_add_string(json, "change", sc_trace_change_name(change));
        sc_json_add_number(json, "baseline_count", change->count[0]);
        sc_json_add_number(json, "count", change->count[1]);
        sc_json_add_number(json, "baseline_us", change->us[0]);
        sc_json_add_number(json, "us", change->us[1]);
    }
}

static void add_changes(sc_json json, const sc_trace_changes *changes, size_t top) {
    sc_json_add_string(json, "per", changes->is_per_step ? "step" : "trace");
    sc_json_add_number(json, "baseline_window_us", changes->window_us[0]);
    sc_json_add_number(json, "window_us", changes->window_us[1]);
    sc_json_add_number(json, "baseline_busy_us", changes->busy_us[0]);
    sc_json_add_number(json, "busy_us", changes->busy_us[1]);
    sc_json_add_int(json, "kernels_changed", (int64_t)changes->kernels.count);
    sc_json_add_int(json, "operators_changed", (int64_t)changes->operators.count);
    add_change_list(sc_json_add_array(json, "kernels"), &changes->kernels, top);
    add_change_list(sc_json_add_array(json, "operators"), &changes->operators, top);
}

sc_json sc_trace_diagnosis_json(const sc_trace_diagnosis *diagnosis, size_t top) {
    sc_json json = sc_json_new(diagnosis->arena);
    sc_json_add_string(json, "kind", "trace");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "verdict", diagnosis->verdict);
    sc_findings_add_json(json, "findings", &diagnosis->findings);
    if (diagnosis->changes)
        add_changes(sc_json_add_object(json, "changes"), diagnosis->changes, top);
    else
        sc_json_add_null(json, "changes");
    sc_json ranks = sc_json_add_array(json, "ranks");
    SC_EACH (trace, &diagnosis->job->ranks)
        add_rank(sc_json_add_object(ranks, NULL), trace, top);
    sc_json_add_strings(json, "limits", &diagnosis->limits);
    return json;
}
