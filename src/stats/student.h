/* Student's t distribution, for whole degrees of freedom. */
#ifndef SC_STATS_STUDENT_H
#define SC_STATS_STUDENT_H

#include <stddef.h>

/* The t for which P(|T| > t) is `alpha`. Needs `degrees` of at least 1, and `alpha` between 0 and 1. */
double sc_student_critical(size_t degrees, double alpha);

#endif
