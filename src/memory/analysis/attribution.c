/* Live blocks and events, by the stack that caused them. */
#include "memory/analysis/parts.h"

typedef struct {
    sc_pool pool;
    const sc_call_stack *stack;
} origin;

/* Across runs, a pool is known by its pairing. */
static uint64_t pool_key(sc_pool pool, int side, const sc_pairings *pairings) {
    for (size_t i = 0; pairings && i < pairings->count; i++) {
        const sc_pairing *pairing = &pairings->items[i];
        if (pairing->has[side] && pairing->side[side].scope == SC_SCOPE_POOL &&
            sc_pool_equal(pairing->side[side].pool, pool))
            return i;
    }
    return sc_pool_hash(pool);
}

static sc_status count_blocks(sc_analysis *a, sc_tally *tally, sc_memory_point *point, int side,
                              const sc_pairings *pairings, double *coverage) {
    sc_status status = sc_memory_point_load(a->arena, point, a->err);
    if (status != SC_OK)
        return status;
    int64_t all = 0, framed = 0;
    SC_EACH_ACTIVE (segment, block, point->state) {
        origin *from = SC_NEW(a->arena, origin);
        *from = (origin){segment->pool, block->stack};
        sc_tally_add(tally, sc_mix(pool_key(segment->pool, side, pairings), sc_call_stack_id(block->stack)), from, side,
                     block->size, block->requested);
        all += block->size;
        framed += block->stack ? block->size : 0;
    }
    *coverage = all ? (double)framed / (double)all : 1;
    if (framed < all)
        sc_analysis_limit(a, "Some live blocks have no stack, and are listed as <unattributed>.");
    if (framed || !all)
        return SC_OK;
    a->missing = "disabled";
    return sc_fail(a->err, SC_ERR_INPUT,
                   "%s: no live block at \"%s\" has a stack; turn on history, as with "
                   "torch.cuda.memory._record_memory_history(), before they are allocated",
                   point->bundle->origin, point->label);
}

static void add_sides(sc_json row, const char *name, const int64_t *values) {
    sc_json_add_int(row, sc_format(row.arena, "reference_%s", name), values[0]);
    sc_json_add_int(row, sc_format(row.arena, "candidate_%s", name), values[1]);
    sc_json_add_int(row, sc_format(row.arena, "delta_%s", name), values[1] - values[0]);
}

sc_status sc_attribute_stacks(sc_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                              const sc_pairings *pairings) {
    sc_tally tally = {.places.arena = a->arena};
    double coverage[2];
    sc_status status = count_blocks(a, &tally, reference, 0, pairings, &coverage[0]);
    if (status != SC_OK || (status = count_blocks(a, &tally, candidate, 1, pairings, &coverage[1])) != SC_OK)
        return status;
    sc_json covered = sc_analysis_row(a, "stack_coverage");
    sc_json_add_number(covered, "reference", coverage[0]);
    sc_json_add_number(covered, "candidate", coverage[1]);
    sc_tally_rank(&tally);
    SC_EACH (sum, &tally.rows) {
        const origin *from = sum->sample;
        sc_json row = sc_analysis_row(a, "allocation_stack_comparisons");
        sc_json_add_int(row, "order", sum - tally.rows.items);
        sc_selector_add_json(row, "", (sc_selector){SC_SCOPE_POOL, from->pool});
        add_sides(row, "size_bytes", sum->bytes);
        add_sides(row, "requested_bytes", sum->requested);
        add_sides(row, "count", sum->count);
        sc_json_add_bool(row, "changed",
                         sum->bytes[0] != sum->bytes[1] || sum->count[0] != sum->count[1] ||
                             sum->requested[0] != sum->requested[1]);
        sc_analysis_add_stack(a, row, from->stack);
    }
    return SC_OK;
}

static sc_status check_history(sc_analysis *a, const sc_memory_point *point) {
    static const char *const problems[][2] = {
        {"disabled",
         "history was off; turn it on before the first point, as with torch.cuda.memory._record_memory_history()"},
        {"truncated", "the history overflowed, or began too late; keep more entries, or record points more often"},
        {"invalid_boundary_order", "the points' markers are out of order in the history"},
        {"boundary_unavailable",
         "the point could not be marked in the history, which needs PyTorch 2.10 and its native allocator"},
    };
    yyjson_val *devices = sc_json_get(point->record, "history"), *device;
    const char *status = yyjson_arr_size(devices) ? "complete" : "disabled";
    size_t i, n;
    yyjson_arr_foreach (devices, i, n, device)
        if (sc_equal(status, "complete"))
            status = sc_json_string(device, "status", "");
    if (sc_equal(status, "complete"))
        return SC_OK;
    for (i = 0; i + 1 < SC_COUNT(problems) && !sc_equal(problems[i][0], status);)
        i++;
    a->missing = problems[i][0];
    return sc_fail(a->err, SC_ERR_INPUT, "%s: the events before \"%s\" are not known: %s", point->bundle->origin,
                   point->label, problems[i][1]);
}

