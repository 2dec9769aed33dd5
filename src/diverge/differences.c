#include "diverge/differences.h"

#include <math.h>

#include "base/text.h"

enum { FLOAT_BITS = 24, HALF_BITS = 11, FEWEST_TELLING_VALUES = 8, MOST_NAMES = 1000 };

typedef SC_VECTOR(sc_observation *) observations;

void sc_error_sums_add(sc_error_sums *to, const sc_error_sums *more) {
    *to = (sc_error_sums){to->count + more->count,
                          to->aa + more->aa,
                          to->bb + more->bb,
                          to->dd + more->dd,
                          to->sketch_aa + more->sketch_aa,
                          to->sketch_ad + more->sketch_ad,
                          to->sketch_dd + more->sketch_dd};
}

sc_error_sums sc_error_sums_of(const double *a, const double *b) {
    sc_error_sums sums = {0};
    for (size_t i = 0; i < SC_SKETCH_SIZE; i++) {
        double change = b[i] - a[i];
        sums.count += a[i] != 0 || b[i] != 0;
        sums.bb += b[i] * b[i];
        sums.sketch_aa += a[i] * a[i];
        sums.sketch_ad += a[i] * change;
        sums.sketch_dd += change * change;
    }
    sums.aa = sums.sketch_aa;
    sums.dd = sums.sketch_dd;
    return sums;
}

double sc_relative_error(const sc_error_sums *sums) {
    double error = sums->aa > 0 ? sqrt(sums->dd / sums->aa) : sums->dd > 0;
    return isnan(error) ? INFINITY : error;
}

double sc_error_scale(const sc_error_sums *sums) {
    double explained = sums->sketch_ad / sums->sketch_aa * sums->sketch_ad / sums->sketch_dd;
    double scale = 1 + sums->sketch_ad / sums->sketch_aa;
    /* A large change that is unrelated to the baseline also takes the baseline away, and would pass for a scale of 0.
     */
    bool is_aligned = sums->bb == 0 || scale * scale * sums->aa > 0.8 * sums->bb;
    return sums->count >= FEWEST_TELLING_VALUES && explained > 0.8 && is_aligned ? scale : NAN;
}

bool sc_difference_is_of_data(const sc_difference *difference) {
    const sc_observation *any = difference->any;
    return sc_observation_is(any, SC_OBSERVED_BATCH) ||
           (sc_observation_is(any, SC_OBSERVED_INPUT) && sc_observation_has(any, SC_OBSERVED_OUTERMOST) &&
            !sc_observation_has(any, SC_OBSERVED_COMPUTED));
}

const char *sc_difference_phase(const sc_difference *difference) {
    static const char *const names[SC_OBSERVED_KINDS] = {"initial",  "data",      "forward",   "forward", "loss",
                                                         "backward", "optimizer", "optimizer", ""};
    if (sc_difference_is(difference, SC_OBSERVED_WEIGHT) && sc_observation_has(difference->any, SC_OBSERVED_BUFFER))
        return "forward";
    return sc_difference_is_of_data(difference) ? "data" : names[difference->any->record->kind];
}

const char *sc_difference_say(sc_arena *arena, const sc_difference *at) {
    const sc_observation *any = at->any;
    const char *module = sc_observed_say_module(arena, any->name);
    const char *part = *any->tensor ? sc_format(arena, " `%s`", any->tensor) : "";
    const char *call = any->calls > 1 ? sc_format(arena, ", call %zu of %zu", any->call + 1, any->calls) : "";
    const char *dot = *any->name && !sc_ends_with(any->name, ":") ? "." : "";
    const char *parameter = sc_format(arena, "`%s%s%s`", any->name, dot, any->tensor);
    switch (any->record->kind) {
    case SC_OBSERVED_INITIAL:
        return sc_format(arena, "the initial value of %s", parameter);
    case SC_OBSERVED_BATCH:
        return sc_format(arena, "the batch%s%s", *part ? "'s" : "", part);
    case SC_OBSERVED_INPUT:
        return sc_format(arena, "the input%s of %s%s", part, module, call);
    case SC_OBSERVED_OUTPUT:
        return sc_format(arena, "the output%s of %s (%s%s)", part, module, any->module_class, call);
    case SC_OBSERVED_LOSS:
        return sc_format(arena, "the loss%s%s", part, call);
    case SC_OBSERVED_GRADIENT:
        return sc_format(arena, "the gradient of %s", parameter);
    case SC_OBSERVED_SETTING:
        return "the optimizer's step";
    default:
        return sc_format(arena, "the updated %s", parameter);
    }
}

