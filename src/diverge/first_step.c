/* `tensors diverge` looks for any difference. Here a difference counts only if it shows that the same weights and batch
 * give other numbers, since it will reject a change. */
#include "diverge/first_step.h"

#include <math.h>

#include "base/text.h"
#include "diverge/rounding.h"
#include "diverge/walk.h"
#include "evidence/load.h"

/* Values that are laid out or split in another way are off by about 1, as are unrelated ones. */
static const double REARRANGED_ERROR = 0.1, UNRELATED_ERROR = 0.5;

const char *const sc_first_step_status_names[] = {"different", "not checked", "randomness", "rounding", "identical"};

sc_first_step sc_first_step_not_checked(const char *because) {
    return (sc_first_step){SC_FIRST_STEP_NOT_CHECKED, because, .relative_error = NAN, .hidden_error = NAN};
}

/* Buffers and masks are means to an end, and show through the outputs. Updates are for the loss check to judge. */
static bool tells(const sc_difference *at) {
    if (sc_difference_is(at, SC_OBSERVED_SETTING) || sc_difference_is(at, SC_OBSERVED_WEIGHT))
        return false;
    if (sc_observation_has(at->any, SC_OBSERVED_BUFFER))
        return sc_observation_has(at->any, SC_OBSERVED_CONSTANT);
    bool is_mask = sc_equal(at->any->dtype, "bool") || at->any->record->values.infinities;
    return !(is_mask && sc_difference_is(at, SC_OBSERVED_INPUT));
}

static bool has_kind(const sc_differences *found, sc_observed_kind kind) {
    SC_EACH (at, &found->items)
        if (sc_difference_is(at, kind) && at->same_size)
            return true;
    return false;
}

static bool gradients_agree(sc_arena *arena, const sc_differences *found) {
    SC_VECTOR(sc_difference) gradients = {0};
    SC_EACH (at, &found->items) {
        if (!sc_difference_is(at, SC_OBSERVED_GRADIENT))
            continue;
        const sc_observed_values *values = at->same_size ? &at->arms[SC_CANDIDATE]->record->values : NULL;
        if (!values || values->nans || values->infinities)
            return false;
        *SC_PUSH(arena, &gradients) = *at;
    }
    if (!gradients.count)
        return false;
    sc_difference_span span = {gradients.items, gradients.items + gradients.count};
    return sc_span_sums(span).aa > 0 && !sc_rounding_check_gradients(&(sc_rounding){.saw_outputs = true}, span);
}

/* A batch that is no tensor, such as a graph, shows only in the inputs of inner modules. */
static bool saw_same_batch(const sc_differences *found, const sc_difference *cause) {
    bool saw_one = false;
    SC_EACH (at, &found->items) {
        if (at == cause || sc_difference_is(at, SC_OBSERVED_OUTPUT))
            break;
        if (!sc_difference_is(at, SC_OBSERVED_BATCH) && !sc_difference_is(at, SC_OBSERVED_INPUT))
            continue;
        bool agrees = at->same_size && (!at->differs || !sc_rounding_exceeded(&(sc_rounding){0}, at));
        if (!agrees && !saw_one)
            return false;
        saw_one = true;
    }
    return saw_one;
}

/* Rounding errors grow from layer to layer, and a hundredfold with batch normalisation. That can be followed only where
 * the layers are seen, which in a compiled model they are not. */
static bool may_have_grown_unseen(const sc_differences *all, const sc_difference *cause) {
    bool has_batch_norm = false;
    SC_EACH (at, &all->items) {
        bool is_inner = !sc_observation_has(at->any, SC_OBSERVED_OUTERMOST);
        if (sc_difference_is(at, SC_OBSERVED_OUTPUT) && (is_inner || sc_difference_is(cause, SC_OBSERVED_LOSS)))
            return false;
        has_batch_norm |= sc_equal(at->any->tensor, "running_var");
    }
    double usual = sc_precision_of(cause->bits)->error;
    return (sc_difference_is(cause, SC_OBSERVED_OUTPUT) || sc_difference_is(cause, SC_OBSERVED_LOSS)) &&
           cause->error < (has_batch_norm ? 100 : 2) * usual && isnan(sc_error_scale(&cause->sums));
}

static const char *why_not_comparable(const sc_differences *found, const sc_cause *cause) {
    const sc_difference *at = cause->first;
    if (sc_observation_has(at->any, SC_OBSERVED_CONSTANT))
        return NULL;
    if (sc_difference_is(at, SC_OBSERVED_INITIAL) && !at->same_size)
        return "the two sides' models have different parameters";
    if (sc_difference_is(at, SC_OBSERVED_INITIAL))
        return at->error < UNRELATED_ERROR ? NULL : "the two sides start from different weights";
    if (cause->likely == SC_LIKELY_DATA)
        return "the two sides start with different batches";
    if (cause->likely == SC_LIKELY_BUG && !saw_same_batch(found, at))
        return "the two sides were not seen to start with the same batch";
    return NULL;
}

