/* Groups of ranks. Each rank has its own device, so they are shown by their smallest and largest, and never summed. */
#include "bundle/group.h"
#include "memory/analysis/phases.h"

typedef struct {
    int64_t low, high, low_rank, high_rank, ranks;
} extremes;

static void extend(extremes *e, int64_t value, int64_t rank) {
    if (!e->ranks || value < e->low) {
        e->low = value;
        e->low_rank = rank;
    }
    if (!e->ranks++ || value > e->high) {
        e->high = value;
        e->high_rank = rank;
    }
}

/* `quantity` is NULL at a point. */
static sc_row *add_extremes(sc_memory_analysis *a, sc_scope scope, sc_usage_metric metric, const char *quantity,
                            extremes e) {
    sc_row *row =
        sc_memory_scope_row(a, quantity ? SC_TABLE_PHASE_EXTREMES : SC_TABLE_POINT_EXTREMES, scope, e.low || e.high);
    row->is_hidden |= !sc_memory_shows(metric);
    sc_columns_selector(row, (sc_selector){scope});
    sc_row_text(row, "metric", "metric", sc_usage_names[metric]);
    sc_row_text(row, NULL, "quantity", quantity);
    sc_row_number(row, "rank_count", NULL, e.ranks, SC_UNIT_COUNT);
    sc_row_number(row, "minimum_bytes", ">minimum", e.low, SC_UNIT_BYTES);
    sc_row_number(row, "minimum_rank", "minimum rank", e.low_rank, SC_UNIT_INDEX);
    sc_row_number(row, "maximum_bytes", ">maximum", e.high, SC_UNIT_BYTES);
    sc_row_number(row, "maximum_rank", "maximum rank", e.high_rank, SC_UNIT_INDEX);
    sc_row_number(row, "spread_bytes", ">spread", e.high - e.low, SC_UNIT_BYTES);
    if (quantity)
        sc_json_add_string(row->json, "quantity", quantity);
    return row;
}

typedef struct {
    sc_bundle_group group;
    sc_memory_run *runs; /* one for each member */
} job;

static sc_status open_job(sc_memory_analysis *a, const char *key, const sc_bundle_source *source, job *out) {
    sc_status status = sc_bundle_group_open(a->arena, source, &out->group, a->err);
    out->runs = SC_NEW_ARRAY(a->arena, sc_memory_run, out->group.members.count);
    for (size_t i = 0; i < out->group.members.count && status == SC_OK; i++)
        status = sc_memory_run_from_bundle(a->arena, out->group.members.items[i], &out->runs[i], a->err);
    if (status != SC_OK)
        return status;
    sc_bundle_group_add_json(sc_json_add_object(a->result.json, key), &out->group);
    sc_analysis_warn(a->out, &out->group.warnings);
    return SC_OK;
}

static void add_rank(sc_memory_analysis *a, const sc_memory_point *point, extremes found[][SC_USAGE_METRICS]) {
    sc_selectors selectors = {0};
    for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_DEVICE; scope++)
        sc_memory_point_list(a->arena, point, scope, &selectors);
    a->tags.rank = point->bundle->rank;
    SC_EACH (selector, &selectors.all) {
        sc_columns_usage_row(a, SC_TABLE_RANK_SCOPES, *selector, NULL, point, &(bool){false});
        sc_usage usage = sc_usage_sum(&point->observations, *selector);
        for (size_t metric = 0; selector->scope < SC_SCOPE_DEVICE && metric < SC_USAGE_METRICS; metric++)
            extend(&found[selector->scope][metric], usage.of[metric], point->bundle->rank);
    }
    a->tags.rank = -1;
}

sc_status sc_analyse_group(sc_memory_analysis *a) {
    job ranks;
    sc_status status = open_job(a, "group", &a->request.group, &ranks);
    if (status != SC_OK)
        return status;
    const char *verdict = "No rank has recorded a point.";
    int64_t most = -1;
    for (size_t at = 0; at < ranks.group.longest->points.count; at++) {
        const char *label = a->tags.point = ranks.group.longest->points.items[at].label;
        extremes found[SC_SCOPE_DEVICE][SC_USAGE_METRICS] = {0};
        for (size_t i = 0; i < ranks.group.members.count; i++)
            if (at < ranks.runs[i].count)
                add_rank(a, &ranks.runs[i].points[at], found);
        for (sc_scope scope = SC_SCOPE_ALL; scope < SC_SCOPE_DEVICE; scope++)
            for (size_t metric = 0; metric <= SC_LARGEST_INACTIVE_BLOCK_BYTES; metric++)
                add_extremes(a, scope, metric, NULL, found[scope][metric]);
        extremes e = found[SC_SCOPE_ALL][SC_ALLOCATED_BYTES];
        if (e.high > most)
            verdict = sc_format(a->arena, "Rank %lld allocates the most: %s at \"%s\", where the smallest rank has %s.",
                                (long long)e.high_rank, sc_say_bytes(a->arena, (double)e.high), label,
                                sc_say_bytes(a->arena, (double)e.low));
        most = e.high > most ? e.high : most;
    }
    sc_result_verdict(a->result, SC_TONE_NEUTRAL, verdict);
    return SC_OK;
}

static int by_rank(const void *run, const void *rank) {
    return SC_ORDER(((const sc_memory_run *)run)->bundle->rank, *(const int64_t *)rank);
}

