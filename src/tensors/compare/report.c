/* A comparison's result: its JSON, and the tables that people and spreadsheets get. */
#include <math.h>

#include "tensors/compare/parts.h"
#include "tensors/kernels/describe.h"

static void add_labels(sc_json to, const sc_tensor_step *step) {
    sc_json_add_string(to, "reference_point", step->points.reference ? step->points.reference->label : NULL);
    sc_json_add_string(to, "candidate_point", step->points.candidate ? step->points.candidate->label : NULL);
}

static void add_place(sc_row *row, const sc_tensor_step *step, bool shows_point) {
    if (step->rank >= 0)
        sc_row_number(row, "rank", ">rank", step->rank, SC_UNIT_INDEX);
    add_labels(row->json, step);
    if (shows_point)
        sc_row_text(row, NULL, "point", sc_tensor_step_say(row->json.arena, step));
}

static void show_error(sc_row *row, const char *heading, const sc_tensor_difference *difference, double error) {
    bool is_finite = !difference->nonfinite_mismatch_count && isfinite(error);
    sc_row_text(row, NULL, heading, is_finite ? sc_format(row->json.arena, "%.3g", error) : "not finite");
}

/* OBSERVATION, but for the records. */
static void add_observation(sc_row *row, const sc_observation_result *result) {
    const sc_tensor_observation *observation = sc_tensor_either(result);
    sc_row_text(row, "name", NULL, observation->name);
    sc_row_number(row, "invocation_index", NULL, observation->invocation_index, SC_UNIT_INDEX);
    sc_row_text(row, NULL, "tensor", sc_tensor_observation_say(row->json.arena, observation));
    sc_row_text(row, "status", "status", sc_agreement_name(result->status));
    sc_row_text(row, "kind", NULL, result->kind);
    if (result->difference && !row->is_hidden) {
        show_error(row, ">max error", result->difference, result->difference->max_abs_error);
        show_error(row, ">relative L2", result->difference, result->difference->relative_l2_error);
    }
    sc_row_text(row, "reason", "detail", result->reason);
    if (result->reference && result->candidate && !result->differs_in_form)
        sc_json_add_int(row->json, "total_count", (int64_t)sc_tensor_count(&observation->tensor));
    else
        sc_json_add_null(row->json, "total_count");
    sc_describe_difference(row->json, result->difference, &observation->tensor);
}

static void add_with_records(sc_json to, const sc_observation_result *result) {
    add_observation(&(sc_row){to, .is_hidden = true}, result);
    sc_tensor_observation_add_json(to, "reference", result->reference);
    sc_tensor_observation_add_json(to, "candidate", result->candidate);
}

/* What a spreadsheet gets in place of the records. */
static void add_sides(sc_json to, const sc_observation_result *result) {
    static const sc_tensor_observation none = {0};
    const sc_tensor_observation *r = result->reference ? result->reference : &none;
    const sc_tensor_observation *c = result->candidate ? result->candidate : &none;
    sc_describe_integers(to, "reference_shape", r->tensor.shape, r->tensor.dimensions);
    sc_describe_integers(to, "candidate_shape", c->tensor.shape, c->tensor.dimensions);
    sc_json_add_string(to, "reference_dtype", r->dtype);
    sc_json_add_string(to, "candidate_dtype", c->dtype);
    sc_json_add_string(to, "reference_payload", r->payload);
    sc_json_add_string(to, "candidate_payload", c->payload);
    sc_json_add_string(to, "reference_sha256", r->sha256);
    sc_json_add_string(to, "candidate_sha256", c->sha256);
}

static void add_first_issue(sc_json to, sc_tensor_issue issue) {
    add_place(&(sc_row){to, .is_hidden = true}, issue.step, false);
    if (issue.result) {
        add_with_records(to, issue.result);
        return;
    }
    sc_json_add_string(to, "status", sc_agreement_name(issue.step->gap.status));
    sc_json_add_string(to, "kind", issue.step->gap.kind);
    sc_json_add_string(to, "reason", issue.step->gap.reason);
}

static void add_counts(sc_json to, const sc_tensor_outcome *outcome) {
    sc_json_add_string(to, "status", sc_agreement_name(outcome->status));
    sc_json_add_bool(to, "conclusive", outcome->conclusive);
    sc_json_add_int(to, "matched_count", (int64_t)outcome->counts[SC_TENSORS_MATCH]);
    sc_json_add_int(to, "mismatched_count", (int64_t)outcome->counts[SC_TENSORS_MISMATCH]);
    sc_json_add_int(to, "inconclusive_count", (int64_t)outcome->counts[SC_TENSORS_INCONCLUSIVE]);
}

