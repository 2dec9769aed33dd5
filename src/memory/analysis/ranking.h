/* Sums by key, for the tables that rank stacks. */
#ifndef SC_MEMORY_ANALYSIS_RANKING_H
#define SC_MEMORY_ANALYSIS_RANKING_H

#include "base/index.h"
#include "base/vector.h"

typedef struct {
    uint64_t key;
    const void *sample;                       /* the first thing counted */
    int64_t bytes[2], requested[2], count[2]; /* a comparison uses both sides; anything else, the first */
} sc_ranked_sum;

/* Start with `{.places.arena = arena}`. */
typedef struct {
    sc_index places;
    SC_VECTOR(sc_ranked_sum) sums;
} sc_ranking;

void sc_ranking_add(sc_ranking *ranking, uint64_t key, const void *sample, int side, int64_t bytes, int64_t requested);

/* By the difference between the sides, largest first. Nothing can be added afterwards. */
void sc_ranking_sort(sc_ranking *ranking);

#endif
