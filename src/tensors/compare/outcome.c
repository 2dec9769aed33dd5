/* What a list of steps comes to, as a status, a sentence and JSON. */
#include <inttypes.h>
#include <math.h>

#include "tensors/compare/parts.h"
#include "tensors/kernels/describe.h"

const char *sc_agreement_name(sc_agreement status) {
    return status == SC_TENSORS_MATCH ? "match" : status == SC_TENSORS_MISMATCH ? "mismatch" : "inconclusive";
}

static void take(sc_tensor_outcome *outcome, sc_agreement status, sc_tensor_issue issue) {
    outcome->status = status > outcome->status ? status : outcome->status;
    outcome->conclusive &= status != SC_TENSORS_INCONCLUSIVE;
    if (status != SC_TENSORS_MATCH && !outcome->first.step)
        outcome->first = issue;
    if (status == SC_TENSORS_MISMATCH && !outcome->first_mismatch.step)
        outcome->first_mismatch = issue;
}

sc_tensor_outcome sc_tensor_outcome_of(sc_tensor_steps steps) {
    sc_tensor_outcome outcome = {.conclusive = true};
    SC_EACH (step, &steps) {
        take(&outcome, step->gap.status, (sc_tensor_issue){step});
        SC_EACH (result, &step->points.observations) {
            outcome.counts[result->status]++;
            take(&outcome, result->status, (sc_tensor_issue){step, result});
        }
    }
    return outcome;
}

static int by_badness(const void *a, const void *b) {
    const sc_tensor_issue *first = a, *second = b;
    const sc_tensor_difference *x = first->result->difference, *y = second->result->difference;
    int order = SC_ORDER((double)y->mismatch_count / (double)y->count, (double)x->mismatch_count / (double)x->count);
    if (!order)
        order = SC_ORDER(y->nonfinite_mismatch_count ? INFINITY : y->max_abs_error,
                         x->nonfinite_mismatch_count ? INFINITY : x->max_abs_error);
    if (!order)
        order =
            first->step != second->step ? SC_ORDER(first->step, second->step) : SC_ORDER(first->result, second->result);
    return order;
}

sc_tensor_issues sc_tensor_worst(sc_arena *arena, sc_tensor_steps steps) {
    sc_tensor_issues worst = {0};
    SC_EACH (step, &steps)
        SC_EACH (result, &step->points.observations)
            if (result->difference && result->difference->mismatch_count)
                *SC_PUSH(arena, &worst) = (sc_tensor_issue){step, result};
    SC_SORT(&worst, by_badness);
    return worst;
}

const char *sc_tensor_step_say(sc_arena *arena, const sc_tensor_step *step) {
    const sc_tensor_point *reference = step->points.reference, *candidate = step->points.candidate;
    if (reference && candidate && !sc_equal(reference->label, candidate->label))
        return sc_format(arena, "%s -> %s", reference->label, candidate->label);
    return reference ? reference->label : candidate ? candidate->label : NULL;
}

static const sc_tensor_observation *either(const sc_observation_result *result) {
    return result->reference ? result->reference : result->candidate;
}

static const char *say_issue(sc_arena *arena, sc_tensor_issue issue, bool with_place) {
    if (!issue.result)
        return issue.step->gap.reason;
    sc_text text = {.arena = arena};
    sc_text_format(&text, "\"%s\"", sc_tensor_observation_say(arena, either(issue.result)));
    if (with_place)
        sc_text_format(&text, " at point \"%s\"", sc_tensor_step_say(arena, issue.step));
    if (with_place && issue.step->rank >= 0)
        sc_text_format(&text, " of rank %" PRId64, issue.step->rank);
    sc_text_format(&text, ": %s", issue.result->reason);
    return sc_text_string(&text);
}

