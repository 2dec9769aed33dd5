/* A small seeded generator (SplitMix64), so that an order or a simulation can be repeated on any machine. */
#ifndef SC_STATS_RANDOM_H
#define SC_STATS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

/* Any state is a good seed. */
typedef struct {
    uint64_t state;
} sc_random;

static inline uint64_t sc_random_next(sc_random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15u;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBu;
    return bits ^ (bits >> 31);
}

static inline bool sc_random_coin(sc_random *random) {
    return sc_random_next(random) >> 63;
}

#endif
