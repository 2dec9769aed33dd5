#include "stats/summary.h"

#include <math.h>

static int ascending(const void *a, const void *b) {
    return SC_ORDER(*(const double *)a, *(const double *)b);
}

static double quantile(const double *sorted, size_t count, double q) {
    double position = q * (double)(count - 1);
    size_t below = (size_t)position;
    double part = position - (double)below;
    return part > 0 ? sorted[below] + part * (sorted[below + 1] - sorted[below]) : sorted[below];
}

sc_summary sc_summary_of(sc_arena *arena, const double *values, size_t count) {
    double *sorted = SC_NEW_ARRAY(arena, double, count), sum = 0, squares = 0;
    size_t n = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            sum += sorted[n++] = values[i];
    if (!n)
        return (sc_summary){0, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    qsort(sorted, n, sizeof *sorted, ascending);
    double mean = sum / (double)n;
    for (size_t i = 0; i < n; i++)
        squares += (sorted[i] - mean) * (sorted[i] - mean);
    return (sc_summary){
        .n = n,
        .mean = mean,
        .std = n > 1 ? sqrt(squares / (double)(n - 1)) : 0,
        .min = sorted[0],
        .p10 = quantile(sorted, n, 0.10),
        .p25 = quantile(sorted, n, 0.25),
        .median = quantile(sorted, n, 0.50),
        .p75 = quantile(sorted, n, 0.75),
        .p90 = quantile(sorted, n, 0.90),
        .max = sorted[n - 1],
    };
}

void sc_summary_add_json(sc_json to, const char *key, const sc_summary *summary) {
    sc_json json = sc_json_add_object(to, key);
    sc_json_add_int(json, "n", (int64_t)summary->n);
    if (!summary->n)
        return;
    sc_json_add_number(json, "median", summary->median);
    sc_json_add_number(json, "mean", summary->mean);
    sc_json_add_number(json, "std", summary->std);
    sc_json_add_number(json, "cv", summary->std / summary->mean);
    sc_json_add_number(json, "min", summary->min);
    sc_json_add_number(json, "p10", summary->p10);
    sc_json_add_number(json, "p25", summary->p25);
    sc_json_add_number(json, "p75", summary->p75);
    sc_json_add_number(json, "p90", summary->p90);
    sc_json_add_number(json, "max", summary->max);
    sc_json_add_number(json, "iqr", summary->p75 - summary->p25);
}
