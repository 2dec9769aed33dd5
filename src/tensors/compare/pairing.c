/* The four comparisons: which point is held against which, and what it means when one has no partner. */
#include <inttypes.h>
#include <string.h>

#include "tensors/compare/parts.h"

/* A run's labels, to be looked up. */
typedef struct {
    const char *label;
    size_t index;
} label_entry;

typedef SC_VECTOR(label_entry) label_index;

typedef struct {
    const char *reference, *candidate;
} mapped_pair;

typedef SC_VECTOR(mapped_pair) point_map;

static int by_label(const void *a, const void *b) {
    return strcmp(((const label_entry *)a)->label, ((const label_entry *)b)->label);
}

static label_index index_labels(sc_arena *arena, const sc_bundle *bundle) {
    label_index labels = {0};
    for (size_t i = 0; i < bundle->points.count; i++)
        *SC_PUSH(arena, &labels) = (label_entry){bundle->points.items[i].label, i};
    SC_SORT(&labels, by_label);
    return labels;
}

static const label_entry *find_label(const label_index *labels, const char *label) {
    if (!label || !labels->count)
        return NULL;
    return bsearch(&(label_entry){label}, labels->items, labels->count, sizeof *labels->items, by_label);
}

static sc_tensor_steps steps_from(const sc_tensor_analysis *a, size_t first) {
    return (sc_tensor_steps){first < a->steps.count ? a->steps.items + first : NULL, a->steps.count - first};
}

static sc_status add_step(sc_tensor_analysis *a, int64_t rank, const sc_tensor_point *reference,
                          const sc_tensor_point *candidate) {
    sc_tensor_step step = {rank};
    sc_status status =
        sc_tensor_compare_points(a->arena, reference, candidate, &a->rules, a->observer, &step.points, a->err);
    *SC_PUSH(a->arena, &a->steps) = step;
    sc_tensor_analysis_warn(a, &step.points.warnings);
    return status;
}

static void add_gap(sc_tensor_analysis *a, int64_t rank, sc_agreement status, const char *kind, const char *reason) {
    *SC_PUSH(a->arena, &a->steps) = (sc_tensor_step){rank, .gap = {status, kind, reason}};
}

static sc_status open_both(sc_tensor_analysis *a, sc_tensor_run *reference, sc_tensor_run *candidate) {
    sc_status status = sc_tensor_analysis_open(a, "reference", reference);
    yyjson_val *second = sc_json_get(a->arguments, "candidate");
    *candidate = *reference;
    if (status == SC_OK && second && !yyjson_is_null(second))
        status = sc_tensor_analysis_open(a, "candidate", candidate);
    if (status != SC_OK)
        return status;
    sc_tensor_run_describe(sc_json_add_object(a->json, "reference"), reference);
    sc_tensor_run_describe(sc_json_add_object(a->json, "candidate"), candidate);
    return SC_OK;
}

/* `side` is "reference" or "candidate". */
static sc_status choose_point(sc_tensor_analysis *a, const sc_tensor_run *run, const char *side, size_t *out) {
    const char *label = sc_json_string(a->arguments, sc_format(a->arena, "%s_point", side), NULL);
    *out = 0;
    if (label)
        return sc_bundle_find(a->arena, run->bundle, label, out, a->err);
    if (!run->count)
        return sc_fail(a->err, SC_ERR_INPUT, "%s has no points yet", run->bundle->origin);
    if (run->count > 1)
        return sc_fail(a->err, SC_ERR_USAGE, "%s has %zu points; name one with --%s-point, such as \"%.200s\"",
                       run->bundle->origin, run->count, side, run->points[0].label);
    return SC_OK;
}

static const char *say_side(sc_arena *arena, const sc_tensor_run *run, const sc_tensor_point *point) {
    if (run->is_checkpoint)
        return run->bundle->origin;
    return sc_format(arena, "%s, %s", run->bundle->origin,
                     point ? sc_format(arena, "point \"%s\"", point->label)
                           : sc_tensor_say_count(arena, run->count, "point"));
}

sc_status sc_tensor_analyse_points(sc_tensor_analysis *a) {
    sc_tensor_run reference = {0}, candidate;
    size_t r, c;
    sc_status status = open_both(a, &reference, &candidate);
    if (status != SC_OK || (status = choose_point(a, &reference, "reference", &r)) != SC_OK ||
        (status = choose_point(a, &candidate, "candidate", &c)) != SC_OK)
        return status;
    if (reference.points == candidate.points && !sc_json_string(a->arguments, "candidate_point", NULL))
        return sc_fail(a->err, SC_ERR_USAGE, "there is nothing to compare %s with; name a candidate",
                       reference.bundle->origin);
    if ((status = add_step(a, -1, &reference.points[r], &candidate.points[c])) != SC_OK)
        return status;
    sc_tensor_add_point(a->json, a->steps.items);
    sc_tensor_show_comparison(a, say_side(a->arena, &reference, &reference.points[r]),
                              say_side(a->arena, &candidate, &candidate.points[c]));
    return SC_OK;
}

