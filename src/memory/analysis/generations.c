#include "memory/analysis/generations.h"

#include <inttypes.h>

enum { SHOWN_CONTRADICTIONS = 3 };

typedef struct {
    sc_arena *arena;
    sc_generations *out;
    sc_index places; /* device and address -> the live generation, plus 1 */
    size_t point, live, contradictions;
    sc_strings examples;
} replay;

static void contradict(replay *r, int64_t device, int64_t address, const char *what) {
    if (r->contradictions++ < SHOWN_CONTRADICTIONS)
        *SC_PUSH(r->arena, &r->examples) =
            sc_format(r->arena, "0x%" PRIx64 " on device %" PRId64 " %s", address, device, what);
}

static uint64_t *place_of(replay *r, int64_t device, int64_t address) {
    return sc_index_at(&r->places, sc_index_mix(device, address));
}

static sc_generation *living(replay *r, int64_t device, int64_t address) {
    uint64_t place = *place_of(r, device, address);
    return place && r->out->all.items ? &r->out->all.items[place - 1] : NULL;
}

static void advance(replay *r, sc_generation *generation, sc_life_stage stage, const sc_memory_event *event) {
    size_t number = generation - r->out->all.items;
    generation->point[stage] = r->point;
    generation->event[stage] = event;
    *SC_PUSH(r->arena, &r->out->transitions) = (sc_transition){number, stage};
    *place_of(r, generation->pool.device, generation->address) = stage == SC_STAGE_FREED ? 0 : number + 1;
    r->live += (stage == SC_STAGE_BORN) - (stage == SC_STAGE_FREED);
}

static sc_generation *begin(replay *r, sc_generation born, const sc_memory_event *event) {
    sc_generation *generation = SC_PUSH(r->arena, &r->out->all);
    *generation = born;
    generation->point[SC_STAGE_FREE_REQUESTED] = generation->point[SC_STAGE_FREED] = generation->seen_at = SIZE_MAX;
    advance(r, generation, SC_STAGE_BORN, event);
    return generation;
}

static void follow(replay *r, const sc_memory_event *event) {
    sc_generation *generation = living(r, event->pool.device, event->address);
    bool was_requested = generation && generation->point[SC_STAGE_FREE_REQUESTED] != SIZE_MAX;
    const char *problem = NULL;
    if (event->action == SC_ACTION_ALLOC && !generation)
        begin(r,
              (sc_generation){event->pool, sc_event_has_pool(event), false, event->address, event->size, event->size,
                              event->stream, event->stack},
              event);
    else if (event->action == SC_ACTION_ALLOC)
        problem = "is allocated while in use";
    else if (!generation)
        problem = "is freed without having been allocated";
    else if (event->size != generation->requested && event->size != generation->size &&
             (generation->is_sampled || event->size < generation->size))
        problem = "is freed with another size";
    else if (was_requested == (event->action == SC_ACTION_FREE_REQUESTED))
        problem = was_requested ? "is freed twice" : "becomes reusable without a request to free it";
    else
        advance(r, generation, was_requested ? SC_STAGE_FREED : SC_STAGE_FREE_REQUESTED, event);
    if (problem)
        contradict(r, event->pool.device, event->address, problem);
}

static void seed(replay *r, const sc_snapshot *state) {
    SC_EACH_ACTIVE (segment, block, state) {
        sc_generation *generation = begin(r,
                                          (sc_generation){segment->pool, true, true, block->address, block->size,
                                                          block->requested, segment->stream, block->stack},
                                          NULL);
        if (block->state == SC_AWAITING_FREE)
            advance(r, generation, SC_STAGE_FREE_REQUESTED, NULL);
    }
}

static void sample(sc_generation *generation, const sc_memory_segment *segment, const sc_memory_block *block) {
    generation->pool = segment->pool;
    generation->size = block->size;
    generation->stack = block->stack ? block->stack : generation->stack;
    generation->has_pool = generation->is_sampled = true;
}

static void reconcile(replay *r, const sc_snapshot *state) {
    size_t seen = 0;
    SC_EACH_ACTIVE (segment, block, state) {
        sc_generation *generation = living(r, segment->pool.device, block->address);
        if (!generation) {
            contradict(r, segment->pool.device, block->address, "is in use, but no event allocates it");
            continue;
        }
        seen++;
        generation->seen_at = r->point;
        if (generation->requested != block->requested && generation->requested != block->size)
            contradict(r, segment->pool.device, block->address, "has another size than its events give");
        else if ((generation->point[SC_STAGE_FREE_REQUESTED] != SIZE_MAX) != (block->state == SC_AWAITING_FREE))
            contradict(r, segment->pool.device, block->address, "is in another state than its events give");
        else if (!generation->is_sampled)
            sample(generation, segment, block);
    }
    if (seen != r->live)
        SC_EACH (generation, &r->out->all)
            if (generation->point[SC_STAGE_FREED] == SIZE_MAX && generation->seen_at != r->point)
                contradict(r, generation->pool.device, generation->address, "is gone, but no event frees it");
}

sc_status sc_generations_replay(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to,
                                sc_generations *out) {
    *out = (sc_generations){0};
    sc_status status = sc_events_load(a, run, from, to);
    if (status != SC_OK)
        return status;
    replay r = {a->arena, out, {.arena = a->arena}, from};
    seed(&r, run->points[from].state);
    while (r.point < to && !r.contradictions) {
        const sc_snapshot *state = run->points[++r.point].state;
        SC_EACH (event, &state->events)
            if (event->action <= SC_ACTION_FREE_COMPLETED)
                follow(&r, event);
        reconcile(&r, state);
    }
    if (!r.contradictions)
        return SC_OK;
    a->out->missing = "contradiction";
    return sc_fail(a->err, SC_ERR_INPUT,
                   "%s: the events before \"%s\" contradict the segments (%zu in all): %s. History was paused, or "
                   "another thread allocated while a point was taken",
                   run->bundle->origin, run->points[r.point].label, r.contradictions,
                   sc_strings_join(a->arena, &r.examples, "; "));
}
