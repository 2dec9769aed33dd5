/* A recording has time, so its running samples can be rare. Their rate halves each time the recording's length doubles,
 * which keeps a line's share at least as well known as in a profile's two seconds.
 *
 * The sampler counts time in looks. It samples all of one look in `weight`, and counts each tick that many times. Those
 * looks are drawn at random, so that no loop keeps time with them. */
#ifndef SC_RECORDER_THINNING_H
#define SC_RECORDER_THINNING_H

#include "stats/random.h"

/* Zeroed to begin. */
typedef struct {
    int64_t began_ns;
    unsigned weight, looks_left;
    sc_random random;
} sc_thinning;

/* At each look. Updates `weight`, and returns whether the time until the next look is sampled. */
bool sc_thinning_look(sc_thinning *thinning, int64_t now_ns);

#endif
