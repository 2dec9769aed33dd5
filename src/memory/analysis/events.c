/* The events between points: whether they are all known, their pools, and their sums by action and stack. */
#include "memory/analysis/parts.h"

static sc_status check_history(sc_memory_analysis *a, const sc_memory_point *point) {
    static const char *const problems[][2] = {
        {"disabled",
         "history was off; turn it on before the first point, as with torch.cuda.memory._record_memory_history()"},
        {"truncated", "the history overflowed, or began too late; keep more entries, or record points more often"},
        {"invalid_boundary_order", "the points' markers are out of order in the history"},
        {"boundary_unavailable",
         "the point could not be marked in the history, which needs PyTorch 2.10 and its native allocator"},
    };
    const char *status = point->history.count ? "complete" : "disabled";
    SC_EACH (device, &point->history)
        if (sc_equal(status, "complete"))
            status = *device;
    if (sc_equal(status, "complete"))
        return SC_OK;
    size_t i = 0;
    while (i + 1 < SC_COUNT(problems) && !sc_equal(problems[i][0], status))
        i++;
    a->out->missing = problems[i][0];
    return sc_fail(a->err, SC_ERR_INPUT, "%s: the events before \"%s\" are not known: %s", point->bundle->origin,
                   point->label, problems[i][1]);
}

typedef struct {
    int64_t device, address;
} place;

static int by_place(const void *left, const void *right) {
    const place *a = left, *b = right;
    return a->device != b->device ? SC_ORDER(a->device, b->device) : SC_ORDER(a->address, b->address);
}

/* A changing set of segment events, which tells whether one covers an address: a Fenwick tree over their ends. */
typedef struct {
    SC_VECTOR(place) ends;
    int64_t *tree; /* from 1 */
} churn;

static void count_segment(churn *c, const sc_memory_event *event, int sign) {
    for (int is_end = 0; is_end < 2 && event->action == SC_ACTION_SEGMENT; is_end++) {
        place end = {event->pool.device, event->address + is_end * event->size};
        for (size_t i = SC_BISECT(&c->ends, &end, by_place, false) + 1; i <= c->ends.count; i += i & -i)
            c->tree[i] += is_end ? -sign : sign;
    }
}

static bool is_covered(const churn *c, const sc_memory_event *event) {
    place wanted = {event->pool.device, event->address};
    int64_t depth = 0;
    for (size_t i = SC_BISECT(&c->ends, &wanted, by_place, true); i; i -= i & -i)
        depth += c->tree[i];
    return depth > 0;
}

static churn no_churn(sc_arena *arena, const sc_snapshot *snapshot) {
    churn c = {0};
    SC_EACH (event, &snapshot->events)
        for (int is_end = 0; is_end < 2 && event->action == SC_ACTION_SEGMENT; is_end++)
            *SC_PUSH(arena, &c.ends) = (place){event->pool.device, event->address + is_end * event->size};
    SC_SORT(&c.ends, by_place);
    c.tree = SC_NEW_ARRAY(arena, int64_t, c.ends.count + 1);
    return c;
}

/* Older PyTorch names no pool in an event. An end of the interval tells it, unless the address changed hands between.
 */
static void find_pools(sc_arena *arena, const sc_snapshot *before, sc_snapshot *after) {
    churn since = no_churn(arena, after), until = no_churn(arena, after);
    SC_EACH (event, &after->events)
        count_segment(&until, event, 1);
    SC_EACH (event, &after->events) {
        count_segment(&until, event, -1);
        if (event->confidence == SC_POOL_UNKNOWN) {
            const sc_memory_segment *first =
                is_covered(&since, event) ? NULL : sc_snapshot_find(before, event->pool.device, event->address);
            const sc_memory_segment *last =
                is_covered(&until, event) ? NULL : sc_snapshot_find(after, event->pool.device, event->address);
            if (first && last && !sc_pool_equal(first->pool, last->pool)) {
                event->confidence = SC_POOL_AMBIGUOUS;
            } else if (first || last) {
                event->pool = (first ? first : last)->pool;
                event->confidence = SC_POOL_MATCHED;
            }
        }
        count_segment(&since, event, 1);
    }
}

sc_status sc_events_load(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to) {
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

static void add_event_row(sc_memory_analysis *a, const sc_ranked_sum *sum, size_t order) {
    static const char *const confidences[] = {"unknown", "reported", "matched", "ambiguous", "not_applicable"};
    const sc_memory_event *event = sum->sample;
    sc_row *row = sc_memory_ranked_row(a, SC_TABLE_EVENTS, order);
    sc_columns_pool(row, event->pool, sc_event_has_pool(event), true);
    sc_row_text(row, "pool_confidence", NULL, confidences[event->confidence]);
    sc_row_number(row, "stream", NULL, event->stream, SC_UNIT_INDEX);
    sc_row_text(row, "action", "action", event->name);
    sc_row_number(row, "count", ">count", sum->count[0], SC_UNIT_COUNT);
    sc_row_number(row, "size_bytes", ">size", sum->bytes[0], SC_UNIT_BYTES);
    sc_memory_add_stack(a, row, event->stack);
}

sc_status sc_attribute_events(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to) {
    sc_status status = sc_events_load(a, run, from, to);
    if (status != SC_OK)
        return status;
    a->attributed.events = true;
    sc_ranking ranking = {.places.arena = a->arena};
    for (size_t i = from + 1; i <= to; i++) {
        sc_analysis_warn(a->out, &run->points[i].state->warnings);
        SC_EACH (event, &run->points[i].state->events) {
            uint64_t key = sc_index_mix(sc_index_mix(sc_pool_hash(event->pool), event->stream), event->confidence);
            if (event->action != SC_ACTION_SNAPSHOT)
                sc_ranking_add(&ranking,
                               sc_index_mix_text(sc_index_mix(key, sc_call_stack_id(event->stack)), event->name), event,
                               0, event->size, 0);
        }
    }
    sc_ranking_sort(&ranking);
    SC_EACH (sum, &ranking.sums)
        add_event_row(a, sum, sum - ranking.sums.items);
    return SC_OK;
}
