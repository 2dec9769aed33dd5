#include "memory/analysis/ranking.h"

void sc_ranking_add(sc_ranking *ranking, uint64_t key, const void *sample, int side, int64_t bytes, int64_t requested) {
    uint64_t *place = sc_index_at(&ranking->places, key);
    if (!*place || !ranking->sums.items) {
        *SC_PUSH(ranking->places.arena, &ranking->sums) = (sc_ranked_sum){key, sample};
        *place = ranking->sums.count;
    }
    sc_ranked_sum *sum = &ranking->sums.items[*place - 1];
    sum->bytes[side] += bytes;
    sum->requested[side] += requested;
    sum->count[side]++;
}

static int by_weight(const void *left, const void *right) {
    const sc_ranked_sum *a = left, *b = right;
    int order = SC_ORDER(llabs(b->bytes[1] - b->bytes[0]), llabs(a->bytes[1] - a->bytes[0]));
    if (!order)
        order = SC_ORDER(b->bytes[0], a->bytes[0]);
    return order ? order : SC_ORDER(a->key, b->key);
}

void sc_ranking_sort(sc_ranking *ranking) {
    SC_SORT(&ranking->sums, by_weight);
}
