#include "evidence/steps/cycles.h"

#include <math.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "capture/recurrence.h"
#include "evidence/steps/stalls.h"

static const double LARGE_STALL_SHARE = 0.05, LARGE_STALL_S = 0.1;

typedef struct {
    sc_arena *arena;
    const sc_evidence *evidence;
    bool saw_all; /* the script ended by itself, so there is nothing more to come */
    sc_cycles found;
} search;

/* The first name for a period stands, since two things that happen together are told apart by nothing here. */
static void add_regular(search *s, const char *name, double steps, bool is_costly) {
    if (!(steps > 1) || (!is_costly && (s->saw_all || steps <= (double)s->evidence->measured)))
        return;
    SC_EACH (known, &s->found)
        if (known->steps == steps) {
            known->is_costly |= is_costly;
            return;
        }
    const char *what = sc_format(s->arena, "%s every %s steps", name, sc_say_number(s->arena, steps));
    *SC_PUSH(s->arena, &s->found) = (sc_cycle){what, steps, true, is_costly};
}

static void add_recurrences(search *s) {
    const sc_evidence *evidence = s->evidence;
    sc_recurrences seen = {0};
    for (size_t i = 0; i < evidence->warmup + evidence->measured; i++)
        sc_recurrences_add(&seen, &evidence->lead->steps.items[i].record, (int64_t)i + 1);
    for (const sc_recurrence *one = seen.of; one < seen.of + SC_RECURRING_PHASES; one++) {
        const char *name = one->phase == SC_PHASE_EVALUATION   ? "the evaluation"
                           : one->phase == SC_PHASE_CHECKPOINT ? "the checkpoint"
                                                               : "the gathering of data";
        if (sc_recurrence_is_costly(one, 1e6 * evidence->step_ms.median))
            add_regular(s, name, (double)one->period, true);
        if (one->step <= (int64_t)evidence->warmup && !s->saw_all && evidence->run.settings.look_ahead_s > 0 &&
            sc_recurrence_is_awaited(one, 1e9 * evidence->seconds))
            *SC_PUSH(s->arena, &s->found) = (sc_cycle){sc_format(s->arena, "%s that took %s before them", name,
                                                                 sc_say_seconds(s->arena, sc_seconds(one->cost_ns))),
                                                       INFINITY};
    }
}

/* What a loop does after its Nth step falls into that step or one of the next two, by where it counts from. */
static bool stalls_every(const sc_evidence *evidence, int64_t period) {
    double excess_s = 0;
    SC_EACH (stall, &evidence->stalls)
        excess_s += period > 0 && ((int64_t)stall->step + 1) % period <= 2 ? stall->excess_s : 0;
    return excess_s >= SC_COSTLY_SHARE * evidence->seconds;
}

static void add_settings(search *s) {
    SC_EACH (fact, &s->evidence->lead->facts.periods) {
        const char *name =
            fact->noted.file ? sc_format(s->arena, "what %s:%d does", sc_path_name(fact->noted.file), fact->noted.line)
                             : fact->what;
        add_regular(s, name, (double)fact->steps, stalls_every(s->evidence, fact->steps));
    }
}

/* Nothing says when it would come again, so only all of this window gives it its due. */
static void add_large_stall(search *s) {
    const sc_evidence *evidence = s->evidence;
    SC_EACH (stall, &evidence->stalls) {
        if (stall->excess_s < fmax(LARGE_STALL_S, LARGE_STALL_SHARE * evidence->seconds))
            continue;
        const char *what = sc_format(s->arena, "a stall of %s at step %s", sc_say_seconds(s->arena, stall->excess_s),
                                     sc_say_number(s->arena, (double)stall->step + 1));
        *SC_PUSH(s->arena, &s->found) = (sc_cycle){what, (double)evidence->measured, false, true};
        return;
    }
}

static void add_unfinished_step(search *s) {
    const sc_evidence *evidence = s->evidence;
    const sc_manifest *run = &evidence->run;
    if (!run->outcome.look_ahead_was_cut || run->outcome.end_reason != SC_END_WINDOW_COMPLETE)
        return;
    double open_s = run->outcome.wall_s - sc_seconds(evidence->window_end_ns - run->launched_ns);
    const char *what = sc_format(s->arena, "the next step, still running after %s", sc_say_seconds(s->arena, open_s));
    *SC_PUSH(s->arena, &s->found) = (sc_cycle){what, (double)evidence->measured + 1, false, true};
}

static int by_steps(const void *a, const void *b) {
    return SC_ORDER(((const sc_cycle *)a)->steps, ((const sc_cycle *)b)->steps);
}

sc_cycles sc_cycles_find(sc_arena *arena, const sc_evidence *evidence) {
    search s = {arena, evidence, evidence->run.outcome.end_reason == SC_END_PROCESS_EXIT};
    if (!evidence->measured)
        return s.found;
    add_recurrences(&s);
    add_settings(&s);
    sc_stall_pattern stalls = sc_stalls_pattern(evidence);
    add_regular(&s, "the stall", round(stalls.period), stalls.share >= SC_COSTLY_SHARE);
    add_regular(&s, "the stall that an earlier run had", (double)evidence->run.settings.earlier_period, true);
    if (!sc_cycles_longest_costly(&s.found))
        add_large_stall(&s);
    add_unfinished_step(&s);
    SC_SORT(&s.found, by_steps);
    return s.found;
}

int64_t sc_cycles_longest_costly(const sc_cycles *cycles) {
    double longest = 0;
    SC_EACH (cycle, cycles)
        longest = cycle->is_regular && cycle->is_costly ? fmax(longest, cycle->steps) : longest;
    return (int64_t)fmin(longest, 0x1p53);
}
