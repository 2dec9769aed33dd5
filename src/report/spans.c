#include "report/spans.h"

#include <math.h>

#include "base/text.h"
#include "evidence/steps/spans.h"
#include "report/run.h"

enum { TERMINAL_ROWS = 6, FILE_ROWS = 300, TERMINAL_ALERTS = 3, FILE_ALERTS = 100, NAME_CHARACTERS = 40 };

/* Returns the same for people. */
static const char *add_origin(sc_result to, int rank, const sc_process *process) {
    sc_result_number(to, "rank", NULL, rank < 0 ? NAN : (double)rank, SC_UNIT_INDEX);
    sc_result_number(to, "pid", NULL, process->pid, SC_UNIT_INDEX);
    return rank < 0 ? sc_format(to.json.arena, "process %d", process->pid) : sc_format(to.json.arena, "rank %d", rank);
}

/* The last two columns are shown only where rows differ in them. */
static void add_totals(sc_result to, const sc_span_totals *totals, const char *heading, size_t most_shown) {
    sc_arena *arena = to.json.arena;
    bool mixes_processes = false, mixes_periods = false;
    for (size_t i = 1; i < totals->count && i < most_shown; i++) {
        mixes_processes |= totals->items[i].process != totals->items[0].process;
        mixes_periods |= totals->items[i].is_of_window != totals->items[0].is_of_window;
    }
    sc_result list = sc_result_list(to, "spans", heading);
    list.blank = "-";
    SC_EACH (total, totals) {
        sc_result row = sc_result_row(list, (size_t)(total - totals->items) < most_shown);
        const char *period = total->is_of_window ? "measured steps" : "whole run";
        sc_result_text(row, "name", NULL, total->name);
        sc_result_text(row, NULL, mixes_periods ? "span" : sc_format(arena, "span (%s)", period),
                       sc_shorten(arena, total->name, NAME_CHARACTERS));
        sc_result_text(row, "category", NULL, total->category);
        sc_result_number(row, "calls", "calls", total->calls, SC_UNIT_COUNT);
        sc_result_number(row, "total_s", "total", total->total_s, SC_UNIT_SECONDS);
        sc_result_number(row, "self_s", "self", total->self_s, SC_UNIT_SECONDS);
        sc_result_number(row, "mean_ms", "mean", total->mean_s * 1e3, SC_UNIT_MILLISECONDS);
        sc_result_number(row, "min_ms", NULL, total->min_s * 1e3, SC_UNIT_MILLISECONDS);
        sc_result_number(row, "p50_ms", NULL, total->p50_s * 1e3, SC_UNIT_MILLISECONDS);
        sc_result_number(row, "p90_ms", NULL, total->p90_s * 1e3, SC_UNIT_MILLISECONDS);
        sc_result_number(row, "p99_ms", "p99", total->p99_s * 1e3, SC_UNIT_MILLISECONDS);
        sc_result_number(row, "max_ms", "max", total->max_s * 1e3, SC_UNIT_MILLISECONDS);
        const char *origin = add_origin(row, total->rank, total->process);
        sc_result_text(row, NULL, mixes_processes || mixes_periods ? "in" : NULL, origin);
        sc_result_text(row, "period", NULL, total->is_of_window ? "window" : "run");
        sc_result_text(row, NULL, mixes_periods ? "over" : NULL, period);
    }
    if (totals->count > most_shown)
        sc_document_paragraph(to.document,
                              sc_format(arena, "And %zu more, in report.json.", totals->count - most_shown));
}

/* Returns a line for each. */
static sc_strings add_alerts(sc_result to, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    sc_span_alerts alerts = sc_span_alerts_of(evidence);
    sc_result list = sc_result_list(to, "alerts", NULL);
    sc_strings lines = {0};
    double launched_ns = (double)evidence->run.launched_ns;
    SC_EACH (alert, &alerts) {
        sc_result row = sc_result_row(list, false);
        double at_s = fmax(0, ((double)alert->at_ns - launched_ns) * 1e-9);
        sc_result_text(row, "type", NULL, alert->type);
        sc_result_text(row, "message", NULL, alert->message);
        sc_result_text(row, "metric", NULL, alert->metric);
        sc_result_number(row, "value", NULL, alert->value, SC_UNIT_NONE);
        sc_result_number(row, "threshold", NULL, alert->threshold, SC_UNIT_NONE);
        sc_result_number(row, "at_s", NULL, at_s, SC_UNIT_SECONDS);
        const char *origin = add_origin(row, alert->rank, alert->process);
        bool is_plain = alert->process == evidence->lead && evidence->ranks.count < 2;
        *SC_PUSH(arena, &lines) = sc_format(arena, "%s (after %s%s%s)", alert->message, sc_say_seconds(arena, at_s),
                                            is_plain ? "" : ", in ", is_plain ? "" : origin);
    }
    return lines;
}

static void show_latest(sc_result to, const sc_strings *alerts, size_t most) {
    sc_arena *arena = to.json.arena;
    sc_strings lines = {0};
    size_t first = alerts->count > most ? alerts->count - most : 0;
    if (first)
        *SC_PUSH(arena, &lines) =
            sc_format(arena, "The latest %zu of %zu follow; report.json has all.", most, alerts->count);
    for (size_t i = first; i < alerts->count; i++)
        *SC_PUSH(arena, &lines) = alerts->items[i];
    sc_document_list(to.document, "alert", &lines);
}

void sc_report_spans(sc_result to, const sc_evidence *evidence) {
    sc_span_totals totals = sc_span_totals_of(evidence);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    add_totals(to, &totals, "Spans", FILE_ROWS);
    sc_strings alerts = add_alerts(to, evidence);
    if (alerts.count)
        sc_document_heading(to.document, "Alerts");
    show_latest(to, &alerts, FILE_ALERTS);
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    add_totals(sc_result_again(to), &totals, NULL, TERMINAL_ROWS);
    show_latest(to, &alerts, TERMINAL_ALERTS);
}