/* Older PyTorch names no pool in an event. An end of the interval tells it, unless the address changed hands between.
 */
static void find_pools(sc_arena *arena, const sc_snapshot *before, sc_snapshot *after) {
    SC_VECTOR(const sc_memory_event *) churn = {0};
    SC_EACH (event, &after->events)
        if (event->action == SC_ACTION_SEGMENT)
            *SC_PUSH(arena, &churn) = event;
    SC_EACH (event, &after->events) {
        if (event->confidence != SC_POOL_UNKNOWN)
            continue;
        const sc_memory_segment *ends[] = {sc_snapshot_find(before, event->pool.device, event->address),
                                           sc_snapshot_find(after, event->pool.device, event->address)};
        SC_EACH (each, &churn)
            if (*each != event && (*each)->pool.device == event->pool.device && (*each)->address <= event->address &&
                event->address < (*each)->address + (*each)->size)
                ends[*each > event] = NULL;
        if (ends[0] && ends[1] && !sc_pool_equal(ends[0]->pool, ends[1]->pool)) {
            event->confidence = SC_POOL_AMBIGUOUS;
        } else if (ends[0] || ends[1]) {
            event->pool = (ends[0] ? ends[0] : ends[1])->pool;
            event->confidence = SC_POOL_MATCHED;
        }
    }
}

sc_status sc_attribution_load(sc_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    sc_status status = sc_memory_point_load(a->arena, &run->points[from], a->err);
    for (size_t i = from + 1; i <= to && status == SC_OK; i++)
        if ((status = check_history(a, &run->points[i])) == SC_OK &&
            (status = sc_memory_point_load(a->arena, &run->points[i], a->err)) == SC_OK)
            find_pools(a->arena, run->points[i - 1].state, run->points[i].state);
    int64_t summed_bytes = 0; /* no sum over these points may overflow */
    for (size_t i = from; i <= to && status == SC_OK; i++)
        if ((summed_bytes += run->points[i].state->summed_bytes) > (int64_t)1 << 62)
            return sc_fail(a->err, SC_ERR_INPUT, "%s: its sizes are impossibly large", run->bundle->origin);
    return status;
}

static void add_event_row(sc_analysis *a, const sc_tally_row *sum, int64_t order) {
    static const char *const confidences[] = {"unknown", "reported", "matched", "ambiguous", "not_applicable"};
    const sc_memory_event *event = sum->sample;
    sc_json row = sc_analysis_row(a, "events");
    sc_json_add_int(row, "order", order);
    sc_json_add_int(row, "device_index", event->pool.device);
    if (sc_event_has_pool(event))
        sc_pool_add_id(row, "pool_id", event->pool);
    else
        sc_json_add_null(row, "pool_id");
    sc_json_add_string(row, "pool_confidence", confidences[event->confidence]);
    sc_json_add_int(row, "stream", event->stream);
    sc_json_add_string(row, "action", event->name);
    sc_json_add_int(row, "count", sum->count[0]);
    sc_json_add_int(row, "size_bytes", sum->bytes[0]);
    sc_analysis_add_stack(a, row, event->stack);
}

sc_status sc_attribute_events(sc_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    sc_status status = sc_attribution_load(a, run, from, to);
    if (status != SC_OK)
        return status;
    sc_tally tally = {.places.arena = a->arena};
    for (size_t i = from + 1; i <= to; i++) {
        sc_analysis_warn(a, &run->points[i].state->warnings);
        SC_EACH (event, &run->points[i].state->events) {
            uint64_t key = sc_mix(sc_mix(sc_pool_hash(event->pool), event->stream), event->confidence);
            if (event->action != SC_ACTION_SNAPSHOT)
                sc_tally_add(&tally, sc_mix_text(sc_mix(key, sc_call_stack_id(event->stack)), event->name), event, 0,
                             event->size, 0);
        }
    }
    sc_tally_rank(&tally);
    SC_EACH (sum, &tally.rows)
        add_event_row(a, sum, sum - tally.rows.items);
    return SC_OK;
}
