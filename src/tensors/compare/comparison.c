#include "tensors/compare/comparison.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "tensors/kernels/describe.h"
#include "tensors/stream.h"

typedef struct {
    sc_arena *arena;   /* for results */
    sc_arena *scratch; /* freed after each observation */
    const sc_tensor_rules *rules;
    sc_point_reader reference, candidate;
    sc_error *err;
} comparer;

static void decide(sc_observation_result *result, sc_agreement status, const char *kind, const char *reason) {
    result->status = status;
    result->kind = kind;
    result->reason = reason;
}

/* Gives the reason, or NULL. */
static const char *metadata_conflict(const comparer *c, sc_observation_result *result) {
    const sc_tensor_observation *a = result->reference, *b = result->candidate;
    size_t dimensions = a->tensor.dimensions;
    if (!sc_tensor_same_shape(&a->tensor, &b->tensor))
        return sc_format(c->arena, "shape differs: %s against %s",
                         sc_say_integers(c->scratch, a->tensor.shape, dimensions),
                         sc_say_integers(c->scratch, b->tensor.shape, b->tensor.dimensions));
    if (!c->rules->ignore_layout && a->strides && b->strides &&
        memcmp(a->strides, b->strides, dimensions * sizeof *a->strides) != 0) {
        result->advice = "Values were not compared where strides differ; `--ignore-layout` compares them.";
        return sc_format(c->arena, "stride differs: %s against %s", sc_say_integers(c->scratch, a->strides, dimensions),
                         sc_say_integers(c->scratch, b->strides, dimensions));
    }
    bool both_known =
        sc_equal(a->dtype, sc_dtypes[a->tensor.dtype].name) && sc_equal(b->dtype, sc_dtypes[b->tensor.dtype].name);
    if (sc_equal(a->dtype, b->dtype) || (c->rules->promote_dtypes && both_known))
        return NULL;
    result->advice = "Values were not compared where dtypes differ; `--promote-dtypes` compares them.";
    return sc_format(c->arena, "dtype differs: %.20s against %.20s", a->dtype, b->dtype);
}

static sc_tensor_difference *start_difference(const comparer *c, sc_observation_result *result) {
    sc_tensor_difference *difference = SC_NEW(c->arena, sc_tensor_difference);
    *difference = sc_tensor_difference_start(result->reference->tensor.dtype, result->candidate->tensor.dtype,
                                             c->rules->tolerance);
    result->difference = difference;
    return difference;
}

static void judge_values(const comparer *c, sc_observation_result *result) {
    const sc_tensor_difference *d = result->difference;
    if (!d->mismatch_count) {
        decide(result, SC_TENSORS_MATCH, "match", d->max_abs_error == 0 ? "equal" : "within the tolerance");
        return;
    }
    sc_text reason = {.arena = c->arena};
    sc_text_format(&reason, "%s of %s values %s", sc_say_number(c->scratch, (double)d->mismatch_count),
                   sc_say_number(c->scratch, (double)d->count), d->mismatch_count == 1 ? "differs" : "differ");
    if (d->first_mismatch == SIZE_MAX ||
        (isnan(sc_scalar_number(d->reference_value)) && isnan(sc_scalar_number(d->candidate_value))))
        result->advice = "NaN does not match NaN, except with `--equal-nan`.";
    if (d->first_mismatch == SIZE_MAX) {
        sc_text_add(&reason, ": NaN on both sides");
    } else {
        const sc_tensor *tensor = &result->reference->tensor;
        int64_t at[SC_TENSOR_MAX_DIMENSIONS];
        sc_tensor_coordinates(tensor, d->first_mismatch, at);
        sc_scalar_text was = sc_scalar_say(d->reference_value), is = sc_scalar_say(d->candidate_value);
        if (tensor->dimensions)
            sc_text_format(&reason, ", %sat %s", d->mismatch_count == 1 ? "" : "first ",
                           sc_say_integers(c->scratch, at, tensor->dimensions));
        sc_text_format(&reason, ": %s against %s", was.text, is.text);
    }
    decide(result, SC_TENSORS_MISMATCH, "value", sc_text_string(&reason));
}

