/* A first difference is easy to judge: its inputs were the same, so it must be as small as the dtype's rounding. Later
 * ones are not, because training magnifies rounding errors in ways that look like faults:
 * - a ReLU, a maximum or a top-k that tips over changes a few values by much, and the gradients by far more than the
 *   outputs;
 * - a gradient that is zero in theory, as of a bias before a normalisation, is pure rounding error, and Adam then takes
 *   full steps along it.
 * So a later error counts only if it is a leap and is widely spread, or has a pattern that rounding never has. */
#include "diverge/rounding.h"

#include <math.h>

#include "base/text.h"

enum { FEWEST_VALUES = 8, FLOAT32_BITS = 24, BFLOAT16_BITS = 8 };
static const double LEAP = 20, SCALE_LEAP = 5, WIDE_SPREAD = 0.25, PURE_SHARE = 0.999;
static const double TIPPED_GRADIENT_ERROR = 0.3, UPDATE_SIZE_CHANGE = 0.2;
static const double NOTABLE_WEIGHT_ERROR = 0.02, PARTED_WEIGHT_ERROR = 0.05;

const sc_precision *sc_precision_of(unsigned bits) {
    static const sc_precision precisions[] = {
        {53, "float64", 1e-11, 1e-13}, {24, "float32", 1e-4, 1e-6}, {11, "float16 or TF32", 0.016, 0.003},
        {8, "bfloat16", 0.06, 0.012},  {0, "float8", 0.5, 0.25},
    };
    const sc_precision *precision = precisions;
    while (precision->bits > bits)
        precision++;
    return precision;
}

static const sc_precision *precision_at(sc_rounding *rounding, const sc_difference *difference) {
    if (difference->differs && (!rounding->bits || difference->bits < rounding->bits))
        rounding->bits = difference->bits;
    return sc_precision_of(rounding->bits && rounding->bits < difference->bits ? rounding->bits : difference->bits);
}

static bool is_parameter(const sc_difference *difference) {
    return difference->same_size && !sc_observation_has(difference->any, SC_OBSERVED_BUFFER);
}

sc_error_sums sc_span_sums(sc_difference_span span) {
    sc_error_sums sums = {0};
    for (const sc_difference *at = span.begin; at < span.end; at++)
        if (is_parameter(at))
            sc_error_sums_add(&sums, &at->sums);
    return sums;
}

static bool is_within(const char *name, const char *module) {
    size_t length = strlen(module);
    if (!length)
        return !strchr(name, ':');
    return sc_starts_with(name, module) && (!name[length] || name[length] == '.' || module[length - 1] == ':');
}

/* A layer that starts at zero is all update, and is off by far more than the model as a whole. */
static double error_of_own_weights(const sc_rounding *rounding, const char *module) {
    double worst = 0;
    for (size_t i = 0; i < SC_COUNT(rounding->weights); i++) {
        sc_error_sums sums = {0};
        for (const sc_difference *at = rounding->weights[i].begin; at < rounding->weights[i].end; at++) {
            if (!is_parameter(at) || !is_within(at->any->name, module))
                continue;
            sc_error_sums_add(&sums, &at->sums);
            worst = at->any->record->dimensions > 1 ? fmax(worst, at->error) : worst;
        }
        worst = fmax(worst, sc_relative_error(&sums));
    }
    return worst;
}

static bool is_beyond(const sc_difference *difference, double error, const sc_precision *precision, double before) {
    return error > fmax(precision->error, LEAP * before) ||
           fabs(sc_error_scale(&difference->sums) - 1) > fmax(precision->scale, SCALE_LEAP * before);
}

/* Large errors elsewhere in the model are no excuse for this. */
static bool is_purely_scaled(const sc_rounding *rounding, const sc_difference *difference,
                             const sc_precision *precision) {
    const sc_error_sums *sums = &difference->sums;
    double change = fabs(sc_error_scale(sums) - 1);
    return sums->sketch_ad * sums->sketch_ad > PURE_SHARE * sums->sketch_aa * sums->sketch_dd &&
           change > fmax(precision->error, LEAP * rounding->latest) &&
           change > LEAP * error_of_own_weights(rounding, difference->any->name);
}

