/* Statistics of an endless stream of numbers, in bounded memory. A zeroed struct is empty.
 *
 * Quantiles come from a histogram with 32 bins to each power of two, so they are within 1.6% for magnitudes from 2^-32
 * to 2^32. A power of two gets its bins when it is first met: at most 33 KiB in all, and usually about 2. */
#ifndef SC_STATS_RUNNING_H
#define SC_STATS_RUNNING_H

#include <stdint.h>

enum { SC_RUNNING_OCTAVES = 64, SC_RUNNING_BINS = 32 };

typedef struct {
    int64_t count;
    double sum, min, max;
    int64_t *rows[2 * SC_RUNNING_OCTAVES]; /* in the order of their values, negative ones first */
} sc_running;

/* `value` is finite. If memory runs out, it is missing only from the quantiles. */
void sc_running_add(sc_running *running, double value);

/* Both give 0 when there are no values. A quantile is by nearest rank, with `share` from 0 to 1. */
double sc_running_mean(const sc_running *running);
double sc_running_quantile(const sc_running *running, double share);

/* Frees the bins, and leaves it empty. */
void sc_running_clear(sc_running *running);

#endif
