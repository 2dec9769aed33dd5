#include "evidence/steps/stalls.h"

#include <math.h>

#include "base/clock.h"

/* A stall is this many times the median of its neighbourhood, and long enough not to be the scheduler's doing. */
enum { NEIGHBOURHOOD = 64, STALL_FACTOR = 3, FEWEST_FOR_PERIOD = 3 };
static const double shortest_stall_s = 0.005;

double sc_steps_median_s(const sc_evidence *evidence, size_t first, size_t count, sc_phase phase) {
    sc_arena *arena = sc_arena_new();
    double *values = SC_NEW_ARRAY(arena, double, count);
    for (size_t i = 0; i < count; i++) {
        const sc_step *step = &evidence->lead->steps.items[first + i];
        values[i] = phase == SC_PHASE_COUNT ? sc_step_seconds(step) : sc_seconds(step->record.phase_ns[phase]);
    }
    double median = sc_summary_of(arena, values, count).median;
    sc_arena_free(arena);
    return median;
}

static void find_among(sc_evidence *evidence, size_t first, size_t count) {
    double usual_s = sc_steps_median_s(evidence, first, count, SC_PHASE_COUNT), usual_phase_s[SC_PHASE_COUNT] = {NAN};
    for (size_t i = first; i < first + count; i++) {
        const sc_step *step = &evidence->lead->steps.items[i];
        sc_stall stall = {i, sc_step_seconds(step) - usual_s, SC_PHASE_OTHER};
        if (stall.excess_s < (STALL_FACTOR - 1) * usual_s || stall.excess_s < shortest_stall_s)
            continue;
        for (sc_phase phase = SC_PHASE_COUNT; isnan(usual_phase_s[0]) && phase--;)
            usual_phase_s[phase] = sc_steps_median_s(evidence, first, count, phase);
        double largest_s = 0;
        for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
            double excess_s = sc_seconds(step->record.phase_ns[phase]) - usual_phase_s[phase];
            if (excess_s > largest_s) {
                largest_s = excess_s;
                stall.phase = phase;
            }
        }
        *SC_PUSH(evidence->arena, &evidence->stalls) = stall;
    }
}

/* Of the stalls that are at least half as long as a typical one, most must be the same number of steps apart. */
static double find_period(const sc_evidence *evidence) {
    double total_s = 0, squares = 0;
    SC_EACH (stall, &evidence->stalls) {
        total_s += stall->excess_s;
        squares += stall->excess_s * stall->excess_s;
    }
    sc_doubles gaps = {0};
    const sc_stall *previous = NULL;
    SC_EACH (stall, &evidence->stalls) {
        if (stall->excess_s < 0.5 * squares / total_s)
            continue;
        if (previous)
            *SC_PUSH(evidence->arena, &gaps) = (double)(stall->step - previous->step);
        previous = stall;
    }
    sc_summary gap = sc_summary_of(evidence->arena, gaps.items, gaps.count);
    size_t regular = 0;
    SC_EACH (value, &gaps)
        regular += fabs(*value - gap.median) <= 0.05 * gap.median;
    return regular + 1 >= FEWEST_FOR_PERIOD && 4 * regular >= 3 * gaps.count && gap.median > 1 ? gap.median : 0;
}

void sc_stalls_find(sc_evidence *evidence) {
    for (size_t done = 0, count; done < evidence->measured; done += count) {
        size_t left = evidence->measured - done;
        count = left < 2 * NEIGHBOURHOOD ? left : NEIGHBOURHOOD;
        find_among(evidence, evidence->warmup + done, count);
    }
    evidence->stall_period = find_period(evidence);
}

sc_phase sc_stalls_main_phase(const sc_evidence *evidence) {
    double lost_s[SC_PHASE_COUNT] = {0};
    sc_phase worst = SC_PHASE_OTHER;
    SC_EACH (stall, &evidence->stalls)
        if ((lost_s[stall->phase] += stall->excess_s) > lost_s[worst])
            worst = stall->phase;
    return worst;
}
