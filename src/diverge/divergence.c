#include "diverge/divergence.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "diverge/mistakes.h"
#include "diverge/walk.h"
#include "evidence/load.h"

enum { NAMES_LISTED = 3 };

static size_t finished_steps(const sc_observed_ranks *ranks) {
    size_t steps = ranks->count ? SIZE_MAX : 0;
    SC_EACH (rank, ranks)
        steps = rank->steps < steps ? rank->steps : steps;
    return steps;
}

static void count_steps(sc_divergence *divergence) {
    size_t wanted = (size_t)divergence->manifest.settings.steps;
    size_t a = finished_steps(&divergence->ranks[SC_BASELINE]), b = finished_steps(&divergence->ranks[SC_CANDIDATE]);
    size_t both = a < b ? a : b;
    divergence->steps = both < wanted ? both : wanted;
    /* What follows the last step of a run that ended well is an evaluation, and no part of a step. */
    bool was_cut = divergence->failed != SC_ARMS && (divergence->failed == SC_BASELINE ? a : b) == both;
    divergence->rows = divergence->steps + (both < wanted && (was_cut || (!a && !b)));
}

/* A cause on one rank reaches the others only with the gradients, so the earliest is the one to name. */
static bool is_earlier(const sc_cause *cause, const sc_cause *other) {
    if (!cause->first || !other->first)
        return cause->first;
    int order = (cause->likely == SC_LIKELY_ROUNDING) - (other->likely == SC_LIKELY_ROUNDING);
    order = order ? order : SC_ORDER(cause->first->any->step, other->first->any->step);
    return (order ? order : SC_ORDER(cause->first->any->record->kind, other->first->any->record->kind)) < 0;
}

static void compare_ranks(sc_divergence *divergence) {
    const sc_observed_ranks *a = &divergence->ranks[SC_BASELINE], *b = &divergence->ranks[SC_CANDIDATE];
    bool same_ranks = a->count == b->count || !divergence->steps;
    for (size_t i = 0; i < a->count && i < b->count && (same_ranks || !i); i++) {
        sc_differences found =
            sc_differences_find(divergence->arena, &a->items[i], &b->items[i], divergence->rows, !same_ranks);
        sc_cause cause = sc_walk_to_cause(divergence->arena, &found);
        SC_EACH (at, &found.items) {
            divergence->tensors += !sc_difference_is(at, SC_OBSERVED_SETTING);
            divergence->differing += at->differs && !sc_difference_is(at, SC_OBSERVED_SETTING);
            divergence->compared_training |=
                sc_difference_is(at, SC_OBSERVED_LOSS) || sc_difference_is(at, SC_OBSERVED_GRADIENT);
        }
        if (i && !is_earlier(&cause, &divergence->cause))
            continue;
        divergence->rank_index = i;
        divergence->differences = found;
        divergence->cause = cause;
    }
    sc_mistakes_explain(divergence->arena, divergence->ranks, divergence->rank_index, &divergence->cause);
}

static double scalar_of(const sc_observation *observation) {
    return observation->record->values.count == 1 && observation->record->samples ? observation->samples[0] : NAN;
}

/* Infinite where only one arm has values that are not finite, which the sums leave out. */
static double error_of(const sc_difference *at) {
    if (!at->same_size)
        return NAN;
    const sc_observed_values *a = &at->arms[SC_BASELINE]->record->values, *b = &at->arms[SC_CANDIDATE]->record->values;
    return !(a->nans + a->infinities) == !(b->nans + b->infinities) ? at->error : INFINITY;
}

