/* The series is cut into equal pieces, and only each piece's lowest value is looked at: a large batch or a validation
 * pass raises a few values, and a leak raises them all. */
#include "stats/climb.h"

#include <math.h>
#include <string.h>

enum { FEWEST_PIECES = 3, MOST_PIECES = 4, FEWEST_READINGS = 10 };
static const double slowest_to_fastest = 0.4;

double sc_climb_of(const double *values, size_t count) {
    if (count < FEWEST_PIECES)
        return 0;
    size_t pieces = count < 2 * MOST_PIECES ? FEWEST_PIECES : MOST_PIECES, length = count / pieces;
    const double *at = values + count % pieces; /* the earliest are the ones to spare */
    double slowest = INFINITY, fastest = 0, total = 0, before = 0;
    for (size_t piece = 0; piece < pieces; piece++) {
        double lowest = INFINITY;
        for (size_t i = 0; i < length; i++, at++) {
            if (!isfinite(*at))
                return 0;
            lowest = fmin(lowest, *at);
        }
        if (piece) {
            slowest = fmin(slowest, lowest - before);
            fastest = fmax(fastest, lowest - before);
            total += lowest - before;
        }
        before = lowest;
    }
    return slowest > 0 && slowest >= slowest_to_fastest * fastest ? total / (double)((pieces - 1) * length) : 0;
}

void sc_climb_add(sc_climb *climb, double at_s, double level) {
    if (climb->count == SC_CLIMB_READINGS) {
        climb->count--;
        memmove(climb->at_s, climb->at_s + 1, climb->count * sizeof(double));
        memmove(climb->levels, climb->levels + 1, climb->count * sizeof(double));
    }
    climb->at_s[climb->count] = at_s;
    climb->levels[climb->count++] = level;
}

/* Over the latest 10, 20, 40... readings. */
double sc_climb_rate(const sc_climb *climb, double least_gain) {
    double rate = 0;
    for (size_t count = FEWEST_READINGS; count <= climb->count; count *= 2) {
        size_t first = climb->count - count, between_floors = count / MOST_PIECES * (MOST_PIECES - 1);
        double each = sc_climb_of(climb->levels + first, count);
        double seconds = climb->at_s[climb->count - 1] - climb->at_s[first];
        if (each * (double)between_floors >= least_gain && seconds > 0)
            rate = fmax(rate, each * (double)(count - 1) / seconds);
    }
    return rate;
}
