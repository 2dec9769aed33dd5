#include "evidence/steps/spans.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

int sc_span_rank_of(const sc_evidence *evidence, const sc_process *process) {
    SC_EACH (rank, &evidence->ranks)
        if (rank->process == process)
            return rank->rank;
    return -1;
}

const sc_fact **sc_span_facts_of(sc_arena *arena, const sc_process *process) {
    const sc_fact **facts = SC_NEW_ARRAY(arena, const sc_fact *, SC_SPAN_IDS);
    SC_EACH_FACT (fact, process, "span") {
        int64_t id = sc_json_int(fact->data, "id", -1);
        if (id >= 0 && id < SC_SPAN_IDS)
            facts[id] = fact;
    }
    return facts;
}

static sc_span_total read_total(const sc_fact *fact, bool wants_window) {
    yyjson_val *window = wants_window ? sc_json_get(fact->data, "window") : NULL, *part = window ? window : fact->data;
    return (sc_span_total){
        .name = sc_json_string(fact->data, "name", "?"),
        .category = sc_json_string(fact->data, "category", "overall"),
        .is_of_window = window,
        .calls = sc_json_number(part, "calls", 0),
        .total_s = sc_json_number(part, "total_s", 0),
        .self_s = sc_json_number(part, "self_s", 0),
        .mean_s = sc_json_number(part, "mean_s", NAN),
        .min_s = sc_json_number(part, "min_s", NAN),
        .p50_s = sc_json_number(part, "p50_s", NAN),
        .p90_s = sc_json_number(part, "p90_s", NAN),
        .p99_s = sc_json_number(part, "p99_s", NAN),
        .max_s = sc_json_number(part, "max_s", NAN),
    };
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
    if (!sc_process_fact(process, "span"))
        return;
    bool is_bounded = rank >= 0 && !sc_equal(sc_json_string(evidence->manifest, "kind", NULL), "record");
    sc_arena *scratch = sc_arena_new();
    const sc_fact **facts = sc_span_facts_of(scratch, process);
    sc_span_total *totals = SC_NEW_ARRAY(scratch, sc_span_total, SC_SPAN_IDS);
    bool *is_final = SC_NEW_ARRAY(scratch, bool, SC_SPAN_IDS);
    for (size_t id = 0; id < SC_SPAN_IDS; id++) {
        if (!facts[id])
            continue;
        totals[id] = read_total(facts[id], is_bounded);
        is_final[id] = totals[id].is_of_window && sc_json_bool(facts[id]->data, "window.ended", false);
    }
    SC_EACH (call, &process->user_spans)
        if (call->name < SC_SPAN_IDS && facts[call->name] && !is_final[call->name] &&
            call->end_ns > facts[call->name]->at_ns)
            add_late_call(&totals[call->name], sc_seconds(call->duration_ns));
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
        SC_EACH_FACT (fact, *process, "alert") {
            *SC_PUSH(evidence->arena, &alerts) = (sc_span_alert){
                .process = *process,
                .rank = sc_span_rank_of(evidence, *process),
                .at_ns = fact->at_ns > 0 ? fact->at_ns : 0,
                .type = sc_json_string(fact->data, "type", "?"),
                .message = sc_json_string(fact->data, "message", ""),
                .metric = sc_json_string(fact->data, "metric", NULL),
                .value = sc_json_number(fact->data, "value", NAN),
                .threshold = sc_json_number(fact->data, "threshold", NAN),
            };
        }
    }
    SC_SORT(&alerts, by_time);
    return alerts;
}
