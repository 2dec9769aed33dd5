#include "evidence/steps/spans.h"

#include <math.h>

#include "base/clock.h"

int sc_span_rank_of(const sc_evidence *evidence, const sc_process *process) {
    SC_EACH (rank, &evidence->ranks)
        if (rank->process == process)
            return rank->rank;
    return -1;
}

const sc_span_fact **sc_span_facts_by_id(sc_arena *arena, const sc_process *process) {
    const sc_span_fact **facts = SC_NEW_ARRAY(arena, const sc_span_fact *, SC_SPAN_IDS);
    SC_EACH (span, &process->facts.spans)
        if (span->id >= 0 && span->id < SC_SPAN_IDS)
            facts[span->id] = span;
    return facts;
}

static sc_span_total read_total(const sc_span_fact *span, bool wants_window) {
    bool is_of_window = wants_window && span->has_window;
    const sc_span_figures *f = is_of_window ? &span->window : &span->all;
    return (sc_span_total){NULL,      0,         span->name, span->category, is_of_window, f->calls, f->total_s,
                           f->self_s, f->mean_s, f->min_s,   f->p50_s,       f->p90_s,     f->p99_s, f->max_s};
}

/* A process that was killed has ended calls since it last wrote its totals. Their records give no self time, so they
 * are taken to have the same share of it as the earlier calls. */
static void add_late_call(sc_span_total *total, double seconds) {
    total->self_s += total->total_s > 0 ? seconds * total->self_s / total->total_s : seconds;
    total->total_s += seconds;
    total->calls++;
    total->mean_s = isnan(total->mean_s) ? seconds : total->mean_s + (seconds - total->mean_s) / total->calls;
    total->min_s = fmin(total->min_s, seconds);
    total->max_s = fmax(total->max_s, seconds);
}

static int by_total(const void *a, const void *b) {
    const sc_span_total *left = a, *right = b;
    return left->total_s != right->total_s ? SC_ORDER(right->total_s, left->total_s) : strcmp(left->name, right->name);
}

static void add_process(const sc_evidence *evidence, const sc_process *process, int rank, sc_span_totals *out) {
    if (!process->facts.spans.count)
        return;
    bool is_bounded = rank >= 0 && !evidence->is_recording;
    sc_arena *scratch = sc_arena_new();
    const sc_span_fact **facts = sc_span_facts_by_id(scratch, process);
    sc_span_total *totals = SC_NEW_ARRAY(scratch, sc_span_total, SC_SPAN_IDS);
    for (size_t id = 0; id < SC_SPAN_IDS; id++)
        if (facts[id])
            totals[id] = read_total(facts[id], is_bounded);
    SC_EACH (call, &process->user_spans) {
        const sc_span_fact *span = call->name < SC_SPAN_IDS ? facts[call->name] : NULL;
        if (span && call->end_ns > span->noted.at_ns && !(is_bounded && span->window_has_ended))
            add_late_call(&totals[call->name], sc_seconds(call->duration_ns));
    }
    size_t first = out->count;
    for (size_t id = 0; id < SC_SPAN_IDS; id++) {
        totals[id].process = process;
        totals[id].rank = rank;
        if (totals[id].calls > 0 || totals[id].total_s > 0)
            *SC_PUSH(evidence->arena, out) = totals[id];
    }
    if (out->count > first)
        qsort(out->items + first, out->count - first, sizeof *out->items, by_total);
    sc_arena_free(scratch);
}

sc_span_totals sc_span_totals_of(const sc_evidence *evidence) {
    sc_span_totals totals = {0};
    SC_EACH (rank, &evidence->ranks)
        add_process(evidence, rank->process, rank->rank, &totals);
    SC_EACH (process, &evidence->processes)
        if (sc_span_rank_of(evidence, *process) < 0)
            add_process(evidence, *process, -1, &totals);
    return totals;
}

static int by_time(const void *a, const void *b) {
    const sc_span_alert *left = a, *right = b;
    return left->at_ns != right->at_ns ? SC_ORDER(left->at_ns, right->at_ns) : strcmp(left->message, right->message);
}

sc_span_alerts sc_span_alerts_of(const sc_evidence *evidence) {
    sc_span_alerts alerts = {0};
    SC_EACH (process, &evidence->processes) {
        SC_EACH (alert, &(*process)->facts.alerts) {
            *SC_PUSH(evidence->arena, &alerts) = (sc_span_alert){
                .process = *process,
                .rank = sc_span_rank_of(evidence, *process),
                .at_ns = alert->noted.at_ns > 0 ? alert->noted.at_ns : 0,
                .type = alert->type,
                .message = alert->message,
                .metric = alert->metric,
                .value = alert->value,
                .threshold = alert->threshold,
            };
        }
    }
    SC_SORT(&alerts, by_time);
    return alerts;
}
