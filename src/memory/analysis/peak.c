/* Replays one snapshot's own events to find the peak. The history may start in mid-run: whatever is freed without
 * having been allocated, or is still alive without it, was there from the start. */
#include "memory/analysis/parts.h"

enum { PLOT_BUCKETS = 1000, PLOTTED_DEVICES = 8 };

typedef struct {
    size_t born, freed; /* event numbers from 1; 0 is before the history, and SIZE_MAX after it */
    int64_t bytes;
    const sc_call_stack *stack;
    bool is_in_snapshot;
} life;

typedef struct {
    int64_t device;
    size_t events;
    SC_VECTOR(life) lives;
    bool allocates, contradicts;
    int64_t *level; /* after each event */
    size_t peak_at;
} replay;

static life *latest(replay *r, const uint64_t *place) {
    return *place && r->lives.items ? &r->lives.items[*place - 1] : NULL;
}

static void follow_event(sc_arena *arena, replay *r, sc_index *places, const sc_memory_event *event, size_t number) {
    uint64_t *place = sc_index_at(places, event->address);
    life *last = latest(r, place);
    bool is_alloc = event->action == SC_ACTION_ALLOC;
    r->allocates |= is_alloc;
    r->contradicts |= last && (last->freed == SIZE_MAX) == is_alloc;
    if (last && !is_alloc) {
        last->freed = number;
        return;
    }
    *SC_PUSH(arena, &r->lives) = (life){is_alloc ? number : 0, is_alloc ? SIZE_MAX : number, event->size, event->stack};
    *place = r->lives.count;
}

static void meet_snapshot(sc_arena *arena, replay *r, sc_index *places, const sc_snapshot *snapshot) {
    SC_EACH_ACTIVE (segment, block, snapshot) {
        life *last = latest(r, sc_index_at(places, block->address));
        if (last) {
            r->contradicts |=
                last->freed != SIZE_MAX || (last->bytes != block->requested && last->bytes != block->size);
            last->is_in_snapshot = true;
        } else {
            *SC_PUSH(arena, &r->lives) = (life){0, SIZE_MAX, block->requested, block->stack, true};
        }
    }
    SC_EACH (each, &r->lives)
        r->contradicts |= each->freed == SIZE_MAX && !each->is_in_snapshot;
}

/* `snapshot` is one device's part, and has events. */
static replay replay_device(sc_arena *arena, const sc_snapshot *snapshot) {
    const sc_memory_event *events = snapshot->events.items;
    size_t count = snapshot->events.count;
    replay r = {events->pool.device, count, .level = SC_NEW_ARRAY(arena, int64_t, count + 1)};
    sc_index places = {.arena = arena};
    for (size_t i = 0; i < count; i++)
        if (events[i].action == SC_ACTION_ALLOC || events[i].action == SC_ACTION_FREE_COMPLETED)
            follow_event(arena, &r, &places, &events[i], i + 1);
    meet_snapshot(arena, &r, &places, snapshot);
    SC_EACH (each, &r.lives) {
        r.level[each->born] += each->bytes;
        if (each->freed != SIZE_MAX)
            r.level[each->freed] -= each->bytes;
    }
    for (size_t i = 1; i <= count; i++)
        if ((r.level[i] += r.level[i - 1]) > r.level[r.peak_at])
            r.peak_at = i;
    return r;
}

/* Each stretch of events is drawn by its lowest and highest level, so no peak is lost. */
static sc_series draw(sc_arena *arena, const replay *r) {
    sc_doubles x = {0}, y = {0};
    size_t width = r->events / PLOT_BUCKETS + 1;
    for (size_t start = 0; start <= r->events; start += width) {
        size_t low = start, high = start;
        for (size_t i = start; i < start + width && i <= r->events; i++) {
            low = r->level[i] < r->level[low] ? i : low;
            high = r->level[i] > r->level[high] ? i : high;
        }
        const size_t ends[] = {low < high ? low : high, low < high ? high : low};
        for (size_t i = low == high; i < 2; i++) {
            *SC_PUSH(arena, &x) = (double)ends[i];
            *SC_PUSH(arena, &y) = (double)r->level[ends[i]] / (1 << 20);
        }
    }
    return (sc_series){sc_format(arena, "device %d", (int)r->device), x.items, y.items, x.count};
}

static void add_peak_stacks(sc_memory_analysis *a, const replay *r) {
    sc_ranking ranking = {.places.arena = a->arena};
    SC_EACH (each, &r->lives)
        if (each->born <= r->peak_at && r->peak_at < each->freed)
            sc_ranking_add(&ranking, sc_call_stack_id(each->stack), each->stack, 0, each->bytes, 0);
    sc_ranking_sort(&ranking);
    SC_EACH (sum, &ranking.sums) {
        sc_row *row = sc_memory_ranked_row(a, SC_TABLE_PEAK_STACKS, sum - ranking.sums.items);
        sc_row_number(row, "size_bytes", ">size", sum->bytes[0], SC_UNIT_BYTES);
        sc_row_number(row, "count", ">count", sum->count[0], SC_UNIT_COUNT);
        sc_memory_add_stack(a, row, sum->sample);
    }
}

static void add_peak(sc_json json, const replay *r) {
    if (r && r->allocates && !r->contradicts)
        sc_json_add_int(json, "peak_requested_bytes", r->level[r->peak_at]);
    else
        sc_json_add_null(json, "peak_requested_bytes");
}

int64_t sc_peak_describe(sc_memory_analysis *a, const sc_snapshot *snapshot) {
    sc_json history = sc_json_add_object(a->result.json, "history"), devices = sc_json_add_array(history, "devices");
    sc_plot plot = {"Requested memory over the history", "event", "MiB"};
    replay fullest = {0};
    bool contradicts = false;
    for (size_t start = 0; start < snapshot->events.count;) {
        sc_snapshot part = sc_snapshot_of_device(snapshot, snapshot->events.items[start].pool.device);
        replay r = replay_device(a->arena, &part);
        start += r.events;
        sc_json row = sc_json_add_object(devices, NULL);
        sc_json_add_int(row, "device_index", r.device);
        sc_json_add_int(row, "entries", (int64_t)r.events);
        add_peak(row, &r);
        contradicts |= r.contradicts;
        if (!r.allocates || r.contradicts)
            continue;
        if (plot.series.count < PLOTTED_DEVICES)
            *SC_PUSH(a->arena, &plot.series) = draw(a->arena, &r);
        if (!fullest.level || r.level[r.peak_at] > fullest.level[fullest.peak_at])
            fullest = r;
    }
    sc_json_add_int(history, "entries", (int64_t)snapshot->events.count);
    add_peak(history, contradicts ? NULL : &fullest);
    if (contradicts || !fullest.level) {
        sc_analysis_limit(a->out, contradicts ? "The peak is not known: the history contradicts the segments."
                                              : "The peak is not known: the history holds no allocation. Call "
                                                "`torch.cuda.memory._record_memory_history()` first.");
        return -1;
    }
    int64_t peak = fullest.level[fullest.peak_at];
    sc_document_fact(a->result.document, "Peak",
                     sc_format(a->arena, "%s requested on device %d, at event %zu of %zu",
                               sc_say_bytes(a->arena, (double)peak), (int)fullest.device, fullest.peak_at,
                               fullest.events));
    sc_document_plot(a->result.document, &plot);
    add_peak_stacks(a, &fullest);
    return peak;
}
