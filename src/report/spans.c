#include "report/spans.h"

#include <math.h>

#include "base/text.h"
#include "evidence/steps/spans.h"

enum { TERMINAL_ROWS = 6, FILE_ROWS = 300, TERMINAL_ALERTS = 3, FILE_ALERTS = 100, NAME_CHARACTERS = 40 };

static void add_origin(sc_json to, int rank, const sc_process *process) {
    if (rank < 0)
        sc_json_add_null(to, "rank");
    else
        sc_json_add_int(to, "rank", rank);
    sc_json_add_int(to, "pid", process->pid);
}

static double since_launch_s(const sc_evidence *evidence, const sc_span_alert *alert) {
    return fmax(0, ((double)alert->at_ns - sc_json_number(evidence->manifest, "launched_ns", 0)) * 1e-9);
}

void sc_spans_add_json(sc_json answer, const sc_evidence *evidence) {
    sc_span_totals totals = sc_span_totals_of(evidence);
    sc_json list = sc_json_add_array(answer, "spans");
    SC_EACH (total, &totals) {
        sc_json entry = sc_json_add_object(list, NULL);
        sc_json_add_string(entry, "name", total->name);
        sc_json_add_string(entry, "category", total->category);
        add_origin(entry, total->rank, total->process);
        sc_json_add_string(entry, "period", total->is_of_window ? "window" : "run");
        sc_json_add_int(entry, "calls", (int64_t)fmin(fmax(total->calls, 0), 1e18));
        sc_json_add_number(entry, "total_s", total->total_s);
        sc_json_add_number(entry, "self_s", total->self_s);
        sc_json_add_number(entry, "mean_ms", total->mean_s * 1e3);
        sc_json_add_number(entry, "min_ms", total->min_s * 1e3);
        sc_json_add_number(entry, "p50_ms", total->p50_s * 1e3);
        sc_json_add_number(entry, "p90_ms", total->p90_s * 1e3);
        sc_json_add_number(entry, "p99_ms", total->p99_s * 1e3);
        sc_json_add_number(entry, "max_ms", total->max_s * 1e3);
    }
    sc_span_alerts alerts = sc_span_alerts_of(evidence);
    list = sc_json_add_array(answer, "alerts");
    SC_EACH (alert, &alerts) {
        sc_json entry = sc_json_add_object(list, NULL);
        sc_json_add_string(entry, "type", alert->type);
        sc_json_add_string(entry, "message", alert->message);
        sc_json_add_string(entry, "metric", alert->metric);
        sc_json_add_number(entry, "value", alert->value);
        sc_json_add_number(entry, "threshold", alert->threshold);
        sc_json_add_number(entry, "at_s", since_launch_s(evidence, alert));
        add_origin(entry, alert->rank, alert->process);
    }
}

static const char *say_origin(sc_arena *arena, int rank, const sc_process *process) {
    return rank < 0 ? sc_format(arena, "process %d", process->pid) : sc_format(arena, "rank %d", rank);
}

static const char *say_time(sc_arena *arena, double seconds) {
    return isnan(seconds) ? "-" : sc_say_seconds(arena, seconds);
}

/* The last two columns are shown only where rows differ in them. */
static void add_table(sc_document *document, sc_arena *arena, const sc_span_totals *totals, size_t most) {
    size_t rows = totals->count < most ? totals->count : most;
    bool mixes_processes = false, mixes_periods = false;
    for (size_t i = 1; i < rows; i++) {
        mixes_processes |= totals->items[i].process != totals->items[0].process;
        mixes_periods |= totals->items[i].is_of_window != totals->items[0].is_of_window;
    }
    const char *first = mixes_periods ? "span" : totals->items[0].is_of_window ? "span (window)" : "span (whole run)";
    const char *headings[] = {first, ">calls", ">total", ">self", ">mean", ">p99", ">max", "in", "over"};
    sc_document_table(document, headings, SC_COUNT(headings) - (mixes_periods ? 0 : mixes_processes ? 1 : 2));
    for (const sc_span_total *total = totals->items; total < totals->items + rows; total++)
        sc_document_row(document, (const char *[]){sc_shorten(arena, total->name, NAME_CHARACTERS),
                                                   sc_say_number(arena, total->calls), say_time(arena, total->total_s),
                                                   say_time(arena, total->self_s), say_time(arena, total->mean_s),
                                                   say_time(arena, total->p99_s), say_time(arena, total->max_s),
                                                   say_origin(arena, total->rank, total->process),
                                                   total->is_of_window ? "window" : "whole run"});
    if (totals->count > rows)
        sc_document_paragraph(document, sc_format(arena, "And %zu more, in report.json.", totals->count - rows));
}

static void add_alerts(sc_document *document, const sc_evidence *evidence, const sc_span_alerts *alerts, size_t most) {
    sc_arena *arena = evidence->arena;
    sc_strings lines = {0};
    size_t first = alerts->count > most ? alerts->count - most : 0;
    if (first)
        *SC_PUSH(arena, &lines) =
            sc_format(arena, "The latest %zu of %zu follow; report.json has all.", most, alerts->count);
    for (const sc_span_alert *alert = alerts->items + first; alert < alerts->items + alerts->count; alert++) {
        bool is_plain = alert->process == evidence->lead && evidence->ranks.count < 2;
        *SC_PUSH(arena, &lines) = sc_format(
            arena, "%s (after %s%s%s)", alert->message, sc_say_seconds(arena, since_launch_s(evidence, alert)),
            is_plain ? "" : ", in ", is_plain ? "" : say_origin(arena, alert->rank, alert->process));
    }
    sc_document_list(document, "alert", &lines);
}

void sc_spans_add_document(sc_document *document, const sc_evidence *evidence) {
    sc_span_totals totals = sc_span_totals_of(evidence);
    sc_span_alerts alerts = sc_span_alerts_of(evidence);
    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    if (totals.count)
        add_table(document, evidence->arena, &totals, TERMINAL_ROWS);
    if (alerts.count)
        add_alerts(document, evidence, &alerts, TERMINAL_ALERTS);
    sc_document_show(document, SC_SHOW_IN_FILES);
    if (totals.count) {
        sc_document_heading(document, "Spans");
        add_table(document, evidence->arena, &totals, FILE_ROWS);
    }
    if (alerts.count) {
        sc_document_heading(document, "Alerts");
        add_alerts(document, evidence, &alerts, FILE_ALERTS);
    }
}
