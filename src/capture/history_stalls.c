#include "capture/history_stalls.h"

#include <string.h>

#include "capture/stalls.h"

enum {
    WAITING_TICK_NS = 5000000,
    SHORTEST_UNSEEN_NS = 20000000,
};

_Static_assert((int)SC_HISTORY_RECENT == (int)SC_STALL_NEIGHBOURS, "the recent steps are judged together");

static double weight(const sc_stack_time *stack) {
    return stack->running_ns + stack->waiting_ns;
}

static void charge(sc_heavy_stacks *stacks, const sc_sample_record *sample) {
    sc_stack_time *found = NULL, *lightest = stacks->items;
    for (sc_stack_time *at = stacks->items; !found && at < stacks->items + stacks->count; at++) {
        found = at->frame == sample->frame && at->phase == sample->phase ? at : NULL;
        lightest = weight(at) < weight(lightest) ? at : lightest;
    }
    if (!found && stacks->count < SC_HISTORY_STACKS)
        *(found = &stacks->items[stacks->count++]) = (sc_stack_time){0};
    sc_stack_time added = {sample->frame, sample->phase, (double)sample->running_ticks * SC_RUNNING_TICK_NS,
                           (double)sample->waiting_ticks * WAITING_TICK_NS};
    /* The sample's own time is the dice, so that every reading gives the same result. */
    double chance = (double)(((uint64_t)sample->at_ns * 0x9E3779B97F4A7C15u) >> 11) * 0x1p-53;
    sc_stack_time *sum = found ? found : lightest;
    sum->running_ns += added.running_ns;
    sum->waiting_ns += added.waiting_ns;
    if (found || chance * weight(sum) < weight(&added))
        *sum = (sc_stack_time){added.frame, added.phase, sum->running_ns, sum->waiting_ns};
}

void sc_history_add_sample(sc_history *history, const sc_record *record) {
    sc_sample_record sample;
    sc_record_take(record, &sample, sizeof sample);
    if (sample.phase < SC_PHASE_COUNT)
        charge(history->steps ? &history->open_stacks : &history->startup, &sample);
}

void sc_history_add_call(sc_history *history, const sc_record *record) {
    static const unsigned char phases[SC_SPAN_COUNT] = {
        [SC_SPAN_FORWARD] = SC_PHASE_FORWARD,       [SC_SPAN_BACKWARD] = SC_PHASE_BACKWARD,
        [SC_SPAN_OPTIMIZER] = SC_PHASE_OPTIMIZER,   [SC_SPAN_CLOSURE] = SC_PHASE_OTHER,
        [SC_SPAN_SYNC] = SC_PHASE_HOST_SYNC,        [SC_SPAN_COLLECTIVE] = SC_PHASE_COMMUNICATION,
        [SC_SPAN_EVALUATION] = SC_PHASE_EVALUATION, [SC_SPAN_SAVE] = SC_PHASE_CHECKPOINT,
        [SC_SPAN_LOG] = SC_PHASE_LOGGING,           [SC_SPAN_GC] = SC_PHASE_GC,
        [SC_SPAN_FORCED_GC] = SC_PHASE_GC,          [SC_SPAN_EMPTY_CACHE] = SC_PHASE_GC,
        [SC_SPAN_COMPILE] = SC_PHASE_COMPILE,       [SC_SPAN_EPOCH_EDGE] = SC_PHASE_DATA,
    };
    sc_span_record call;
    sc_record_take(record, &call, sizeof call);
    if (call.kind >= SC_SPAN_COUNT || call.duration_ns <= history->open_calls[phases[call.kind]].duration_ns)
        return;
    history->open_calls[phases[call.kind]] = call;
    history->open_call_count++;
}

static sc_blame blame_phase(const sc_history *h, const sc_step_record *step, sc_phase phase) {
    const sc_stack_time *heaviest = NULL;
    double seen_ns = 0, spent_ns = (double)step->phase_ns[phase];
    for (const sc_stack_time *at = h->open_stacks.items; at < h->open_stacks.items + h->open_stacks.count; at++) {
        seen_ns += weight(at);
        if (at->phase == phase && (!heaviest || weight(at) > weight(heaviest)))
            heaviest = at;
    }
    sc_blame blame = {0};
    if (heaviest)
        blame = (sc_blame){heaviest->frame, 0, heaviest->waiting_ns > heaviest->running_ns ? SC_BLAME_WAITING : 0};
    if (spent_ns >= (heaviest ? 1e9 : SHORTEST_UNSEEN_NS) && seen_ns < 0.1 * spent_ns)
        blame.traits = SC_BLAME_UNSEEN;
    const sc_span_record *call = &h->open_calls[phase];
    if (call->duration_ns > 0 && ((double)call->duration_ns >= 0.3 * spent_ns || !heaviest)) {
        blame.call = call->kind + 1;
        /* Samples see further into a dataset or an evaluation than the line that called it. */
        bool is_opaque = phase != SC_PHASE_DATA && phase != SC_PHASE_EVALUATION;
        blame.frame = call->frame && (is_opaque || !heaviest) ? call->frame : blame.frame;
    }
    return blame;
}