sc_status sc_tensor_analyse_series(sc_tensor_analysis *a) {
    sc_tensor_run reference = {0}, candidate;
    size_t r;
    sc_status status = open_both(a, &reference, &candidate);
    if (status != SC_OK || (status = choose_point(a, &reference, "reference", &r)) != SC_OK)
        return status;
    if (!candidate.count)
        return sc_fail(a->err, SC_ERR_INPUT, "%s has no points yet", candidate.bundle->origin);
    for (size_t c = 0; c < candidate.count; c++)
        if ((status = add_step(a, -1, &reference.points[r], &candidate.points[c])) != SC_OK)
            return status;
    sc_tensor_add_outcome(a->json, steps_from(a, 0));
    sc_tensor_add_points(a->json, steps_from(a, 0));
    sc_tensor_show_comparison(a, say_side(a->arena, &reference, &reference.points[r]),
                              say_side(a->arena, &candidate, NULL));
    return SC_OK;
}

/* Labels may hold "=" themselves, so "R=C" is cut where both halves are labels, if there is such a place. */
static mapped_pair split_pair(sc_arena *arena, const char *text, const label_index *reference,
                              const label_index *candidate) {
    mapped_pair chosen = {0};
    for (const char *at = text; at && (at = strchr(at, '=')); at++) {
        mapped_pair pair = {sc_copy_bytes(arena, text, at - text), at + 1};
        if (find_label(reference, pair.reference) && find_label(candidate, pair.candidate))
            return pair;
        chosen = chosen.reference ? chosen : pair;
    }
    return chosen;
}

static sc_status read_point_map(sc_tensor_analysis *a, const sc_bundle *reference, const sc_bundle *candidate,
                                point_map *out) {
    yyjson_val *given = sc_json_get(a->arguments, "point_map"), *key, *item;
    label_index from = index_labels(a->arena, reference), to = index_labels(a->arena, candidate);
    size_t i, n;
    *out = (point_map){0};
    yyjson_obj_foreach (given, i, n, key, item)
        *SC_PUSH(a->arena, out) = (mapped_pair){yyjson_get_str(key), yyjson_get_str(item)};
    yyjson_arr_foreach (given, i, n, item)
        *SC_PUSH(a->arena, out) = split_pair(a->arena, yyjson_get_str(item), &from, &to);
    bool *from_used = SC_NEW_ARRAY(a->arena, bool, from.count), *to_used = SC_NEW_ARRAY(a->arena, bool, to.count);
    SC_EACH (pair, out) {
        if (!pair->reference || !pair->candidate)
            return sc_fail(a->err, SC_ERR_USAGE, "a point mapping is REFERENCE_LABEL=CANDIDATE_LABEL");
        const label_entry *r = find_label(&from, pair->reference), *c = find_label(&to, pair->candidate);
        if (!r || !c)
            return sc_bundle_find(a->arena, r ? candidate : reference, r ? pair->candidate : pair->reference, &i,
                                  a->err);
        if (from_used[r->index] || to_used[c->index])
            return sc_fail(a->err, SC_ERR_USAGE, "the point mapping must be one-to-one, but uses \"%.200s\" twice",
                           from_used[r->index] ? r->label : c->label);
        from_used[r->index] = to_used[c->index] = true;
    }
    return SC_OK;
}

/* For each of the reference's points, the index of its partner plus 1, or 0. A rank may lack a mapped label. */
static size_t *find_partners(sc_arena *arena, const sc_tensor_run *reference, const sc_tensor_run *candidate,
                             const point_map *map) {
    label_index from = index_labels(arena, reference->bundle), to = index_labels(arena, candidate->bundle);
    size_t *partners = SC_NEW_ARRAY(arena, size_t, from.count);
    bool *from_mapped = SC_NEW_ARRAY(arena, bool, from.count), *to_mapped = SC_NEW_ARRAY(arena, bool, to.count);
    SC_EACH (pair, map) {
        const label_entry *r = find_label(&from, pair->reference), *c = find_label(&to, pair->candidate);
        if (c)
            to_mapped[c->index] = true;
        if (r) {
            from_mapped[r->index] = true;
            partners[r->index] = c ? c->index + 1 : 0;
        }
    }
    SC_EACH (r, &from) {
        const label_entry *c = find_label(&to, r->label);
        if (c && !from_mapped[r->index] && !to_mapped[c->index])
            partners[r->index] = c->index + 1;
    }
    return partners;
}

