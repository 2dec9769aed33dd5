/* The four comparisons: which point is held against which, and what it means when one has no partner. */
#include <inttypes.h>
#include <string.h>

#include "tensors/compare/parts.h"

typedef struct {
    const char *reference, *candidate;
} mapped_pair;

typedef SC_VECTOR(mapped_pair) point_map;

static sc_tensor_steps steps_from(const sc_tensor_analysis *a, size_t first) {
    return (sc_tensor_steps){first < a->steps.count ? a->steps.items + first : NULL, a->steps.count - first};
}

static sc_status add_step(sc_tensor_analysis *a, int64_t rank, const sc_tensor_point *reference,
                          const sc_tensor_point *candidate) {
    sc_tensor_step step = {rank};
    sc_status status =
        sc_tensor_compare_points(a->arena, reference, candidate, &a->request.rules, a->observer, &step.points, a->err);
    *SC_PUSH(a->arena, &a->steps) = step;
    sc_analysis_warn(a->out, &step.points.warnings);
    return status;
}

static void add_gap(sc_tensor_analysis *a, int64_t rank, sc_agreement status, const char *kind, const char *reason) {
    *SC_PUSH(a->arena, &a->steps) = (sc_tensor_step){rank, .gap = {status, kind, reason}};
}

static sc_status open_both(sc_tensor_analysis *a, sc_tensor_run *reference, sc_tensor_run *candidate) {
    sc_status status = sc_tensor_analysis_open(a, "reference", &a->request.reference, reference);
    if (status != SC_OK)
        return status;
    if (sc_bundle_source_is_given(&a->request.candidate))
        return sc_tensor_analysis_open(a, "candidate", &a->request.candidate, candidate);
    *candidate = *reference;
    sc_tensor_run_describe(a, "candidate", candidate);
    return SC_OK;
}

static const char *say_side(sc_arena *arena, const sc_tensor_run *run, const sc_tensor_point *point) {
    if (run->is_checkpoint)
        return run->bundle->origin;
    return sc_format(arena, "%s, %s", run->bundle->origin,
                     point ? sc_format(arena, "point \"%s\"", point->label)
                           : sc_say_several(arena, run->count, "point"));
}

sc_status sc_tensor_analyse_points(sc_tensor_analysis *a) {
    sc_tensor_run reference = {0}, candidate;
    size_t r, c;
    sc_status status = open_both(a, &reference, &candidate);
    if (status != SC_OK ||
        (status = sc_bundle_choose(a->arena, reference.bundle, "reference", a->request.reference_point, &r, a->err)) !=
            SC_OK ||
        (status = sc_bundle_choose(a->arena, candidate.bundle, "candidate", a->request.candidate_point, &c, a->err)) !=
            SC_OK)
        return status;
    if (reference.points == candidate.points && !a->request.candidate_point)
        return sc_fail(a->err, SC_ERR_USAGE, "there is nothing to compare %s with; name a candidate",
                       reference.bundle->origin);
    if ((status = add_step(a, -1, &reference.points[r], &candidate.points[c])) != SC_OK)
        return status;
    sc_tensor_add_point(a->result.json, a->steps.items);
    sc_tensor_conclude(a, say_side(a->arena, &reference, &reference.points[r]),
                       say_side(a->arena, &candidate, &candidate.points[c]));
    return SC_OK;
}

sc_status sc_tensor_analyse_series(sc_tensor_analysis *a) {
    sc_tensor_run reference = {0}, candidate;
    size_t r;
    sc_status status = open_both(a, &reference, &candidate);
    if (status != SC_OK || (status = sc_bundle_choose(a->arena, reference.bundle, "reference",
                                                      a->request.reference_point, &r, a->err)) != SC_OK)
        return status;
    if (!candidate.count)
        return sc_fail(a->err, SC_ERR_INPUT, "%s has no points yet", candidate.bundle->origin);
    for (size_t c = 0; c < candidate.count; c++)
        if ((status = add_step(a, -1, &reference.points[r], &candidate.points[c])) != SC_OK)
            return status;
    sc_tensor_add_outcome(a->result.json, steps_from(a, 0));
    sc_tensor_add_points(a->result.json, steps_from(a, 0));
    sc_tensor_conclude(a, say_side(a->arena, &reference, &reference.points[r]), say_side(a->arena, &candidate, NULL));
    return SC_OK;
}

/* Labels may hold "=" themselves, so "R=C" is cut where both halves are labels, if there is such a place. */
static mapped_pair split_pair(sc_arena *arena, const char *text, const sc_bundle *reference,
                              const sc_bundle *candidate) {
    mapped_pair chosen = {0};
    size_t unused;
    for (const char *at = text; at && (at = strchr(at, '=')); at++) {
        mapped_pair pair = {sc_copy_bytes(arena, text, at - text), at + 1};
        if (sc_bundle_has(reference, pair.reference, &unused) && sc_bundle_has(candidate, pair.candidate, &unused))
            return pair;
        chosen = chosen.reference ? chosen : pair;
    }
    return chosen;
}

