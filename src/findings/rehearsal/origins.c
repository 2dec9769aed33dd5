/* non_finite, in a rehearsal: where the first NaN or infinity that mattered was made. */
#include <math.h>

#include "findings/rehearsal/words.h"

typedef struct {
    const sc_rehearsed *rank;
    const sc_act *act, *origin; /* the origin may be NULL */
    const char *what;
} spoiling;

/* What a step has used or left that is not finite; or NULL. A weight may hold an infinity from the start. */
static const char *spoilt_by(const sc_case *c, const sc_rehearsed *rank, const sc_act *act) {
    sc_states states = sc_act_states(act);
    SC_EACH (state, &states) {
        const sc_rehearsed_parameter *parameter = &rank->parameters.items[state->parameter];
        if ((state->flags & SC_STATE_HAS_WEIGHTS) && !isfinite(state->weight_norm) && isfinite(parameter->first_norm))
            return sc_format(c->arena, "`%s`", parameter->name);
    }
    return NULL;
}

/* GradScaler halves its scale at each overflow, so one that has come down to 1 was never the cause. */
static spoiling first_spoiling(const sc_case *c, const sc_rehearsed *rank) {
    spoiling found = {rank};
    const sc_act *skipped_origin = NULL;
    double scale = INFINITY;
    SC_EACH (act, &rank->acts) {
        bool is_step = sc_act_is(act, SC_ACT_STEP), is_skipped = is_step && sc_act_has(act, SC_ACT_IS_SKIPPED);
        found.act = act;
        found.origin = !found.origin && sc_act_is(act, SC_ACT_ORIGIN) ? act : found.origin;
        scale = sc_act_is(act, SC_ACT_UNSCALE) ? act->record.value : scale;
        if (sc_act_is(act, SC_ACT_BACKWARD) && sc_act_has(act, SC_ACT_NOT_FINITE))
            found.what = "the loss";
        else if (is_skipped && scale < 1 && skipped_origin)
            found.what = "the gradients, whatever GradScaler's scale was, so that it skips every step";
        else
            found.what = spoilt_by(c, rank, act);
        if (found.what)
            return found;
        if (is_step) {
            skipped_origin = is_skipped ? found.origin : NULL;
            found.origin = NULL;
        }
    }
    return found;
}

/* A rank's NaN reaches the others through their gradients. */
static bool is_earlier(const spoiling *a, const spoiling *b) {
    bool knows[] = {a->origin && !sc_act_has(a->origin, SC_ACT_WAS_GIVEN),
                    b->origin && !sc_act_has(b->origin, SC_ACT_WAS_GIVEN)};
    return a->act->updates != b->act->updates ? a->act->updates < b->act->updates : knows[0] > knows[1];
}

static void describe_origin(const sc_case *c, sc_finding *f, const spoiling *first, const char *step) {
    const sc_act *origin = first->origin;
    const char *full = sc_utf8_repair(c->arena, origin->tail),
               *node = sc_utf8_repair(c->arena, sc_act_second_text(origin));
    const char *name = sc_starts_with(full, "aten::") ? full + strlen("aten::") : full;
    const char *value = sc_act_has(origin, SC_ACT_IS_NAN) ? "a NaN" : "an infinity";
    const char *at = sc_say_at(c, first->rank, origin->record.frame);
    bool in_backward = sc_act_has(origin, SC_ACT_IN_BACKWARD);
    sc_finding_add_calls(c, f, first->rank, origin->record.frame);
    sc_json_add_string(f->numbers, "operator", full);
    sc_json_add_string(f->numbers, "pass", in_backward ? "backward" : "forward");
    if (sc_act_has(origin, SC_ACT_WAS_GIVEN)) {
        f->title = "The model is given a NaN";
        f->evidence = sc_format(c->arena,
                                "In %s, `%s`%s was given a NaN that no operator of this process had made. It "
                                "reached %s.",
                                step, name, at, first->what);
        f->suggestion =
            "Look for it in the data, in what the dataset computes from that, and in any weights that are loaded.";
        return;
    }
    f->title = sc_format(c->arena, "`%s` makes %s", in_backward ? node : name, value);
    f->evidence =
        sc_format(c->arena, "In %s, %s%s made %s from %s. It reached %s.", step,
                  in_backward ? sc_format(c->arena, "the backward pass (`%s`) of the operator", node)
                              : sc_format(c->arena, "`%s`", name),
                  at, value, sc_act_has(origin, SC_ACT_FROM_MASK) ? "an infinity, such as a mask's" : "finite values",
                  first->what);
    f->suggestion =
        sc_act_has(origin, SC_ACT_FROM_MASK)
            ? "Make sure that no row is masked entirely, and that no infinity is multiplied by zero."
            : "Keep its input in range: clamp it or add an epsilon before a logarithm, a root or a division, "
              "and use the fused form of a loss. If values have grown step by step, lower the learning rate.";
}

static bool check_origin(const sc_case *c, sc_finding *f) {
    spoiling first = {0};
    SC_EACH (rank, &c->rehearsal->ranks) {
        spoiling own = first_spoiling(c, rank);
        first = own.what && (!first.what || is_earlier(&own, &first)) ? own : first;
    }
    if (!first.what)
        return false;
    uint32_t number = first.origin ? first.origin->record.other : first.act->record.step;
    const char *step = sc_format(c->arena, "step %u%s", number,
                                 c->ranks > 1 ? sc_format(c->arena, " of rank %d", first.rank->rank) : "");
    sc_finding_number(f, "step", number);
    sc_finding_number(f, "rank", first.rank->rank);
    f->expected_effect = "The loss and the weights stay finite.";
    if (first.origin) {
        describe_origin(c, f, &first, step);
    } else {
        f->title = sc_format(c->arena, "A NaN or an infinity appears in step %u", number);
        f->evidence =
            sc_format(c->arena, "In %s it was in %s, and no operator that was watched had made it.", step, first.what);
        f->suggestion = sc_act_is(first.act, SC_ACT_STEP)
                            ? "Look at the optimizer: its learning rate, and an `eps` too small for the weights' dtype."
                            : "Operators are watched for half of --time-budget, so a larger one may name it.";
    }
    sc_finding_add_stack(c, f, first.rank, first.act->record.frame);
    return true;
}

const sc_rule sc_origin_rules[] = {
    {"non_finite", SC_HAS_REHEARSAL, check_origin, "numbers", SC_RISK_MEDIUM, "Any fix changes what the model learns.",
     .is_fault = true, .needs_to_clear = SC_HAS_UPDATES,
     .trigger = "A NaN or an infinity reaches the loss or the weights. The finding names the first operator that "
                "produced it, in the forward or the backward pass, and its line.",
     .fix = "Keep that operator's input in range, for example by clamping it or adding an epsilon.",
     .not_reported = "Masks of `-inf`, values that are discarded, and steps that GradScaler skips while it searches "
                     "for its scale."},
    {0},
};
