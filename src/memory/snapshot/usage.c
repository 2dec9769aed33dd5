#include "memory/snapshot/usage.h"

#include "base/text.h"

const char *const sc_usage_names[] = {
    "reserved_bytes",
    "allocated_bytes",
    "active_bytes",
    "requested_bytes",
    "expandable_reserved_bytes",
    "expandable_inactive_bytes",
    "awaiting_free_bytes",
    "inactive_bytes",
    "internal_fragmentation_bytes",
    "largest_inactive_block_bytes",
    "segment_count",
    "block_count",
    "inactive_block_count",
    "expandable_segment_count",
};

const char *const sc_scope_names[] = {"all", "default", "private"};

static void merge(sc_usage *into, const sc_usage *more) {
    for (size_t i = 0; i < SC_USAGE_METRICS; i++)
        if (i != SC_LARGEST_INACTIVE_BLOCK_BYTES)
            into->of[i] += more->of[i];
        else if (more->of[i] > into->of[i])
            into->of[i] = more->of[i];
}

static void derive(int64_t *of) {
    of[SC_AWAITING_FREE_BYTES] = of[SC_ACTIVE_BYTES] - of[SC_ALLOCATED_BYTES];
    of[SC_INACTIVE_BYTES] = of[SC_RESERVED_BYTES] - of[SC_ACTIVE_BYTES];
    of[SC_INTERNAL_FRAGMENTATION_BYTES] = of[SC_ACTIVE_BYTES] - of[SC_REQUESTED_BYTES];
}

static sc_usage measure(const sc_memory_segment *segment) {
    sc_usage usage = {{[SC_RESERVED_BYTES] = segment->size, [SC_SEGMENT_COUNT] = 1}};
    int64_t *of = usage.of;
    SC_EACH (block, &segment->blocks) {
        of[SC_BLOCK_COUNT]++;
        of[SC_REQUESTED_BYTES] += block->requested;
        of[SC_ALLOCATED_BYTES] += block->state == SC_ALLOCATED ? block->size : 0;
        of[SC_ACTIVE_BYTES] += block->state != SC_INACTIVE ? block->size : 0;
        of[SC_INACTIVE_BLOCK_COUNT] += block->state == SC_INACTIVE;
        if (block->state == SC_INACTIVE && block->size > of[SC_LARGEST_INACTIVE_BLOCK_BYTES])
            of[SC_LARGEST_INACTIVE_BLOCK_BYTES] = block->size;
    }
    derive(of);
    if (segment->is_expandable) {
        of[SC_EXPANDABLE_SEGMENT_COUNT] = 1;
        of[SC_EXPANDABLE_RESERVED_BYTES] = segment->size;
        of[SC_EXPANDABLE_INACTIVE_BYTES] = of[SC_INACTIVE_BYTES];
    }
    return usage;
}

static int by_key(const void *left, const void *right) {
    const sc_stream_usage *a = left, *b = right;
    if (a->pool.device != b->pool.device)
        return SC_ORDER(a->pool.device, b->pool.device);
    for (size_t i = 0; i < 2; i++)
        if (a->pool.id[i] != b->pool.id[i])
            return SC_ORDER(a->pool.id[i], b->pool.id[i]);
    return SC_ORDER(a->stream, b->stream);
}

sc_stream_usages sc_usage_observe(sc_arena *arena, const sc_snapshot *snapshot) {
    sc_stream_usages observations = {0};
    sc_index places = {.arena = arena};
    SC_EACH (segment, &snapshot->segments) {
        uint64_t *place = sc_index_at(&places, sc_index_mix(sc_pool_hash(segment->pool), segment->stream));
        if (!*place || !observations.items) {
            *SC_PUSH(arena, &observations) = (sc_stream_usage){segment->pool, segment->stream};
            *place = observations.count;
        }
        sc_usage usage = measure(segment);
        merge(&observations.items[*place - 1].usage, &usage);
    }
    sc_usage_sort(&observations);
    return observations;
}

void sc_usage_sort(sc_stream_usages *observations) {
    SC_SORT(observations, by_key);
}

