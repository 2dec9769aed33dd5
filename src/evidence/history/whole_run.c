#include "evidence/history/whole_run.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/owners.h"
#include "evidence/stacks/samples.h"
#include "evidence/steps/trend.h"

enum { MOST_STARTUP_LINES = 5 };

static double since_launch_s(const sc_evidence *evidence, double at_ns) {
    return (at_ns - (double)evidence->run.launched_ns) * 1e-9;
}

static bool place_of(const sc_evidence *evidence, const sc_process *process, sc_phase phase, uint32_t frame,
                     sc_place *out) {
    return frame < process->frames.count &&
           sc_place_of(evidence, process, sc_stack_charged(process, frame, phase), out);
}

bool sc_whole_run_place(const sc_whole_run *run, sc_phase phase, sc_place *out) {
    return place_of(run->evidence, run->evidence->lead, phase, run->history->longest[phase].blame.frame, out);
}

static const char *cause_of(const sc_evidence *evidence, sc_phase phase, sc_blame blame) {
    static const char *const by_phase[SC_PHASE_COUNT] = {
        [SC_PHASE_DATA] = "loading a batch",
        [SC_PHASE_FORWARD] = "the forward pass",
        [SC_PHASE_BACKWARD] = "the backward pass",
        [SC_PHASE_OPTIMIZER] = "the optimizer",
        [SC_PHASE_COMMUNICATION] = "waiting for other ranks",
        [SC_PHASE_HOST_SYNC] = "waiting for the GPU",
        [SC_PHASE_EVALUATION] = "validation",
        [SC_PHASE_CHECKPOINT] = "saving a checkpoint",
        [SC_PHASE_LOGGING] = "logging",
        [SC_PHASE_GC] = "garbage collection",
        [SC_PHASE_COMPILE] = "compiling",
        [SC_PHASE_OTHER] = "the loop's own code",
    };
    if (blame.call == SC_SPAN_EPOCH_EDGE + 1)
        return "starting an epoch";
    if (blame.call == SC_SPAN_EMPTY_CACHE + 1)
        return "emptying the GPU's cache";
    if ((blame.traits & SC_BLAME_UNSEEN) && !blame.call && evidence->run.settings.sample_stacks)
        return "suspended, or waiting for a CPU";
    if (phase == SC_PHASE_DATA && (blame.traits & SC_BLAME_WAITING))
        return "waiting for a batch";
    return phase == SC_PHASE_OTHER && (blame.traits & SC_BLAME_WAITING) ? "a wait in the loop's own code"
                                                                        : by_phase[phase];
}

static sc_explained_stall explain(const sc_evidence *evidence, const sc_rank *rank, const sc_past_stall *past) {
    sc_phase phase = past->phase < SC_PHASE_COUNT ? past->phase : SC_PHASE_OTHER;
    sc_explained_stall stall = {past->step,
                                NAN,
                                past->count,
                                past->excess_ns * 1e-9,
                                past->longest_ns * 1e-9,
                                rank->rank,
                                phase,
                                cause_of(evidence, phase, past->blame)};
    stall.has_place = place_of(evidence, rank->process, past->phase, past->blame.frame, &stall.place);
    return stall;
}

static bool may_be_waiting_for_a_rank(uint32_t phase) {
    return phase == SC_PHASE_COMMUNICATION || phase == SC_PHASE_BACKWARD || phase == SC_PHASE_HOST_SYNC;
}

/* A rank that stalls holds the others up in their next collective, in the same step or the one after. */
static sc_explained_stall trace_to_rank(const sc_evidence *evidence, const sc_past_stall *own) {
    sc_explained_stall stall = explain(evidence, evidence->ranks.items, own);
    for (size_t i = 1; i < evidence->ranks.count && may_be_waiting_for_a_rank(stall.phase); i++) {
        const sc_history *other = evidence->ranks.items[i].process->history;
        for (const sc_past_stall *at = other->stalls; at < other->stalls + other->stall_count; at++)
            if (fabs(at->step - own->step) <= 1 && at->excess_ns > 0.5 * own->excess_ns &&
                !may_be_waiting_for_a_rank(at->phase))
                stall = explain(evidence, &evidence->ranks.items[i], at);
    }
    stall.step = own->step;
    stall.at_s = since_launch_s(evidence, own->end_ns);
    stall.excess_s = stall.longest_s = own->excess_ns * 1e-9;
    return stall;
}

static void add_cause(sc_arena *arena, sc_explained_stalls *causes, const sc_explained_stall *added) {
    SC_EACH (known, causes) {
        if (known->rank != added->rank || !sc_equal(known->cause, added->cause) ||
            known->has_place != added->has_place ||
            (added->has_place && !sc_place_is_same(&known->place, &added->place)))
            continue;
        sc_explained_stall sum = added->longest_s > known->longest_s ? *added : *known;
        sum.count = known->count + added->count;
        sum.excess_s = known->excess_s + added->excess_s;
        *known = sum;
        return;
    }
    *SC_PUSH(arena, causes) = *added;
}

static int by_step(const void *a, const void *b) {
    return SC_ORDER(((const sc_explained_stall *)a)->step, ((const sc_explained_stall *)b)->step);
}

static int most_costly_first(const void *a, const void *b) {
    return SC_ORDER(((const sc_explained_stall *)b)->excess_s, ((const sc_explained_stall *)a)->excess_s);
}

