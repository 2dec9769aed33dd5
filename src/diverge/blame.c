#include "diverge/blame.h"

#include <math.h>

#include "base/text.h"

enum { FLOAT16_BITS = 11 };
static const double UNRELATED_ERROR = 0.5, SETTING_ERROR = 1e-6;

/* Always true, for `return blame(...)`. */
SC_PRINTF(4, 5) static bool blame(sc_walk *state, const sc_difference *at, sc_likely likely, const char *format, ...) {
    sc_text text = {.arena = state->arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    state->cause.first = at;
    state->cause.likely = likely;
    state->cause.reason = sc_text_string(&text);
    return true;
}

static const sc_observed_record *record_of(const sc_difference *at, sc_arm arm) {
    return at->arms[arm]->record;
}

static const char *say_shapes(sc_walk *state, const sc_difference *at) {
    sc_text text = {.arena = state->arena};
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        sc_text_add(&text, arm ? " and (" : "(");
        for (size_t i = 0; i < record_of(at, arm)->dimensions; i++)
            sc_text_format(&text, "%s%lld", i ? ", " : "", (long long)record_of(at, arm)->shape[i]);
        sc_text_format(&text, ") in the %s", sc_arm_names[arm]);
    }
    return sc_text_string(&text);
}

/* Without adding to what has been put down to rounding. */
static bool is_beyond_rounding(const sc_walk *state, const sc_difference *at) {
    sc_rounding rounding = state->rounding;
    if (sc_difference_is(at, SC_OBSERVED_BATCH) ||
        !at->any->record->dtype_bits) /* these owe nothing to the model's errors */
        rounding = (sc_rounding){0};
    return at->differs && (!at->same_size || sc_rounding_exceeded(&rounding, at));
}

/* ---- Data ---- */

static bool has_effect(const sc_walk *state, const sc_difference *data) {
    for (const sc_difference *at = data; at < state->step.end; at++)
        if (at->differs && (sc_difference_is(at, SC_OBSERVED_OUTPUT) || sc_difference_is_of_training(at)))
            return true;
    return false;
}

/* Pixels that are scaled in the dataset in one arm, and on the device in the other, are not other data. */
static bool is_other_data(const sc_walk *state, const sc_difference *at, bool size_counts) {
    if (!sc_difference_is_of_data(at) || !sc_difference_is_paired(at) || (!at->same_size && !size_counts))
        return false;
    return !record_of(at, SC_BASELINE)->dtype_bits == !record_of(at, SC_CANDIDATE)->dtype_bits &&
           is_beyond_rounding(state, at);
}

static bool generators_differ(const sc_difference *at) {
    return memcmp(record_of(at, SC_BASELINE)->generators, record_of(at, SC_CANDIDATE)->generators,
                  sizeof at->any->record->generators) != 0;
}

static bool blame_data(sc_walk *state, const sc_difference *at) {
    if (!at->same_size)
        return blame(state, at, SC_LIKELY_DATA, "Its shape is %s.", say_shapes(state, at));
    double scale = sc_error_scale(&at->sums);
    if (!isnan(scale) && at->any->record->dtype_bits)
        return blame(state, at, SC_LIKELY_DATA, "The candidate's values are the baseline's times %.6g.", scale);
    return blame(state, at, SC_LIKELY_DATA, "The two runs are fed other values, or the same in another order.%s",
                 generators_differ(at) ? " Their random generators are in different states here, which would change a "
                                         "shuffle or an augmentation."
                                       : "");
}

bool sc_blame_other_data(sc_walk *state, const sc_difference *at) {
    return is_other_data(state, at, false) && has_effect(state, at) && blame_data(state, at);
}

/* ---- Outputs and losses ---- */

bool sc_blame_not_finite(sc_walk *state, const sc_difference *at) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        const sc_observed_values *own = &record_of(at, arm)->values, *other = &record_of(at, !arm)->values;
        /* A mask may be -inf in one arm and the lowest number in the other. */
        bool is_mask = !own->nans && other->squares > 1e60;
        if (own->nans + own->infinities && !(other->nans + other->infinities) && !is_mask)
            return blame(state, at, SC_LIKELY_BUG,
                         "The %s has %llu NaN and %llu infinite values of %llu here, and the %s has none.%s",
                         sc_arm_names[arm], (unsigned long long)own->nans, (unsigned long long)own->infinities,
                         (unsigned long long)own->count, sc_arm_names[!arm],
                         sc_equal(at->arms[arm]->dtype, "float16") ? " Values over 65,504 overflow in float16." : "");
    }
    return false;
}

