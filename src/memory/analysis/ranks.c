/* Groups of ranks. Each rank has its own device, so they are shown by their smallest and largest, and never summed. */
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

static sc_json add_extremes(sc_analysis *a, const char *table, sc_scope scope, size_t metric, extremes e) {
    sc_json row = sc_analysis_row(a, table);
    sc_json_add_string(row, "scope", sc_scope_names[scope]);
    sc_json_add_string(row, "metric", sc_usage_names[metric]);
    sc_json_add_int(row, "rank_count", e.ranks);
    sc_json_add_int(row, "minimum_bytes", e.low);
    sc_json_add_int(row, "minimum_rank", e.low_rank);
    sc_json_add_int(row, "maximum_bytes", e.high);
    sc_json_add_int(row, "maximum_rank", e.high_rank);
    sc_json_add_int(row, "spread_bytes", e.high - e.low);
    return row;
}

typedef struct {
    sc_bundle_group group;
    sc_memory_run *runs; /* one for each member */
} job;

static sc_status open_job(sc_analysis *a, const char *argument, job *out) {
    yyjson_val *source = sc_json_get(a->arguments, argument), *item;
    *out = (job){0};
    sc_status status = SC_OK;
    size_t i, n;
    yyjson_arr_foreach (source, i, n, item)
        if (status == SC_OK)
            status = sc_bundle_read(a->arena, sc_json_get(item, "manifest"), sc_json_string(item, "folder", NULL),
                                    SC_PUSH(a->arena, &out->group.members), a->err);
    if (status == SC_OK)
        status = yyjson_is_str(source) ? sc_bundle_group_open(a->arena, yyjson_get_str(source), &out->group, a->err)
                                       : sc_bundle_group_check(a->arena, &out->group, a->err);
    out->runs = SC_NEW_ARRAY(a->arena, sc_memory_run, out->group.members.count);
    for (i = 0; i < out->group.members.count && status == SC_OK; i++)
        status = sc_memory_run_from_bundle(a->arena, out->group.members.items[i], &out->runs[i], a->err);
    if (status != SC_OK)
        return status;
    sc_bundle_group_add_json(sc_json_add_object(a->json, argument), &out->group);
    sc_analysis_warn(a, &out->group.warnings);
    return SC_OK;
}

static void add_rank(sc_analysis *a, const sc_memory_point *point, extremes found[][SC_USAGE_METRICS]) {
    for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_DEVICE; scope++) {
        sc_selectors selectors = {0};
        sc_point_list(a->arena, point, scope, &selectors);
        SC_EACH (selector, &selectors) {
            bool is_device = scope == SC_SCOPE_DEVICE;
            sc_usage usage = sc_usage_sum(&point->observations, *selector);
            sc_json row = sc_analysis_row(a, is_device ? "rank_devices" : "rank_points");
            sc_json_add_int(row, "rank", point->bundle->rank);
            sc_selector_add_json(row, "", *selector);
            sc_usage_add_json(row, "", &usage);
            int64_t used = is_device ? sc_memory_point_used_bytes(a->arena, point, selector->pool.device) : -1;
            if (used >= 0) {
                sc_json_add_int(row, "used_bytes", used);
                sc_json_add_int(row, "residual_bytes", used - usage.of[SC_RESERVED_BYTES]);
            }
            for (size_t metric = 0; !is_device && metric < SC_USAGE_METRICS; metric++)
                extend(&found[scope][metric], usage.of[metric], point->bundle->rank);
        }
    }
}

sc_status sc_analyse_group(sc_analysis *a) {
    job ranks;
    sc_status status = open_job(a, "group", &ranks);
    if (status != SC_OK)
        return status;
    const char *verdict = "No rank has recorded a point.";
    int64_t most = -1;
    for (size_t at = 0; at < ranks.group.longest->points.count; at++) {
        const char *label = ranks.group.longest->points.items[at].label;
        sc_json tags = sc_analysis_tag(a, "point", label);
        extremes found[SC_SCOPE_DEVICE][SC_USAGE_METRICS] = {0};
        for (size_t i = 0; i < ranks.group.members.count; i++)
            if (at < ranks.runs[i].count)
                add_rank(a, &ranks.runs[i].points[at], found);
        for (sc_scope scope = SC_SCOPE_ALL; scope < SC_SCOPE_DEVICE; scope++)
            for (size_t metric = 0; metric <= SC_LARGEST_INACTIVE_BLOCK_BYTES; metric++)
                add_extremes(a, "point_aggregates", scope, metric, found[scope][metric]);
        a->tags = tags;
        extremes e = found[SC_SCOPE_ALL][SC_ALLOCATED_BYTES];
        if (e.high > most)
            verdict = sc_format(a->arena, "Rank %lld allocates the most: %s at \"%s\", where the smallest rank has %s.",
                                (long long)e.high_rank, sc_say_bytes(a->arena, (double)e.high), label,
                                sc_say_bytes(a->arena, (double)e.low));
        most = e.high > most ? e.high : most;
    }
    sc_document_verdict(a->document, SC_TONE_NEUTRAL, verdict);
    return SC_OK;
}

