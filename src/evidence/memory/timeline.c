/* An allocator sees no shapes, so an allocation is judged by its phase, its life and its size. What was alive when the
 * log began counts as fixed. That is too little for the last batch, which is why the log has a second step. */
#include "evidence/memory/timeline.h"

#include <math.h>

static const int64_t MOST_BYTES = (int64_t)1 << 60;
static const size_t NEVER = SIZE_MAX;

typedef struct {
    int64_t address, bytes; /* negative for a free */
    sc_memory_phase phase;
    size_t end_of_pass; /* the first event after its phase */
    size_t other;       /* its free or its allocation; or NEVER */
    sc_bytes_kind kind;
} event;

typedef SC_VECTOR(event) events;

static bool read_events(sc_arena *arena, const sc_facts *facts, events *all) {
    const sc_memory_timeline_fact *log = &facts->memory_timeline;
    double level = log->start_bytes;
    SC_EACH (part, &facts->memory_events) {
        for (size_t i = 0; part->log == log->log && i < part->sizes.count && (int64_t)all->count < log->events; i++) {
            int64_t bytes = part->sizes.items[i];
            if (i >= part->addresses.count || bytes < -MOST_BYTES || bytes > MOST_BYTES)
                return false;
            *SC_PUSH(arena, all) = (event){part->addresses.items[i], bytes, part->phase, .other = NEVER};
            level += (double)bytes;
        }
    }
    /* A device frees a block late if another stream has used it. */
    return (int64_t)all->count == log->events && fabs(level - log->end_bytes) <= 0.05 * log->end_bytes;
}

static int by_address(const void *a, const void *b) {
    const event *left = *(event *const *)a, *right = *(event *const *)b;
    return left->address != right->address ? SC_ORDER(left->address, right->address) : SC_ORDER(left, right);
}

static void link_events(sc_arena *arena, const events *all) {
    SC_VECTOR(event *) sorted = {0};
    for (size_t i = all->count; i--;) {
        event *one = &all->items[i];
        one->end_of_pass = i + 1 < all->count && one[1].phase == one->phase ? one[1].end_of_pass : i + 1;
        *SC_PUSH(arena, &sorted) = one;
    }
    SC_SORT(&sorted, by_address);
    for (size_t i = 1; i < sorted.count; i++) {
        event *made = sorted.items[i - 1], *freed = sorted.items[i];
        if (made->address != freed->address || made->bytes <= 0 || freed->bytes >= 0)
            continue;
        made->other = (size_t)(freed - all->items);
        freed->other = (size_t)(made - all->items);
    }
}

/* Whether it is the size of one of these tensors, at `least_width` bytes for each element, or more. */
static bool is_among(const sc_integers *counts, int64_t bytes, int64_t least_width, int64_t most_width) {
    SC_EACH (count, counts)
        for (int64_t width = least_width; width <= most_width; width *= 2)
            if (*count == bytes / width && bytes % width == 0)
                return true;
    return false;
}

static sc_bytes_kind kind_of(const sc_memory_timeline_fact *log, const event *made, int64_t batch) {
    bool outlives_pass = made->other >= made->end_of_pass;
    if (made->phase == SC_MEMORY_IN_OPTIMIZER || made->phase == SC_MEMORY_IN_EVALUATION ||
        (made->phase == SC_MEMORY_IN_BACKWARD && outlives_pass))
        return SC_BYTES_FIXED;
    bool divides = made->bytes % batch == 0;
    bool fits_batch = divides && is_among(&log->batched, made->bytes, 1, 8);
    if (is_among(&log->weights, made->bytes, 2, 8) && !fits_batch)
        return log->is_opaque && divides ? SC_BYTES_DOUBTFUL : SC_BYTES_FIXED;
    if (fits_batch && is_among(&log->paired, made->bytes, 1, 8))
        return SC_BYTES_PAIRED;
    bool may_be_gradient = made->phase == SC_MEMORY_IN_BACKWARD && is_among(&log->weights, made->bytes, 4, 4);
    return fits_batch && !may_be_gradient ? SC_BYTES_BATCHED : SC_BYTES_DOUBTFUL;
}

sc_memory_timeline sc_memory_timeline_load(sc_arena *arena, const sc_process *process, int64_t batch) {
    const sc_memory_timeline_fact *log = &process->facts.memory_timeline;
    sc_memory_timeline timeline = {log->noted.seen ? log->unknown : "its allocations were not logged"};
    events all = {0};
    if (!timeline.unknown && !read_events(arena, &process->facts, &all))
        timeline.unknown = "the log of allocations is incomplete";
    if (timeline.unknown)
        return timeline;
    link_events(arena, &all);
    sc_memory_moment now = {.bytes[SC_BYTES_FIXED] = log->start_bytes};
    SC_EACH (one, &all) {
        bool is_for_good = one->other == NEVER && (one->bytes < 0 || one - all.items < log->earlier_events);
        one->kind = is_for_good       ? SC_BYTES_FIXED
                    : one->bytes >= 0 ? kind_of(log, one, batch)
                                      : all.items[one->other].kind;
        now.phase = one->phase;
        now.bytes[one->kind] += (double)one->bytes;
        bool is_crest = one->bytes > 0 && (one + 1 == all.items + all.count || one[1].bytes < 0);
        if (is_crest && one->phase != SC_MEMORY_IN_EVALUATION)
            *SC_PUSH(arena, &timeline.moments) = now;
    }
    timeline.between_steps = now;
    return timeline;
}

double sc_memory_moment_bytes(const sc_memory_moment *moment, double times, bool is_hopeful) {
    const double *bytes = moment->bytes;
    double (*pick)(double, double) = is_hopeful ? fmin : fmax;
    return bytes[SC_BYTES_FIXED] + times * bytes[SC_BYTES_BATCHED] +
           pick(times, times * times) * bytes[SC_BYTES_PAIRED] + pick(1, times) * bytes[SC_BYTES_DOUBTFUL];
}
