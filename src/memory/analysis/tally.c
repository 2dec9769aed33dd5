#include "memory/analysis/parts.h"

size_t sc_tally_add(sc_tally *tally, uint64_t key, const void *sample, int side, int64_t bytes, int64_t requested) {
    uint64_t *place = sc_index_at(&tally->places, key);
    if (!*place || !tally->rows.items) {
        *SC_PUSH(tally->places.arena, &tally->rows) = (sc_tally_row){key, sample};
        *place = tally->rows.count;
    }
    sc_tally_row *row = &tally->rows.items[*place - 1];
    row->bytes[side] += bytes;
    row->requested[side] += requested;
    row->count[side]++;
    return *place - 1;
}

static int by_weight(const void *left, const void *right) {
    const sc_tally_row *a = left, *b = right;
    int order = SC_ORDER(llabs(b->bytes[1] - b->bytes[0]), llabs(a->bytes[1] - a->bytes[0]));
    if (!order)
        order = SC_ORDER(b->bytes[0], a->bytes[0]);
    return order ? order : SC_ORDER(a->key, b->key);
}

void sc_tally_rank(sc_tally *tally) {
    SC_SORT(&tally->rows, by_weight);
}
