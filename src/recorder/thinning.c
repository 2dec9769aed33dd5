#include "recorder/thinning.h"

enum { MOST_WEIGHT = 8 };
static const int64_t unthinned_ns = 2000000000;

bool sc_thinning_look(sc_thinning *thinning, int64_t now_ns) {
    if (!thinning->weight)
        *thinning = (sc_thinning){now_ns, 1, .random = {(uint64_t)now_ns}};
    if (thinning->looks_left && --thinning->looks_left)
        return false;
    if (thinning->weight < MOST_WEIGHT && now_ns - thinning->began_ns >= thinning->weight * unthinned_ns)
        thinning->weight *= 2;
    /* Never two in a row: a sample can keep the watcher from its next look, and does so most in Python code. */
    unsigned weight = thinning->weight;
    thinning->looks_left = weight > 1 ? 2 + (unsigned)(sc_random_next(&thinning->random) % (2 * weight - 3)) : 0;
    return true;
}
