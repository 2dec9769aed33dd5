/* A quick checksum, for telling values apart. It is no defence against a chosen input. */
#ifndef SC_BASE_MIX_H
#define SC_BASE_MIX_H

#include <stdint.h>

/* One-to-one in each argument, so a change of a single value always changes the result. */
static inline uint64_t sc_mix(uint64_t state, uint64_t bits) {
    state = (state ^ bits) * 0x9E3779B97F4A7C15u;
    return state ^ (state >> 29);
}

#endif