/* By as much of the key as the selector has, so that what it selects lies together. */
static int by_selector(const void *item, const void *key) {
    const sc_stream_usage *observation = item;
    const sc_selector *selector = key;
    if (selector->scope <= SC_SCOPE_DEVICE)
        return selector->scope < SC_SCOPE_DEVICE ? 0 : SC_ORDER(observation->pool.device, selector->pool.device);
    return by_key(observation,
                  &(sc_stream_usage){selector->pool,
                                     selector->scope == SC_SCOPE_STREAM ? selector->stream : observation->stream});
}

sc_usage sc_usage_sum(const sc_stream_usages *observations, sc_selector selector) {
    sc_usage sum = {0};
    size_t end = SC_BISECT(observations, &selector, by_selector, true);
    for (size_t i = SC_BISECT(observations, &selector, by_selector, false); i < end; i++)
        if (selector.scope != (sc_pool_is_default(observations->items[i].pool) ? SC_SCOPE_PRIVATE : SC_SCOPE_DEFAULT))
            merge(&sum, &observations->items[i].usage);
    return sum;
}

uint64_t sc_selector_key(sc_selector selector) {
    if (selector.scope <= SC_SCOPE_DEVICE)
        return sc_index_mix(selector.scope, selector.scope == SC_SCOPE_DEVICE ? selector.pool.device : 0);
    uint64_t pool = sc_index_mix(sc_pool_hash(selector.pool), selector.scope);
    return selector.scope == SC_SCOPE_STREAM ? sc_index_mix(pool, selector.stream) : pool;
}

void sc_selectors_add(sc_arena *arena, sc_selectors *list, sc_selector selector) {
    list->places.arena = arena;
    uint64_t *place = sc_index_at(&list->places, sc_selector_key(selector));
    if (*place)
        return;
    *SC_PUSH(arena, &list->all) = selector;
    *place = list->all.count;
}

void sc_selector_add_json(sc_json to, const char *prefix, sc_selector selector) {
    if (selector.scope < SC_SCOPE_DEVICE) {
        sc_json_add_string(to, "scope", sc_scope_names[selector.scope]);
        return;
    }
    sc_json_add_int(to, sc_format(to.arena, "%sdevice_index", prefix), selector.pool.device);
    if (selector.scope >= SC_SCOPE_POOL)
        sc_pool_add_id(to, sc_format(to.arena, "%spool_id", prefix), selector.pool);
    if (selector.scope == SC_SCOPE_STREAM)
        sc_json_add_int(to, sc_format(to.arena, "%sstream", prefix), selector.stream);
}

void sc_usage_add_json(sc_json to, const sc_usage *usage) {
    for (size_t i = 0; i < SC_USAGE_METRICS; i++)
        sc_json_add_int(to, sc_usage_names[i], usage->of[i]);
}

bool sc_usage_read(yyjson_val *json, sc_stream_usage *out) {
    *out = (sc_stream_usage){.pool.device = sc_json_int(json, "device_index", -1),
                             .stream = sc_json_int(json, "stream", 0)};
    yyjson_val *id = sc_json_get(json, "pool_id");
    for (size_t i = 0; i < 2; i++)
        out->pool.id[i] = sc_json_int(yyjson_arr_get(id, i), "", 0);
    int64_t *of = out->usage.of;
    for (size_t i = 0; i < SC_USAGE_METRICS; i++) {
        bool is_derived = i >= SC_AWAITING_FREE_BYTES && i <= SC_INTERNAL_FRAGMENTATION_BYTES;
        of[i] = is_derived ? 0 : sc_json_int(json, sc_usage_names[i], -1);
        if (of[i] < 0 || of[i] > (int64_t)1 << 48) /* so that SC_MAX_OBSERVATIONS of them can be summed */
            return false;
    }
    derive(of);
    return yyjson_arr_size(id) == 2 && out->pool.device >= 0 && of[SC_AWAITING_FREE_BYTES] >= 0 &&
           of[SC_INTERNAL_FRAGMENTATION_BYTES] >= 0 && of[SC_LARGEST_INACTIVE_BLOCK_BYTES] <= of[SC_INACTIVE_BYTES];
}
