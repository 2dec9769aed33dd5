/* Two points, of one run or of two. */
#include "memory/analysis/parts.h"

const char *const sc_scope_tables[] = {"allocator_scopes", "allocator_scopes", "allocator_scopes", "devices", "pools",
                                       "observations"};

static bool add_device_memory(sc_analysis *a, sc_json row, const sc_pairing *pairing, sc_memory_point *const *points,
                              const sc_usage *usage) {
    static const char *const keys[2][2] = {{"reference_used_bytes", "reference_residual_bytes"},
                                           {"candidate_used_bytes", "candidate_residual_bytes"}};
    int64_t used[2], residual[2];
    for (int side = 0; side < 2; side++) {
        used[side] = sc_pairing_used_bytes(a, pairing, side, points[side]);
        residual[side] = used[side] - usage[side].of[SC_RESERVED_BYTES];
        if (used[side] < 0)
            continue;
        sc_json_add_int(row, keys[side][0], used[side]);
        sc_json_add_int(row, keys[side][1], residual[side]);
        sc_analysis_limit(a, SC_RESIDUAL_LIMIT);
    }
    if (used[0] >= 0 && used[1] >= 0) {
        sc_json_add_int(row, "delta_used_bytes", used[1] - used[0]);
        sc_json_add_int(row, "delta_residual_bytes", residual[1] - residual[0]);
    }
    return used[0] != used[1];
}

static void add_rows(sc_analysis *a, sc_memory_point *const *points, const sc_pairings *pairings, bool with_lifecycle) {
    SC_EACH (pairing, pairings) {
        sc_scope scope = pairing->side[0].scope;
        const sc_usage usage[] = {sc_pairing_usage(pairing, 0, points[0]), sc_pairing_usage(pairing, 1, points[1])};
        sc_usage change = sc_usage_change(&usage[0], &usage[1]);
        sc_json row = sc_analysis_row(a, sc_scope_tables[scope]);
        sc_pairing_add_json(row, pairing);
        sc_usage_add_json(row, "reference_", &usage[0]);
        sc_usage_add_json(row, "candidate_", &usage[1]);
        sc_usage_add_json(row, "delta_", &change);
        bool changed = !sc_usage_is_zero(&change);
        if (scope == SC_SCOPE_DEVICE)
            changed |= add_device_memory(a, row, pairing, points, usage);
        if (with_lifecycle)
            changed |= sc_lifecycle_add_json(row, points[0], points[1], pairing->side[0]);
        sc_json_add_bool(row, "changed", changed);
    }
}

sc_status sc_compare_range(sc_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    sc_memory_point *points[] = {&run->points[from], &run->points[to]};
    if (from > to)
        return sc_fail(a->err, SC_ERR_USAGE, "%s: \"%s\" comes after \"%s\"; name the earlier point first",
                       run->bundle->origin, points[0]->label, points[1]->label);
    sc_pairings pairings;
    sc_status status;
    if ((status = sc_memory_point_load(a->arena, points[0], a->err)) != SC_OK ||
        (status = sc_memory_point_load(a->arena, points[1], a->err)) != SC_OK ||
        (status = sc_pair_up(a, points, (const int[]){0, 1}, 2, true, -1, &pairings)) != SC_OK)
        return status;
    add_rows(a, points, &pairings, true);
    if (sc_analysis_wants(a, "stacks"))
        status = sc_attribute_stacks(a, points[0], points[1], NULL);
    if (status == SC_OK && sc_analysis_wants(a, "events"))
        status = sc_attribute_events(a, run, from, to);
    return status == SC_OK && sc_analysis_wants(a, "lifetimes") ? sc_attribute_lifetimes(a, run, from, to) : status;
}

sc_status sc_compare_across(sc_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                            const sc_pairings *pairings) {
    add_rows(a, (sc_memory_point *[]){reference, candidate}, pairings, false);
    return sc_analysis_wants(a, "stacks") ? sc_attribute_stacks(a, reference, candidate, pairings) : SC_OK;
}

static void add_verdict(sc_analysis *a, sc_memory_point *const *points) {
    sc_usage before = sc_usage_sum(&points[0]->observations, (sc_selector){SC_SCOPE_ALL}),
             after = sc_usage_sum(&points[1]->observations, (sc_selector){SC_SCOPE_ALL});
    sc_usage change = sc_usage_change(&before, &after);
    sc_usage_add_json(sc_json_add_object(a->json, "delta"), "", &change);
    sc_json_add_string(a->json, "reference_point", points[0]->label);
    sc_json_add_string(a->json, "candidate_point", points[1]->label);
    sc_document_verdict(
        a->document, SC_TONE_NEUTRAL,
        sc_format(a->arena,
                  "From \"%s\" of %s to \"%s\" of %s, allocated memory changes by %s and reserved memory by %s.",
                  points[0]->label, points[0]->bundle->name, points[1]->label, points[1]->bundle->name,
                  sc_say_change(a->arena, change.of[SC_ALLOCATED_BYTES]),
                  sc_say_change(a->arena, change.of[SC_RESERVED_BYTES])));
}

static sc_status compare_within(sc_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    if (yyjson_arr_size(sc_json_get(a->arguments, "pool_map")) ||
        yyjson_arr_size(sc_json_get(a->arguments, "device_map")))
        return sc_fail(a->err, SC_ERR_USAGE,
                       "pool and device maps pair two different runs; within one run, leave them out");
    sc_status status = sc_compare_range(a, run, from, to);
    if (status != SC_OK)
        return status;
    bool approximate = run->points[from].state->lacks_addresses || run->points[to].state->lacks_addresses;
    sc_json_add_string(a->json, "lifecycle_confidence", approximate ? "approximate" : "exact");
    return SC_OK;
}

sc_status sc_analyse_points(sc_analysis *a) {
    sc_memory_run runs[2];
    size_t from, to;
    sc_status status = sc_analysis_open(a, "reference", &runs[0]);
    if (status != SC_OK)
        return status;
    runs[1] = runs[0];
    if (sc_json_get(a->arguments, "candidate") && (status = sc_analysis_open(a, "candidate", &runs[1])) != SC_OK)
        return status;
    bool same_run = sc_equal(runs[0].bundle->run_id, runs[1].bundle->run_id);
    if (same_run) /* one may be an earlier copy of the other */
        runs[0] = runs[1] = runs[runs[1].count > runs[0].count];
    if ((status = sc_analysis_point(a, &runs[0], "reference_point", runs[0].count == 1 ? 0 : SIZE_MAX, &from)) !=
            SC_OK ||
        (status = sc_analysis_point(a, &runs[1], "candidate_point", runs[1].count == 1 ? 0 : SIZE_MAX, &to)) != SC_OK)
        return status;
    sc_memory_point *points[] = {&runs[0].points[from], &runs[1].points[to]};
    add_verdict(a, points);
    if (same_run)
        return compare_within(a, &runs[0], from, to);
    if (sc_analysis_wants(a, "events") || sc_analysis_wants(a, "lifetimes"))
        return sc_fail(a->err, SC_ERR_USAGE,
                       "events and lifetimes lie between two points of one run, and these are two runs");
    sc_json_add_string(a->json, "lifecycle_confidence", "unavailable");
    sc_pairings pairings;
    status = sc_pair_up(a, points, (const int[]){0, 1}, 2, false, -1, &pairings);
    return status == SC_OK ? sc_compare_across(a, points[0], points[1], &pairings) : status;
}