static sc_first_step about(sc_first_step_status status, const char *reason, const sc_cause *cause) {
    const sc_difference *at = cause->first;
    return (sc_first_step){status,
                           reason,
                           at->any->name,
                           sc_difference_phase(at),
                           cause->reason,
                           at->error,
                           cause->likely == SC_LIKELY_ROUNDING ? cause->hidden_error : NAN};
}

/* Of one rank. */
static sc_first_step judge(sc_arena *arena, const sc_differences *differences) {
    sc_differences found = {.uneven = differences->uneven};
    SC_EACH (at, &differences->items)
        if (tells(at))
            *SC_PUSH(arena, &found.items) = *at;
    sc_cause cause = sc_walk_to_cause(arena, &found);
    const sc_difference *at = cause.first;
    bool has_gradients = has_kind(&found, SC_OBSERVED_GRADIENT);
    const char *what = has_gradients ? "the first step's outputs and gradients" : "the first step's outputs";
    if ((!at || cause.likely == SC_LIKELY_ROUNDING) && !has_gradients && !has_kind(&found, SC_OBSERVED_LOSS))
        return sc_first_step_not_checked("no loss or gradient was seen in both sides");
    if (!at)
        return (sc_first_step){SC_FIRST_STEP_IDENTICAL, sc_format(arena, "%s are identical", what),
                               .relative_error = NAN, .hidden_error = NAN};
    if (cause.likely == SC_LIKELY_ROUNDING)
        return about(SC_FIRST_STEP_ROUNDING,
                     sc_format(arena, "%s agree up to rounding%s", what,
                               sc_cause_is_swamped(&cause) ? ", which is large enough to hide a bug" : ""),
                     &cause);

    bool may_be_rearranged = !sc_difference_is_of_training(at) && !sc_difference_is(at, SC_OBSERVED_INITIAL) &&
                             !(at->error < REARRANGED_ERROR);
    if (may_be_rearranged && gradients_agree(arena, &found))
        return about(SC_FIRST_STEP_ROUNDING, "the first step's gradients agree up to rounding", &cause);
    const char *why_not = why_not_comparable(&found, &cause), *tensor = sc_difference_say(arena, at);
    if (!why_not && cause.likely == SC_LIKELY_BUG && may_have_grown_unseen(differences, at))
        why_not = sc_format(arena, "%s differs by %.2g, which rounding in the unseen layers before it may explain",
                            tensor, at->error);
    if (why_not)
        return about(SC_FIRST_STEP_NOT_CHECKED, why_not, &cause);
    if (cause.likely == SC_LIKELY_RANDOMNESS)
        return about(
            SC_FIRST_STEP_RANDOMNESS,
            sc_format(arena, "the two sides draw different random numbers for %s, which could hide a bug", tensor),
            &cause);
    const char *size = isfinite(at->error) && at->error >= 0.01 && !sc_observation_has(at->any, SC_OBSERVED_CONSTANT)
                           ? sc_format(arena, " by %s", sc_say_share(arena, at->error))
                           : "";
    return about(SC_FIRST_STEP_DIFFERENT,
                 sc_difference_is(at, SC_OBSERVED_INITIAL)
                     ? sc_format(arena, "%s differs%s", tensor, size)
                     : sc_format(arena, "from the same weights and batch, %s differs%s", tensor, size),
                 &cause);
}

static sc_status load_ranks(sc_arena *arena, const char *folder, sc_observed_ranks *ranks, sc_error *err) {
    sc_evidence *evidence;
    sc_status status = sc_evidence_load(arena, folder, &evidence, err);
    return status == SC_OK ? sc_observed_load(evidence, ranks, err) : status;
}

static sc_first_step check_ranks(sc_arena *arena, const sc_observed_ranks *a, const sc_observed_ranks *b) {
    sc_first_step unseen = sc_first_step_not_checked("no PyTorch step was observed"), worst = unseen;
    bool same_ranks = a->count == b->count;
    for (size_t i = 0; i < a->count && i < b->count && (same_ranks || !i); i++) {
        if (!a->items[i].steps || !b->items[i].steps)
            return unseen;
        sc_differences found = sc_differences_find(arena, &a->items[i], &b->items[i], 1, !same_ranks);
        sc_first_step own = judge(arena, &found);
        /* One rank's other batch reaches every rank's gradients. */
        if (own.status == SC_FIRST_STEP_NOT_CHECKED)
            return own;
        worst = !i || own.status < worst.status ? own : worst;
    }
    return worst;
}

sc_status sc_first_step_check(sc_arena *arena, const char *baseline, const char *candidate, sc_first_step *out,
                              sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_observed_ranks a, b;
    sc_status status = load_ranks(scratch, baseline, &a, err);
    if (status == SC_OK && (status = load_ranks(scratch, candidate, &b, err)) == SC_OK) {
        *out = check_ranks(scratch, &a, &b);
        const char **texts[] = {&out->reason, &out->name, &out->detail};
        for (size_t i = 0; i < SC_COUNT(texts); i++)
            *texts[i] = *texts[i] ? sc_copy(arena, *texts[i]) : NULL;
    }
    sc_arena_free(scratch);
    return status;
}
