/* The live blocks of two points, by the stack that allocated them. */
#include "memory/analysis/parts.h"

typedef struct {
    sc_pool pool;
    const sc_call_stack *stack;
} origin;

/* Across runs, a pool is known by its pairing. */
static uint64_t pool_key(sc_pool pool, int side, const sc_pairings *pairings) {
    const sc_pairing *pairing = pairings ? sc_pairing_find(pairings, side, (sc_selector){SC_SCOPE_POOL, pool}) : NULL;
    return pairing ? (uint64_t)(pairing - pairings->all.items) : sc_pool_hash(pool);
}

static sc_status count_blocks(sc_memory_analysis *a, sc_ranking *ranking, sc_memory_point *point, int side,
                              const sc_pairings *pairings, double *coverage) {
    sc_status status = sc_memory_point_load(a->arena, point, a->err);
    if (status != SC_OK)
        return status;
    int64_t all = 0, framed = 0;
    SC_EACH_ACTIVE (segment, block, point->state) {
        origin *from = SC_NEW(a->arena, origin);
        *from = (origin){segment->pool, block->stack};
        sc_ranking_add(ranking, sc_index_mix(pool_key(segment->pool, side, pairings), sc_call_stack_id(block->stack)),
                       from, side, block->size, block->requested);
        all += block->size;
        framed += block->stack ? block->size : 0;
    }
    *coverage = all ? (double)framed / (double)all : 1;
    a->attributed.stacks = true;
    a->attributed.blocks_without_stack |= framed < all;
    if (framed < all)
        sc_analysis_limit(a->out, "Some live blocks have no stack, and are listed as <unattributed>.");
    if (framed || !all)
        return SC_OK;
    a->out->missing = "disabled";
    return sc_fail(a->err, SC_ERR_INPUT,
                   "%s: no live block at \"%s\" has a stack; turn on history, as with "
                   "torch.cuda.memory._record_memory_history(), before they are allocated",
                   point->bundle->origin, point->label);
}

sc_status sc_attribute_stacks(sc_memory_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                              const sc_pairings *pairings) {
    sc_ranking ranking = {.places.arena = a->arena};
    double coverage[2];
    sc_status status = count_blocks(a, &ranking, reference, 0, pairings, &coverage[0]);
    if (status != SC_OK || (status = count_blocks(a, &ranking, candidate, 1, pairings, &coverage[1])) != SC_OK)
        return status;
    sc_json covered = sc_memory_row(a, SC_TABLE_STACK_COVERAGE)->json;
    sc_json_add_number(covered, "reference", coverage[0]);
    sc_json_add_number(covered, "candidate", coverage[1]);
    sc_ranking_sort(&ranking);
    SC_EACH (sum, &ranking.sums) {
        const origin *from = sum->sample;
        sc_row *row = sc_memory_ranked_row(a, SC_TABLE_STACK_CHANGES, sum - ranking.sums.items);
        sc_columns_selector(row, (sc_selector){SC_SCOPE_POOL, from->pool});
        sc_columns_sides(row, "size_bytes", ">size", sum->bytes, SC_UNIT_BYTES);
        sc_columns_sides(row, "requested_bytes", NULL, sum->requested, SC_UNIT_BYTES);
        sc_columns_sides(row, "count", ">count", sum->count, SC_UNIT_COUNT);
        sc_memory_add_changed(a, row,
                              sum->bytes[0] != sum->bytes[1] || sum->count[0] != sum->count[1] ||
                                  sum->requested[0] != sum->requested[1]);
        sc_memory_add_stack(a, row, from->stack);
    }
    return SC_OK;
}