static void blame_step(sc_history *h, const sc_step_record *step, sc_blame *blames) {
    memset(blames, 0, SC_PHASE_COUNT * sizeof *blames);
    if (!h->open_stacks.count && !h->open_call_count && step->end_ns - step->start_ns < SHORTEST_UNSEEN_NS)
        return;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double ns = (double)step->phase_ns[phase];
        if (ns > 0)
            blames[phase] = blame_phase(h, step, phase);
        if (ns > h->longest[phase].longest_ns && blames[phase].frame)
            h->longest[phase] =
                (sc_past_stall){(double)step->number, (double)step->end_ns, 1, ns, ns, blames[phase], phase};
    }
    h->open_stacks.count = h->open_call_count = 0;
    memset(h->open_calls, 0, sizeof h->open_calls);
}

/* When a table is full, its lightest entry from `first` on gives way to a heavier one. */
static void keep(sc_past_stall *table, uint32_t *count, size_t capacity, size_t first, const sc_past_stall *stall) {
    if (*count < capacity) {
        table[(*count)++] = *stall;
        return;
    }
    sc_past_stall *lightest = &table[first];
    for (sc_past_stall *at = lightest; at < table + capacity; at++)
        lightest = at->excess_ns < lightest->excess_ns ? at : lightest;
    if (stall->excess_ns > lightest->excess_ns)
        *lightest = *stall;
}

static void add_stall(sc_history *h, const sc_past_stall *stall, int64_t step) {
    h->stall_total++;
    int64_t period = (step - SC_HISTORY_WARMUP_STEPS - 1) / h->period_steps;
    if (period < SC_HISTORY_PERIODS)
        h->periods[period].stall_ns[stall->phase] += stall->excess_ns;
    keep(h->stalls, &h->stall_count, SC_HISTORY_STALLS, SC_HISTORY_FIRST_STALLS, stall);
    for (sc_past_stall *cause = h->causes; cause < h->causes + h->cause_count; cause++) {
        if (cause->phase != stall->phase || memcmp(&cause->blame, &stall->blame, sizeof stall->blame) != 0)
            continue;
        sc_past_stall sum = stall->longest_ns > cause->longest_ns ? *stall : *cause;
        sum.count = cause->count + 1;
        sum.excess_ns = cause->excess_ns + stall->excess_ns;
        *cause = sum;
        return;
    }
    keep(h->causes, &h->cause_count, SC_HISTORY_CAUSES, 0, stall);
}

void sc_history_judge(sc_history *history) {
    int64_t first = history->steps - SC_HISTORY_RECENT + 1;
    first = first > SC_HISTORY_WARMUP_STEPS ? first : SC_HISTORY_WARMUP_STEPS + 1;
    const sc_step_record *steps[SC_HISTORY_RECENT];
    size_t count = 0, judged = history->judged_steps < first ? 0 : (size_t)(history->judged_steps + 1 - first);
    for (int64_t number = first; number <= history->steps; number++)
        steps[count++] = &history->recent[number % SC_HISTORY_RECENT].record;
    sc_found_stall found[SC_HISTORY_RECENT];
    for (size_t i = 0, stalls = sc_stalls_among(steps, count, judged, found); i < stalls; i++) {
        int64_t number = first + (int64_t)found[i].index;
        const sc_recent_step *step = &history->recent[number % SC_HISTORY_RECENT];
        double excess_ns = (double)found[i].excess_ns;
        sc_past_stall stall = {
            (double)number, (double)step->record.end_ns, 1, excess_ns, excess_ns, step->blame[found[i].phase],
            found[i].phase};
        add_stall(history, &stall, number);
    }
    history->judged_steps = history->steps;
}

void sc_history_close_step(sc_history *history, const sc_step_record *step) {
    sc_recent_step *recent = &history->recent[step->number % SC_HISTORY_RECENT];
    recent->record = *step;
    blame_step(history, step, recent->blame);
    if (history->steps - history->judged_steps >= SC_HISTORY_RECENT)
        sc_history_judge(history);
}

void sc_history_close_tail(sc_history *history, const sc_step_record *tail) {
    sc_blame blames[SC_PHASE_COUNT];
    blame_step(history, tail, blames);
}
