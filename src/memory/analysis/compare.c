/* Two points, of one run or of two. */
#include "memory/analysis/parts.h"

static bool add_unmatched(sc_row *row, const sc_stream_usages *unmatched, sc_selector selector,
                          const char *segments_key, const char *blocks_key) {
    sc_usage sum = sc_usage_sum(unmatched, selector);
    sc_json_add_int(row->json, segments_key, sum.of[SC_RESERVED_BYTES]);
    sc_json_add_int(row->json, blocks_key, sum.of[SC_ACTIVE_BYTES]);
    return sum.of[SC_RESERVED_BYTES] || sum.of[SC_ACTIVE_BYTES];
}

sc_status sc_compare_range(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    sc_memory_point *points[] = {&run->points[from], &run->points[to]};
    if (from > to)
        return sc_fail(a->err, SC_ERR_USAGE, "%s: \"%s\" comes after \"%s\"; name the earlier point first",
                       run->bundle->origin, points[0]->label, points[1]->label);
    sc_pairings pairings;
    sc_status status;
    if ((status = sc_memory_point_load(a->arena, points[0], a->err)) != SC_OK ||
        (status = sc_memory_point_load(a->arena, points[1], a->err)) != SC_OK ||
        (status = sc_pair_up(a, points, 2, true, &pairings)) != SC_OK)
        return status;
    sc_stream_usages came = sc_lifecycle_unmatched(a->arena, points[1]->state, points[0]->state);
    sc_stream_usages went = sc_lifecycle_unmatched(a->arena, points[0]->state, points[1]->state);
    SC_EACH (pairing, &pairings.all) {
        bool changed;
        sc_row *row = sc_columns_compared_row(a, pairing, points, &changed);
        changed |= add_unmatched(row, &came, pairing->side[0], "new_segment_bytes", "newly_active_bytes");
        changed |= add_unmatched(row, &went, pairing->side[0], "removed_segment_bytes", "became_inactive_bytes");
        sc_memory_add_changed(a, row, changed);
    }
    if (a->request.stacks)
        status = sc_attribute_stacks(a, points[0], points[1], NULL);
    if (status == SC_OK && a->request.events)
        status = sc_attribute_events(a, run, from, to);
    return status == SC_OK && a->request.lifetimes ? sc_attribute_lifetimes(a, run, from, to) : status;
}

sc_status sc_compare_across(sc_memory_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                            const sc_pairings *pairings) {
    SC_EACH (pairing, &pairings->all) {
        bool changed;
        sc_row *row = sc_columns_compared_row(a, pairing, (sc_memory_point *[]){reference, candidate}, &changed);
        sc_memory_add_changed(a, row, changed);
    }
    return a->request.stacks ? sc_attribute_stacks(a, reference, candidate, pairings) : SC_OK;
}

static void add_verdict(sc_memory_analysis *a, sc_memory_point *const *points) {
    sc_usage before = sc_usage_sum(&points[0]->observations, (sc_selector){SC_SCOPE_ALL});
    sc_usage change = sc_usage_sum(&points[1]->observations, (sc_selector){SC_SCOPE_ALL});
    for (size_t i = 0; i < SC_USAGE_METRICS; i++)
        change.of[i] -= before.of[i];
    sc_usage_add_json(sc_json_add_object(a->result.json, "delta"), &change);
    sc_json_add_string(a->result.json, "reference_point", points[0]->label);
    sc_json_add_string(a->result.json, "candidate_point", points[1]->label);
    sc_result_verdict(
        a->result, SC_TONE_NEUTRAL,
        sc_format(a->arena,
                  "From \"%s\" of %s to \"%s\" of %s, allocated memory changes by %s and reserved memory by %s.",
                  points[0]->label, points[0]->bundle->name, points[1]->label, points[1]->bundle->name,
                  sc_say_change(a->arena, change.of[SC_ALLOCATED_BYTES]),
                  sc_say_change(a->arena, change.of[SC_RESERVED_BYTES])));
}

static sc_status compare_within(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    if (a->request.pool_map.count || a->request.device_map.count)
        return sc_fail(a->err, SC_ERR_USAGE,
                       "pool and device maps pair two different runs; within one run, leave them out");
    sc_status status = sc_compare_range(a, run, from, to);
    if (status != SC_OK)
        return status;
    bool approximate = run->points[from].state->lacks_addresses || run->points[to].state->lacks_addresses;
    sc_json_add_string(a->result.json, "lifecycle_confidence", approximate ? "approximate" : "exact");
    return SC_OK;
}

sc_status sc_analyse_points(sc_memory_analysis *a) {
    sc_memory_run runs[2];
    size_t from, to;
    sc_status status = sc_memory_open(a, "reference", &a->request.reference, &runs[0]);
    if (status != SC_OK)
        return status;
    runs[1] = runs[0];
    if (sc_bundle_source_is_given(&a->request.candidate) &&
        (status = sc_memory_open(a, "candidate", &a->request.candidate, &runs[1])) != SC_OK)
        return status;
    bool same_run = sc_equal(runs[0].bundle->run_id, runs[1].bundle->run_id);
    if (same_run) /* one may be an earlier copy of the other */
        runs[0] = runs[1] = runs[runs[1].count > runs[0].count];
    if ((status = sc_bundle_choose(a->arena, runs[0].bundle, "reference", a->request.reference_point, &from, a->err)) !=
            SC_OK ||
        (status = sc_bundle_choose(a->arena, runs[1].bundle, "candidate", a->request.candidate_point, &to, a->err)) !=
            SC_OK)
        return status;
    sc_memory_point *points[] = {&runs[0].points[from], &runs[1].points[to]};
    add_verdict(a, points);
    if (same_run)
        return compare_within(a, &runs[0], from, to);
    if (a->request.events || a->request.lifetimes)
        return sc_fail(a->err, SC_ERR_USAGE,
                       "events and lifetimes lie between two points of one run, and these are two runs");
    sc_json_add_string(a->result.json, "lifecycle_confidence", "unavailable");
    sc_pairings pairings;
    status = sc_pair_up(a, points, 2, false, &pairings);
    return status == SC_OK ? sc_compare_across(a, points[0], points[1], &pairings) : status;
}
