/* A collective ends on every rank at about the same moment, so the rank that spent the least time in it came last, and
 * what the others spent beyond that is waiting. Only durations are compared: the ranks' clocks need not agree.
 * Collectives are matched by their step and their order in it. */
#include "trace/ranks.h"

#include <math.h>

/* Ranks whose lateness differs by less than this part of it share the blame, each in full. */
static const double near_part = 0.25;

typedef struct {
    const sc_trace_collective *next, *end;
    size_t count; /* from `next` on, in the step being compared */
    double step_us, caused_us;
    size_t steps_last;
} cursor;

/* Moves every rank to a step. True if all launched the same collectives in it. */
static bool line_up(cursor *cursors, size_t ranks, int64_t step) {
    bool same = true;
    for (cursor *c = cursors; c < cursors + ranks; c++) {
        for (c->next += c->count; c->next < c->end && c->next->step < step;)
            c->next++;
        for (c->count = 0; c->next + c->count < c->end && c->next[c->count].step == step;)
            c->count++;
        same = same && c->count == cursors->count;
        for (size_t i = 0; same && i < c->count; i++)
            same = c->next[i].name_hash == cursors->next[i].name_hash;
    }
    return same && cursors->count;
}

static void compare_step(cursor *cursors, size_t ranks, size_t first, sc_trace_waiting *waiting) {
    double step_us = 0;
    for (size_t i = first; i < cursors->count; i++) {
        cursor *last = cursors;
        double sum_us = 0;
        for (cursor *c = cursors; c < cursors + ranks; c++) {
            sum_us += c->next[i].us;
            last = c->next[i].us < last->next[i].us ? c : last;
        }
        double waited_us = (sum_us - (double)ranks * last->next[i].us) / (double)(ranks - 1);
        for (cursor *c = cursors; c < cursors + ranks; c++)
            c->step_us += c->next[i].us <= last->next[i].us + near_part * waited_us ? waited_us : 0;
        step_us += waited_us;
        waiting->collectives++;
    }
    waiting->all_waits_us += step_us;
    double worst_us = 0;
    for (cursor *c = cursors; c < cursors + ranks; c++)
        worst_us = fmax(worst_us, c->step_us);
    for (cursor *c = cursors; c < cursors + ranks; c++) {
        c->caused_us += c->step_us;
        c->steps_last += worst_us > 0 && c->step_us == worst_us;
        c->step_us = 0;
    }
    waiting->steps++;
}

/* Ranks start their profilers at different moments, which the first collective absorbs. So the first step is left out,
 * or where there is only one, its first collective. */
static void compare_steps(cursor *cursors, const sc_trace_job *job, sc_trace_waiting *waiting) {
    const sc_trace *lead = job->ranks.items;
    if (!lead->steps.count && line_up(cursors, job->ranks.count, 0)) {
        compare_step(cursors, job->ranks.count, 1, waiting);
        waiting->compared_us = lead->window_us;
    }
    bool has_one = lead->whole_steps == 1;
    for (size_t i = !has_one; i < lead->whole_steps; i++) {
        const sc_trace_step *step = &lead->steps.items[i];
        if (!line_up(cursors, job->ranks.count, step->number))
            continue;
        compare_step(cursors, job->ranks.count, has_one, waiting);
        waiting->compared_us += (double)(step->end_ns - step->start_ns) / 1e3;
    }
}

sc_trace_waiting sc_trace_waiting_of(sc_arena *arena, const sc_trace_job *job) {
    cursor *cursors = SC_NEW_ARRAY(arena, cursor, job->ranks.count);
    for (size_t i = 0; i < job->ranks.count; i++) {
        const sc_trace *trace = &job->ranks.items[i];
        if (trace->rank < 0 || (i && trace->rank == trace[-1].rank))
            return (sc_trace_waiting){"the files are not each from a different rank"};
        if (!trace->collectives.count)
            return (sc_trace_waiting){"not every file holds collectives"};
        cursors[i] = (cursor){trace->collectives.items, trace->collectives.items + trace->collectives.count};
    }
    sc_trace_waiting waiting = {0};
    compare_steps(cursors, job, &waiting);
    if (!waiting.collectives || waiting.compared_us <= 0)
        return (sc_trace_waiting){"the ranks share no step, after the first, with the same collectives"};
    for (size_t i = 0; i < job->ranks.count; i++) {
        if (cursors[i].caused_us <= waiting.waited_us)
            continue;
        waiting.last = &job->ranks.items[i];
        waiting.waited_us = cursors[i].caused_us;
        waiting.steps_last = cursors[i].steps_last;
    }
    bool *is_late = SC_NEW_ARRAY(arena, bool, job->ranks.count);
    for (size_t i = 0; i < job->ranks.count; i++) {
        is_late[i] = cursors[i].caused_us >= (1 - near_part) * waiting.waited_us;
        waiting.late_ranks += is_late[i];
    }
    waiting.is_late = is_late;
    return waiting;
}
