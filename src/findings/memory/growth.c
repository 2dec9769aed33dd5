/* The series is cut into equal pieces, and only each piece's lowest value is looked at: a large batch or a validation
 * pass raises a few values, and a leak raises them all. */
#include "findings/memory/growth.h"

#include <math.h>

enum { FEWEST_PIECES = 3, MOST_PIECES = 4 };
static const double slowest_to_fastest = 0.4;

double sc_steady_growth(const double *values, size_t count) {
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