/* What storing the weight can be off by, as the length of the error. */
static double storage_error(const sc_difference *difference) {
    unsigned a = difference->arms[SC_BASELINE]->record->dtype_bits,
             b = difference->arms[SC_CANDIDATE]->record->dtype_bits;
    return ldexp(4 * sqrt(difference->sums.aa), -(int)(a < b ? a : b));
}

/* Autocast leaves normalisations in float32. Where both arms use it, it does not excuse a change of scale there. TF32
 * might, since some kernels cut their inputs off instead of rounding them. */
static bool is_scaled_in_float32(const sc_difference *difference) {
    const sc_observation *a = difference->arms[SC_BASELINE], *b = difference->arms[SC_CANDIDATE];
    return a->bits == BFLOAT16_BITS && b->bits == BFLOAT16_BITS && a->record->dtype_bits == FLOAT32_BITS &&
           b->record->dtype_bits == FLOAT32_BITS &&
           fabs(sc_error_scale(&difference->sums) - 1) > sc_precision_of(FLOAT32_BITS)->scale;
}

bool sc_rounding_exceeded(sc_rounding *rounding, const sc_difference *difference) {
    const sc_precision *precision = precision_at(rounding, difference);
    const sc_observation *any = difference->any;
    if (sc_observation_is_parameter(any, SC_OBSERVED_INITIAL) && any->record->dtype_bits &&
        sqrt(difference->sums.dd) >
            storage_error(difference) + sc_precision_of(FLOAT32_BITS)->error * sqrt(difference->sums.aa))
        return true; /* nothing has been computed yet, so autocast is no excuse */
    /* A sum that nearly cancels, as some losses do, has no meaningful relative error. */
    bool is_small = difference->sums.count < FEWEST_VALUES;
    double error = is_small ? fmin(difference->error, sqrt(difference->sums.dd)) : difference->error;
    double before = rounding->forward;
    if (!rounding->has_begun &&
        (!any->record->dtype_bits || is_beyond(difference, error, precision, 0) || is_scaled_in_float32(difference)))
        return true;
    if (rounding->has_begun && any->record->dtype_bits && is_beyond(difference, error, precision, before)) {
        if (!sc_observation_is(any, SC_OBSERVED_LOSS) || !rounding->saw_outputs)
            before = fmax(before, error_of_own_weights(rounding, any->name));
        if (is_beyond(difference, error, precision, before) && (is_small || difference->spread > WIDE_SPREAD))
            return true;
    }
    if (rounding->has_begun && any->record->dtype_bits && is_purely_scaled(rounding, difference, precision))
        return true;
    rounding->has_begun = true;
    rounding->latest = error;
    rounding->forward = fmax(rounding->forward, error);
    rounding->allowed = fmax(rounding->allowed, fmax(precision->error, LEAP * before));
    return false;
}

/* The sketch of how a tensor has changed since it was last observed. */
static bool sketch_change(const sc_observation *now, double *change) {
    if (!now->previous || now->previous->record->values.count != now->record->values.count)
        return false;
    for (size_t i = 0; i < SC_SKETCH_SIZE; i++)
        change[i] = now->record->values.sketch[i] - now->previous->record->values.sketch[i];
    return true;
}

sc_arm sc_span_accumulating_arm(sc_difference_span gradients) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        double gap = 0, left = 0, change[SC_SKETCH_SIZE];
        for (const sc_difference *at = gradients.begin; at < gradients.end; at++) {
            if (!at->same_size)
                continue;
            gap += at->sums.sketch_dd;
            bool is_known = sketch_change(at->arms[arm], change);
            left += is_known ? sc_error_sums_of(at->arms[!arm]->record->values.sketch, change).dd : at->sums.sketch_dd;
        }
        if (left < 0.1 * gap)
            return arm;
    }
    return SC_ARMS;
}

/* The first whose error is above `limit`, with a gradient that is small for its model judged by the model's size. */
static const sc_difference *first_above(sc_difference_span span, const sc_error_sums *all, double limit) {
    for (const sc_difference *at = span.begin; at < span.end; at++)
        if (is_parameter(at) && at->sums.dd > limit * limit * fmax(at->sums.aa, all->aa / all->count * at->sums.count))
            return at;
    return NULL;
}