static void explain_stalls(sc_whole_run *run) {
    const sc_evidence *evidence = run->evidence;
    const sc_history *history = run->history;
    for (size_t i = 0; i < history->stall_count; i++)
        *SC_PUSH(evidence->arena, &run->stalls) = trace_to_rank(evidence, &history->stalls[i]);
    SC_SORT(&run->stalls, by_step);
    bool has_all = history->stall_total <= history->stall_count;
    for (size_t i = 0; has_all && i < run->stalls.count; i++)
        add_cause(evidence->arena, &run->causes, &run->stalls.items[i]);
    for (size_t i = 0; !has_all && i < history->cause_count; i++) {
        sc_explained_stall cause = explain(evidence, evidence->ranks.items, &history->causes[i]);
        cause.at_s = since_launch_s(evidence, history->causes[i].end_ns);
        add_cause(evidence->arena, &run->causes, &cause);
    }
    SC_SORT(&run->causes, most_costly_first);
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        run->stall_s += run->measured.stall_ns[phase] * 1e-9;
}

static int by_share(const void *a, const void *b) {
    return SC_ORDER(((const sc_place *)b)->share, ((const sc_place *)a)->share);
}

static void explain_startup(sc_whole_run *run) {
    const sc_heavy_stacks *stacks = &run->history->startup;
    double seen_s = 0;
    for (size_t i = 0; i < stacks->count; i++)
        seen_s += (stacks->items[i].running_ns + stacks->items[i].waiting_ns) * 1e-9;
    for (size_t i = 0; i < stacks->count; i++) {
        sc_place place, *known = NULL;
        if (!place_of(run->evidence, run->evidence->lead, SC_PHASE_OTHER, stacks->items[i].frame, &place))
            continue;
        place.share = (stacks->items[i].running_ns + stacks->items[i].waiting_ns) * 1e-9 / fmax(seen_s, run->startup_s);
        place.inside = NULL;
        SC_EACH (other, &run->startup)
            known = sc_place_is_same(other, &place) ? other : known;
        if (known)
            known->share += place.share;
        else
            *SC_PUSH(run->evidence->arena, &run->startup) = place;
    }
    SC_SORT(&run->startup, by_share);
    run->startup.count = run->startup.count < MOST_STARTUP_LINES ? run->startup.count : MOST_STARTUP_LINES;
}

static void sum_all(sc_whole_run *run) {
    const sc_history *h = run->history;
    run->measured = sc_history_measured(h);
    run->all = h->warmup;
    run->all.total_ns -= h->first.total_ns;
    run->all.saves -= h->first.saves;
    run->all.evaluations -= h->first.evaluations;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        run->all.phase_ns[phase] -= h->first.phase_ns[phase];
    sc_period_add(&run->all, &run->measured);
    run->startup_s = !h->steps ? run->wall_s : h->first.steps ? since_launch_s(run->evidence, h->first.end_ns) : NAN;
    run->ending_s = h->steps ? fmax(0, run->wall_s - since_launch_s(run->evidence, run->all.end_ns)) : 0;
    sc_period_add(&run->all, &h->tail);
    for (size_t i = 0; i < h->epoch_count; i++)
        *SC_PUSH(run->evidence->arena, &run->epochs) = h->epochs[i];
    sc_epoch open = h->open_epoch;
    open.number++;
    if (h->epoch_count && open.steps > 0)
        *SC_PUSH(run->evidence->arena, &run->epochs) = open;
}

static void sum_memory(sc_whole_run *run) {
    run->first_memory_bytes = run->last_memory_bytes = run->peak_memory_bytes = NAN;
    for (size_t i = 0; i < run->launcher->level_count; i++) {
        const sc_level *level = &run->launcher->levels[i];
        run->peak_memory_bytes = fmax(run->peak_memory_bytes, level->tree_rss_bytes);
        if (level->at_ns < run->history->warmup.end_ns || level->at_ns > run->measured.end_ns)
            continue;
        run->first_memory_bytes = isnan(run->first_memory_bytes) ? level->tree_rss_bytes : run->first_memory_bytes;
        run->last_memory_bytes = level->tree_rss_bytes;
    }
}

sc_whole_run *sc_whole_run_of(sc_evidence *evidence) {
    sc_whole_run *run = SC_NEW(evidence->arena, sc_whole_run);
    run->evidence = evidence;
    run->history = evidence->lead->history;
    run->launcher = sc_evidence_launcher(evidence)->history;
    run->wall_s = isnan(evidence->run.outcome.wall_s)
                      ? since_launch_s(evidence, (double)sc_evidence_latest_ns(evidence, 0))
                      : evidence->run.outcome.wall_s;
    sum_all(run);
    sum_memory(run);
    sc_trend trend = sc_trend_of_history(run->history);
    for (size_t i = 0; i < SC_QUARTERS; i++)
        run->quarters.step_s[i] = trend.parts ? trend.usual_s[i][SC_PHASE_COUNT] : NAN;
    explain_startup(run);
    if (evidence->ranks.count)
        explain_stalls(run);
    run->positions = sc_positions_find(evidence);
    SC_EACH (process, &evidence->processes)
        sc_samples_merge(evidence, *process);
    return run;
}