/* The longest significand among the samples. It shows a tensor that was computed in a shorter dtype than it has. */
static unsigned bits_in_use(const sc_observation *observation) {
    uint32_t used = 1u << (FLOAT_BITS - 1);
    size_t fractions = 0;
    for (size_t i = 0; i < observation->record->samples; i++) {
        uint32_t bits;
        memcpy(&bits, &observation->samples[i], sizeof bits);
        used |= bits;
        fractions += isfinite(observation->samples[i]) && observation->samples[i] != truncf(observation->samples[i]);
    }
    return fractions < FEWEST_TELLING_VALUES ? FLOAT_BITS : FLOAT_BITS - (unsigned)__builtin_ctz(used);
}

static void compare_samples(sc_difference *difference) {
    const sc_observation *a = difference->arms[SC_BASELINE], *b = difference->arms[SC_CANDIDATE];
    size_t count = a->record->samples < b->record->samples ? a->record->samples : b->record->samples;
    double notable = 0.1 * sqrt(difference->sums.dd / difference->sums.count), squares = 0, sharing = 0, present = 0;
    for (size_t i = 0; i < count; i++) {
        double change = fabs((double)b->samples[i] - a->samples[i]);
        if (!isfinite(change))
            continue;
        difference->largest = fmax(difference->largest, change);
        squares += change * change;
        sharing += change > notable;
        present += a->samples[i] != 0 || b->samples[i] != 0;
    }
    difference->spread = present > 0 ? sharing / present : 0;
    difference->is_sampled = count < a->record->values.count;
    bool are_exact = a->record->dtype_bits && a->record->dtype_bits <= FLOAT_BITS && b->record->dtype_bits &&
                     b->record->dtype_bits <= FLOAT_BITS;
    if (!difference->is_sampled && are_exact)
        difference->sums.dd = squares;
    if (!sc_observation_is(a, SC_OBSERVED_OUTPUT))
        return;
    unsigned used[] = {bits_in_use(a), bits_in_use(b)}, fewer = used[0] < used[1] ? used[0] : used[1];
    if (used[0] != used[1] && (fewer == HALF_BITS || fewer == HALF_BITS - 3) && fewer < difference->bits)
        difference->bits = fewer;
}

static sc_difference measure(const sc_observation *a, const sc_observation *b) {
    sc_difference difference = {{a, b}, a ? a : b, .differs = true, .error = NAN, .largest = NAN};
    difference.bits = a && b && b->bits < a->bits ? b->bits : difference.any->bits;
    if (!a || !b || a->record->values.count != b->record->values.count)
        return difference;
    const sc_observed_values *x = &a->record->values, *y = &b->record->values;
    difference.same_size = true;
    difference.differs = x->digest != y->digest;
    difference.sums = sc_error_sums_of(x->sketch, y->sketch);
    difference.sums.count = (double)x->count;
    difference.sums.aa = x->squares;
    difference.sums.bb = y->squares;
    difference.largest = 0;
    if (difference.differs)
        compare_samples(&difference);
    difference.error = difference.differs ? sc_relative_error(&difference.sums) : 0;
    return difference;
}

static int compare_places(const sc_observation *a, const sc_observation *b) {
    int order = SC_ORDER(a->step, b->step);
    order = order ? order : sc_observation_compare_keys(a, b);
    return order ? order : SC_ORDER(a->call, b->call);
}

static int by_place(const void *a, const void *b) {
    return compare_places(*(sc_observation *const *)a, *(sc_observation *const *)b);
}

static int by_name(const void *left, const void *right) {
    const sc_observation *a = *(sc_observation *const *)left, *b = *(sc_observation *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->tensor, b->tensor);
}

static int by_module(const void *a, const void *b) {
    return strcmp((*(sc_observation *const *)a)->name, (*(sc_observation *const *)b)->name);
}

static int by_digest(const void *a, const void *b) {
    return SC_ORDER((*(sc_observation *const *)a)->record->values.digest,
                    (*(sc_observation *const *)b)->record->values.digest);
}

typedef int (*ordering)(const void *, const void *);

