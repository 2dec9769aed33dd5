/* Which memory came and went between two points of one process, told by address. Totals can stay level while all of it
 * changes. Ordinary segments and blocks must match exactly; expandable segments grow and shrink in place, so they are
 * matched by the ranges that they map. */
#include "memory/analysis/parts.h"

static uint64_t stream_key(const sc_memory_segment *segment) {
    return sc_index_mix(sc_pool_hash(segment->pool), segment->stream);
}

static uint64_t identity(const sc_memory_segment *segment, int64_t address, int64_t size) {
    return sc_index_mix(sc_index_mix(stream_key(segment), address), size);
}

/* One end of an expandable segment. */
typedef struct {
    uint64_t stream;
    int64_t address;
    int opens;       /* 1 or -1 */
    int64_t *mapped; /* NULL in the other snapshot */
} edge;

static int by_place(const void *left, const void *right) {
    const edge *a = left, *b = right;
    return a->stream != b->stream ? SC_ORDER(a->stream, b->stream) : SC_ORDER(a->address, b->address);
}

/* For each segment of `own`, how much of it `other` maps too. One sweep over the addresses sums what `other` covers,
 * and a segment takes the difference of that sum between its ends. */
static int64_t *still_mapped(sc_arena *arena, const sc_snapshot *own, const sc_snapshot *other) {
    int64_t *mapped = SC_NEW_ARRAY(arena, int64_t, own->segments.count);
    SC_VECTOR(edge) edges = {0};
    for (int is_own = 0; is_own < 2; is_own++)
        SC_EACH (segment, is_own ? &own->segments : &other->segments) {
            if (!segment->is_expandable)
                continue;
            int64_t *sum = is_own ? &mapped[segment - own->segments.items] : NULL;
            *SC_PUSH(arena, &edges) = (edge){stream_key(segment), segment->address, 1, sum};
            *SC_PUSH(arena, &edges) = (edge){stream_key(segment), segment->address + segment->size, -1, sum};
        }
    SC_SORT(&edges, by_place);
    int64_t covered = 0, depth = 0, at = 0;
    SC_EACH (each, &edges) {
        covered += depth * (each->address - at);
        at = each->address;
        if (each->mapped)
            *each->mapped -= each->opens * covered;
        else
            depth += each->opens;
    }
    return mapped;
}

/* Takes one from a multiset, if it is there. */
static bool take(sc_index *set, uint64_t key) {
    uint64_t *count = sc_index_at(set, key);
    bool there = *count;
    *count -= there;
    return there;
}

sc_stream_usages sc_lifecycle_unmatched(sc_arena *arena, const sc_snapshot *own, const sc_snapshot *other) {
    sc_arena *scratch = sc_arena_new();
    sc_index segments = {.arena = scratch}, blocks = {.arena = scratch};
    SC_EACH (segment, &other->segments)
        if (!segment->is_expandable)
            ++*sc_index_at(&segments, identity(segment, segment->address, segment->size));
    SC_EACH_ACTIVE (segment, block, other)
        ++*sc_index_at(&blocks, identity(segment, block->address, block->size));
    const int64_t *mapped = still_mapped(scratch, own, other);
    sc_stream_usages unmatched = {0};
    SC_EACH (segment, &own->segments) {
        int64_t kept = mapped[segment - own->segments.items], active = 0;
        if (!segment->is_expandable && take(&segments, identity(segment, segment->address, segment->size)))
            kept = segment->size;
        SC_EACH (block, &segment->blocks)
            if (block->state != SC_INACTIVE && !take(&blocks, identity(segment, block->address, block->size)))
                active += block->size;
        int64_t reserved = kept < segment->size ? segment->size - kept : 0;
        if (reserved || active)
            *SC_PUSH(arena, &unmatched) = (sc_stream_usage){
                segment->pool, segment->stream, {{[SC_RESERVED_BYTES] = reserved, [SC_ACTIVE_BYTES] = active}}};
    }
    sc_arena_free(scratch);
    sc_usage_sort(&unmatched);
    return unmatched;
}