static sc_step_errors errors_of_step(const sc_difference *at, const sc_difference *end) {
    sc_step_errors errors = {NAN, NAN, NAN, NAN, NAN, {0, 0}};
    sc_error_sums sums[SC_OBSERVED_KINDS] = {0};
    double losses = 0;
    for (; at < end; at++) {
        if (!at->same_size || sc_observation_has(at->any, SC_OBSERVED_BUFFER))
            continue;
        sc_error_sums_add(&sums[at->any->record->kind], &at->sums);
        sums[at->any->record->kind].dd += isinf(error_of(at)) ? INFINITY : 0;
        if (sc_difference_is_of_data(at))
            errors.data = fmax(errors.data, error_of(at));
        if (sc_difference_is(at, SC_OBSERVED_OUTPUT))
            errors.outputs = fmax(errors.outputs, error_of(at));
        if (!sc_difference_is(at, SC_OBSERVED_LOSS))
            continue;
        losses++;
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            errors.losses[arm] += scalar_of(at->arms[arm]);
    }
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        errors.losses[arm] = losses > 0 ? errors.losses[arm] / losses : NAN;
    errors.loss = losses > 0 ? sc_relative_error(&sums[SC_OBSERVED_LOSS]) : NAN;
    errors.gradients = sums[SC_OBSERVED_GRADIENT].count > 0 ? sc_relative_error(&sums[SC_OBSERVED_GRADIENT]) : NAN;
    errors.weights = sums[SC_OBSERVED_WEIGHT].count > 0 ? sc_relative_error(&sums[SC_OBSERVED_WEIGHT]) : NAN;
    return errors;
}

static void follow_growth(sc_divergence *divergence) {
    const sc_difference *items = divergence->differences.items.items;
    size_t count = divergence->differences.items.count, begin = 0, end = 0;
    divergence->rows = count ? divergence->rows : 0;
    divergence->growth = SC_NEW_ARRAY(divergence->arena, sc_step_errors, divergence->rows);
    for (size_t row = 0; row < divergence->rows; row++, begin = end) {
        while (end < count && items[end].any->step == row + 1)
            end++;
        divergence->growth[row] = errors_of_step(items + begin, items + end);
    }
}

/* ---- Limits ---- */

