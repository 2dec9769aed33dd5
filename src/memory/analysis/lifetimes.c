/* Generations, gathered into cohorts: those of one device, pool and stack. Without a stack, size stands in for it. */
#include "memory/analysis/generations.h"

typedef struct {
    int64_t bytes[SC_STAGES], count[SC_STAGES]; /* of what has reached each stage */
} flow;

typedef struct {
    uint64_t id;
    const sc_generation *first;
    SC_VECTOR(const sc_generation *) members;
    flow total;
    int64_t owner_peak, unreusable_peak;
} cohort;

typedef struct {
    size_t from, to;
    size_t born_after, born_by; /* born_after is SIZE_MAX to take in what was there at the start */
} selection;

static int64_t held(const int64_t *reached, sc_stage until) {
    return reached[SC_STAGE_BORN] - reached[until];
}

static uint64_t cohort_id(const sc_generation *generation) {
    uint64_t pool = sc_mix(sc_pool_hash(generation->pool), generation->has_pool);
    return generation->stack ? sc_mix(pool, generation->stack->id)
                             : sc_mix(sc_mix(pool, generation->size), generation->requested);
}

static void count_transition(cohort *c, const sc_generation *generation, sc_stage stage) {
    c->total.bytes[stage] += generation->size;
    c->total.count[stage]++;
    int64_t owned = held(c->total.bytes, SC_STAGE_FREE_REQUESTED), unreusable = held(c->total.bytes, SC_STAGE_FREED);
    bool awaited_from_start = stage == SC_STAGE_BORN && generation->point[SC_STAGE_FREE_REQUESTED] != SIZE_MAX &&
                              !generation->event[SC_STAGE_FREE_REQUESTED];
    c->owner_peak = owned > c->owner_peak && !awaited_from_start ? owned : c->owner_peak;
    c->unreusable_peak = unreusable > c->unreusable_peak ? unreusable : c->unreusable_peak;
}

static int by_weight(const void *left, const void *right) {
    const cohort *a = left, *b = right;
    int order = SC_ORDER(held(b->total.bytes, SC_STAGE_FREED), held(a->total.bytes, SC_STAGE_FREED));
    if (!order)
        order = SC_ORDER(b->unreusable_peak, a->unreusable_peak);
    return order ? order : SC_ORDER(a->id, b->id);
}

typedef SC_VECTOR(cohort) cohorts;

static cohorts gather(sc_arena *arena, const sc_generations *generations, selection chosen) {
    cohorts all = {0};
    sc_index places = {.arena = arena};
    SC_EACH (transition, &generations->transitions) {
        const sc_generation *generation = &generations->all.items[transition->generation];
        size_t born = generation->point[SC_STAGE_BORN];
        if (born > chosen.born_by || (chosen.born_after != SIZE_MAX && born <= chosen.born_after))
            continue;
        uint64_t *place = sc_index_at(&places, cohort_id(generation));
        if (!*place || !all.items) {
            *SC_PUSH(arena, &all) = (cohort){cohort_id(generation), generation};
            *place = all.count;
        }
        cohort *c = &all.items[*place - 1];
        if (transition->stage == SC_STAGE_BORN)
            *SC_PUSH(arena, &c->members) = generation;
        count_transition(c, generation, transition->stage);
    }
    SC_SORT(&all, by_weight);
    return all;
}

static void add_points(sc_analysis *a, const cohort *c, const sc_memory_run *run, selection chosen, sc_json summary) {
    sc_arena *scratch = sc_arena_new();
    flow *arrivals = SC_NEW_ARRAY(scratch, flow, chosen.to - chosen.from + 1), now = {0};
    SC_EACH (member, &c->members)
        for (sc_stage stage = 0; stage < SC_STAGES && (*member)->point[stage] != SIZE_MAX; stage++) {
            arrivals[(*member)->point[stage] - chosen.from].bytes[stage] += (*member)->size;
            arrivals[(*member)->point[stage] - chosen.from].count[stage]++;
        }
    int64_t peak_bytes = 0, peak_count = 0;
    for (size_t i = chosen.from; i <= chosen.to; i++) {
        for (sc_stage stage = 0; stage < SC_STAGES; stage++) {
            now.bytes[stage] += arrivals[i - chosen.from].bytes[stage];
            now.count[stage] += arrivals[i - chosen.from].count[stage];
        }
        int64_t bytes = held(now.bytes, SC_STAGE_FREED), count = held(now.count, SC_STAGE_FREED);
        peak_bytes = bytes > peak_bytes ? bytes : peak_bytes;
        peak_count = count > peak_count ? count : peak_count;
        if (!count)
            continue;
        sc_json row = sc_analysis_row(a, "cohort_points");
        sc_json_add_string(row, "label", run->points[i].label);
        sc_json_add_int(row, "owner_active_bytes", held(now.bytes, SC_STAGE_FREE_REQUESTED));
        sc_json_add_int(row, "owner_active_count", held(now.count, SC_STAGE_FREE_REQUESTED));
        sc_json_add_int(row, "awaiting_free_bytes", bytes - held(now.bytes, SC_STAGE_FREE_REQUESTED));
        sc_json_add_int(row, "awaiting_free_count", count - held(now.count, SC_STAGE_FREE_REQUESTED));
    }
    sc_arena_free(scratch);
    sc_json_add_int(summary, "peak_active_bytes", peak_bytes);
    sc_json_add_int(summary, "peak_block_count", peak_count);
}