static void add_lone_point(sc_tensor_analysis *a, int64_t rank, const sc_tensor_point *point, bool in_reference,
                           bool other_stopped) {
    const char *of_rank = rank < 0 ? "" : sc_format(a->arena, " of rank %" PRId64, rank);
    add_gap(a, rank, other_stopped ? SC_TENSORS_INCONCLUSIVE : SC_TENSORS_MISMATCH,
            in_reference ? "reference_only" : "candidate_only",
            sc_format(a->arena, "the %s %s point \"%s\"%s", in_reference ? "candidate" : "reference",
                      other_stopped ? "stopped before" : "has no", point->label, of_rank));
    sc_point_result *sides = &a->steps.items[a->steps.count - 1].points;
    *(in_reference ? &sides->reference : &sides->candidate) = point;
}

static sc_status pair_runs(sc_tensor_analysis *a, int64_t rank, const sc_tensor_run *reference,
                           const sc_tensor_run *candidate, const point_map *map) {
    size_t *partners = find_partners(a->arena, reference, candidate, map), in_step = 0;
    bool *paired = SC_NEW_ARRAY(a->arena, bool, candidate->count);
    for (size_t r = 0; r < reference->count; r++) {
        if (!partners[r])
            continue;
        in_step += partners[r] == r + 1 && in_step == r;
        paired[partners[r] - 1] = true;
        sc_status status = add_step(a, rank, &reference->points[r], &candidate->points[partners[r] - 1]);
        if (status != SC_OK)
            return status;
    }
    for (size_t r = 0; r < reference->count; r++)
        if (!partners[r])
            add_lone_point(a, rank, &reference->points[r], true,
                           !candidate->bundle->complete && in_step == candidate->count);
    for (size_t c = 0; c < candidate->count; c++)
        if (!paired[c])
            add_lone_point(a, rank, &candidate->points[c], false,
                           !reference->bundle->complete && in_step == reference->count);
    if (!reference->count && !candidate->count && !(reference->bundle->complete && candidate->bundle->complete))
        add_gap(a, rank, SC_TENSORS_INCONCLUSIVE, "incomplete", "neither run has reached its first point");
    return SC_OK;
}

/* What differs between the runs besides their tensors, and may be the cause. */
static sc_strings note_differences(sc_arena *arena, const sc_bundle *reference, const sc_bundle *candidate) {
    static const char *const keys[] = {"execution", "provenance.runtime.torch", "provenance.runtime.cuda",
                                       "provenance.device.name", "run_metadata"};
    sc_strings notes = {0};
    for (size_t i = 0; i < SC_COUNT(keys); i++) {
        yyjson_val *r = sc_json_get(reference->manifest, keys[i]), *c = sc_json_get(candidate->manifest, keys[i]);
        if (!r || !c || yyjson_equals(r, c))
            continue;
        *SC_PUSH(arena, &notes) = yyjson_is_str(r) && yyjson_is_str(c)
                                      ? sc_format(arena, "The runs differ in %s: %s against %s.", keys[i],
                                                  yyjson_get_str(r), yyjson_get_str(c))
                                      : sc_format(arena, "The runs differ in %s.", keys[i]);
    }
    return notes;
}

/* RUN, but for its warnings. */
static void add_run(sc_json to, sc_tensor_steps steps) {
    sc_tensor_add_outcome(to, steps);
    sc_json reference = sc_json_add_array(to, "reference_only_points");
    sc_json candidate = sc_json_add_array(to, "candidate_only_points");
    SC_EACH (step, &steps)
        if (step->gap.reason && (step->points.reference || step->points.candidate))
            sc_json_add_string(step->points.reference ? reference : candidate, NULL,
                               sc_tensor_step_say(to.arena, step));
    sc_tensor_add_points(to, steps);
}

sc_status sc_tensor_analyse_runs(sc_tensor_analysis *a) {
    sc_tensor_run reference = {0}, candidate;
    point_map map;
    sc_status status = open_both(a, &reference, &candidate);
    if (status != SC_OK || (status = read_point_map(a, reference.bundle, candidate.bundle, &map)) != SC_OK ||
        (status = pair_runs(a, -1, &reference, &candidate, &map)) != SC_OK)
        return status;
    sc_strings notes = note_differences(a->arena, reference.bundle, candidate.bundle);
    sc_tensor_analysis_warn(a, &notes);
    add_run(a->json, steps_from(a, 0));
    sc_tensor_show_comparison(a, say_side(a->arena, &reference, NULL), say_side(a->arena, &candidate, NULL));
    return SC_OK;
}