SC_PRINTF(2, 3) static void limit(sc_divergence *divergence, const char *format, ...) {
    sc_text text = {.arena = divergence->arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    sc_strings_add_once(divergence->arena, &divergence->limits, sc_text_string(&text));
}

static const char *say_modules(sc_arena *arena, const sc_strings *names) {
    sc_strings first = {names->items, names->count < NAMES_LISTED ? names->count : NAMES_LISTED};
    const char *joined = sc_strings_join(arena, &first, ", ");
    return names->count > NAMES_LISTED ? sc_format(arena, "%s and %zu more", joined, names->count - NAMES_LISTED)
                                       : joined;
}

static void limit_arm(sc_divergence *divergence, sc_arm arm) {
    const char *name = sc_arm_names[arm];
    size_t steps = finished_steps(&divergence->ranks[arm]);
    bool is_cut = false, is_compiled = false;
    sc_strings unread = {0};
    SC_EACH (rank, &divergence->ranks[arm]) {
        is_cut |= rank->steps < rank->process->steps.count;
        if (rank->is_full && is_cut)
            limit(divergence, "The %s's record reached its cap of %s after %zu steps.", name,
                  sc_say_bytes(divergence->arena, SC_OBSERVED_MOST_BYTES), rank->steps);
        else if (is_cut)
            limit(divergence, "The %s's record is missing or damaged after %zu steps.", name, rank->steps);
        SC_EACH (step, &rank->process->steps)
            is_compiled |= step->record.tally[SC_TALLY_COMPILED_CALLS] > 0;
        SC_EACH (tensor, &rank->process->facts.unread_tensors)
            sc_strings_add_once(divergence->arena, &unread, sc_observed_say_module(divergence->arena, tensor->text));
    }
    if (steps && !is_cut && (int64_t)steps < divergence->manifest.settings.steps)
        limit(divergence, "The %s ended after %zu step%s.", name, steps, steps == 1 ? "" : "s");
    const sc_strings *unseen = &divergence->differences.unseen[arm];
    const char *listed = say_modules(divergence->arena, unseen);
    if (is_compiled)
        limit(divergence,
              "The %s uses torch.compile. Looking inside a compiled region would change it, so the modules there%s%s%s "
              "show only through what leaves it: its output, the loss, and each parameter's gradient and weight.",
              name, *listed ? " (" : "", listed, *listed ? ")" : "");
    else if (*listed && divergence->steps && !divergence->differences.renamed)
        limit(divergence, "Not compared, because the %s does not call them: %s.", name, listed);
    if (unread.count)
        limit(divergence, "Some tensors of %s could not be read, as nested ones and those of some subclasses cannot.",
              say_modules(divergence->arena, &unread));
    SC_EACH (other, &divergence->evidence[arm]->run_limits) /* those about timing say nothing here */
        sc_strings_add_once(divergence->arena, &divergence->limits, *other);
}

static void find_limits(sc_divergence *divergence) {
    const sc_differences *found = &divergence->differences;
    size_t a = divergence->ranks[SC_BASELINE].count, b = divergence->ranks[SC_CANDIDATE].count;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        if (divergence->evidence[arm])
            limit_arm(divergence, arm);
    if (a != b && divergence->steps)
        limit(divergence,
              "The baseline has %zu rank%s and the candidate %zu, so only the first rank's weights and "
              "gradients were compared. Different data would show as a bug.",
              a, a == 1 ? "" : "s", b);
    if (found->renamed)
        limit(divergence, "The parameters have other names in the candidate. They were paired by their order, and "
                          "inner modules were not compared.");
    if (found->uneven.count)
        limit(divergence, "Not compared in steps where the runs compute them a different number of times: %s.",
              say_modules(divergence->arena, &found->uneven));
    if (!divergence->cause.first && divergence->differing)
        limit(divergence, "Some batches, arguments or buffers differ, with no effect on what is computed.");
    if (divergence->cause.first && sc_cause_is_swamped(&divergence->cause))
        limit(divergence, "The error grows so large that even a large bug could hide in it.");
    else if (divergence->cause.first && divergence->cause.likely == SC_LIKELY_ROUNDING)
        limit(divergence, "A bug that changes an output by less than %.2g could hide in this rounding.",
              divergence->cause.hidden_error);
    if (divergence->steps && (!divergence->cause.first || divergence->cause.likely == SC_LIKELY_ROUNDING))
        limit(divergence, "What happens after step %zu was not seen.", divergence->steps);
}

sc_status sc_divergence_load(sc_arena *arena, const char *folder, sc_divergence *divergence, sc_error *err) {
    *divergence = (sc_divergence){.arena = arena, .folder = folder, .failed = SC_ARMS};
    sc_status status = sc_manifest_read(arena, folder, &divergence->manifest, err);
    for (sc_arm arm = 0; arm < SC_ARMS && status == SC_OK; arm++) {
        const char *own = sc_path_join(arena, folder, sc_arm_names[arm]);
        if (!sc_file_exists(own) || (status = sc_evidence_load(arena, own, &divergence->evidence[arm], err)) != SC_OK)
            continue;
        if (divergence->evidence[arm]->failure && divergence->failed == SC_ARMS)
            divergence->failed = arm;
        status = sc_observed_load(divergence->evidence[arm], &divergence->ranks[arm], err);
    }
    if (status != SC_OK)
        return status;
    sc_fields_read(arena, sc_arm_command_fields, sc_json_get(divergence->manifest.raw.all, "commands"),
                   &divergence->commands);
    count_steps(divergence);
    compare_ranks(divergence);
    const sc_cause *cause = &divergence->cause;
    bool is_whole = divergence->failed == SC_ARMS && divergence->steps && divergence->compared_training;
    divergence->matches = is_whole && !cause->first;
    divergence->passes = divergence->matches || (is_whole && divergence->manifest.settings.allow_rounding &&
                                                 cause->likely == SC_LIKELY_ROUNDING && isfinite(cause->hidden_error));
    follow_growth(divergence);
    find_limits(divergence);
    return SC_OK;
}
