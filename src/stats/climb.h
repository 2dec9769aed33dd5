/* Tells a level that keeps climbing from one that jumped once, or that rises and falls. A zeroed struct is empty. */
#ifndef SC_STATS_CLIMB_H
#define SC_STATS_CLIMB_H

#include <stddef.h>

enum { SC_CLIMB_READINGS = 320 };

typedef struct {
    size_t count; /* ever added; the latest are kept */
    struct {
        double at_s, level;
    } readings[SC_CLIMB_READINGS];
} sc_climb;

/* Times must rise. */
void sc_climb_add(sc_climb *climb, double at_s, double level);

/* The rate a second of the steepest steady climb that reaches the latest readings and has gained `least_gain`; 0 if
 * there is none. It takes at least 10 readings. */
double sc_climb_rate(const sc_climb *climb, double least_gain);

#endif