static sc_status add_rank(sc_tensor_analysis *a, sc_json ranks, const sc_tensor_run *reference,
                          const sc_tensor_run *candidate, const point_map *map) {
    size_t first = a->steps.count;
    sc_status status = pair_runs(a, reference->bundle->rank, reference, candidate, map);
    if (status != SC_OK)
        return status;
    sc_json rank = sc_json_add_object(ranks, NULL);
    sc_json_add_int(rank, "rank", reference->bundle->rank);
    add_run(rank, steps_from(a, first));
    sc_strings notes = note_differences(a->arena, reference->bundle, candidate->bundle);
    sc_json_add_strings(rank, "warnings", &notes);
    sc_tensor_analysis_warn(a, &notes);
    return SC_OK;
}

/* A rank that the other job never had is a difference. One that it may have had is only missing. */
static void add_lone_rank(sc_tensor_analysis *a, sc_json list, int64_t rank, bool in_reference,
                          const sc_bundle_group *other) {
    bool never_had = other->world_size >= 0 && rank >= other->world_size;
    sc_json_add_int(list, NULL, rank);
    add_gap(a, rank, never_had ? SC_TENSORS_MISMATCH : SC_TENSORS_INCONCLUSIVE,
            in_reference ? "reference_only" : "candidate_only",
            sc_format(a->arena, "the %s has no rank %" PRId64, in_reference ? "candidate" : "reference", rank));
}

static void add_doubt(sc_tensor_analysis *a, const char *side, const sc_bundle_group *group) {
    if (!group->complete)
        add_gap(a, -1, SC_TENSORS_INCONCLUSIVE, "incomplete",
                sc_format(a->arena, "the %s group %s", side,
                          group->world_size < 0        ? "has no world size, so ranks may be missing"
                          : group->missing_ranks.count ? "lacks some of its ranks"
                                                       : "has a rank that did not finish"));
}

static const char *describe_group(sc_tensor_analysis *a, const char *side, const sc_tensor_group *group) {
    sc_json about = sc_json_add_object(a->json, side);
    sc_json_add_string(about, "source", group->origin);
    sc_json_add_string(about, "name", group->bundles.longest->name);
    sc_bundle_group_add_json(about, &group->bundles);
    return sc_format(a->arena, "%s, %s", group->origin,
                     sc_tensor_say_count(a->arena, group->bundles.members.count, "rank"));
}

sc_status sc_tensor_analyse_groups(sc_tensor_analysis *a) {
    sc_tensor_group reference, candidate;
    point_map map;
    sc_status status = sc_tensor_analysis_open_group(a, "reference", &reference);
    if (status != SC_OK || (status = sc_tensor_analysis_open_group(a, "candidate", &candidate)) != SC_OK ||
        (status = read_point_map(a, reference.bundles.longest, candidate.bundles.longest, &map)) != SC_OK)
        return status;
    const char *sides[] = {describe_group(a, "reference", &reference), describe_group(a, "candidate", &candidate)};
    sc_json reference_only = sc_json_add_array(a->json, "reference_only_ranks");
    sc_json candidate_only = sc_json_add_array(a->json, "candidate_only_ranks");
    sc_json ranks = sc_json_add_array(a->json, "rank_comparisons");
    const sc_tensor_run *r = reference.runs, *r_end = r + reference.bundles.members.count;
    const sc_tensor_run *c = candidate.runs, *c_end = c + candidate.bundles.members.count;
    while (r < r_end || c < c_end)
        if (c == c_end || (r < r_end && r->bundle->rank < c->bundle->rank))
            add_lone_rank(a, reference_only, (r++)->bundle->rank, true, &candidate.bundles);
        else if (r == r_end || c->bundle->rank < r->bundle->rank)
            add_lone_rank(a, candidate_only, (c++)->bundle->rank, false, &reference.bundles);
        else if ((status = add_rank(a, ranks, r++, c++, &map)) != SC_OK)
            return status;
    add_doubt(a, "reference", &reference.bundles);
    add_doubt(a, "candidate", &candidate.bundles);
    sc_tensor_add_outcome(a->json, steps_from(a, 0));
    sc_tensor_show_comparison(a, sides[0], sides[1]);
    return SC_OK;
}
