#include "tensors/compare/outcome.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"
#include "bundle/table.h"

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

static const char *say_issue(sc_arena *arena, sc_tensor_issue issue, bool with_place) {
    if (!issue.result)
        return issue.step->gap.reason;
    sc_text text = {.arena = arena};
    sc_text_format(&text, "\"%s\"", sc_tensor_observation_say(arena, sc_tensor_either(issue.result)));
    if (with_place)
        sc_text_format(&text, " at point \"%s\"", sc_tensor_step_say(arena, issue.step));
    if (with_place && issue.step->rank >= 0)
        sc_text_format(&text, " of rank %" PRId64, issue.step->rank);
    sc_text_format(&text, ": %s", issue.result->reason);
    return sc_text_string(&text);
}

const char *sc_tensor_verdict(sc_arena *arena, sc_tensor_steps steps) {
    sc_tensor_outcome outcome = sc_tensor_outcome_of(steps);
    size_t total = outcome.counts[0] + outcome.counts[1] + outcome.counts[2];
    const char *all = sc_say_several(arena, total, "tensor");
    if (outcome.status == SC_TENSORS_MATCH)
        return total ? sc_format(arena, "Match: %s compared, and none differs.", all)
                     : "Match, but neither side holds a tensor.";
    bool is_mismatch = outcome.status == SC_TENSORS_MISMATCH;
    size_t same = outcome.counts[is_mismatch ? SC_TENSORS_MISMATCH : SC_TENSORS_INCONCLUSIVE];
    sc_tensor_issue issue = is_mismatch ? outcome.first_mismatch : outcome.first;
    const char *word = is_mismatch ? "Mismatch" : "Inconclusive", *first = say_issue(arena, issue, steps.count > 1);
    if (!issue.result)
        return sc_format(arena, "%s: %s. %s of the %s compared %s.", word, first,
                         sc_say_number(arena, (double)outcome.counts[SC_TENSORS_MATCH]), all,
                         outcome.counts[SC_TENSORS_MATCH] == 1 ? "matches" : "match");
    return sc_format(arena, "%s %s %s of %s. %s %s.", word, is_mismatch ? "in" : "for",
                     sc_say_number(arena, (double)same), all, same == 1 ? "It is" : "The first is", first);
}
