#include "evidence/steps/stalls.h"

#include <math.h>

#include "base/clock.h"
#include "capture/stalls.h"

enum { FEWEST_FOR_PERIOD = 3 };

/* Of the stalls that are at least half as long as a typical one, most must be the same number of steps apart. */
static double find_period(sc_arena *arena, const sc_stall *stalls, size_t count) {
    double total_s = 0, squares = 0;
    for (const sc_stall *stall = stalls; count && stall < stalls + count; stall++) {
        total_s += stall->excess_s;
        squares += stall->excess_s * stall->excess_s;
    }
    sc_doubles gaps = {0};
    const sc_stall *previous = NULL;
    for (const sc_stall *stall = stalls; count && stall < stalls + count; stall++) {
        if (stall->excess_s < 0.5 * squares / total_s)
            continue;
        if (previous)
            *SC_PUSH(arena, &gaps) = (double)(stall->step - previous->step);
        previous = stall;
    }
    sc_summary gap = sc_summary_of(arena, gaps.items, gaps.count);
    size_t regular = 0;
    SC_EACH (value, &gaps)
        regular += fabs(*value - gap.median) <= 0.05 * gap.median;
    return regular + 1 >= FEWEST_FOR_PERIOD && 4 * regular >= 3 * gaps.count && gap.median > 1 ? gap.median : 0;
}

/* A history keeps every stall until its table is full, and from then on only the first few in an unbroken row. */
static double folded_period(sc_arena *arena, const sc_history *history) {
    size_t count = history->stall_total > history->stall_count && history->stall_count > SC_HISTORY_FIRST_STALLS
                       ? SC_HISTORY_FIRST_STALLS
                       : history->stall_count;
    sc_stall *stalls = SC_NEW_ARRAY(arena, sc_stall, count);
    for (size_t i = 0; i < count; i++)
        stalls[i] =
            (sc_stall){(size_t)fmin(fmax(history->stalls[i].step, 0), 0x1p53), history->stalls[i].excess_ns * 1e-9};
    return find_period(arena, stalls, count);
}

/* In blocks, as a history does it. The last block reaches back for its neighbours. */
void sc_stalls_find(sc_evidence *evidence) {
    const sc_process *lead = evidence->lead;
    for (size_t done = 0, end; done < evidence->measured; done = end) {
        end = done + SC_STALL_NEIGHBOURS < evidence->measured ? done + SC_STALL_NEIGHBOURS : evidence->measured;
        size_t first = end > SC_STALL_NEIGHBOURS ? end - SC_STALL_NEIGHBOURS : 0;
        const sc_step_record *steps[SC_STALL_NEIGHBOURS];
        for (size_t i = first; i < end; i++)
            steps[i - first] = &lead->steps.items[evidence->warmup + i].record;
        sc_found_stall found[SC_STALL_NEIGHBOURS];
        for (size_t i = 0, count = sc_stalls_among(steps, end - first, done - first, found); i < count; i++)
            *SC_PUSH(evidence->arena, &evidence->stalls) =
                (sc_stall){evidence->warmup + first + found[i].index, sc_seconds(found[i].excess_ns), found[i].phase};
    }
    evidence->stall_period = lead->folded_steps
                                 ? folded_period(evidence->arena, lead->history)
                                 : find_period(evidence->arena, evidence->stalls.items, evidence->stalls.count);
}

sc_stall_pattern sc_stalls_pattern(const sc_evidence *evidence) {
    const sc_history *history = evidence->lead->history;
    double lost_s[SC_PHASE_COUNT] = {0}, count[SC_PHASE_COUNT] = {0}, seconds = evidence->seconds;
    if (evidence->lead->folded_steps) {
        seconds = fmax(sc_history_measured(history).total_ns, 1) * 1e-9;
        for (const sc_past_stall *cause = history->causes; cause < history->causes + history->cause_count; cause++) {
            lost_s[cause->phase % SC_PHASE_COUNT] += cause->excess_ns * 1e-9;
            count[cause->phase % SC_PHASE_COUNT] += cause->count;
        }
    } else {
        SC_EACH (stall, &evidence->stalls) {
            lost_s[stall->phase] += stall->excess_s;
            count[stall->phase]++;
        }
    }
    sc_phase worst = SC_PHASE_OTHER;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        worst = lost_s[phase] > lost_s[worst] ? phase : worst;
    return (sc_stall_pattern){worst, lost_s[worst] / seconds, lost_s[worst] / count[worst], evidence->stall_period};
}
