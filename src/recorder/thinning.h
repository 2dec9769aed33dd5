/* A recording has time, so its running samples can be rare. Their rate halves each time the recording's length doubles,
 * which keeps a line's share at least as well known as in a profile's two seconds.
 *
 * The sampler counts time in looks. It samples all of one look in `weight`, and counts each tick that many times. Each
 * look is drawn by itself, so no loop keeps time with them, and any stretch may be sampled in full without a bias. */
#ifndef SC_RECORDER_THINNING_H
#define SC_RECORDER_THINNING_H

#include "stats/random.h"

/* Zeroed to begin. */
typedef struct {
    int64_t began_ns;
    unsigned weight;
    sc_random random;
} sc_thinning;

/* At each look. Updates `weight`, and returns what a tick counts until the next look: that, or 0. */
unsigned sc_thinning_look(sc_thinning *thinning, int64_t now_ns);

#endif
