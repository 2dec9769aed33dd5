#include "report/trace.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"

enum { MOST_ROWS = 16, NAME_CHARACTERS = 56 };

static const char *say_us(sc_arena *arena, double us) {
    return sc_say_seconds(arena, us / 1e6);
}

static void add_name(sc_result row, const char *label, const char *name) {
    static const char *const noise[] = {
        "void ", "at::native::", "(anonymous namespace)::", "autograd::engine::evaluate_function: "};
    sc_result_text(row, "name", NULL, name);
    for (size_t i = 0; i < SC_COUNT(noise); i++)
        name += sc_starts_with(name, noise[i]) ? strlen(noise[i]) : 0;
    sc_result_text(row, NULL, label, sc_shorten(row.json.arena, name, NAME_CHARACTERS));
}

void sc_report_trace_tops(sc_result to, const sc_trace *trace, const char *of, size_t top) {
    sc_result list = sc_result_list(to, "top_kernels", sc_format(to.json.arena, "Top kernels%s", of));
    for (size_t i = 0; i < trace->kernels.count && i < top; i++) {
        const sc_trace_total *kernel = &trace->kernels.items[i];
        sc_result row = sc_result_row(list, true);
        add_name(row, "Kernel", kernel->name);
        sc_result_number(row, "count", "Calls", (double)kernel->count, SC_UNIT_COUNT);
        sc_result_number(row, "total_us", "Time", kernel->total_us, SC_UNIT_MICROSECONDS);
    }
    list = sc_result_list(to, "top_operators", sc_format(to.json.arena, "Top operators%s", of));
    for (size_t i = 0; i < trace->operators.count && i < top; i++) {
        const sc_trace_total *op = &trace->operators.items[i];
        sc_result row = sc_result_row(list, true);
        add_name(row, "Operator", op->name);
        sc_result_number(row, "count", "Calls", (double)op->count, SC_UNIT_COUNT);
        sc_result_number(row, "total_us", NULL, op->total_us, SC_UNIT_MICROSECONDS);
        sc_result_number(row, "self_us", "CPU", op->self_us, SC_UNIT_MICROSECONDS);
        sc_result_number(row, "device_us", trace->device_events ? "GPU" : NULL, op->device_us, SC_UNIT_MICROSECONDS);
    }
}

static void add_module_types(sc_result to, const sc_trace_modules *modules, const char *of, size_t top) {
    if (!modules->were_recorded)
        return;
    sc_arena *arena = to.json.arena;
    bool has_backward = false, has_recompute = false;
    SC_EACH (type, &modules->types) {
        has_backward |= type->backward_us > 0;
        has_recompute |= type->recompute_us > 0;
    }
    const char *measure = modules->is_host_time ? "operators' CPU time" : "kernel time";
    sc_result list = sc_result_list(to, "module_types", sc_format(arena, "Top module types%s, by %s", of, measure));
    size_t shown = 0;
    SC_EACH (type, &modules->types) {
        bool is_shown = shown < top && sc_trace_module_type_us(type) > 0;
        shown += is_shown;
        sc_result row = sc_result_row(list, is_shown);
        sc_result_text(row, "type", NULL, type->type);
        sc_result_text(row, NULL, "Module", sc_shorten(arena, type->type, NAME_CHARACTERS));
        sc_result_number(row, "forward_us", "Forward", type->forward_us, SC_UNIT_MICROSECONDS);
        sc_result_number(row, "backward_us", has_backward ? "Backward" : NULL, type->backward_us, SC_UNIT_MICROSECONDS);
        sc_result_number(row, "recompute_us", has_recompute ? "Recompute" : NULL, type->recompute_us,
                         SC_UNIT_MICROSECONDS);
    }
    bool is_timed = modules->types.count;
    sc_result_text(to, "module_time", NULL, !is_timed ? NULL : modules->is_host_time ? "host" : "device");
    sc_result_number(to, "outside_modules_us", shown ? "In no module" : NULL, is_timed ? modules->outside_us : NAN,
                     SC_UNIT_MICROSECONDS);
}

