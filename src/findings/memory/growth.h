/* Tells a leak from a level that settles, jumps once or wanders. */
#ifndef SC_FINDINGS_MEMORY_GROWTH_H
#define SC_FINDINGS_MEMORY_GROWTH_H

#include <stddef.h>

/* The rise from one value to the next, if the floor of the series climbs all along at about one pace; otherwise 0. It
 * takes three values, and none may be NaN. */
double sc_steady_growth(const double *values, size_t count);

#endif
