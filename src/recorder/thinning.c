#include "recorder/thinning.h"

enum { MOST_WEIGHT = 8 };
static const int64_t unthinned_ns = 2000000000;

unsigned sc_thinning_look(sc_thinning *thinning, int64_t now_ns) {
    if (!thinning->weight)
        *thinning = (sc_thinning){now_ns, 1, {(uint64_t)now_ns}};
    if (thinning->weight < MOST_WEIGHT && now_ns - thinning->began_ns >= thinning->weight * unthinned_ns)
        thinning->weight *= 2;
    return sc_random_next(&thinning->random) % thinning->weight ? 0 : thinning->weight;
}
