/* Generations, gathered into cohorts: those of one device, pool and stack. Without a stack, size stands in for it. */
#include "memory/analysis/generations.h"

typedef struct {
    int64_t bytes[SC_STAGES], count[SC_STAGES]; /* of what has reached each stage */
} flow;

typedef struct {
    const sc_generation *generation;
    sc_life_stage stage;
} passage;

typedef struct {
    uint64_t id;
    const sc_generation *first;
    SC_VECTOR(const sc_generation *) members;
    SC_VECTOR(passage) passages; /* by point */
    flow total;
    int64_t owner_peak, unreusable_peak;
} cohort;

typedef struct {
    size_t from, to;
    size_t born_after, born_by; /* born_after is SIZE_MAX to take in what was there at the start */
} selection;

static int64_t held(const int64_t *reached, sc_life_stage until) {
    return reached[SC_STAGE_BORN] - reached[until];
}

static uint64_t cohort_id(const sc_generation *generation) {
    uint64_t pool = sc_index_mix(sc_pool_hash(generation->pool), generation->has_pool);
    return generation->stack ? sc_index_mix(pool, generation->stack->id)
                             : sc_index_mix(sc_index_mix(pool, generation->size), generation->requested);
}

static void count_transition(cohort *c, const sc_generation *generation, sc_life_stage stage) {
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
        *SC_PUSH(arena, &c->passages) = (passage){generation, transition->stage};
        count_transition(c, generation, transition->stage);
    }
    SC_SORT(&all, by_weight);
    return all;
}

static size_t point_of(const passage *each) {
    return each->generation->point[each->stage];
}

/* Skips the points where the cohort holds nothing, so that the work is in proportion to the rows. */
static void add_points(sc_memory_analysis *a, const cohort *c, const sc_memory_run *run, selection chosen,
                       sc_row *summary) {
    const passage *next = c->passages.items, *end = next + c->passages.count;
    flow now = {0};
    int64_t peak_bytes = 0, peak_count = 0, count = 0;
    for (size_t i = 0; count ? i <= chosen.to : next < end; i++) {
        for (i = count ? i : point_of(next); next < end && point_of(next) == i; next++) {
            now.bytes[next->stage] += next->generation->size;
            now.count[next->stage]++;
        }
        int64_t bytes = held(now.bytes, SC_STAGE_FREED), owned_bytes = held(now.bytes, SC_STAGE_FREE_REQUESTED);
        int64_t owned_count = held(now.count, SC_STAGE_FREE_REQUESTED);
        count = held(now.count, SC_STAGE_FREED);
        peak_bytes = bytes > peak_bytes ? bytes : peak_bytes;
        peak_count = count > peak_count ? count : peak_count;
        if (!count)
            continue;
        sc_row *row = sc_memory_row(a, SC_TABLE_COHORT_POINTS);
        sc_row_text(row, "label", "label", run->points[i].label);
        sc_row_number(row, "owner_active_bytes", ">owner active", owned_bytes, SC_UNIT_BYTES);
        sc_row_number(row, "owner_active_count", ">owner active count", owned_count, SC_UNIT_COUNT);
        sc_row_number(row, "awaiting_free_bytes", ">awaiting free", bytes - owned_bytes, SC_UNIT_BYTES);
        sc_row_number(row, "awaiting_free_count", NULL, count - owned_count, SC_UNIT_COUNT);
    }
    sc_row_number(summary, "peak_active_bytes", NULL, peak_bytes, SC_UNIT_BYTES);
    sc_row_number(summary, "peak_block_count", NULL, peak_count, SC_UNIT_COUNT);
}

static const char *final_state(const sc_generation *generation) {
    if (generation->point[SC_STAGE_FREED] != SIZE_MAX)
        return "free_completed";
    return generation->point[SC_STAGE_FREE_REQUESTED] != SIZE_MAX ? "awaiting_free" : "owner_active";
}