static sc_status read_point_map(sc_tensor_analysis *a, const sc_bundle *reference, const sc_bundle *candidate,
                                point_map *out) {
    yyjson_val *key, *item;
    size_t i, n, r, c;
    *out = (point_map){0};
    yyjson_obj_foreach (a->request.point_map, i, n, key, item)
        *SC_PUSH(a->arena, out) = (mapped_pair){yyjson_get_str(key), yyjson_get_str(item)};
    yyjson_arr_foreach (a->request.point_map, i, n, item)
        *SC_PUSH(a->arena, out) = split_pair(a->arena, yyjson_get_str(item), reference, candidate);
    bool *from_used = SC_NEW_ARRAY(a->arena, bool, reference->points.count);
    bool *to_used = SC_NEW_ARRAY(a->arena, bool, candidate->points.count);
    SC_EACH (pair, out) {
        if (!pair->reference || !pair->candidate)
            return sc_fail(a->err, SC_ERR_USAGE, "a point mapping is REFERENCE_LABEL=CANDIDATE_LABEL");
        sc_status status = sc_bundle_find(a->arena, reference, pair->reference, &r, a->err);
        if (status != SC_OK || (status = sc_bundle_find(a->arena, candidate, pair->candidate, &c, a->err)) != SC_OK)
            return status;
        if (from_used[r] || to_used[c])
            return sc_fail(a->err, SC_ERR_USAGE, "the point mapping must be one-to-one, but uses \"%.200s\" twice",
                           from_used[r] ? pair->reference : pair->candidate);
        from_used[r] = to_used[c] = true;
    }
    return SC_OK;
}

/* For each of the reference's points, the index of its partner plus 1, or 0. A rank may lack a mapped label. */
static size_t *find_partners(sc_arena *arena, const sc_tensor_run *reference, const sc_tensor_run *candidate,
                             const point_map *map) {
    size_t *partners = SC_NEW_ARRAY(arena, size_t, reference->count), r, c;
    bool *from_mapped = SC_NEW_ARRAY(arena, bool, reference->count),
         *to_mapped = SC_NEW_ARRAY(arena, bool, candidate->count);
    SC_EACH (pair, map) {
        bool has_partner = sc_bundle_has(candidate->bundle, pair->candidate, &c);
        if (has_partner)
            to_mapped[c] = true;
        if (sc_bundle_has(reference->bundle, pair->reference, &r)) {
            from_mapped[r] = true;
            partners[r] = has_partner ? c + 1 : 0;
        }
    }
    for (r = 0; r < reference->count; r++)
        if (!from_mapped[r] && sc_bundle_has(candidate->bundle, reference->points[r].label, &c) && !to_mapped[c])
            partners[r] = c + 1;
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

sc_status sc_tensor_analyse_runs(sc_tensor_analysis *a) {
    sc_tensor_run reference = {0}, candidate;
    point_map map;
    sc_status status = open_both(a, &reference, &candidate);
    if (status != SC_OK || (status = read_point_map(a, reference.bundle, candidate.bundle, &map)) != SC_OK ||
        (status = pair_runs(a, -1, &reference, &candidate, &map)) != SC_OK)
        return status;
    sc_strings notes = note_differences(a->arena, reference.bundle, candidate.bundle);
    sc_analysis_warn(a->out, &notes);
    sc_tensor_add_run(a->result.json, steps_from(a, 0));
    sc_tensor_conclude(a, say_side(a->arena, &reference, NULL), say_side(a->arena, &candidate, NULL));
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
    sc_tensor_add_run(rank, steps_from(a, first));
    sc_tensor_add_rank_row(a, reference->bundle->rank, steps_from(a, first));
    sc_strings notes = note_differences(a->arena, reference->bundle, candidate->bundle);
    sc_json_add_strings(rank, "warnings", &notes);
    sc_analysis_warn(a->out, &notes);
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
    sc_json about = sc_json_add_object(a->result.json, side);
    sc_json_add_string(about, "source", group->bundles.origin);
    sc_json_add_string(about, "name", group->bundles.longest->name);
    sc_bundle_group_add_json(about, &group->bundles);
    return sc_format(a->arena, "%s, %s", group->bundles.origin,
                     sc_say_several(a->arena, group->bundles.members.count, "rank"));
}

sc_status sc_tensor_analyse_groups(sc_tensor_analysis *a) {
    sc_tensor_group reference, candidate;
    point_map map;
    sc_status status = sc_tensor_analysis_open_group(a, &a->request.reference, &reference);
    if (status != SC_OK || (status = sc_tensor_analysis_open_group(a, &a->request.candidate, &candidate)) != SC_OK ||
        (status = read_point_map(a, reference.bundles.longest, candidate.bundles.longest, &map)) != SC_OK)
        return status;
    const char *sides[] = {describe_group(a, "reference", &reference), describe_group(a, "candidate", &candidate)};
    sc_json reference_only = sc_json_add_array(a->result.json, "reference_only_ranks");
    sc_json candidate_only = sc_json_add_array(a->result.json, "candidate_only_ranks");
    sc_json ranks = sc_json_add_array(a->result.json, "rank_comparisons");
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
    sc_tensor_add_outcome(a->result.json, steps_from(a, 0));
    sc_tensor_conclude(a, sides[0], sides[1]);
    return SC_OK;
}