static const sc_memory_run *run_of(const job *ranks, int64_t rank) {
    size_t count = ranks->group.members.count,
           at = sc_bisect(ranks->runs, count, sizeof *ranks->runs, &rank, by_rank, false);
    return at < count && ranks->runs[at].bundle->rank == rank ? &ranks->runs[at] : NULL;
}

static sc_status check_request(sc_memory_analysis *a, const job *jobs) {
    size_t at;
    for (size_t i = 0; i < 4; i++)
        if (sc_bundle_find(a->arena, jobs[i / 2].group.longest, a->request.phase[i], &at, a->err) != SC_OK)
            return SC_ERR_USAGE;
    for (size_t i = 0; i < 2; i++)
        SC_EACH (map, i ? &a->request.pool_map : &a->request.device_map) {
            int64_t rank = strtoll(*map, NULL, 10);
            if (sc_contains(*map, "@") && (!run_of(&jobs[0], rank) || !run_of(&jobs[1], rank)))
                return sc_fail(a->err, SC_ERR_USAGE, "the map %s is for a rank that is not in both groups", *map);
        }
    return SC_OK;
}

static bool reaches_the_phase(sc_memory_analysis *a, const sc_memory_run *runs) {
    size_t at;
    for (size_t i = 0; i < 4; i++)
        if (!sc_bundle_has(runs[i / 2].bundle, a->request.phase[i], &at))
            return false;
    return true;
}

typedef struct {
    extremes of[SC_SCOPE_DEVICE][SC_USAGE_ADDITIVE_METRICS][SC_GAP_QUANTITIES];
    bool breaks_identity[SC_SCOPE_DEVICE][SC_USAGE_ADDITIVE_METRICS]; /* in some rank */
} gap_extremes;

static sc_status compare_rank(sc_memory_analysis *a, sc_memory_run *runs, gap_extremes *found) {
    int64_t rank = runs[0].bundle->rank;
    sc_gaps gaps = {0};
    a->tags.rank = rank;
    sc_status status = sc_phases_compare(a, runs, &gaps);
    a->tags.rank = -1;
    for (size_t scope = 0; scope < SC_SCOPE_DEVICE; scope++)
        for (size_t metric = 0; metric < SC_USAGE_ADDITIVE_METRICS; metric++) {
            found->breaks_identity[scope][metric] |= !sc_gaps_add_up(gaps.of[scope][metric]);
            for (size_t i = 0; i < SC_GAP_QUANTITIES; i++)
                extend(&found->of[scope][metric][i], gaps.of[scope][metric][i], rank);
        }
    return status;
}

static void skip(sc_memory_analysis *a, int64_t rank, const char *why) {
    *SC_PUSH(a->arena, &a->out->warnings) = sc_format(a->arena, "Rank %lld is left out: %s.", (long long)rank, why);
}

static sc_status compare_ranks(sc_memory_analysis *a, const job *jobs, gap_extremes *found) {
    sc_status status = SC_OK;
    SC_EACH (member, &jobs[1].group.members)
        if (!run_of(&jobs[0], (*member)->rank))
            skip(a, (*member)->rank, "the baseline lacks it");
    for (size_t i = 0; i < jobs[0].group.members.count && status == SC_OK; i++) {
        int64_t rank = jobs[0].runs[i].bundle->rank;
        const sc_memory_run *partner = run_of(&jobs[1], rank);
        sc_memory_run runs[] = {jobs[0].runs[i], partner ? *partner : jobs[0].runs[i]};
        if (partner && reaches_the_phase(a, runs))
            status = compare_rank(a, runs, found);
        else
            skip(a, rank, partner ? "it stopped before the end of the phase" : "the candidate lacks it");
    }
    return status;
}

sc_status sc_analyse_group_phases(sc_memory_analysis *a) {
    job jobs[2];
    gap_extremes *found = SC_NEW(a->arena, gap_extremes);
    sc_status status;
    if ((status = open_job(a, "baseline", &a->request.baseline, &jobs[0])) != SC_OK ||
        (status = open_job(a, "candidate", &a->request.candidate, &jobs[1])) != SC_OK ||
        (status = check_request(a, jobs)) != SC_OK || (status = compare_ranks(a, jobs, found)) != SC_OK)
        return status;
    extremes e = found->of[SC_SCOPE_ALL][SC_ALLOCATED_BYTES][SC_CHANGE_GAP];
    if (!e.ranks)
        return sc_fail(a->err, SC_ERR_INPUT, "no rank has the whole phase in both groups");
    for (sc_scope scope = SC_SCOPE_ALL; scope < SC_SCOPE_DEVICE; scope++)
        for (size_t metric = 0; metric < SC_USAGE_ADDITIVE_METRICS; metric++)
            for (size_t i = 0; i < SC_GAP_QUANTITIES; i++)
                sc_json_add_bool(add_extremes(a, scope, metric, sc_gap_names[i], found->of[scope][metric][i])->json,
                                 "identity_holds", !found->breaks_identity[scope][metric]);
    sc_result_verdict(a->result, SC_TONE_NEUTRAL,
                      sc_format(a->arena,
                                "Against the baseline, the phase allocates from %s (rank %lld) to %s (rank %lld).",
                                sc_say_change(a->arena, e.low), (long long)e.low_rank, sc_say_change(a->arena, e.high),
                                (long long)e.high_rank));
    return SC_OK;
}
