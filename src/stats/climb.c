/* The latest 10, 20, 40... readings are cut into five parts. A climb is steady if each part's lowest reading is well
 * above that of the part before, which neither a single jump nor a sawtooth on a level floor achieves. */
#include "stats/climb.h"

#include <math.h>

enum { PARTS = 5, FEWEST_READINGS = 10 };

void sc_climb_add(sc_climb *climb, double at_s, double level) {
    size_t at = climb->count++ % SC_CLIMB_READINGS;
    climb->readings[at].at_s = at_s;
    climb->readings[at].level = level;
}

static double rate_over(const sc_climb *climb, size_t readings, double least_gain) {
    size_t first = climb->count - readings, each = readings / PARTS;
    double floors[PARTS];
    for (size_t part = 0; part < PARTS; part++) {
        floors[part] = INFINITY;
        for (size_t i = 0; i < each; i++)
            floors[part] = fmin(floors[part], climb->readings[(first + part * each + i) % SC_CLIMB_READINGS].level);
    }
    double gain = floors[PARTS - 1] - floors[0];
    double seconds = climb->readings[(climb->count - each) % SC_CLIMB_READINGS].at_s -
                     climb->readings[first % SC_CLIMB_READINGS].at_s;
    for (size_t part = 1; part < PARTS; part++)
        if (floors[part] - floors[part - 1] < gain / (4 * (PARTS - 1)))
            return 0;
    return gain > 0 && gain >= least_gain && seconds > 0 ? gain / seconds : 0;
}

double sc_climb_rate(const sc_climb *climb, double least_gain) {
    double rate = 0;
    for (size_t readings = FEWEST_READINGS; readings <= climb->count && readings <= SC_CLIMB_READINGS; readings *= 2)
        rate = fmax(rate, rate_over(climb, readings, least_gain));
    return rate;
}
