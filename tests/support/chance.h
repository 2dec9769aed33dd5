/* Seeded draws, for simulations. */
#ifndef SC_TEST_CHANCE_H
#define SC_TEST_CHANCE_H

#include <math.h>

#include "stats/random.h"

static inline double uniform(sc_random *random) {
    return ((double)(sc_random_next(random) >> 11) + 0.5) / 9007199254740992.0;
}

static inline double normal(sc_random *random) {
    double radius = sqrt(-2 * log(uniform(random)));
    return radius * cos(2 * M_PI * uniform(random));
}

#endif
