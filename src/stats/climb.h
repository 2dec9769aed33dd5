/* Tells a leak, which keeps climbing, from a level that settles, jumps once or wanders. */
#ifndef SC_STATS_CLIMB_H
#define SC_STATS_CLIMB_H

#include <stddef.h>

/* The rise from one value to the next, if the floor of the series climbs all along at about one pace; otherwise 0. It
 * takes three values, and none may be NaN. */
double sc_climb_of(const double *values, size_t count);

enum { SC_CLIMB_READINGS = 320 };

/* The latest readings of a level. A zeroed struct is empty. */
typedef struct {
    size_t count;
    double at_s[SC_CLIMB_READINGS], levels[SC_CLIMB_READINGS];
} sc_climb;

/* Times must rise. */
void sc_climb_add(sc_climb *climb, double at_s, double level);

/* The rate a second of the steepest steady climb that reaches the latest readings and has gained `least_gain`; 0 if
 * there is none. It takes at least 10 readings. */
double sc_climb_rate(const sc_climb *climb, double least_gain);

#endif