const char *sc_tensor_verdict(sc_arena *arena, sc_tensor_steps steps) {
    sc_tensor_outcome outcome = sc_tensor_outcome_of(steps);
    size_t total = outcome.counts[0] + outcome.counts[1] + outcome.counts[2], same = outcome.counts[outcome.status];
    const char *all = sc_tensor_say_count(arena, total, "tensor");
    if (outcome.status == SC_TENSORS_MATCH)
        return total ? sc_format(arena, "Match: %s compared, and none differs.", all)
                     : "Match, but neither side holds a tensor.";
    bool is_mismatch = outcome.status == SC_TENSORS_MISMATCH;
    sc_tensor_issue issue = is_mismatch ? outcome.first_mismatch : outcome.first;
    const char *word = is_mismatch ? "Mismatch" : "Inconclusive", *first = say_issue(arena, issue, steps.count > 1);
    if (!issue.result)
        return sc_format(arena, "%s: %s. %s of the %s compared %s.", word, first,
                         sc_say_number(arena, (double)outcome.counts[SC_TENSORS_MATCH]), all,
                         outcome.counts[SC_TENSORS_MATCH] == 1 ? "matches" : "match");
    return sc_format(arena, "%s %s %s of %s. %s %s.", word, is_mismatch ? "in" : "for",
                     sc_say_number(arena, (double)same), all, same == 1 ? "It is" : "The first is", first);
}

static void add_labels(sc_json to, const sc_tensor_step *step) {
    sc_json_add_string(to, "reference_point", step->points.reference ? step->points.reference->label : NULL);
    sc_json_add_string(to, "candidate_point", step->points.candidate ? step->points.candidate->label : NULL);
}

static void add_observation(sc_json to, const sc_observation_result *result, bool with_records) {
    const sc_tensor_observation *observation = either(result);
    sc_json_add_string(to, "name", observation->name);
    sc_json_add_int(to, "invocation_index", observation->invocation_index);
    sc_json_add_string(to, "status", sc_agreement_name(result->status));
    sc_json_add_string(to, "kind", result->kind);
    sc_json_add_string(to, "reason", result->reason);
    if (result->reference && result->candidate && !sc_equal(result->kind, "metadata"))
        sc_json_add_int(to, "total_count", (int64_t)sc_tensor_count(&observation->tensor));
    else
        sc_json_add_null(to, "total_count");
    sc_describe_difference(to, result->difference, &observation->tensor);
    if (with_records) {
        sc_json_add_read(to, "reference", result->reference ? result->reference->record : NULL);
        sc_json_add_read(to, "candidate", result->candidate ? result->candidate->record : NULL);
    }
}

void sc_tensor_add_issue(sc_json to, sc_tensor_issue issue, bool with_records) {
    if (issue.step->rank >= 0)
        sc_json_add_int(to, "rank", issue.step->rank);
    add_labels(to, issue.step);
    if (issue.result) {
        add_observation(to, issue.result, with_records);
        return;
    }
    sc_json_add_string(to, "status", sc_agreement_name(issue.step->gap.status));
    sc_json_add_string(to, "kind", issue.step->gap.kind);
    sc_json_add_string(to, "reason", issue.step->gap.reason);
}

void sc_tensor_add_outcome(sc_json to, sc_tensor_steps steps) {
    sc_tensor_outcome outcome = sc_tensor_outcome_of(steps);
    sc_json_add_string(to, "status", sc_agreement_name(outcome.status));
    sc_json_add_bool(to, "ok", outcome.status == SC_TENSORS_MATCH);
    sc_json_add_bool(to, "conclusive", outcome.conclusive);
    sc_json_add_string(to, "verdict", sc_tensor_verdict(to.arena, steps));
    sc_json_add_int(to, "matched_count", (int64_t)outcome.counts[SC_TENSORS_MATCH]);
    sc_json_add_int(to, "mismatched_count", (int64_t)outcome.counts[SC_TENSORS_MISMATCH]);
    sc_json_add_int(to, "inconclusive_count", (int64_t)outcome.counts[SC_TENSORS_INCONCLUSIVE]);
    if (outcome.first.step)
        sc_tensor_add_issue(sc_json_add_object(to, "first_issue"), outcome.first, true);
    else
        sc_json_add_null(to, "first_issue");
}

void sc_tensor_add_point(sc_json to, const sc_tensor_step *step) {
    add_labels(to, step);
    sc_tensor_add_outcome(to, (sc_tensor_steps){step, 1});
    sc_json observations = sc_json_add_array(to, "observation_comparisons");
    SC_EACH (result, &step->points.observations)
        add_observation(sc_json_add_object(observations, NULL), result, true);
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
