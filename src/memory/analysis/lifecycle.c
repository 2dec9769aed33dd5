/* Which memory came and went between two points of one process, told by address. Totals can stay level while all of it
 * changes. Ordinary segments and blocks must match exactly; expandable segments grow and shrink in place, so they are
 * matched by the ranges that they map. */
#include "memory/analysis/parts.h"

static uint64_t identity(const sc_memory_segment *segment, int64_t address, int64_t size) {
    return sc_mix(sc_mix(sc_mix(sc_pool_hash(segment->pool), segment->stream), address), size);
}

static int64_t still_mapped(const sc_memory_segment *segment, const sc_snapshot *other) {
    int64_t bytes = 0, end = segment->address + segment->size;
    SC_EACH (rival, &other->segments) {
        if (!rival->is_expandable || !sc_pool_equal(rival->pool, segment->pool) || rival->stream != segment->stream)
            continue;
        int64_t low = rival->address > segment->address ? rival->address : segment->address;
        int64_t high = rival->address + rival->size < end ? rival->address + rival->size : end;
        bytes += high > low ? high - low : 0;
    }
    return bytes < segment->size ? bytes : segment->size;
}

/* Takes one from a multiset, if it is there. */
static bool take(sc_index *set, uint64_t key) {
    uint64_t *count = sc_index_at(set, key);
    bool there = *count;
    *count -= there;
    return there;
}

static bool add_unmatched(sc_json row, const sc_snapshot *own, const sc_snapshot *other, sc_selector selector,
                          const char *segments_key, const char *blocks_key) {
    sc_arena *scratch = sc_arena_new();
    sc_index segments = {.arena = scratch}, blocks = {.arena = scratch};
    SC_EACH (segment, &other->segments)
        if (!segment->is_expandable && sc_selector_matches(selector, segment->pool, segment->stream))
            ++*sc_index_at(&segments, identity(segment, segment->address, segment->size));
    SC_EACH_ACTIVE (segment, block, other)
        if (sc_selector_matches(selector, segment->pool, segment->stream))
            ++*sc_index_at(&blocks, identity(segment, block->address, block->size));
    int64_t segment_bytes = 0, block_bytes = 0;
    SC_EACH (segment, &own->segments) {
        if (!sc_selector_matches(selector, segment->pool, segment->stream))
            continue;
        if (segment->is_expandable)
            segment_bytes += segment->size - still_mapped(segment, other);
        else if (!take(&segments, identity(segment, segment->address, segment->size)))
            segment_bytes += segment->size;
        SC_EACH (block, &segment->blocks)
            if (block->state != SC_INACTIVE && !take(&blocks, identity(segment, block->address, block->size)))
                block_bytes += block->size;
    }
    sc_arena_free(scratch);
    sc_json_add_int(row, segments_key, segment_bytes);
    sc_json_add_int(row, blocks_key, block_bytes);
    return segment_bytes || block_bytes;
}

bool sc_lifecycle_add_json(sc_json row, const sc_memory_point *before, const sc_memory_point *after,
                           sc_selector selector) {
    bool came = add_unmatched(row, after->state, before->state, selector, "new_segment_bytes", "newly_active_bytes");
    return add_unmatched(row, before->state, after->state, selector, "removed_segment_bytes",
                         "became_inactive_bytes") ||
           came;
}
