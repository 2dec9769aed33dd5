#include "compare/protocol.h"

#include <math.h>

#include "base/text.h"
#include "capture/control.h"

/* Short enough that both arms meet the same neighbours; long enough that refilling caches is a small part of a turn. */
static const double CPU_SLICE_S = 0.03, DEVICE_SLICE_S = 0.25;

/* A machine's speed changes within tens of milliseconds, so a pair's noise falls with its number of turns. */
static const double TURNS_WANTED = 40, SHORTEST_CPU_SLICE_S = 0.01;

/* A turn starts with an empty queue, so the device stands idle for host work that it would otherwise hide. */
static const double REFILLS_IN_A_SLICE = 100, LONGEST_DEVICE_SLICE_S = 20;

/* A wait that is under way when a turn ends finishes for free. So a long slice is many waits long. */
static const double WAITING_SHARE = 0.05, WAITS_IN_A_LONG_SLICE = 50, SHORTEST_LONG_SLICE_S = 0.5;

enum { MOST_PERIODS_ADDED = 20 };
static const double MOST_MISCOUNT = 0.05;

/* Processes differ more than one process's steps do, so many short pairs say more than a few long ones. A budget holds
 * about as many windows as its interval allows pairs, for both arms. */
static const double WINDOWS_IN_BUDGET = 120, SHORTEST_WINDOW_S = 0.25, NOTABLE_STRAY_SHARE = 0.02;
enum { FEWEST_STEPS = 20 };

static const double ABOUT_ONE_CORE = 1.25;

static const double MEMORY_MARGIN = 1.2, DEVICE_CONTEXT_BYTES = 1 << 30;

const char *const sc_protocol_names[] = {"auto", "lockstep", "long-slices", "whole-runs", NULL};

bool sc_protocol_must_allow_for_waits(const sc_arm_run *run) {
    return run->waiting_share > WAITING_SHARE;
}

static const char *why_not_held(sc_arena *arena, const sc_scout *scouts) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        const sc_arm_run *run = scouts[arm].run;
        if (run->ranks > 1)
            return sc_format(arena, "the %s has %zu ranks, which cannot be held at a step", sc_arm_names[arm],
                             run->ranks);
        if (run->source != SC_SOURCE_HOOK)
            return sc_format(arena, "the %s's steps are seen only in its log", sc_arm_names[arm]);
    }
    return NULL;
}

static const char *why_no_room(sc_arena *arena, const sc_scout *scouts, double host_free_bytes) {
    double host_bytes = scouts[SC_BASELINE].run->host_peak_bytes + scouts[SC_CANDIDATE].run->host_peak_bytes;
    if (host_bytes * MEMORY_MARGIN > host_free_bytes)
        return sc_format(arena, "both sides together need %s of memory, and %s is free",
                         sc_say_bytes(arena, host_bytes), sc_say_bytes(arena, host_free_bytes));
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        const sc_scout *other = &scouts[!arm];
        double needed = fmax(scouts[arm].device_reserved_bytes, scouts[arm].run->device_peak_bytes);
        if (needed > 0 && other->device_reserved_bytes > 0 &&
            needed * MEMORY_MARGIN + DEVICE_CONTEXT_BYTES > other->device_free_bytes)
            return sc_format(arena, "the %s needs %s of GPU memory, and the %s leaves %s free", sc_arm_names[arm],
                             sc_say_bytes(arena, needed), sc_arm_names[!arm],
                             sc_say_bytes(arena, other->device_free_bytes));
    }
    return NULL;
}

static const char *why_not_short_turns(sc_arena *arena, const sc_scout *scouts) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        double share = scouts[arm].run->waiting_share;
        if (isnan(share))
            return sc_format(arena, "it is not known how long the %s is blocked", sc_arm_names[arm]);
        if (sc_protocol_must_allow_for_waits(scouts[arm].run))
            return sc_format(arena,
                             "the %s spends %s of its time blocked (on I/O, a sleep or a lock), which short turns hide",
                             sc_arm_names[arm], sc_say_share(arena, share));
    }
    return NULL;
}

static sc_plan choose_protocol(sc_arena *arena, const sc_scout *scouts, sc_protocol wanted, double host_free_bytes) {
    const char *reason = why_not_held(arena, scouts);
    if (reason)
        return (sc_plan){SC_PROTOCOL_WHOLE_RUNS, reason};
    if (wanted != SC_PROTOCOL_AUTO)
        return (sc_plan){wanted, "it was asked for"};
    if ((reason = why_no_room(arena, scouts, host_free_bytes)))
        return (sc_plan){SC_PROTOCOL_WHOLE_RUNS, reason};
    if ((reason = why_not_short_turns(arena, scouts)))
        return (sc_plan){SC_PROTOCOL_LONG_SLICES, reason};
    return (sc_plan){SC_PROTOCOL_LOCKSTEP, "both sides fit in memory together, and neither is often blocked"};
}

static bool counts_all_fairly(const sc_doubles *periods, double work) {
    SC_EACH (period, periods)
        if (fabs(round(work / *period) * *period / work - 1) > MOST_MISCOUNT)
            return false;
    return true;
}

/* A window that ends part of the way through a period would miscount the stalls, and alike in every pair. `work` may
 * grow to hold those that are no longer than `reach`, and never passes `most_work`. */