void sc_tensor_add_outcome(sc_json to, sc_tensor_steps steps) {
    sc_tensor_outcome outcome = sc_tensor_outcome_of(steps);
    add_counts(to, &outcome);
    sc_json_add_bool(to, "ok", outcome.status == SC_TENSORS_MATCH);
    sc_json_add_string(to, "verdict", sc_tensor_verdict(to.arena, steps));
    if (outcome.first.step)
        add_first_issue(sc_json_add_object(to, "first_issue"), outcome.first);
    else
        sc_json_add_null(to, "first_issue");
}

void sc_tensor_add_point(sc_json to, const sc_tensor_step *step) {
    add_labels(to, step);
    sc_tensor_add_outcome(to, (sc_tensor_steps){step, 1});
    sc_json observations = sc_json_add_array(to, "observation_comparisons");
    SC_EACH (result, &step->points.observations)
        add_with_records(sc_json_add_object(observations, NULL), result);
    sc_json order = sc_json_add_array(to, "worst_order");
    sc_tensor_issues worst = sc_tensor_worst(to.arena, (sc_tensor_steps){step, 1});
    SC_EACH (issue, &worst)
        sc_json_add_int(order, NULL, issue->result - step->points.observations.items);
}

void sc_tensor_add_points(sc_json to, sc_tensor_steps steps) {
    sc_json points = sc_json_add_array(to, "point_comparisons");
    SC_EACH (step, &steps) {
        if (step->gap.reason)
            continue;
        sc_json point = sc_json_add_object(points, NULL);
        sc_tensor_add_point(point, step);
        sc_json_add_strings(point, "warnings", &step->points.warnings);
    }
}

static void add_lone_points(sc_json to, sc_tensor_steps steps) {
    sc_json reference = sc_json_add_array(to, "reference_only_points");
    sc_json candidate = sc_json_add_array(to, "candidate_only_points");
    SC_EACH (step, &steps)
        if (step->gap.reason && (step->points.reference || step->points.candidate))
            sc_json_add_string(step->points.reference ? reference : candidate, NULL,
                               sc_tensor_step_say(to.arena, step));
}

void sc_tensor_add_run(sc_json to, sc_tensor_steps steps) {
    sc_tensor_add_outcome(to, steps);
    add_lone_points(to, steps);
    sc_tensor_add_points(to, steps);
}

void sc_tensor_add_rank_row(sc_tensor_analysis *a, int64_t rank, sc_tensor_steps steps) {
    sc_tensor_outcome outcome = sc_tensor_outcome_of(steps);
    sc_json row = sc_table_row(&a->tables[SC_RANK_TABLE])->json;
    sc_json_add_int(row, "rank", rank);
    add_counts(row, &outcome);
    add_lone_points(row, steps);
    sc_json_add_string(row, "verdict", sc_tensor_verdict(a->arena, steps));
}

/* The terminal has little room, so there the rows that differ come first. */
static sc_row *start_row(sc_tensor_analysis *a, int table, const sc_tensor_step *step, sc_agreement status) {
    sc_row *row = sc_table_row(&a->tables[table]);
    row->is_urgent = status != SC_TENSORS_MATCH;
    row->is_hidden |= a->request.only_changed && !row->is_urgent;
    add_place(row, step, a->steps.count > 1);
    return row;
}

static void add_point_row(sc_tensor_analysis *a, const sc_tensor_step *step) {
    sc_tensor_outcome outcome = sc_tensor_outcome_of((sc_tensor_steps){step, 1});
    sc_row *row = start_row(a, SC_POINT_TABLE, step, outcome.status);
    row->is_urgent &= a->steps.count > (size_t)a->request.limit; /* points that all fit keep their order */
    sc_row_text(row, NULL, "status", sc_agreement_name(outcome.status));
    if (!step->gap.reason) {
        int64_t matched = (int64_t)outcome.counts[SC_TENSORS_MATCH];
        sc_row_number(row, NULL, ">matched", matched, SC_UNIT_COUNT);
        sc_row_number(row, NULL, ">others", (int64_t)step->points.observations.count - matched, SC_UNIT_COUNT);
    }
    const sc_observation_result *first = outcome.first.result;
    const char *issue = first ? sc_tensor_observation_say(a->arena, sc_tensor_either(first)) : step->gap.reason;
    sc_row_text(row, NULL, "first issue", issue ? issue : "-");
}

