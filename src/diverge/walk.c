/* Walks through the tensors in the order in which they were made, until one differs by more than rounding explains.
 * Batches, arguments and optimizer settings are evidence only: they may differ without changing what is computed. */
#include "diverge/walk.h"

#include "base/text.h"
#include "diverge/blame.h"

static void note_rounding(sc_walk *state, const sc_difference *at) {
    state->rounding.has_begun = true;
    state->cause.rounding = state->cause.rounding ? state->cause.rounding : at;
}

static bool check_group(sc_walk *state, sc_difference_span span) {
    bool are_gradients = sc_difference_is(span.begin, SC_OBSERVED_GRADIENT);
    bool may_be_unused = state->rounding.has_begun && state->resized.count; /* an expert that got no token */
    if (!may_be_unused && sc_blame_missing_gradient(state, span.begin))
        return true;
    for (const sc_difference *at = span.begin; at < span.end; at++) {
        if (at->same_size && at->differs && sc_blame_not_finite(state, at))
            return true;
    }
    const sc_difference *blamed = are_gradients ? sc_rounding_check_gradients(&state->rounding, span) : NULL;
    if (blamed ? sc_blame_gradient(state, blamed, span) : !are_gradients && sc_blame_update(state, span))
        return true;
    for (const sc_difference *at = span.begin; at < span.end; at++) {
        if (!at->differs || !at->same_size)
            continue;
        if (!state->cause.rounding && !sc_difference_is_of_training(at) && sc_rounding_exceeded(&state->rounding, at))
            return sc_blame_output(state, at);
        note_rounding(state, at);
    }
    return false;
}

/* Rounding can send a token to another expert, whose rows then no longer line up. The layer around it still tells. */
static bool is_routed(const sc_walk *state, const sc_difference *at) {
    if (!state->rounding.has_begun || !sc_difference_is(at, SC_OBSERVED_OUTPUT) ||
        sc_observation_has(at->any, SC_OBSERVED_OUTERMOST))
        return false;
    return sc_strings_have(&state->resized, at->any->name);
}

static bool check_one(sc_walk *state, const sc_difference *at) {
    state->rounding.saw_outputs |= sc_difference_is(at, SC_OBSERVED_OUTPUT);
    if (sc_difference_is(at, SC_OBSERVED_SETTING) && !sc_difference_is_paired(at))
        return sc_blame_skipped_step(state, at);
    if (sc_observation_has(at->any, SC_OBSERVED_CONSTANT))
        return sc_blame_constant(state, at);
    if (sc_blame_other_data(state, at))
        return true;
    bool is_result = sc_difference_is(at, SC_OBSERVED_OUTPUT) || sc_difference_is(at, SC_OBSERVED_LOSS) ||
                     sc_difference_is(at, SC_OBSERVED_INITIAL);
    if (!at->differs || !is_result || (sc_difference_is(at, SC_OBSERVED_INITIAL) && !at->same_size))
        return false;
    if (at->same_size && sc_blame_not_finite(state, at))
        return true;
    if (is_routed(state, at))
        return false;
    if (!at->same_size || sc_rounding_exceeded(&state->rounding, at))
        return sc_difference_is(at, SC_OBSERVED_INITIAL) ? sc_blame_initial(state, at) : sc_blame_output(state, at);
    note_rounding(state, at);
    return false;
}

static bool check_step(sc_walk *state) {
    if (sc_blame_structure(state))
        return true;
    for (const sc_difference *at = state->step.begin, *next; at < state->step.end; at = next) {
        bool is_group = sc_difference_is(at, SC_OBSERVED_GRADIENT) || sc_difference_is(at, SC_OBSERVED_WEIGHT);
        for (next = at + 1; is_group && next < state->step.end && sc_difference_is(next, at->any->record->kind);)
            next++;
        if (is_group ? check_group(state, (sc_difference_span){at, next}) : check_one(state, at))
            return true;
    }
    return false;
}

static void find_resized(sc_walk *state) {
    for (const sc_difference *at = state->all.begin; at < state->all.end; at++) {
        if (at->same_size || !sc_difference_is(at, SC_OBSERVED_OUTPUT))
            continue;
        if (sc_observation_has(at->any, SC_OBSERVED_OUTERMOST)) { /* so it is no matter of routing */
            state->resized.count = 0;
            return;
        }
        sc_strings_add_once(state->arena, &state->resized, at->any->name);
    }
}

sc_cause sc_walk_to_cause(sc_arena *arena, const sc_differences *differences) {
    if (!differences->items.count)
        return (sc_cause){0};
    const sc_difference *begin = differences->items.items, *end = begin + differences->items.count;
    sc_walk state = {arena, {begin, end}, {begin, begin}, .has_uneven_calls = differences->uneven.count > 0};
    SC_EACH (at, &differences->items)
        state.cause.reaches_training |= at->differs && sc_difference_is_of_training(at);
    find_resized(&state);
    do {
        state.step.begin = state.step.end;
        while (state.step.end < end && state.step.end->any->step == state.step.begin->any->step)
            state.step.end++;
    } while (!check_step(&state) && state.step.end < end);
    if (!state.cause.first && state.cause.rounding)
        sc_blame_rounding(&state);
    return state.cause;
}
