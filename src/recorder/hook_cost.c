#include "recorder/hook_cost.h"

#include "stats/summary.h"

enum { STEPS_BETWEEN = 60 }; /* after the first batch */

static double median_ns(const sc_hook_cost *cost) {
    sc_arena *arena = sc_arena_new();
    double median = cost->readings ? sc_summary_of(arena, cost->batch_ns, cost->readings).median : 0;
    sc_arena_free(arena);
    return median;
}

void sc_hook_cost_step(sc_hook_cost *cost, const sc_language *language) {
    if (cost->steps_left) {
        cost->steps_left--;
        return;
    }
    cost->is_metering = !cost->is_metering;
    int64_t metered_ns = language->meter(cost->is_metering);
    if (cost->is_metering)
        return;
    cost->batch_ns[cost->readings++] = (double)metered_ns;
    if (cost->readings == SC_HOOK_COST_READINGS) {
        cost->medians_ns += median_ns(cost);
        cost->batches++;
        cost->readings = 0;
    }
    cost->steps_left = cost->batches ? STEPS_BETWEEN : 0;
}

double sc_hook_cost_ns(const sc_hook_cost *cost) {
    return cost->batches ? cost->medians_ns / cost->batches : median_ns(cost);
}