static void add_usage(sc_result row, const sc_trace_usage *usage, double span_us) {
    row.blank = "-";
    sc_result_number(row, "span_us", "Span", span_us, SC_UNIT_MICROSECONDS);
    sc_result_number(row, "busy_us", "GPU busy", usage->busy_us, SC_UNIT_MICROSECONDS);
    sc_result_number(row, "idle_us", "Idle", span_us - usage->busy_us, SC_UNIT_MICROSECONDS);
    sc_result_number(row, "compute_us", "Compute", usage->compute_us, SC_UNIT_MICROSECONDS);
    sc_result_number(row, "communication_us", "Communication", usage->communication_us, SC_UNIT_MICROSECONDS);
    sc_result_number(row, "overlap_pct", "Overlap",
                     usage->communication_us > 0 ? 100 * usage->overlap_us / usage->communication_us : NAN,
                     SC_UNIT_PERCENT);
}

static void show_rest(sc_result list, size_t count) {
    if (count > MOST_ROWS && !list.is_hidden)
        sc_document_paragraph(list.document,
                              sc_format(list.json.arena, "`--json` has the other %zu.", count - MOST_ROWS));
}

static void add_steps(sc_result to, const sc_trace *trace, const char *of) {
    sc_result list =
        sc_result_list(sc_result_if(to, trace->device_events), "steps", sc_format(to.json.arena, "Steps%s", of));
    SC_EACH (step, &trace->steps) {
        sc_result row = sc_result_row(list, step - trace->steps.items < MOST_ROWS);
        sc_json_add_int(row.json, "step", step->number);
        sc_result_say(row, "Step", "%lld", (long long)step->number);
        add_usage(row, &step->usage, (double)(step->end_ns - step->start_ns) / 1e3);
    }
    show_rest(list, trace->steps.count);
}

static void add_rank(sc_result row, const sc_trace *trace) {
    sc_result_text(row, "file", NULL, trace->file);
    sc_result_number(row, "rank", NULL, fmax(0, (double)trace->rank), SC_UNIT_INDEX);
    if (trace->rank < 0)
        sc_result_text(row, NULL, "Rank", sc_shorten(row.json.arena, sc_path_name(trace->file), 24));
    else
        sc_result_say(row, "Rank", "%lld", (long long)trace->rank);
    sc_result_text(row, "device", NULL, trace->device);
    sc_result_number(row, "events", NULL, (double)trace->events, SC_UNIT_COUNT);
    sc_result_number(row, "kernel_count", NULL, (double)trace->kernel_count, SC_UNIT_COUNT);
    sc_result_number(row, "kernel_us", NULL, trace->kernel_us, SC_UNIT_MICROSECONDS);
    add_usage(row, &trace->usage, trace->span_us);
    sc_result_number(row, "window_us", NULL, trace->window_us, SC_UNIT_MICROSECONDS);
    sc_result causes = sc_result_object(row, "idle_causes_us");
    for (sc_idle_cause cause = 0; trace->device_events && cause < SC_IDLE_COUNT; cause++)
        sc_result_number(causes, sc_idle_cause_name(cause), NULL, trace->idle.parts[cause].us, SC_UNIT_MICROSECONDS);
    sc_result_strings(row, "limits", NULL, &trace->limits);
}

static void show_shares(sc_result to, const sc_trace *trace, const char *of) {
    static const char *const labels[SC_IDLE_COUNT] = {"input",    "other ranks", "the profiler",    "GPU syncs",
                                                      "launches", "CPU work",    "between kernels", "unknown"};
    sc_arena *arena = to.json.arena;
    const sc_trace_usage *usage = &trace->usage;
    double exposed_us = usage->communication_us - usage->overlap_us;
    sc_share parts[3 + SC_IDLE_COUNT] = {{"compute", usage->compute_us},
                                         {"communication alone", exposed_us},
                                         {"copies alone", usage->busy_us - usage->compute_us - exposed_us}};
    for (size_t cause = 0; cause < SC_IDLE_COUNT; cause++)
        parts[3 + cause] = (sc_share){sc_format(arena, "idle: %s", labels[cause]), trace->idle.parts[cause].us};
    for (size_t i = 0; i < SC_COUNT(parts); i++) {
        double us = parts[i].share;
        parts[i] =
            (sc_share){parts[i].name, us > 0.001 * trace->window_us ? us / trace->window_us : 0, say_us(arena, us)};
    }
    sc_document_shares(to.document, sc_format(arena, "GPU time%s", of), parts, SC_COUNT(parts));
}