static sc_observation **find(const observations *sorted, const sc_observation *like, ordering order) {
    return sorted->count ? bsearch(&like, sorted->items, sorted->count, sizeof(void *), order) : NULL;
}

/* With SC_OBSERVED_KINDS, all. With no `order`, as they were made. */
static observations select_kind(sc_arena *arena, const sc_observed *observed, sc_observed_kind kind, ordering order) {
    observations selected = {0};
    SC_EACH (item, &observed->items)
        if (kind == SC_OBSERVED_KINDS || sc_observation_is_parameter(item, kind))
            *SC_PUSH(arena, &selected) = item;
    if (order)
        SC_SORT(&selected, order);
    return selected;
}

static bool same_shape(const sc_observation *a, const sc_observation *b) {
    return memcmp(a->record->shape, b->record->shape, sizeof a->record->shape) == 0;
}

/* A layer without parameters that is put into a Sequential, or a wrapper of the user's own, changes only names. */
static bool take_baseline_names(sc_arena *arena, const sc_observed *baseline, sc_observed *candidate) {
    observations a = select_kind(arena, baseline, SC_OBSERVED_INITIAL, NULL);
    observations b = select_kind(arena, candidate, SC_OBSERVED_INITIAL, NULL);
    observations known = select_kind(arena, baseline, SC_OBSERVED_INITIAL, by_name);
    bool alike = a.count == b.count, has_new_name = false;
    for (size_t i = 0; alike && i < a.count; i++) {
        sc_observation **namesake = find(&known, b.items[i], by_name);
        alike = same_shape(a.items[i], b.items[i]);
        has_new_name |= !namesake;
    }
    if (!alike || !has_new_name)
        return false;
    sc_observed renamed = *candidate;
    renamed.items = (__typeof__(renamed.items)){0};
    const sc_observation **partners = SC_NEW_ARRAY(arena, const sc_observation *, candidate->items.count);
    for (size_t i = 0; i < b.count; i++)
        partners[b.items[i] - candidate->items.items] = a.items[i];
    SC_SORT(&b, by_name);
    SC_EACH (item, &candidate->items) {
        sc_observation copy = *item;
        bool is_of_parameter = sc_observation_is_parameter(item, SC_OBSERVED_INITIAL) ||
                               sc_observation_is_parameter(item, SC_OBSERVED_WEIGHT) ||
                               sc_observation_is(item, SC_OBSERVED_GRADIENT);
        sc_observation **own = is_of_parameter ? find(&b, item, by_name) : NULL;
        const sc_observation *partner = own ? partners[*own - candidate->items.items] : item;
        copy.name = partner->name;
        copy.tensor = partner->tensor;
        bool is_inner = (sc_observation_is(item, SC_OBSERVED_INPUT) || sc_observation_is(item, SC_OBSERVED_OUTPUT)) &&
                        !sc_observation_has(item, SC_OBSERVED_OUTERMOST);
        if (!is_inner && !sc_observation_has(item, SC_OBSERVED_BUFFER))
            *SC_PUSH(arena, &renamed.items) = copy;
    }
    *candidate = renamed;
    return true;
}

typedef struct {
    sc_arena *arena;
    sc_differences found;
    size_t finished_steps; /* by both arms */
    observations all[SC_ARMS], initial[SC_ARMS], outputs[SC_ARMS], batches;
    bool *updated[SC_ARMS]; /* by step */
} pairing;

/* The part of a name that says which model it is in: empty for the first. */
static size_t model_length(const char *name) {
    const char *colon = strchr(name, ':');
    return colon ? (size_t)(colon - name) : 0;
}

static bool has_model(const observations *initial, const char *name) {
    size_t length = model_length(name);
    SC_EACH (item, initial)
        if (model_length((*item)->name) == length && strncmp((*item)->name, name, length) == 0)
            return true;
    return false;
}

static void list_name(pairing *state, sc_strings *names, const sc_observation *item) {
    bool is_loss = sc_observation_is(item, SC_OBSERVED_LOSS);
    if (names->count < MOST_NAMES)
        sc_strings_add_once(state->arena, names,
                            is_loss ? "the loss" : sc_observed_say_module(state->arena, item->name));
}