static const sc_memory_run *run_of(const job *ranks, int64_t rank) {
    for (size_t i = 0; i < ranks->group.members.count; i++)
        if (ranks->runs[i].bundle->rank == rank)
            return &ranks->runs[i];
    return NULL;
}

static sc_status check_request(sc_analysis *a, const job *jobs) {
    size_t at;
    for (size_t i = 0; i < 4; i++)
        if (sc_bundle_find(a->arena, jobs[i / 2].group.longest, sc_json_string(a->arguments, sc_phase_arguments[i], ""),
                           &at, a->err) != SC_OK)
            return SC_ERR_USAGE;
    for (size_t i = 0; i < 2; i++) {
        sc_strings maps = sc_json_strings(a->arena, a->arguments, i ? "pool_map" : "device_map");
        SC_EACH (map, &maps) {
            int64_t rank = strtoll(*map, NULL, 10);
            if (sc_contains(*map, "@") && (!run_of(&jobs[0], rank) || !run_of(&jobs[1], rank)))
                return sc_fail(a->err, SC_ERR_USAGE, "the map %s is for a rank that is not in both groups", *map);
        }
    }
    return SC_OK;
}

static bool reaches_the_phase(sc_analysis *a, const sc_memory_run *runs) {
    size_t at;
    for (size_t i = 0; i < 4; i++)
        if (sc_bundle_find(a->arena, runs[i / 2].bundle, sc_json_string(a->arguments, sc_phase_arguments[i], ""), &at,
                           NULL) != SC_OK)
            return false;
    return true;
}

typedef struct {
    extremes of[SC_SCOPE_DEVICE][SC_USAGE_ADDITIVE_METRICS][SC_GAP_QUANTITIES];
} gap_extremes;

static sc_status compare_rank(sc_analysis *a, sc_memory_run *runs, gap_extremes *found) {
    int64_t rank = runs[0].bundle->rank;
    sc_gaps gaps = {0};
    a->tags = sc_json_new(a->arena);
    sc_json_add_int(a->tags, "rank", rank);
    sc_status status = sc_phases_compare(a, runs, rank, &gaps);
    a->tags = sc_json_new(a->arena);
    for (size_t scope = 0; scope < SC_SCOPE_DEVICE; scope++)
        for (size_t metric = 0; metric < SC_USAGE_ADDITIVE_METRICS; metric++)
            for (size_t i = 0; i < SC_GAP_QUANTITIES; i++)
                extend(&found->of[scope][metric][i], gaps.of[scope][metric][i], rank);
    return status;
}

static void skip(sc_analysis *a, int64_t rank, const char *why) {
    *SC_PUSH(a->arena, &a->warnings) = sc_format(a->arena, "Rank %lld is left out: %s.", (long long)rank, why);
}

static sc_status compare_ranks(sc_analysis *a, const job *jobs, gap_extremes *found) {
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

sc_status sc_analyse_group_phases(sc_analysis *a) {
    job jobs[2];
    gap_extremes *found = SC_NEW(a->arena, gap_extremes);
    sc_status status;
    if ((status = open_job(a, "baseline", &jobs[0])) != SC_OK ||
        (status = open_job(a, "candidate", &jobs[1])) != SC_OK || (status = check_request(a, jobs)) != SC_OK ||
        (status = compare_ranks(a, jobs, found)) != SC_OK)
        return status;
    extremes e = found->of[SC_SCOPE_ALL][SC_ALLOCATED_BYTES][SC_CHANGE_GAP];
    if (!e.ranks)
        return sc_fail(a->err, SC_ERR_INPUT, "no rank has the whole phase in both groups");
    for (sc_scope scope = SC_SCOPE_ALL; scope < SC_SCOPE_DEVICE; scope++)
        for (size_t metric = 0; metric < SC_USAGE_ADDITIVE_METRICS; metric++)
            for (size_t i = 0; i < SC_GAP_QUANTITIES; i++)
                sc_json_add_string(add_extremes(a, "phase_aggregates", scope, metric, found->of[scope][metric][i]),
                                   "quantity", sc_gap_names[i]);
    sc_document_verdict(a->document, SC_TONE_NEUTRAL,
                        sc_format(a->arena,
                                  "Against the baseline, the phase allocates from %s (rank %lld) to %s (rank %lld).",
                                  sc_say_change(a->arena, e.low), (long long)e.low_rank,
                                  sc_say_change(a->arena, e.high), (long long)e.high_rank));
    return SC_OK;
}