static double whole_periods(sc_arena *arena, const sc_scout *scouts, const double *step_work, double work, double reach,
                            double most_work) {
    sc_doubles periods = {0};
    double longest = 0;
    reach = fmin(fmax(work, reach), most_work);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        SC_EACH (cycle, &scouts[arm].run->cycles) {
            double length = cycle->steps * step_work[arm];
            if (!cycle->is_costly || length > reach)
                continue;
            work = fmax(work, length);
            if (cycle->is_regular)
                longest = fmax(longest, *SC_PUSH(arena, &periods) = length);
        }
    }
    if (!periods.count)
        return fmin(work, most_work);
    double fewest = fmin(ceil(work / longest), floor(most_work / longest));
    for (int more = 0; (fewest + more) * longest <= reach && more < MOST_PERIODS_ADDED; more++)
        if (counts_all_fairly(&periods, (fewest + more) * longest))
            return (fewest + more) * longest;
    return fewest * longest;
}

/* For whole runs too, since a window starts as a turn does. */
static double seconds_to_fill_queue(const sc_scout *scouts) {
    return fmin(LONGEST_DEVICE_SLICE_S,
                REFILLS_IN_A_SLICE * fmax(scouts[SC_BASELINE].run->refill_s, scouts[SC_CANDIDATE].run->refill_s));
}

static double slice_seconds(const sc_scout *scouts, sc_protocol protocol, double window_s) {
    const sc_arm_run *baseline = scouts[SC_BASELINE].run, *candidate = scouts[SC_CANDIDATE].run;
    if (protocol == SC_PROTOCOL_LOCKSTEP)
        return baseline->on_accelerator || candidate->on_accelerator
                   ? DEVICE_SLICE_S
                   : fmin(CPU_SLICE_S, fmax(SHORTEST_CPU_SLICE_S, window_s / TURNS_WANTED));
    return fmax(SHORTEST_LONG_SLICE_S,
                WAITS_IN_A_LONG_SLICE * fmax(baseline->longest_wait_s, candidate->longest_wait_s));
}

/* Cores differ in speed for seconds at a time, above all in a virtual machine, and an arm stays on the one that it
 * has. With more threads at work, one that was moved would land beside another. */
static bool keeps_to_one_core(const sc_arm_run *run) {
    return !run->on_accelerator && run->busy_cores < ABOUT_ONE_CORE;
}

sc_window sc_window_for_budget(const sc_scout scouts[SC_ARMS], sc_window window, double start_s, double budget_s) {
    double seconds = fmax(fmax(SHORTEST_WINDOW_S, budget_s / WINDOWS_IN_BUDGET), start_s / 2), step_s = 0;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        sc_arm_stretch all = sc_arm_run_stretch(scouts[arm].run, false, INFINITY);
        if (scouts[arm].run->stray_share >= NOTABLE_STRAY_SHARE)
            seconds = fmax(seconds, all.seconds);
        step_s += all.seconds / all.work / SC_ARMS;
    }
    window.steps = (int64_t)fmin((double)window.steps, fmax(FEWEST_STEPS, 2 * seconds / step_s));
    window.seconds = fmin(window.seconds, seconds);
    return window;
}

sc_plan sc_plan_choose(sc_arena *arena, const sc_scout scouts[SC_ARMS], sc_window window, sc_protocol wanted,
                       double host_free_bytes) {
    sc_plan plan = choose_protocol(arena, scouts, wanted, host_free_bytes);
    plan.share_device = scouts[SC_BASELINE].run->on_accelerator && scouts[SC_CANDIDATE].run->on_accelerator;
    plan.share_core = keeps_to_one_core(scouts[SC_BASELINE].run) && keeps_to_one_core(scouts[SC_CANDIDATE].run);
    plan.by_samples =
        sc_arm_run_counts_samples(scouts[SC_BASELINE].run) && sc_arm_run_counts_samples(scouts[SC_CANDIDATE].run);

    double step_work[SC_ARMS], seconds_per_work = 0, most_work = INFINITY;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        sc_arm_stretch all = sc_arm_run_stretch(scouts[arm].run, plan.by_samples, INFINITY);
        plan.work_per_sample[arm] = sc_arm_run_work_per_sample(scouts[arm].run);
        step_work[arm] = all.work / (double)all.steps;
        seconds_per_work += all.seconds / all.work / SC_ARMS;
        if (scouts[arm].run->ended_early)
            most_work = fmin(most_work, all.work);
    }
    double filled_s = seconds_to_fill_queue(scouts);
    double step = fmax(step_work[SC_BASELINE], step_work[SC_CANDIDATE]);
    double steps = fmax(fmax(1, (double)window.steps), ceil(fmax(window.seconds, filled_s) / seconds_per_work / step));
    double reach = SC_LOOK_AHEAD_OVERRUN * window.look_ahead_s / seconds_per_work;
    plan.work = ceil(whole_periods(arena, scouts, step_work, steps * step, reach, most_work));

    double window_s = plan.work * seconds_per_work;
    double turns = floor(window_s / fmax(filled_s, slice_seconds(scouts, plan.protocol, window_s)));
    plan.slice = ceil(fmin(plan.work, step * ceil(plan.work / step / fmax(1, turns))));
    return plan;
}