static const char *final_state(const sc_generation *generation) {
    if (generation->point[SC_STAGE_FREED] != SIZE_MAX)
        return "free_completed";
    return generation->point[SC_STAGE_FREE_REQUESTED] != SIZE_MAX ? "awaiting_free" : "owner_active";
}

static void add_sizes(sc_analysis *a, const cohort *c, bool by_outcome) {
    sc_tally tally = {.places.arena = a->arena};
    SC_EACH (member, &c->members)
        sc_tally_add(&tally, sc_mix_text((*member)->size, by_outcome ? final_state(*member) : ""), *member, 0,
                     (*member)->size, 0);
    sc_tally_rank(&tally);
    SC_EACH (sum, &tally.rows) {
        const sc_generation *sample = sum->sample;
        sc_json row = sc_analysis_row(a, by_outcome ? "size_outcomes" : "size_histograms");
        sc_json_add_int(row, "size_bytes", sample->size);
        if (by_outcome)
            sc_json_add_string(row, "state", final_state(sample));
        sc_json_add_int(row, "count", sum->count[0]);
    }
}

static const sc_call_stack *stack_at(const sc_generation *generation, sc_stage stage) {
    if (generation->event[stage])
        return generation->event[stage]->stack;
    return stage == SC_STAGE_BORN ? generation->stack : NULL;
}

static void add_stacks(sc_analysis *a, const cohort *c, sc_stage stage) {
    static const char *const tables[] = {"birth_stacks", "free_request_stacks", "free_completion_stacks"};
    sc_tally tally = {.places.arena = a->arena};
    SC_EACH (member, &c->members)
        if ((*member)->point[stage] != SIZE_MAX)
            sc_tally_add(&tally, sc_mix(sc_call_stack_id(stack_at(*member, stage)), !(*member)->event[stage]), *member,
                         0, (*member)->size, 0);
    sc_tally_rank(&tally);
    SC_EACH (sum, &tally.rows) {
        const sc_generation *sample = sum->sample;
        sc_json row = sc_analysis_row(a, tables[stage]);
        sc_json_add_string(row, "origin", sample->event[stage] ? "event" : "range_boundary");
        sc_json_add_int(row, "count", sum->count[0]);
        sc_json_add_int(row, "size_bytes", sum->bytes[0]);
        sc_analysis_add_stack(a, row, stack_at(sample, stage));
    }
}

static void add_cohort(sc_analysis *a, const cohort *c, int64_t order, const sc_memory_run *run, selection chosen) {
    sc_json tags = sc_analysis_tag(a, "cohort_id", sc_format(a->arena, "%016llx", (unsigned long long)c->id));
    sc_json_add_int(a->tags, "order", order);
    const sc_generation *first = c->first;
    sc_json row = sc_analysis_row(a, "cohorts");
    sc_json_add_int(row, "device_index", first->pool.device);
    if (first->has_pool)
        sc_pool_add_id(row, "pool_id", first->pool);
    else
        sc_json_add_null(row, "pool_id");
    sc_json streams = sc_json_add_array(row, "streams");
    sc_index seen = {.arena = a->arena};
    int64_t born = 0;
    SC_EACH (member, &c->members) {
        born += (*member)->event[SC_STAGE_BORN] != NULL;
        if (!(*sc_index_at(&seen, (*member)->stream))++)
            sc_json_add_int(streams, NULL, (*member)->stream);
    }
    sc_json_add_int(row, "born_count", born);
    sc_json_add_int(row, "freed_count", c->total.count[SC_STAGE_FREED]);
    sc_json_add_int(row, "end_active_bytes", held(c->total.bytes, SC_STAGE_FREED));
    sc_json_add_int(row, "event_owner_peak_bytes", c->owner_peak);
    sc_json_add_int(row, "event_unreusable_peak_bytes", c->unreusable_peak);
    add_points(a, c, run, chosen, row);
    sc_analysis_add_stack(a, row, first->stack);
    add_sizes(a, c, false);
    add_sizes(a, c, true);
    for (sc_stage stage = 0; stage < SC_STAGES; stage++)
        add_stacks(a, c, stage);
    a->tags = tags;
}