/* People need this table only where the terminal cannot show all that differs. */
static void add_worst(sc_tensor_analysis *a, sc_tensor_steps steps, const sc_tensor_outcome *outcome) {
    size_t limit = (size_t)a->request.limit;
    if (outcome->counts[SC_TENSORS_MISMATCH] + outcome->counts[SC_TENSORS_INCONCLUSIVE] <= limit)
        a->tables[SC_WORST_TABLE].title = NULL;
    sc_table_start(&a->tables[SC_WORST_TABLE]);
    sc_tensor_issues worst = sc_tensor_worst(a->arena, steps);
    for (size_t i = 0; i < worst.count && i < limit; i++)
        add_observation(start_row(a, SC_WORST_TABLE, worst.items[i].step, SC_TENSORS_MISMATCH), worst.items[i].result);
}

static void plot_growth(sc_tensor_analysis *a) {
    sc_arena *arena = a->arena;
    sc_doubles x = {0}, y = {0};
    bool has_error = false;
    SC_EACH (step, &a->steps) {
        double largest = NAN;
        SC_EACH (result, &step->points.observations)
            if (result->difference)
                largest = fmax(largest, result->difference->relative_l2_error);
        has_error |= largest > 0;
        *SC_PUSH(arena, &x) = (double)(step - a->steps.items + 1);
        *SC_PUSH(arena, &y) = largest;
    }
    sc_plot plot = {"How the error grows", "point", "relative L2 error"};
    *SC_PUSH(arena, &plot.series) = (sc_series){"the worst tensor", x.items, y.items, x.count};
    if (has_error)
        sc_document_plot(a->result.document, &plot);
}

static const char *say_rule(sc_tensor_analysis *a) {
    sc_arena *arena = a->arena;
    const sc_tensor_rules *rules = &a->request.rules;
    sc_strings parts = {0};
    bool seen[SC_DTYPE_COUNT][SC_DTYPE_COUNT] = {0};
    SC_EACH (step, &a->steps)
        SC_EACH (result, &step->points.observations) {
            const sc_tensor_difference *d = result->difference;
            if (!d || rules->tolerance.exact || seen[d->reference_dtype][d->candidate_dtype])
                continue;
            seen[d->reference_dtype][d->candidate_dtype] = true;
            sc_dtype coarser = sc_dtypes[d->reference_dtype].epsilon >= sc_dtypes[d->candidate_dtype].epsilon
                                   ? d->reference_dtype
                                   : d->candidate_dtype;
            sc_strings_add_once(arena, &parts,
                                sc_dtype_is_float(coarser)
                                    ? sc_format(arena, "%s within %g + %g * |reference|", sc_dtypes[coarser].name,
                                                d->tolerance.atol, d->tolerance.rtol)
                                    : "integers equal");
        }
    if (!parts.count)
        *SC_PUSH(arena, &parts) = rules->tolerance.exact ? "exact" : "allclose";
    if (rules->tolerance.equal_nan)
        *SC_PUSH(arena, &parts) = "NaN equals NaN";
    if (rules->promote_dtypes)
        *SC_PUSH(arena, &parts) = "dtypes may differ";
    if (rules->ignore_layout)
        *SC_PUSH(arena, &parts) = "strides may differ";
    return sc_strings_join(arena, &parts, "; ");
}

void sc_tensor_conclude(sc_tensor_analysis *a, const char *reference, const char *candidate) {
    static const sc_tone tones[] = {SC_TONE_GOOD, SC_TONE_WARNING, SC_TONE_BAD};
    sc_tensor_steps steps = {a->steps.items, a->steps.count};
    sc_tensor_outcome outcome = sc_tensor_outcome_of(steps);
    a->out->differs = outcome.status != SC_TENSORS_MATCH;
    sc_document_verdict(a->result.document, tones[outcome.status], sc_tensor_verdict(a->arena, steps));
    sc_result_text(a->result, NULL, "Reference", reference);
    sc_result_text(a->result, NULL, "Candidate", candidate);
    sc_result_text(a->result, NULL, "Rule", say_rule(a));
    a->tables[SC_POINT_TABLE].lacks_json = true;
    bool has_ranks = false;
    SC_EACH (step, &steps) {
        has_ranks |= step->rank >= 0;
        if (steps.count > 1)
            add_point_row(a, step);
        SC_EACH (result, &step->points.observations) {
            sc_row *row = start_row(a, SC_TENSOR_TABLE, step, result->status);
            add_observation(row, result);
            add_sides(row->json, result);
            if (result->advice)
                sc_analysis_limit(a->out, result->advice);
        }
    }
    if (steps.count > 1 && !has_ranks)
        plot_growth(a);
    add_worst(a, steps, &outcome);
}