/* Judges by the random numbers that each arm drew from `since` to `at`. */
static bool blame_draws(sc_walk *state, const sc_difference *since, const sc_difference *at, bool is_near) {
    for (size_t i = 0; i < SC_OBSERVED_GENERATORS; i++) {
        static const char *const owners[SC_OBSERVED_GENERATORS] = {"PyTorch", "Python", "NumPy"};
        uint64_t before[SC_ARMS], after[SC_ARMS];
        for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
            before[arm] = record_of(since, arm)->generators[i];
            after[arm] = record_of(at, arm)->generators[i];
        }
        bool drew[] = {before[0] && before[0] != after[0], before[1] && before[1] != after[1]};
        if (drew[0] && drew[1] && after[0] != after[1])
            return blame(state, at, SC_LIKELY_RANDOMNESS, "Both runs draw from %s's random generator %s, %s.",
                         owners[i], is_near ? "here" : "earlier in this step",
                         before[0] != before[1] ? "but from different states"
                                                : "from the same state but in different ways");
        if (is_near && drew[0] != drew[1] && i == 0)
            return blame(state, at, SC_LIKELY_BUG,
                         "Only the %s draws random numbers here, as when dropout is off in one run: check train() and "
                         "eval().",
                         sc_arm_names[drew[SC_CANDIDATE]]);
    }
    return false;
}

typedef struct {
    const sc_difference *same_input;  /* of the module's call, if all of them are within rounding */
    const sc_difference *other_input; /* one that is not */
    const sc_difference *agreed;      /* the last tensor before it that is the same in both runs, or nearly */
} lead_up;

static lead_up look_back(const sc_walk *state, const sc_difference *at) {
    lead_up lead = {0};
    bool is_own = sc_difference_is(at, SC_OBSERVED_OUTPUT);
    for (const sc_difference *back = at; back-- > state->all.begin && !lead.agreed;) {
        if (!sc_difference_is_paired(back) || sc_difference_is(back, SC_OBSERVED_BATCH))
            continue;
        bool same_call = sc_equal(back->any->name, at->any->name) && back->any->call == at->any->call;
        is_own &=
            same_call && (sc_difference_is(back, SC_OBSERVED_INPUT) || sc_difference_is(back, SC_OBSERVED_OUTPUT));
        if (!sc_difference_is(back, SC_OBSERVED_INPUT))
            lead.agreed = is_own ? NULL : back;
        else if (is_own && is_beyond_rounding(state, back))
            lead.other_input = back;
        else if (is_own)
            lead.same_input = back;
    }
    lead.same_input = lead.other_input ? NULL : lead.same_input;
    return lead;
}

static const char *say_size(sc_walk *state, const sc_difference *at) {
    double scale = sc_error_scale(&at->sums);
    if (!isnan(scale))
        return sc_format(state->arena,
                         "The candidate's values are the baseline's times %.7g, which rounding never does.", scale);
    if (state->cause.rounding)
        return sc_format(state->arena, "The error leaps to %.2g from at most %.2g, which rounding had caused.",
                         at->error, state->rounding.forward);
    if (!at->any->record->dtype_bits)
        return "These are whole numbers, which rounding does not change.";
    const sc_precision *precision = sc_precision_of(at->bits);
    return sc_format(state->arena, "Rounding in %s explains an error of %.2g at most.", precision->name,
                     precision->error);
}

/* A whole step's earliest record of the generators: the last of the step before, or the first of this one. */
static const sc_difference *step_start(const sc_walk *state) {
    const sc_difference *at = state->step.begin;
    for (const sc_difference *back = at; back-- > state->all.begin;)
        if (sc_difference_is_paired(back))
            return back;
    while (at + 1 < state->step.end && !sc_difference_is_paired(at))
        at++;
    return at;
}