static sc_status describe(sc_analysis *a, sc_memory_run *run, selection chosen, cohorts *found) {
    sc_generations generations;
    sc_status status = sc_generations_replay(a, run, chosen.from, chosen.to, &generations);
    if (status != SC_OK)
        return status;
    *found = gather(a->arena, &generations, chosen);
    SC_EACH (c, found) {
        if ((status = sc_analysis_check_room(a, run, 1)) != SC_OK)
            return status;
        add_cohort(a, c, c - found->items, run, chosen);
    }
    sc_analysis_limit(
        a, "A block that no point saw counts with its requested size, since events do not give the rounded one.");
    return SC_OK;
}

sc_status sc_attribute_lifetimes(sc_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    return describe(a, run, (selection){from, to, SIZE_MAX, to}, &(cohorts){0});
}

static sc_status choose(sc_analysis *a, const sc_memory_run *run, selection *chosen) {
    bool by_activity = sc_json_get(a->arguments, "active_at"), by_birth = sc_json_get(a->arguments, "born_between");
    if (run->is_pickle)
        return sc_fail(a->err, SC_ERR_USAGE,
                       "%s is one snapshot, and lifetimes need a bundle's points; see `stepscope memory summary`",
                       run->bundle->origin);
    if (by_activity && by_birth)
        return sc_fail(a->err, SC_ERR_USAGE, "give --active-at or --born-between, not both");
    if (by_birth != (sc_json_get(a->arguments, "born_by") != NULL))
        return sc_fail(a->err, SC_ERR_USAGE, "a second label goes with --born-between, which needs two");
    sc_status status;
    if ((status = sc_analysis_point(a, run, by_birth ? "born_between" : "active_at", 0, &chosen->from)) != SC_OK ||
        (status = sc_analysis_point(a, run, "through", run->count - 1, &chosen->to)) != SC_OK ||
        (status = sc_analysis_point(a, run, "born_by", by_activity ? chosen->from : chosen->to, &chosen->born_by)) !=
            SC_OK)
        return status;
    chosen->born_after = by_birth ? chosen->from : SIZE_MAX;
    if (chosen->from + by_birth > chosen->born_by || chosen->born_by > chosen->to)
        return sc_fail(a->err, SC_ERR_USAGE, "%s: name the points in the order in which they were recorded",
                       run->bundle->origin);
    return SC_OK;
}

sc_status sc_analyse_lifetimes(sc_analysis *a) {
    sc_memory_run run;
    selection chosen;
    cohorts found;
    sc_status status = sc_analysis_open(a, "bundle", &run);
    if (status != SC_OK || (status = choose(a, &run, &chosen)) != SC_OK ||
        (status = describe(a, &run, chosen, &found)) != SC_OK)
        return status;
    int64_t followed = 0, count = 0, bytes = 0;
    SC_EACH (c, &found) {
        followed += c->total.count[SC_STAGE_BORN];
        count += held(c->total.count, SC_STAGE_FREED);
        bytes += held(c->total.bytes, SC_STAGE_FREED);
    }
    sc_json_add_string(a->json, "start", run.points[chosen.from].label);
    sc_json_add_string(a->json, "through", run.points[chosen.to].label);
    sc_document_verdict(a->document, SC_TONE_NEUTRAL,
                        sc_format(a->arena, "Allocations followed: %s. Still active at \"%s\": %s, holding %s.",
                                  sc_say_number(a->arena, (double)followed), run.points[chosen.to].label,
                                  sc_say_number(a->arena, (double)count), sc_say_bytes(a->arena, (double)bytes)));
    return SC_OK;
}