static sc_status compare_values(comparer *c, sc_observation_result *result) {
    sc_tensor_stream a, b;
    sc_status status = sc_stream_open(c->scratch, &c->reference, result->reference, &a, c->err);
    if (status != SC_OK || (status = sc_stream_open(c->scratch, &c->candidate, result->candidate, &b, c->err)) != SC_OK)
        return status;
    sc_tensor_difference *difference = start_difference(c, result);
    while (a.left) {
        const void *reference, *candidate;
        size_t count;
        if ((status = sc_stream_next(&a, &reference, &count, c->err)) != SC_OK ||
            (status = sc_stream_next(&b, &candidate, &count, c->err)) != SC_OK)
            return status;
        sc_tensor_difference_add(difference, reference, candidate, count);
    }
    judge_values(c, result);
    return (status = sc_stream_finish(&a, NULL, c->err)) == SC_OK ? sc_stream_finish(&b, NULL, c->err) : status;
}

/* Checks the payload if there is one. A checkpoint's digest is known only then. */
static sc_status digest_of(comparer *c, sc_point_reader *reader, const sc_tensor_observation *observation,
                           sc_hash *out) {
    *out = (sc_hash){0};
    if (observation->sha256)
        memcpy(out->digits, observation->sha256, sizeof out->digits);
    if (!observation->has_payload)
        return SC_OK;
    sc_tensor_stream stream;
    sc_status status = sc_stream_open(c->scratch, reader, observation, &stream, c->err);
    stream.hashes |= !observation->sha256;
    return status == SC_OK ? sc_stream_finish(&stream, out, c->err) : status;
}

static void judge_identical(const comparer *c, sc_observation_result *result, const sc_tensor_summary *summary) {
    sc_tensor_difference *d = start_difference(c, result);
    d->count = sc_tensor_count(&result->reference->tensor);
    d->reference_l2 = d->candidate_l2 = summary->l2_norm;
    d->first_mismatch = SIZE_MAX;
    if (!d->tolerance.exact && !d->tolerance.equal_nan)
        d->mismatch_count = d->nonfinite_mismatch_count = summary->nan_count;
    judge_values(c, result);
}

static sc_status compare_digests(comparer *c, sc_observation_result *result) {
    const sc_tensor_observation *a = result->reference, *b = result->candidate;
    sc_hash first, second;
    sc_status status = digest_of(c, &c->reference, a, &first);
    if (status != SC_OK || (status = digest_of(c, &c->candidate, b, &second)) != SC_OK)
        return status;
    const sc_tensor_summary *summary = &(a->has_payload ? b : a)->summary;
    bool same_dtype = a->tensor.dtype == b->tensor.dtype;
    bool nans_may_differ = c->rules->tolerance.equal_nan && summary->nan_count;
    if ((same_dtype || !sc_tensor_count(&a->tensor)) && sc_equal(first.digits, second.digits))
        judge_identical(c, result, summary);
    else if (same_dtype && c->rules->tolerance.exact && !nans_may_differ)
        decide(result, SC_TENSORS_MISMATCH, "value", "the digests differ");
    else
        decide(result, SC_TENSORS_INCONCLUSIVE, "payload",
               sc_format(c->arena, "the %s differ, and %s", same_dtype ? "digests" : "dtypes",
                         a->has_payload   ? "the candidate kept only a summary"
                         : b->has_payload ? "the reference kept only a summary"
                                          : "only summaries were kept"));
    if (result->status == SC_TENSORS_INCONCLUSIVE)
        result->advice =
            "A summary cannot show whether values are close; record those tensors with `payload=\"full\"`.";
    return SC_OK;
}