bool sc_blame_output(sc_walk *state, const sc_difference *at) {
    for (const sc_difference *data = state->step.begin; data < at; data++)
        if (!data->same_size && is_other_data(state, data, true))
            return blame_data(state, data);
    if (!at->same_size)
        return blame(state, at, SC_LIKELY_BUG, "Its shape is %s.", say_shapes(state, at));
    lead_up lead = look_back(state, at);
    const sc_difference *since = lead.same_input ? lead.same_input : lead.agreed;
    bool may_be_random = isnan(sc_error_scale(&at->sums));
    if (may_be_random && ((since && blame_draws(state, since, at, true)) ||
                          (!lead.same_input && blame_draws(state, step_start(state), at, false))))
        return true;
    const char *a = at->arms[SC_BASELINE]->module_class, *b = at->arms[SC_CANDIDATE]->module_class;
    const char *where = "It arises in the module's own code, after its last submodule.";
    if (!sc_equal(a, b))
        where = sc_format(state->arena, "The module is a %s in the baseline and a %s in the candidate.", a, b);
    else if (sc_difference_is(at, SC_OBSERVED_LOSS))
        where = state->rounding.saw_outputs
                    ? "The modules' outputs agree, so look at the loss function and its targets."
                    : "No module's output could be compared, so it may arise in the model.";
    else if (!sc_difference_is(at, SC_OBSERVED_OUTPUT))
        where = "It is a buffer, which the forward pass updates.";
    else if (lead.other_input)
        where = "The module's input already differs, so look at the code that leads up to this call.";
    else if (lead.same_input)
        where = "Its input agrees, so look inside the module, and for code that changes its weights.";
    return blame(state, at, SC_LIKELY_BUG, "%s %s", say_size(state, at), where);
}

/* ---- Parameters ---- */

bool sc_blame_structure(sc_walk *state) {
    for (const sc_difference *at = state->step.begin; at < state->step.end; at++) {
        if (!sc_observation_is_parameter(at->any, SC_OBSERVED_INITIAL) || at->same_size)
            continue;
        if (sc_difference_is_paired(at))
            return blame(state, at, SC_LIKELY_BUG, "The models differ: its shape is %s.", say_shapes(state, at));
        return blame(state, at, SC_LIKELY_BUG, "The models differ: only the %s has this parameter.",
                     sc_arm_names[!at->arms[SC_BASELINE]]);
    }
    return false;
}

bool sc_blame_constant(sc_walk *state, const sc_difference *at) {
    return at->same_size && at->error > SETTING_ERROR && record_of(at, SC_BASELINE)->samples &&
           record_of(at, SC_CANDIDATE)->samples &&
           blame(state, at, SC_LIKELY_BUG, "It is %.6g in the baseline and %.6g in the candidate.",
                 (double)at->arms[SC_BASELINE]->samples[0], (double)at->arms[SC_CANDIDATE]->samples[0]);
}

bool sc_blame_initial(sc_walk *state, const sc_difference *at) {
    double ratio = sqrt(at->sums.bb / at->sums.aa), scale = sc_error_scale(&at->sums);
    if (!isnan(scale))
        return blame(state, at, SC_LIKELY_BUG, "The candidate starts from the baseline's values times %.6g.", scale);
    if (at->error > UNRELATED_ERROR && fabs(log(ratio)) < 0.05 + 4 / sqrt(at->sums.count))
        return blame(state, at, SC_LIKELY_RANDOMNESS,
                     "The values are unrelated but of the same size, as when they are drawn with another seed.");
    return blame(state, at, SC_LIKELY_BUG,
                 "The runs start from different values: check the initialization, and any checkpoint that is loaded.");
}

/* The candidate's own come last in their step. */
bool sc_blame_missing_gradient(sc_walk *state, const sc_difference *from) {
    for (const sc_difference *at = from; at < state->step.end; at++)
        if (sc_difference_is(at, SC_OBSERVED_GRADIENT) && !sc_difference_is_paired(at))
            return blame(state, at, SC_LIKELY_BUG,
                         "Only the %s has a gradient for it: in the %s it is frozen, detached, unused or not in the "
                         "optimizer.",
                         sc_arm_names[!at->arms[SC_BASELINE]], sc_arm_names[!!at->arms[SC_BASELINE]]);
    return false;
}

