/* 95% intervals for a mean, which stay 95% when one looks after every value and stops on seeing something.
 *
 * The 5% is divided. Looks on the way share a small part, so each is wide, and decides only a plain case. The last
 * look, which time rather than the values brings about, gets the rest, so it is only a little wider than a plain t
 * interval. The chance that *any* of these intervals misses is at most 5%, so the rule for stopping is free. */
#ifndef SC_STATS_INTERVAL_H
#define SC_STATS_INTERVAL_H

#include <stdbool.h>
#include <stddef.h>

/* The promise holds for looks at this many values, and no others. */
enum { SC_INTERVAL_FIRST_LOOK = 4, SC_INTERVAL_MOST_VALUES = 60 };

typedef enum {
    SC_LOOK_ONLY,    /* the count was fixed beforehand */
    SC_LOOK_INTERIM, /* there could have been more values */
    SC_LOOK_LAST,    /* there could not */
} sc_look;

/* With fewer than two values, `low` and `high` are NaN. With none, so is `point`. */
typedef struct {
    double point, low, high;
} sc_interval;

sc_interval sc_interval_of_mean(const double *values, size_t count, sc_look look);

/* The same for values that may share a bias with the others of their group. A value in group 0 is alone.
 *
 * The spread among the groups, beyond what the spread within them explains, is added. Where it is past doubt, the
 * groups' means are the only evidence, and `groups_differ` is set. Two or three groups cannot show a small bias, so the
 * promise is only near 95% then. */
sc_interval sc_interval_of_groups(const double *values, const size_t *groups, size_t count, sc_look look,
                                  bool *groups_differ);

#endif
