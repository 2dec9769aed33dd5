#include "memory/analysis/phases.h"

const char *const sc_gap_names[] = {"baseline_change", "candidate_change", "change_gap", "start_gap", "end_gap"};
const char *const sc_phase_arguments[] = {"baseline_start", "baseline_end", "candidate_start", "candidate_end"};

static void add_gaps(sc_analysis *a, const char *table, const sc_pairing *pairing, const char *metric,
                     const int64_t *at, int64_t *gaps) {
    gaps[SC_BASELINE_CHANGE] = at[1] - at[0];
    gaps[SC_CANDIDATE_CHANGE] = at[3] - at[2];
    gaps[SC_CHANGE_GAP] = gaps[SC_CANDIDATE_CHANGE] - gaps[SC_BASELINE_CHANGE];
    gaps[SC_START_GAP] = at[2] - at[0];
    gaps[SC_END_GAP] = at[3] - at[1];
    sc_json row = sc_analysis_row(a, table);
    sc_pairing_add_json(row, pairing);
    sc_json_add_string(row, "metric", metric);
    for (size_t i = 0; i < SC_GAP_QUANTITIES; i++)
        sc_json_add_int(row, sc_format(a->arena, "%s_bytes", sc_gap_names[i]), gaps[i]);
    sc_json_add_bool(row, "changed", gaps[SC_BASELINE_CHANGE] || gaps[SC_CANDIDATE_CHANGE] || gaps[SC_START_GAP]);
}

static void decompose(sc_analysis *a, sc_memory_point *const *points, const sc_pairing *pairing, bool in_group,
                      sc_gaps *out) {
    static const char *const tables[2][3] = {
        {"allocator_scope_decomposition", "device_decomposition", "pool_decomposition"},
        {"rank_decomposition", "rank_device_decomposition", "rank_pool_decomposition"}};
    sc_scope scope = pairing->side[0].scope;
    const char *table = tables[in_group][scope < SC_SCOPE_DEVICE ? 0 : scope - SC_SCOPE_PRIVATE];
    sc_usage usage[4];
    int64_t at[4], gaps[SC_GAP_QUANTITIES];
    for (int i = 0; i < 4; i++)
        usage[i] = sc_pairing_usage(pairing, i / 2, points[i]);
    for (size_t metric = 0; metric < SC_USAGE_ADDITIVE_METRICS; metric++) {
        for (int i = 0; i < 4; i++)
            at[i] = usage[i].of[metric];
        add_gaps(a, table, pairing, sc_usage_names[metric], at,
                 scope < SC_SCOPE_DEVICE ? out->of[scope][metric] : gaps);
    }
    if (scope != SC_SCOPE_DEVICE)
        return;
    for (int i = 0; i < 4; i++)
        if ((at[i] = sc_pairing_used_bytes(a, pairing, i / 2, points[i])) < 0)
            return;
    add_gaps(a, table, pairing, "used_bytes", at, gaps);
    for (int i = 0; i < 4; i++)
        at[i] -= usage[i].of[SC_RESERVED_BYTES];
    add_gaps(a, table, pairing, "residual_bytes", at, gaps);
}

sc_status sc_phases_compare(sc_analysis *a, sc_memory_run *runs, int64_t rank, sc_gaps *out) {
    if (sc_equal(runs[0].bundle->run_id, runs[1].bundle->run_id))
        return sc_fail(a->err, SC_ERR_USAGE, "phases are compared between two runs; within %s, compare points",
                       runs[0].bundle->origin);
    size_t at[4];
    sc_memory_point *points[4];
    sc_status status;
    for (size_t i = 0; i < 4; i++) {
        if ((status = sc_analysis_point(a, &runs[i / 2], sc_phase_arguments[i], SIZE_MAX, &at[i])) != SC_OK)
            return status;
        points[i] = &runs[i / 2].points[at[i]];
    }
    sc_pairings pairings;
    status = sc_pair_up(a, points, (const int[]){0, 0, 1, 1}, 4, false, rank, &pairings);
    for (size_t side = 0; side < 2 && status == SC_OK; side++) {
        sc_json tags = sc_analysis_tag(a, "comparison", sc_gap_names[SC_BASELINE_CHANGE + side]);
        status = sc_compare_range(a, &runs[side], at[2 * side], at[2 * side + 1]);
        a->tags = tags;
    }
    for (size_t end = 0; end < 2 && status == SC_OK; end++) {
        sc_json tags = sc_analysis_tag(a, "comparison", sc_gap_names[SC_START_GAP + end]);
        status = sc_compare_across(a, points[end], points[2 + end], &pairings);
        a->tags = tags;
    }
    if (status != SC_OK)
        return status;
    SC_EACH (pairing, &pairings)
        if (pairing->side[0].scope != SC_SCOPE_STREAM)
            decompose(a, points, pairing, rank >= 0, out);
    return SC_OK;
}

sc_status sc_analyse_phases(sc_analysis *a) {
    sc_memory_run runs[2];
    sc_gaps gaps = {0};
    sc_status status;
    if ((status = sc_analysis_open(a, "baseline", &runs[0])) != SC_OK ||
        (status = sc_analysis_open(a, "candidate", &runs[1])) != SC_OK ||
        (status = sc_phases_compare(a, runs, -1, &gaps)) != SC_OK)
        return status;
    const int64_t *allocated = gaps.of[SC_SCOPE_ALL][SC_ALLOCATED_BYTES];
    sc_document_verdict(a->document, SC_TONE_NEUTRAL,
                        sc_format(a->arena,
                                  "The candidate ends the phase with %s allocated, against the baseline: %s was there "
                                  "at the start, and %s comes from the phase.",
                                  sc_say_change(a->arena, allocated[SC_END_GAP]),
                                  sc_say_change(a->arena, allocated[SC_START_GAP]),
                                  sc_say_change(a->arena, allocated[SC_CHANGE_GAP])));
    return SC_OK;
}