/* Whether it is a difference that the `other` arm has no counterpart of this. */
static bool is_missed(pairing *state, const sc_observation *item, sc_arm other) {
    if (sc_observation_is_parameter(item, SC_OBSERVED_INITIAL))
        return !find(&state->initial[other], item, by_name) && has_model(&state->initial[other], item->name);
    if (sc_observation_is(item, SC_OBSERVED_OUTPUT) && !sc_observation_has(item, SC_OBSERVED_NO_GRAD) &&
        !find(&state->outputs[other], item, by_module))
        list_name(state, &state->found.unseen[other], item);
    const sc_observed_values *values = &item->record->values;
    if (item->step > state->finished_steps || !state->updated[!other][item->step] || item->call)
        return false;
    if (sc_observation_is(item, SC_OBSERVED_GRADIENT)) /* none, and one of zeros, come to much the same */
        return state->updated[other][item->step] && (values->squares > 0 || values->nans || values->infinities);
    return sc_observation_is(item, SC_OBSERVED_SETTING) && !state->updated[other][item->step];
}

static void pair_with_candidate(pairing *state, const sc_observation *item) {
    sc_observation **found = find(&state->all[SC_CANDIDATE], item, by_place);
    /* An arm that fetches ahead has the same batch in another step. Their order shows in the model's input. */
    sc_observation **elsewhere =
        sc_observation_is(item, SC_OBSERVED_BATCH) ? find(&state->batches, item, by_digest) : NULL;
    if (elsewhere || (found && (*found)->calls == item->calls))
        *SC_PUSH(state->arena, &state->found.items) = measure(item, elsewhere ? *elsewhere : *found);
    else if (found && (sc_observation_is(item, SC_OBSERVED_OUTPUT) || sc_observation_is(item, SC_OBSERVED_LOSS)))
        list_name(state, &state->found.uneven, item);
    else if (!found && is_missed(state, item, SC_CANDIDATE))
        *SC_PUSH(state->arena, &state->found.items) = measure(item, NULL);
}

static bool is_wanted(const sc_observation *item, size_t steps, bool only_parameters) {
    bool is_of_data = item->record->kind >= SC_OBSERVED_BATCH && item->record->kind <= SC_OBSERVED_LOSS;
    return item->step <= steps && !(only_parameters && (is_of_data || sc_observation_has(item, SC_OBSERVED_BUFFER)));
}

static int by_step_and_turn(const void *left, const void *right) {
    const sc_difference *a = left, *b = right;
    int order = SC_ORDER(a->any->step, b->any->step);
    order = order ? order : !a->arms[SC_BASELINE] - !b->arms[SC_BASELINE];
    return order ? order : SC_ORDER(a->any, b->any);
}

sc_differences sc_differences_find(sc_arena *arena, const sc_observed *baseline, const sc_observed *candidate,
                                   size_t steps, bool only_parameters) {
    sc_observed arms[] = {*baseline, *candidate};
    pairing state = {arena,
                     {.renamed = take_baseline_names(arena, baseline, &arms[SC_CANDIDATE])},
                     baseline->steps < candidate->steps ? baseline->steps : candidate->steps};
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        state.all[arm] = select_kind(arena, &arms[arm], SC_OBSERVED_KINDS, by_place);
        state.initial[arm] = select_kind(arena, &arms[arm], SC_OBSERVED_INITIAL, by_name);
        state.outputs[arm] = select_kind(arena, &arms[arm], SC_OBSERVED_OUTPUT, by_module);
        state.updated[arm] = SC_NEW_ARRAY(arena, bool, steps + 1);
        SC_EACH (item, &arms[arm].items)
            if (item->step <= steps && sc_observation_is(item, SC_OBSERVED_GRADIENT))
                state.updated[arm][item->step] = true;
    }
    state.batches = select_kind(arena, &arms[SC_CANDIDATE], SC_OBSERVED_BATCH, by_digest);
    SC_EACH (item, &arms[SC_BASELINE].items)
        if (is_wanted(item, steps, only_parameters))
            pair_with_candidate(&state, item);
    SC_EACH (item, &arms[SC_CANDIDATE].items)
        if (is_wanted(item, steps, only_parameters) && !find(&state.all[SC_BASELINE], item, by_place) &&
            is_missed(&state, item, SC_BASELINE))
            *SC_PUSH(arena, &state.found.items) = measure(NULL, item);
    SC_SORT(&state.found.items, by_step_and_turn);
    return state.found;
}