static sc_status compare_observations(comparer *c, sc_observation_result *result) {
    if (!result->candidate) {
        decide(result, SC_TENSORS_MISMATCH, "reference_only", "only the reference has it");
        return SC_OK;
    }
    sc_status status = SC_OK;
    c->scratch = sc_arena_new();
    const char *conflict = metadata_conflict(c, result);
    result->differs_in_form = conflict;
    if (conflict)
        decide(result, SC_TENSORS_MISMATCH, "metadata", conflict);
    else if (result->reference->has_payload && result->candidate->has_payload)
        status = compare_values(c, result);
    else
        status = compare_digests(c, result);
    sc_arena_free(c->scratch);
    return status;
}

/* An eager probe keeps the last call of a name as invocation 0, where a capture keeps the first. */
static void note_overwrites(sc_arena *arena, const sc_tensor_point *eager, const sc_tensor_point *other,
                            sc_strings *warnings) {
    SC_EACH (name, &eager->overwritten)
        if (sc_tensor_point_find(other, *name, 1))
            *SC_PUSH(arena, warnings) = sc_format(
                arena, "\"%s\" was overwritten by later eager calls, so its last value is compared with a first one.",
                *name);
}

static void add_warnings(sc_arena *arena, sc_point_result *result) {
    const sc_tensor_point *sides[] = {result->reference, result->candidate};
    bool same_keys = true, same_order = true;
    for (size_t i = 0; i < result->observations.count; i++) {
        const sc_observation_result *each = &result->observations.items[i];
        same_keys &= each->reference && each->candidate;
        same_order &= same_keys && each->candidate == &result->candidate->observations.items[i];
    }
    if (same_keys && !same_order && sides[0]->bundle->manifest && sides[1]->bundle->manifest)
        *SC_PUSH(arena, &result->warnings) = "The tensors were observed in another order; they are paired by name.";
    if (!result->observations.count)
        *SC_PUSH(arena, &result->warnings) = "A point holds no tensor on either side, so its match says nothing.";
    for (size_t i = 0; i < SC_COUNT(sides); i++) {
        note_overwrites(arena, sides[i], sides[1 - i], &result->warnings);
        SC_EACH (warning, &sides[i]->warnings)
            sc_strings_add_once(arena, &result->warnings, *warning);
    }
}

sc_status sc_tensor_compare_points(sc_arena *arena, const sc_tensor_point *reference, const sc_tensor_point *candidate,
                                   const sc_tensor_rules *rules, const sc_observer *observer, sc_point_result *out,
                                   sc_error *err) {
    sc_arena *files = sc_arena_new();
    comparer c = {arena, NULL, rules, {files, reference, observer}, {files, candidate, observer}, err};
    *out = (sc_point_result){reference, candidate};
    sc_status status = SC_OK;
    int64_t said_ns = sc_clock_ns();
    for (size_t i = 0; i < reference->observations.count && status == SC_OK; i++) {
        const sc_tensor_observation *each = &reference->observations.items[i];
        if (sc_clock_ns() - said_ns > sc_nanoseconds(0.2)) {
            said_ns = sc_clock_ns();
            sc_observer_progress(observer,
                                 sc_format(files, "Comparing tensor %zu of %zu", i + 1, reference->observations.count));
        }
        sc_observation_result *result = SC_PUSH(arena, &out->observations);
        *result = (sc_observation_result){each, sc_tensor_point_find(candidate, each->name, each->invocation_index)};
        status = compare_observations(&c, result);
    }
    sc_arena_free(files);
    if (status != SC_OK)
        return status;
    SC_EACH (each, &candidate->observations)
        if (!sc_tensor_point_find(reference, each->name, each->invocation_index))
            *SC_PUSH(arena, &out->observations) =
                (sc_observation_result){NULL, each, SC_TENSORS_MISMATCH, "candidate_only", "only the candidate has it"};
    add_warnings(arena, out);
    return SC_OK;
}