bool sc_blame_gradient(sc_walk *state, const sc_difference *at, sc_difference_span span) {
    sc_error_sums all = sc_span_sums(span);
    sc_arm accumulating = sc_span_accumulating_arm(span);
    if (accumulating != SC_ARMS)
        return blame(state, at, SC_LIKELY_BUG,
                     "The %s's gradients are the %s's plus its own from the step before: a zero_grad() is missing.",
                     sc_arm_names[accumulating], sc_arm_names[!accumulating]);
    if (!isnan(sc_error_scale(&all)))
        return blame(state, at, SC_LIKELY_BUG,
                     "The candidate's gradients are the baseline's times %.6g: check clipping, and how the loss is "
                     "scaled or averaged.",
                     sc_error_scale(&all));
    lead_up lead = look_back(state, span.begin);
    if (lead.agreed && sc_difference_is_paired(at) && blame_draws(state, lead.agreed, at, true))
        return true;
    return blame(
        state, at, SC_LIKELY_BUG, "The gradients as a whole are off by %.2g, which is too much for rounding. %s",
        sc_relative_error(&all),
        state->has_uneven_calls ? "The runs split their batches differently, so check that they see the same data."
                                : "Look for a detach(), clipping or a backward function that has changed.");
}

static const char *say_other_setting(sc_walk *state, const sc_difference *weights) {
    const sc_difference *first = weights;
    while (first > state->step.begin && sc_difference_is(first - 1, SC_OBSERVED_SETTING))
        first--;
    for (const sc_difference *at = first; at < weights; at++) {
        if (!at->same_size || !at->any->record->samples)
            continue;
        const sc_observation *a = at->arms[SC_BASELINE], *b = at->arms[SC_CANDIDATE];
        if (at->error > SETTING_ERROR)
            return sc_format(state->arena, "The optimizer's `%s` is %.6g in the baseline and %.6g in the candidate.",
                             a->tensor, (double)a->samples[0], (double)b->samples[0]);
    }
    return NULL;
}

/* One that matters: after rounding has begun, every weight differs whatever the settings are. */
bool sc_blame_update(sc_walk *state, sc_difference_span span) {
    const char *setting = say_other_setting(state, span.begin);
    const sc_difference *at = sc_rounding_check_weights(&state->rounding, span);
    for (const sc_difference *each = span.begin; setting && !at && each < span.end; each++)
        at = each->differs && sc_difference_is_of_training(each) ? each : NULL;
    if (!at)
        return false;
    if (setting)
        return blame(state, at, SC_LIKELY_BUG, "%s", setting);
    const sc_difference *before = span.begin > state->step.begin ? span.begin - 1 : at;
    if (sc_difference_is(before, SC_OBSERVED_SETTING) && sc_difference_is_paired(before) &&
        !sc_equal(before->arms[SC_BASELINE]->module_class, before->arms[SC_CANDIDATE]->module_class))
        return blame(state, at, SC_LIKELY_BUG, "The optimizer is %s in the baseline and %s in the candidate.",
                     before->arms[SC_BASELINE]->module_class, before->arms[SC_CANDIDATE]->module_class);
    sc_error_sums updates = sc_span_update_sums(span);
    if (!isnan(sc_error_scale(&updates)))
        return blame(state, at, SC_LIKELY_BUG,
                     "The candidate's update is the baseline's times %.4g, from the same "
                     "gradients.",
                     sc_error_scale(&updates));
    lead_up lead = look_back(state, span.begin > state->step.begin ? before : at);
    return (lead.agreed && blame_draws(state, lead.agreed, at, true)) ||
           blame(state, at, SC_LIKELY_BUG,
                 "The gradients agree but the update does not: look at the optimizer, and at "
                 "any code that changes the weights.");
}

bool sc_blame_skipped_step(sc_walk *state, const sc_difference *at) {
    const char *arm = sc_arm_names[!!at->arms[SC_BASELINE]];
    if (state->rounding.bits != FLOAT16_BITS)
        return blame(state, at, SC_LIKELY_BUG, "The %s's optimizer did not step here, or had no gradients.", arm);
    state->cause.hidden_error = INFINITY;
    state->cause.rounding = NULL;
    return blame(state, at, SC_LIKELY_ROUNDING,
                 "The %s's optimizer did not step here, as when GradScaler finds that float16 gradients have "
                 "overflowed. That is usual at the start, but later steps cannot be judged.",
                 arm);
}

void sc_blame_rounding(sc_walk *state) {
    const sc_difference *rounding = state->cause.rounding;
    const sc_precision *precision = sc_precision_of(rounding->bits);
    state->cause.rounding = NULL;
    state->cause.hidden_error =
        state->rounding.weights_have_parted ? INFINITY : fmax(state->rounding.allowed, precision->error);
    blame(state, rounding, SC_LIKELY_ROUNDING,
          "The error is within what rounding in %s gives%s, and no later one stands out from those before it.",
          precision->name, rounding->error > precision->error ? " where values cancel" : "");
}