/* A time in the baseline and in the candidate. */
static void add_times(sc_result to, const char *key, const char *label, const double us[2]) {
    sc_arena *arena = to.json.arena;
    sc_result_number(to, sc_format(arena, "baseline_%s", key), NULL, us[0], SC_UNIT_MICROSECONDS);
    sc_result_number(to, key, NULL, us[1], SC_UNIT_MICROSECONDS);
    sc_result_say(to, label, "%s -> %s", say_us(arena, us[0]), say_us(arena, us[1]));
}

static void add_change_list(sc_result list, const char *subject, const sc_trace_change_list *changes, size_t top) {
    sc_arena *arena = list.json.arena;
    for (size_t i = 0; i < changes->count && i < top; i++) {
        const sc_trace_change *change = &changes->items[i];
        sc_result row = sc_result_row(list, true);
        add_name(row, subject, change->name);
        sc_result_text(row, "change", "Change", sc_trace_change_name(change));
        sc_result_number(row, "baseline_count", NULL, change->count[0], SC_UNIT_NONE);
        sc_result_number(row, "count", NULL, change->count[1], SC_UNIT_NONE);
        sc_result_say(row, ">Calls", "%s -> %s", sc_say_number(arena, change->count[0]),
                      sc_say_number(arena, change->count[1]));
        add_times(row, "us", ">Time", change->us);
    }
}

static void add_changes(sc_result to, const sc_trace_changes *changes, size_t top) {
    sc_result_text(to, "per", NULL, changes->is_per_step ? "step" : "trace");
    sc_document_heading(to.document, changes->is_per_step ? "Against the baseline, per step" : "Against the baseline");
    add_times(to, "window_us", "Time", changes->window_us);
    add_times(to, "busy_us", "GPU busy", changes->busy_us);
    sc_result_number(to, "kernels_changed", "Kernels changed", (double)changes->kernels.count, SC_UNIT_COUNT);
    sc_result_number(to, "operators_changed", "Operators changed", (double)changes->operators.count, SC_UNIT_COUNT);
    add_change_list(sc_result_list(to, "kernels", NULL), "Kernel", &changes->kernels, top);
    add_change_list(sc_result_list(to, "operators", NULL), "Operator", &changes->operators, top);
}

/* People are shown the details of one rank: the one that the first finding is about. */
sc_result sc_report_trace(const sc_trace_diagnosis *diagnosis, size_t top) {
    sc_arena *arena = diagnosis->arena;
    const sc_trace *shown = diagnosis->subject, *ranks = diagnosis->job->ranks.items;
    size_t count = diagnosis->job->ranks.count;
    const char *of = count == 1        ? ""
                     : shown->rank < 0 ? sc_format(arena, " of %s", sc_path_name(shown->file))
                                       : sc_format(arena, " of rank %lld", (long long)shown->rank);
    sc_result result = sc_result_new(arena, "trace", "Trace", NULL);
    sc_result_verdict(result, diagnosis->findings.count ? SC_TONE_WARNING : SC_TONE_NEUTRAL, diagnosis->verdict);
    sc_result_text(result, NULL, "Device", shown->device);
    sc_result_say(result, sc_format(arena, "Trace%s", of), "%s, %zu step%s, %s events", say_us(arena, shown->window_us),
                  shown->whole_steps, shown->whole_steps == 1 ? "" : "s", sc_say_number(arena, (double)shown->events));
    if (shown->device_events)
        show_shares(result, shown, of);
    sc_result_findings(result, &diagnosis->findings);

    sc_result list = sc_result_list(sc_result_if(result, count > 1 && shown->device_events), "ranks", "Ranks");
    sc_result *rows = SC_NEW_ARRAY(arena, sc_result, count);
    for (size_t i = 0; i < count; i++) {
        rows[i] = sc_result_row(list, i < MOST_ROWS);
        add_rank(rows[i], &ranks[i]);
    }
    show_rest(list, count);
    for (size_t i = 0; i < count; i++) {
        sc_result details = sc_result_details(rows[i], &ranks[i] == shown && !diagnosis->changes);
        add_steps(details, &ranks[i], of);
        add_module_types(details, &ranks[i].modules, of, top);
        sc_report_trace_tops(details, &ranks[i], of, top);
    }
    if (diagnosis->changes)
        add_changes(sc_result_object(result, "changes"), diagnosis->changes, top);
    else
        sc_result_raw(result, "changes", NULL);
    sc_result_limits(result, &diagnosis->limits);
    return result;
}
