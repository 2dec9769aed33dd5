#include "stats/interval.h"

#include <math.h>

#include "base/arena.h"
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

static double critical(size_t count, sc_look look) {
    double alpha = look == SC_LOOK_ONLY ? ALPHA : look == SC_LOOK_INTERIM ? INTERIM_ALPHA : last_alpha(count);
    return sc_student_critical(count - 1, alpha);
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
    double reach = critical(count, look) * sqrt(squares / (double)(count - 1) / (double)count);
    return (sc_interval){mean, mean - reach, mean + reach};
}

typedef struct {
    double *means;
    size_t count;
    double between, within; /* mean squares */
    double size_squares;
} grouping;

static grouping group(sc_arena *arena, const double *values, const size_t *groups, size_t count, double mean) {
    grouping found = {SC_NEW_ARRAY(arena, double, count)};
    bool *is_taken = SC_NEW_ARRAY(arena, bool, count);
    for (size_t first = 0; first < count; first++) {
        double size = 0, sum = 0, squares = 0;
        for (size_t i = first; i < count && (size || !is_taken[first]); i++) {
            if (i != first && (!groups[i] || groups[i] != groups[first]))
                continue;
            is_taken[i] = true;
            size++;
            sum += values[i] - mean;
            squares += (values[i] - mean) * (values[i] - mean);
        }
        if (!size)
            continue;
        found.means[found.count++] = mean + sum / size;
        found.between += sum * sum / size;
        found.within += fmax(0, squares - sum * sum / size);
        found.size_squares += size * size;
    }
    found.between /= (double)found.count - 1;
    found.within /= (double)(count - found.count);
    return found;
}

sc_interval sc_interval_of_groups(const double *values, const size_t *groups, size_t count, sc_look look,
                                  bool *groups_differ) {
    sc_interval plain = sc_interval_of_mean(values, count, look), wider = plain;
    sc_arena *arena = sc_arena_new();
    grouping found = group(arena, values, groups, count, plain.point);
    *groups_differ = false;
    if (found.count > 1 && found.count < count && found.between > found.within) {
        double n = (double)count, degrees = (double)found.count - 1;
        /* The F test's bound: exact for two groups, and a little high for more. */
        double bound = 1 + (sc_student_critical(count - found.count, INTERIM_ALPHA) - 1) / sqrt(degrees);
        *groups_differ = found.between > bound * bound * found.within;
        double of_a_group = (found.between - found.within) * degrees / (n - found.size_squares / n);
        double variance = of_a_group * found.size_squares / (n * n) + found.within / n;
        double reach = fmax(plain.high - plain.point, critical(count, look) * sqrt(variance));
        wider = *groups_differ ? sc_interval_of_mean(found.means, found.count, look)
                               : (sc_interval){plain.point, plain.point - reach, plain.point + reach};
    }
    sc_arena_free(arena);
    return wider;
}
