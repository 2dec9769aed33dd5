#include "stats/interval.h"

#include <math.h>

#include "stats/student.h"

static const double ALPHA = 0.05, INTERIM_ALPHA = 0.003;

/* What the interim looks leave. Neighbouring looks mostly miss together, so they cost far less than their sum; the
 * levels come from simulation, and tests/stats/test_interval.c checks each. */
static double last_alpha(size_t count) {
    return count <= SC_INTERVAL_FIRST_LOOK ? ALPHA
           : count <= 10                   ? 0.04
           : count <= 20                   ? 0.035
           : count <= 40                   ? 0.028
                                           : 0.024;
}

sc_interval sc_interval_of_mean(const double *values, size_t count, sc_look look) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    double mean = count ? sum / (double)count : NAN;
    if (count < 2)
        return (sc_interval){mean, NAN, NAN};
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    double alpha = look == SC_LOOK_ONLY ? ALPHA : look == SC_LOOK_INTERIM ? INTERIM_ALPHA : last_alpha(count);
    double reach = sc_student_critical(count - 1, alpha) * sqrt(squares / (double)(count - 1) / (double)count);
    return (sc_interval){mean, mean - reach, mean + reach};
}
