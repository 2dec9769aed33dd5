#include "trace/changes.h"

#include <math.h>
#include <string.h>

static bool differs(const double pair[2], double tolerance) {
    return fabs(pair[1] - pair[0]) > tolerance * fmax(pair[0], pair[1]);
}

static bool time_differs(const sc_trace_change *change) {
    return differs(change->us, 0.05);
}

const char *sc_trace_change_name(const sc_trace_change *change) {
    if (!change->count[0] || !change->count[1])
        return change->count[1] ? "added" : "removed";
    if (time_differs(change))
        return change->us[1] > change->us[0] ? "more time" : "less time";
    return change->count[1] > change->count[0] ? "more calls" : "fewer calls";
}

static double weight_of(const sc_trace_job *job, const sc_trace *trace, bool is_per_step) {
    return 1 / ((double)job->ranks.count * (is_per_step ? (double)trace->whole_steps : 1));
}

static int by_difference(const void *left, const void *right) {
    const sc_trace_change *a = left, *b = right;
    double of_a = fabs(a->us[1] - a->us[0]), of_b = fabs(b->us[1] - b->us[0]);
    return of_a != of_b ? SC_ORDER(of_b, of_a) : strcmp(a->name, b->name);
}

static sc_trace_change_list changes_of(sc_arena *arena, const sc_trace_job *const jobs[2], bool is_per_step,
                                       bool of_kernels) {
    sc_trace_names names = {.arena = arena};
    sc_trace_change_list all = {0}, changed = {0}; /* `all` is by a name's id */
    for (int side = 0; side < 2; side++) {
        SC_EACH (trace, &jobs[side]->ranks) {
            double weight = weight_of(jobs[side], trace, is_per_step);
            SC_EACH (total, of_kernels ? &trace->kernels : &trace->operators) {
                uint32_t id = sc_trace_names_add(&names, total->name, strlen(total->name));
                while (all.count <= id)
                    *SC_PUSH(arena, &all) = (sc_trace_change){0};
                all.items[id].name = total->name;
                all.items[id].count[side] += weight * (double)total->count;
                all.items[id].us[side] += weight * (of_kernels ? total->total_us : total->self_us);
            }
        }
    }
    SC_EACH (change, &all)
        if (differs(change->count, 1e-9) || time_differs(change))
            *SC_PUSH(arena, &changed) = *change;
    SC_SORT(&changed, by_difference);
    return changed;
}

sc_trace_changes sc_trace_changes_between(sc_arena *arena, const sc_trace_job *baseline,
                                          const sc_trace_job *candidate) {
    const sc_trace_job *const jobs[] = {baseline, candidate};
    sc_trace_changes changes = {.is_per_step = true};
    for (int side = 0; side < 2; side++)
        SC_EACH (trace, &jobs[side]->ranks)
            changes.is_per_step &= trace->whole_steps > 0;
    for (int side = 0; side < 2; side++) {
        SC_EACH (trace, &jobs[side]->ranks) {
            double weight = weight_of(jobs[side], trace, changes.is_per_step);
            changes.window_us[side] += weight * trace->window_us;
            changes.busy_us[side] += weight * trace->usage.busy_us;
        }
    }
    changes.kernels = changes_of(arena, jobs, changes.is_per_step, true);
    changes.operators = changes_of(arena, jobs, changes.is_per_step, false);
    return changes;
}
