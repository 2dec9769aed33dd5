/* Descriptive statistics of a list of numbers. */
#ifndef SC_STATS_SUMMARY_H
#define SC_STATS_SUMMARY_H

#include "base/json.h"

/* Quantiles are linear; `std` divides by n - 1. With no values, everything but `n` is NaN. */
typedef struct {
    size_t n;
    double mean, std, min, p10, p25, median, p75, p90, max;
} sc_summary;

/* NaNs are left out. */
sc_summary sc_summary_of(sc_arena *arena, const double *values, size_t count);

void sc_summary_add_json(sc_json to, const char *key, const sc_summary *summary);

#endif
