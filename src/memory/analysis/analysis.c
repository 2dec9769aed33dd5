#include "memory/analysis/analysis.h"

#include "memory/analysis/parts.h"

static const sc_field request_fields[] = {
    {SC_OBJECT("bundle", sc_memory_request, bundle, sc_bundle_source_fields)},
    {SC_OBJECT("reference", sc_memory_request, reference, sc_bundle_source_fields)},
    {SC_OBJECT("baseline", sc_memory_request, baseline, sc_bundle_source_fields)},
    {SC_OBJECT("candidate", sc_memory_request, candidate, sc_bundle_source_fields)},
    {SC_OBJECT("group", sc_memory_request, group, sc_bundle_source_fields)},
    {SC_FIELD(sc_memory_request, reference_point)},
    {SC_FIELD(sc_memory_request, candidate_point)},
    {SC_FIELD_AS("baseline_start", sc_memory_request, phase[0]), .text = ""},
    {SC_FIELD_AS("baseline_end", sc_memory_request, phase[1]), .text = ""},
    {SC_FIELD_AS("candidate_start", sc_memory_request, phase[2]), .text = ""},
    {SC_FIELD_AS("candidate_end", sc_memory_request, phase[3]), .text = ""},
    {SC_FIELD(sc_memory_request, active_at)},
    {SC_FIELD(sc_memory_request, born_between)},
    {SC_FIELD(sc_memory_request, born_by)},
    {SC_FIELD(sc_memory_request, through)},
    {SC_FIELD(sc_memory_request, device_map)},
    {SC_FIELD(sc_memory_request, pool_map)},
    {SC_FIELD(sc_memory_request, stacks)},
    {SC_FIELD(sc_memory_request, events)},
    {SC_FIELD(sc_memory_request, lifetimes)},
    {SC_FIELD(sc_memory_request, only_changed)},
    {SC_FIELD(sc_memory_request, stack_depth), SC_OR(2)},
    {SC_FIELD(sc_memory_request, limit), SC_OR(20)},
    {SC_FIELD(sc_memory_request, depth), .names = (const char *const[]){"device", "pool", "stream", NULL},
     SC_OR(SC_DEPTH_STREAM)},
    {0},
};

#define HAS(table) (1U << SC_TABLE_##table)
#define LEVELS (HAS(DEVICES) | HAS(POOLS) | HAS(STREAMS))
#define CHANGES (LEVELS | HAS(STACK_CHANGES) | HAS(EVENTS) | HAS(COHORTS))

static const struct {
    const char *name, *kind, *title;
    sc_status (*run)(sc_memory_analysis *);
    unsigned tables; /* present even when empty */
    bool attributes;
} analyses[] = {
    {"summary", "memory_summary", "Memory summary", sc_analyse_summary,
     LEVELS | HAS(LIVE_STACKS) | HAS(PEAK_STACKS) | HAS(OUT_OF_MEMORY)},
    {"timeline", "memory_timeline", "Memory timeline", sc_analyse_timeline, CHANGES, true},
    {"allocation-lifetimes", "memory_allocation_lifetimes", "Allocation lifetimes", sc_analyse_lifetimes,
     HAS(COHORTS) | HAS(COHORT_POINTS) | HAS(SIZES) | HAS(SIZE_OUTCOMES) | HAS(BIRTH_STACKS) |
         HAS(FREE_REQUEST_STACKS) | HAS(FREE_COMPLETION_STACKS)},
    {"compare-points", "memory_compare_points", "Memory at two points", sc_analyse_points, CHANGES, true},
    {"compare-phases", "memory_compare_phases", "Memory across a phase", sc_analyse_phases,
     HAS(DEVICE_GAPS) | HAS(POOL_GAPS), true},
    {"group-summary", "memory_group_summary", "Memory by rank", sc_analyse_group,
     HAS(RANK_SCOPES) | HAS(RANK_DEVICES) | HAS(POINT_EXTREMES)},
    {"compare-run-group-phases", "memory_compare_run_group_phases", "Memory across a phase, by rank",
     sc_analyse_group_phases, HAS(RANK_DEVICE_GAPS) | HAS(RANK_POOL_GAPS), true},
};

static void add_evidence(sc_json status, const char *key, bool requested, bool available, bool has_gaps) {
    sc_json to = sc_json_add_object(status, key);
    sc_json_add_bool(to, "requested", requested);
    sc_json_add_bool(to, "available", available);
    sc_json_add_bool(to, "complete", available && !has_gaps);
}

/* A history with gaps is an error, so only stacks can be incomplete. */
static void add_attribution_status(const sc_memory_analysis *a) {
    sc_json status = sc_json_add_object(a->result.json, "attribution_status");
    add_evidence(status, "stacks", a->request.stacks, a->attributed.stacks, a->attributed.blocks_without_stack);
    add_evidence(status, "events", a->request.events, a->attributed.events, false);
    add_evidence(status, "lifetimes", a->request.lifetimes, a->attributed.lifetimes, false);
}

sc_status sc_memory_analyse(sc_arena *arena, const char *name, yyjson_val *arguments, sc_analysis *out, sc_error *err) {
    size_t i = 0;
    while (i < SC_COUNT(analyses) && !sc_equal(analyses[i].name, name))
        i++;
    *out = (sc_analysis){0};
    if (i == SC_COUNT(analyses))
        return sc_fail(err, SC_ERR_USAGE, "there is no analysis named %s", name);
    *out = sc_analysis_start(arena, analyses[i].kind, analyses[i].title, sc_memory_tables, SC_MEMORY_TABLES);
    sc_memory_analysis a = {arena, err, out, out->result, .tags.rank = -1};
    sc_fields_read(arena, request_fields, arguments, &a.request);
    for (unsigned depth = a.request.depth + 1; depth <= SC_DEPTH_STREAM; depth++)
        out->tables.items[SC_TABLE_DEVICES + depth].title = NULL;
    sc_status status = analyses[i].run(&a);
    if (status != SC_OK)
        return status;
    for (size_t table = 0; table < SC_MEMORY_TABLES; table++)
        if (analyses[i].tables >> table & 1)
            sc_table_start(&out->tables.items[table]);
    if (analyses[i].attributes)
        add_attribution_status(&a);
    sc_analysis_finish(out);
    return SC_OK;
}