static void add_sizes(sc_memory_analysis *a, const cohort *c, bool by_outcome) {
    sc_ranking ranking = {.places.arena = a->arena};
    SC_EACH (member, &c->members)
        sc_ranking_add(&ranking, sc_index_mix_text((*member)->size, by_outcome ? final_state(*member) : ""), *member, 0,
                       (*member)->size, 0);
    sc_ranking_sort(&ranking);
    SC_EACH (sum, &ranking.sums) {
        const sc_generation *sample = sum->sample;
        sc_row *row = sc_memory_row(a, by_outcome ? SC_TABLE_SIZE_OUTCOMES : SC_TABLE_SIZES);
        sc_row_number(row, "size_bytes", ">size", sample->size, SC_UNIT_BYTES);
        if (by_outcome)
            sc_row_text(row, "state", "state", final_state(sample));
        sc_row_number(row, "count", ">count", sum->count[0], SC_UNIT_COUNT);
    }
}

static const sc_call_stack *stack_at(const sc_generation *generation, sc_life_stage stage) {
    if (generation->event[stage])
        return generation->event[stage]->stack;
    return stage == SC_STAGE_BORN ? generation->stack : NULL;
}

static void add_stacks(sc_memory_analysis *a, const cohort *c, sc_life_stage stage) {
    sc_ranking ranking = {.places.arena = a->arena};
    SC_EACH (member, &c->members)
        if ((*member)->point[stage] != SIZE_MAX)
            sc_ranking_add(&ranking, sc_index_mix(sc_call_stack_id(stack_at(*member, stage)), !(*member)->event[stage]),
                           *member, 0, (*member)->size, 0);
    sc_ranking_sort(&ranking);
    SC_EACH (sum, &ranking.sums) {
        const sc_generation *sample = sum->sample;
        sc_row *row = sc_memory_row(a, SC_TABLE_BIRTH_STACKS + stage);
        sc_row_text(row, "origin", "origin", sample->event[stage] ? "event" : "range_boundary");
        sc_row_number(row, "count", ">count", sum->count[0], SC_UNIT_COUNT);
        sc_row_number(row, "size_bytes", ">size", sum->bytes[0], SC_UNIT_BYTES);
        sc_memory_add_stack(a, row, stack_at(sample, stage));
    }
}

static void add_cohort(sc_memory_analysis *a, const cohort *c, size_t order, const sc_memory_run *run,
                       selection chosen) {
    a->tags.cohort_id = sc_format(a->arena, "%016llx", (unsigned long long)c->id);
    a->tags.cohort_order = order;
    sc_row *row = sc_memory_row(a, SC_TABLE_COHORTS);
    sc_columns_pool(row, c->first->pool, c->first->has_pool, false);
    sc_json streams = sc_json_add_array(row->json, "streams");
    sc_index seen = {.arena = a->arena};
    int64_t born = 0;
    SC_EACH (member, &c->members) {
        born += (*member)->event[SC_STAGE_BORN] != NULL;
        if (!(*sc_index_at(&seen, (*member)->stream))++)
            sc_json_add_int(streams, NULL, (*member)->stream);
    }
    sc_row_number(row, "born_count", ">born count", born, SC_UNIT_COUNT);
    sc_row_number(row, "freed_count", ">freed count", c->total.count[SC_STAGE_FREED], SC_UNIT_COUNT);
    sc_row_number(row, "end_active_bytes", ">end active", held(c->total.bytes, SC_STAGE_FREED), SC_UNIT_BYTES);
    sc_row_number(row, "event_owner_peak_bytes", ">event owner peak", c->owner_peak, SC_UNIT_BYTES);
    sc_row_number(row, "event_unreusable_peak_bytes", NULL, c->unreusable_peak, SC_UNIT_BYTES);
    add_points(a, c, run, chosen, row);
    sc_memory_add_stack(a, row, c->first->stack);
    add_sizes(a, c, false);
    add_sizes(a, c, true);
    for (sc_life_stage stage = 0; stage < SC_STAGES; stage++)
        add_stacks(a, c, stage);
    a->tags.cohort_id = NULL;
}