const sc_difference *sc_rounding_check_gradients(sc_rounding *rounding, sc_difference_span gradients) {
    sc_error_sums all = sc_span_sums(gradients);
    const sc_precision *precision = precision_at(rounding, gradients.end - 1);
    double error = sc_relative_error(&all), before = rounding->forward;
    const sc_difference *blamed = NULL;
    if (!rounding->has_begun && rounding->saw_outputs) {
        blamed = first_above(gradients, &all, precision->error);
    } else {
        bool is_scaled = fabs(sc_error_scale(&all) - 1) > fmax(precision->error, LEAP * before);
        bool is_leap = error > fmax(TIPPED_GRADIENT_ERROR, SCALE_LEAP * rounding->backward) &&
                       before < sc_precision_of(FLOAT32_BITS)->error && precision->bits >= FLOAT32_BITS;
        if (is_scaled || is_leap || (error > precision->error && sc_span_accumulating_arm(gradients) != SC_ARMS))
            blamed = first_above(gradients, &all, error / 2);
    }
    if (!blamed)
        rounding->backward = fmax(rounding->backward, error);
    return blamed;
}

static sc_error_sums update_sums(const sc_difference *difference) {
    double a[SC_SKETCH_SIZE], b[SC_SKETCH_SIZE];
    bool is_known = is_parameter(difference) && sketch_change(difference->arms[SC_BASELINE], a) &&
                    sketch_change(difference->arms[SC_CANDIDATE], b);
    return is_known ? sc_error_sums_of(a, b) : (sc_error_sums){0};
}

sc_error_sums sc_span_update_sums(sc_difference_span weights) {
    sc_error_sums sums = {0};
    for (const sc_difference *at = weights.begin; at < weights.end; at++) {
        sc_error_sums one = update_sums(at);
        sc_error_sums_add(&sums, &one);
    }
    return sums;
}

/* Of the weights that have two dimensions or more. Biases are left out, since some get nothing but noise to follow. */
static double error_of_matrices(sc_difference_span weights) {
    sc_error_sums sums = {0};
    for (const sc_difference *at = weights.begin; at < weights.end; at++)
        if (is_parameter(at) && at->any->record->dimensions > 1)
            sc_error_sums_add(&sums, &at->sums);
    return sc_relative_error(&sums);
}

/* Where the gradients differ, Adam's steps differ in direction by far more: it turns round as many of them as the
 * gradients are off by, which makes an error of about the root of that. But they hardly differ in length. */
static bool is_other_update(sc_rounding *rounding, sc_difference_span weights) {
    sc_error_sums all = sc_span_update_sums(weights);
    double length = sqrt(all.bb / all.aa), error = error_of_matrices(weights);
    double allowed = fmax(UPDATE_SIZE_CHANGE, SCALE_LEAP * rounding->backward);
    rounding->weights_have_parted |= error > PARTED_WEIGHT_ERROR;
    if (fabs(length - 1) > allowed && !isnan(sc_error_scale(&all)))
        return true;
    return error > NOTABLE_WEIGHT_ERROR && (error > SCALE_LEAP * sqrt(rounding->backward) || length > 1 + allowed);
}

const sc_difference *sc_rounding_check_weights(sc_rounding *rounding, sc_difference_span weights) {
    rounding->weights[1] = rounding->weights[0];
    rounding->weights[0] = weights;
    bool is_other = is_other_update(rounding, weights);
    for (const sc_difference *at = weights.begin; at < weights.end; at++) {
        if (!is_parameter(at) || !at->differs || (rounding->has_begun && !is_other))
            continue;
        sc_error_sums update = update_sums(at);
        double allowed = is_other ? UPDATE_SIZE_CHANGE : sc_precision_of(at->bits)->error;
        if (sqrt(rounding->has_begun ? update.dd : at->sums.dd) > storage_error(at) + allowed * sqrt(update.aa))
            return at;
    }
    return NULL;
}
