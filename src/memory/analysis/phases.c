#include "memory/analysis/phases.h"

const char *const sc_gap_names[] = {"baseline_change", "candidate_change", "change_gap", "start_gap", "end_gap"};

bool sc_gaps_add_up(const int64_t *gaps) {
    return gaps[SC_END_GAP] == gaps[SC_START_GAP] + gaps[SC_CANDIDATE_CHANGE] - gaps[SC_BASELINE_CHANGE];
}

/* `at` has a figure at the four points. */
static void add_gaps(sc_memory_analysis *a, const sc_pairing *pairing, const char *metric, bool is_shown,
                     const int64_t *at, int64_t *gaps) {
    static const char *const headings[] = {">baseline change", ">candidate change", ">change gap", ">start gap",
                                           ">end gap"};
    gaps[SC_BASELINE_CHANGE] = at[1] - at[0];
    gaps[SC_CANDIDATE_CHANGE] = at[3] - at[2];
    gaps[SC_CHANGE_GAP] = gaps[SC_CANDIDATE_CHANGE] - gaps[SC_BASELINE_CHANGE];
    gaps[SC_START_GAP] = at[2] - at[0];
    gaps[SC_END_GAP] = at[3] - at[1];
    bool changed = gaps[SC_BASELINE_CHANGE] || gaps[SC_CANDIDATE_CHANGE] || gaps[SC_START_GAP];
    sc_row *row = sc_memory_scope_row(a, a->tags.rank < 0 ? SC_TABLE_SCOPE_GAPS : SC_TABLE_RANK_SCOPE_GAPS,
                                      pairing->side[0].scope, changed);
    row->is_hidden |= !is_shown;
    sc_columns_pairing(row, pairing);
    sc_row_text(row, "metric", "metric", metric);
    for (size_t i = 0; i < SC_GAP_QUANTITIES; i++) {
        sc_json_add_int(row->json, sc_format(a->arena, "%s_bytes", sc_gap_names[i]), gaps[i]);
        sc_row_text(row, NULL, headings[i], sc_say_change(a->arena, gaps[i]));
    }
    sc_memory_add_changed(a, row, changed);
    sc_json_add_bool(row->json, "identity_holds", sc_gaps_add_up(gaps));
}

static void decompose(sc_memory_analysis *a, sc_memory_point *const *points, const sc_pairing *pairing, sc_gaps *out) {
    sc_scope scope = pairing->side[0].scope;
    sc_usage usage[4];
    int64_t at[4], gaps[SC_GAP_QUANTITIES];
    for (int i = 0; i < 4; i++)
        usage[i] = sc_pairing_usage(pairing, i / 2, points[i]);
    for (sc_usage_metric metric = 0; metric < SC_USAGE_ADDITIVE_METRICS; metric++) {
        for (int i = 0; i < 4; i++)
            at[i] = usage[i].of[metric];
        add_gaps(a, pairing, sc_usage_names[metric], sc_memory_shows(metric), at,
                 scope < SC_SCOPE_DEVICE ? out->of[scope][metric] : gaps);
    }
    if (scope != SC_SCOPE_DEVICE)
        return;
    for (int i = 0; i < 4; i++)
        if ((at[i] = sc_pairing_used_bytes(pairing, i / 2, points[i])) < 0)
            return;
    add_gaps(a, pairing, "used_bytes", false, at, gaps);
    for (int i = 0; i < 4; i++)
        at[i] -= usage[i].of[SC_RESERVED_BYTES];
    add_gaps(a, pairing, "residual_bytes", false, at, gaps);
}

sc_status sc_phases_compare(sc_memory_analysis *a, sc_memory_run *runs, sc_gaps *out) {
    if (sc_equal(runs[0].bundle->run_id, runs[1].bundle->run_id))
        return sc_fail(a->err, SC_ERR_USAGE, "phases are compared between two runs; within %s, compare points",
                       runs[0].bundle->origin);
    size_t at[4];
    sc_memory_point *points[4];
    sc_status status;
    for (size_t i = 0; i < 4; i++) {
        if ((status = sc_bundle_find(a->arena, runs[i / 2].bundle, a->request.phase[i], &at[i], a->err)) != SC_OK)
            return status;
        points[i] = &runs[i / 2].points[at[i]];
    }
    sc_pairings pairings;
    status = sc_pair_up(a, points, 4, false, &pairings);
    for (size_t side = 0; side < 2 && status == SC_OK; side++) {
        a->tags.comparison = sc_gap_names[SC_BASELINE_CHANGE + side];
        status = sc_compare_range(a, &runs[side], at[2 * side], at[2 * side + 1]);
    }
    for (size_t end = 0; end < 2 && status == SC_OK; end++) {
        a->tags.comparison = sc_gap_names[SC_START_GAP + end];
        status = sc_compare_across(a, points[end], points[2 + end], &pairings);
    }
    a->tags.comparison = NULL;
    if (status != SC_OK)
        return status;
    SC_EACH (pairing, &pairings.all)
        if (pairing->side[0].scope != SC_SCOPE_STREAM)
            decompose(a, points, pairing, out);
    return SC_OK;
}

sc_status sc_analyse_phases(sc_memory_analysis *a) {
    sc_memory_run runs[2];
    sc_gaps gaps = {0};
    sc_status status;
    if ((status = sc_memory_open(a, "baseline", &a->request.baseline, &runs[0])) != SC_OK ||
        (status = sc_memory_open(a, "candidate", &a->request.candidate, &runs[1])) != SC_OK ||
        (status = sc_phases_compare(a, runs, &gaps)) != SC_OK)
        return status;
    const int64_t *allocated = gaps.of[SC_SCOPE_ALL][SC_ALLOCATED_BYTES];
    sc_result_verdict(a->result, SC_TONE_NEUTRAL,
                      sc_format(a->arena,
                                "The candidate ends the phase with %s allocated, against the baseline: %s was there "
                                "at the start, and %s comes from the phase.",
                                sc_say_change(a->arena, allocated[SC_END_GAP]),
                                sc_say_change(a->arena, allocated[SC_START_GAP]),
                                sc_say_change(a->arena, allocated[SC_CHANGE_GAP])));
    return SC_OK;
}