static sc_status describe(sc_memory_analysis *a, sc_memory_run *run, selection chosen, cohorts *found) {
    sc_generations generations;
    sc_status status = sc_generations_replay(a, run, chosen.from, chosen.to, &generations);
    if (status != SC_OK)
        return status;
    *found = gather(a->arena, &generations, chosen);
    SC_EACH (c, found) {
        if ((status = sc_memory_check_room(a, run, 1)) != SC_OK)
            return status;
        add_cohort(a, c, c - found->items, run, chosen);
    }
    sc_analysis_limit(
        a->out, "A block that no point saw counts with its requested size, since events do not give the rounded one.");
    return SC_OK;
}

sc_status sc_attribute_lifetimes(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    a->attributed.lifetimes = true;
    return describe(a, run, (selection){from, to, SIZE_MAX, to}, &(cohorts){0});
}

static sc_status find(sc_memory_analysis *a, const sc_memory_run *run, const char *label, size_t fallback,
                      size_t *out) {
    *out = fallback;
    return label ? sc_bundle_find(a->arena, run->bundle, label, out, a->err) : SC_OK;
}

static sc_status choose(sc_memory_analysis *a, const sc_memory_run *run, selection *chosen) {
    bool by_activity = a->request.active_at, by_birth = a->request.born_between;
    if (run->is_pickle)
        return sc_fail(a->err, SC_ERR_USAGE,
                       "%s is one snapshot, and lifetimes need a bundle's points; see `stepscope memory summary`",
                       run->bundle->origin);
    if (by_activity && by_birth)
        return sc_fail(a->err, SC_ERR_USAGE, "give --active-at or --born-between, not both");
    if (by_birth != (a->request.born_by != NULL))
        return sc_fail(a->err, SC_ERR_USAGE, "a second label goes with --born-between, which needs two");
    sc_status status;
    if ((status = find(a, run, by_birth ? a->request.born_between : a->request.active_at, 0, &chosen->from)) != SC_OK ||
        (status = find(a, run, a->request.through, run->count - 1, &chosen->to)) != SC_OK ||
        (status = find(a, run, a->request.born_by, by_activity ? chosen->from : chosen->to, &chosen->born_by)) != SC_OK)
        return status;
    chosen->born_after = by_birth ? chosen->from : SIZE_MAX;
    if (chosen->from + by_birth > chosen->born_by || chosen->born_by > chosen->to)
        return sc_fail(a->err, SC_ERR_USAGE, "%s: name the points in the order in which they were recorded",
                       run->bundle->origin);
    return SC_OK;
}

/* An option takes one word, so the second label of `--born-between A B` arrives as a positional: before the bundle, if
 * the option came first. */
static void tell_bundle_from_label(sc_memory_request *request) {
    const char *first = request->bundle.path, *second = request->born_by;
    if (first && second && !sc_file_is_folder(first) && sc_file_is_folder(second)) {
        request->bundle.path = second;
        request->born_by = first;
    }
}

sc_status sc_analyse_lifetimes(sc_memory_analysis *a) {
    tell_bundle_from_label(&a->request);
    sc_memory_run run;
    selection chosen;
    cohorts found;
    sc_status status = sc_memory_open(a, "bundle", &a->request.bundle, &run);
    if (status != SC_OK || (status = choose(a, &run, &chosen)) != SC_OK ||
        (status = describe(a, &run, chosen, &found)) != SC_OK)
        return status;
    int64_t followed = 0, count = 0, bytes = 0;
    SC_EACH (c, &found) {
        followed += c->total.count[SC_STAGE_BORN];
        count += held(c->total.count, SC_STAGE_FREED);
        bytes += held(c->total.bytes, SC_STAGE_FREED);
    }
    sc_json_add_string(a->result.json, "start", run.points[chosen.from].label);
    sc_json_add_string(a->result.json, "through", run.points[chosen.to].label);
    sc_result_verdict(a->result, SC_TONE_NEUTRAL,
                      sc_format(a->arena, "Allocations followed: %s. Still active at \"%s\": %s, holding %s.",
                                sc_say_number(a->arena, (double)followed), run.points[chosen.to].label,
                                sc_say_number(a->arena, (double)count), sc_say_bytes(a->arena, (double)bytes)));
    return SC_OK;
}
