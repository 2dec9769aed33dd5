/* The statistics of a set of segments. */
#ifndef SC_MEMORY_SNAPSHOT_USAGE_H
#define SC_MEMORY_SNAPSHOT_USAGE_H

#include "memory/snapshot/snapshot.h"

typedef enum {
    /* Bytes that add up. */
    SC_RESERVED_BYTES,
    SC_ALLOCATED_BYTES,
    SC_ACTIVE_BYTES,
    SC_REQUESTED_BYTES,
    SC_EXPANDABLE_RESERVED_BYTES,
    SC_EXPANDABLE_INACTIVE_BYTES,
    SC_AWAITING_FREE_BYTES,
    SC_INACTIVE_BYTES,
    SC_INTERNAL_FRAGMENTATION_BYTES,
    /* The rest. */
    SC_LARGEST_INACTIVE_BLOCK_BYTES,
    SC_SEGMENT_COUNT,
    SC_BLOCK_COUNT,
    SC_INACTIVE_BLOCK_COUNT,
    SC_EXPANDABLE_SEGMENT_COUNT,
    SC_USAGE_METRICS,
    SC_USAGE_ADDITIVE_METRICS = SC_LARGEST_INACTIVE_BLOCK_BYTES,
} sc_usage_metric;

extern const char *const sc_usage_names[SC_USAGE_METRICS];

typedef struct {
    int64_t of[SC_USAGE_METRICS];
} sc_usage;

/* One stream of one pool of one device. */
typedef struct {
    sc_pool pool;
    int64_t stream;
    sc_usage usage;
} sc_stream_usage;

/* By device, pool and stream, once sorted. */
typedef SC_VECTOR(sc_stream_usage) sc_stream_usages;

enum { SC_MAX_OBSERVATIONS = 4096 };

/* Which observations are summed. The first three are the allocator's scopes. */
typedef enum {
    SC_SCOPE_ALL,
    SC_SCOPE_DEFAULT,
    SC_SCOPE_PRIVATE,
    SC_SCOPE_DEVICE,
    SC_SCOPE_POOL,
    SC_SCOPE_STREAM
} sc_scope;

typedef struct {
    sc_scope scope;
    sc_pool pool;
    int64_t stream;
} sc_selector;

/* Without repeats. Start with `{0}`. */
typedef struct {
    SC_VECTOR(sc_selector) all;
    sc_index places; /* by sc_selector_key, plus 1 */
} sc_selectors;

extern const char *const sc_scope_names[3];

sc_stream_usages sc_usage_observe(sc_arena *arena, const sc_snapshot *snapshot);
void sc_usage_sort(sc_stream_usages *observations);

/* `observations` are sorted. */
sc_usage sc_usage_sum(const sc_stream_usages *observations, sc_selector selector);

/* The same for any two that select the same. */
uint64_t sc_selector_key(sc_selector selector);

void sc_selectors_add(sc_arena *arena, sc_selectors *list, sc_selector selector);

/* Adds `scope`, or `device_index`, `pool_id` and `stream` as far as they apply, each after `prefix`. */
void sc_selector_add_json(sc_json to, const char *prefix, sc_selector selector);

void sc_usage_add_json(sc_json to, const sc_usage *usage);

/* False if a stored statistic is missing or impossible. */
bool sc_usage_read(yyjson_val *json, sc_stream_usage *out);

#endif
