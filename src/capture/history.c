#include "capture/history.h"

#include <math.h>
#include <string.h>

#include "capture/history_stalls.h"

enum { BUCKET_BITS = 5, BUCKETS_IN_OCTAVE = 1 << BUCKET_BITS };

static bool is_time(int64_t ns) {
    return ns >= 0 && ns < (int64_t)1 << 60; /* sums and differences of a few cannot overflow */
}

bool sc_step_is_sound(const sc_step_record *step) {
    if (!is_time(step->start_ns) || !is_time(step->end_ns) || step->end_ns < step->start_ns || !is_time(step->samples))
        return false;
    int64_t rest_ns = step->end_ns - step->start_ns;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        if (!is_time(step->phase_ns[phase]) || (rest_ns -= step->phase_ns[phase]) < 0)
            return false;
    return rest_ns == 0;
}

void sc_period_add(sc_period *sum, const sc_period *later) {
    if (!later->end_ns)
        return;
    sum->start_ns = sum->end_ns ? sum->start_ns : later->start_ns;
    sum->end_ns = later->end_ns;
    sum->steps += later->steps;
    sum->samples += later->samples;
    sum->total_ns += later->total_ns;
    sum->longest_ns = later->longest_ns > sum->longest_ns ? later->longest_ns : sum->longest_ns;
    sum->saves += later->saves;
    sum->evaluations += later->evaluations;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++) {
        sum->phase_ns[phase] += later->phase_ns[phase];
        sum->stall_ns[phase] += later->stall_ns[phase];
    }
}

sc_period sc_history_measured(const sc_history *history) {
    sc_period sum = {0};
    for (size_t i = 0; i < history->period_count; i++)
        sc_period_add(&sum, &history->periods[i]);
    return sum;
}

static sc_period period_of(const sc_step_record *step) {
    double ns = (double)(step->end_ns - step->start_ns);
    sc_period period = {1, (double)step->samples, (double)step->start_ns, (double)step->end_ns, ns, ns};
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        period.phase_ns[phase] = (double)step->phase_ns[phase];
    period.saves = step->tally[SC_TALLY_SAVES];
    period.evaluations = step->tally[SC_TALLY_EVALUATIONS];
    return period;
}

static size_t bucket_of(uint64_t ns) {
    if (ns < BUCKETS_IN_OCTAVE)
        return ns;
    size_t shift = 63 - __builtin_clzll(ns) - BUCKET_BITS, bucket = shift * BUCKETS_IN_OCTAVE + (ns >> shift);
    return bucket < SC_HISTORY_BUCKETS ? bucket : SC_HISTORY_BUCKETS - 1;
}

static double bucket_start_ns(size_t bucket) {
    int shift = bucket < BUCKETS_IN_OCTAVE ? 0 : (int)(bucket / BUCKETS_IN_OCTAVE) - 1;
    return ldexp((double)bucket - shift * BUCKETS_IN_OCTAVE, shift);
}

double sc_history_quantile_ns(const sc_history *history, double quantile) {
    double left = quantile * sc_history_measured(history).steps;
    for (size_t i = 0; i < SC_HISTORY_BUCKETS; left -= history->buckets[i++])
        if (history->buckets[i] > 0 && left <= history->buckets[i])
            return bucket_start_ns(i) + (bucket_start_ns(i + 1) - bucket_start_ns(i)) * left / history->buckets[i];
    return NAN;
}

static void halve_periods(sc_history *h) {
    for (size_t i = 0; i < SC_HISTORY_PERIODS / 2; i++) {
        sc_period both = h->periods[2 * i];
        sc_period_add(&both, &h->periods[2 * i + 1]);
        h->periods[i] = both;
    }
    memset(h->periods + SC_HISTORY_PERIODS / 2, 0, sizeof h->periods / 2);
    h->period_steps *= 2;
}

static void add_measured(sc_history *h, const sc_step_record *step, const sc_period *own) {
    int64_t index = h->steps - SC_HISTORY_WARMUP_STEPS - 1;
    h->period_steps += !h->period_steps;
    while (index / h->period_steps >= SC_HISTORY_PERIODS)
        halve_periods(h);
    h->period_count = (uint32_t)(index / h->period_steps) + 1;
    sc_period_add(&h->periods[h->period_count - 1], own);
    h->shortest_ns = h->shortest_ns > 0 && h->shortest_ns < own->total_ns ? h->shortest_ns : own->total_ns;
    h->squares_ns2 += own->total_ns * own->total_ns;
    h->buckets[bucket_of((uint64_t)(step->end_ns - step->start_ns))]++;
}

/* The step in which a loader runs out is the first of the next epoch, but holds the last one's validation and saving.
 */
static void add_to_epoch(sc_history *h, const sc_step_record *step, const sc_period *own) {
    sc_epoch *open = &h->open_epoch;
    double aside_ns = own->phase_ns[SC_PHASE_EVALUATION] + own->phase_ns[SC_PHASE_CHECKPOINT];
    open->evaluation_ns += own->phase_ns[SC_PHASE_EVALUATION];
    open->checkpoint_ns += own->phase_ns[SC_PHASE_CHECKPOINT];
    open->total_ns += aside_ns;
    if (step->tally[SC_TALLY_EPOCH_ENDS] && open->steps > 0) {
        enum { HALF = SC_HISTORY_EPOCHS / 2 };
        if (h->epoch_count == SC_HISTORY_EPOCHS) {
            memmove(h->epochs + HALF, h->epochs + HALF + 1, (HALF - 1) * sizeof *open);
            h->epoch_count--;
        }
        open->number++;
        h->epochs[h->epoch_count++] = *open;
        *open = (sc_epoch){.number = open->number};
    }
    open->steps += own->steps;
    open->samples += own->samples;
    open->total_ns += own->total_ns - aside_ns;
}

/* A marker has taken over from the optimizer, and its first step covers all before it. */
static void forget_steps(sc_history *h) {
    memset(h, 0, offsetof(sc_history, startup));
}

static void add_step(sc_history *h, const sc_record *record) {
    sc_step_record step;
    sc_record_take(record, &step, sizeof step);
    if (!sc_step_is_sound(&step) || (step.number != 1 && step.number <= h->steps) || step.number > SC_MOST_STEPS)
        return;
    if (step.number > h->steps + 1) {
        sc_history_judge(h);
        h->judged_steps = step.number - 1;
    }
    if (step.number == 1 && h->steps)
        forget_steps(h);
    h->steps = step.number;
    sc_period own = period_of(&step);
    if (step.number == 1)
        h->first = own;
    if (step.number <= SC_HISTORY_WARMUP_STEPS)
        sc_period_add(&h->warmup, &own);
    else
        add_measured(h, &step, &own);
    if (step.number > 1) /* the first holds the start-up */
        add_to_epoch(h, &step, &own);
    else
        h->open_epoch = (sc_epoch){.steps = 1, .samples = own.samples};
    sc_history_close_step(h, &step);
}

static void add_tail(sc_history *h, const sc_record *record) {
    sc_step_record tail;
    sc_record_take(record, &tail, sizeof tail);
    if (!sc_step_is_sound(&tail))
        return;
    h->tail = period_of(&tail);
    h->tail.steps = h->tail.samples = 0;
    add_to_epoch(h, &tail, &h->tail);
    sc_history_close_tail(h, &tail);
}

static void add_level(sc_history *h, const sc_record *record) {
    sc_resources_record reading;
    sc_record_take(record, &reading, sizeof reading);
    h->level_readings += !h->level_readings;
    if (!h->level_count || h->levels[h->level_count - 1].readings >= (double)h->level_readings) {
        if (h->level_count == SC_HISTORY_LEVELS) {
            for (size_t i = 0; i < SC_HISTORY_LEVELS / 2; i++) {
                sc_level a = h->levels[2 * i], b = h->levels[2 * i + 1];
                h->levels[i] = (sc_level){b.at_ns, a.readings + b.readings, fmax(a.tree_rss_bytes, b.tree_rss_bytes),
                                          fmax(a.device_bytes, b.device_bytes)};
            }
            h->level_count /= 2;
            h->level_readings *= 2;
        }
        h->levels[h->level_count++] = (sc_level){0};
    }
    sc_level *level = &h->levels[h->level_count - 1];
    level->at_ns = (double)reading.at_ns;
    level->readings++;
    level->tree_rss_bytes = fmax(level->tree_rss_bytes, (double)reading.tree_rss_bytes);
}

static void add_device(sc_history *h, const sc_record *record) {
    sc_device_record reading;
    sc_record_take(record, &reading, sizeof reading);
    sc_level *level = &h->levels[h->level_count ? h->level_count - 1 : 0];
    level->device_bytes = fmax(level->device_bytes, (double)reading.used_bytes);
}

void sc_history_add(sc_history *history, const sc_record *record) {
    if (record->type == SC_RECORD_STEP)
        add_step(history, record);
    else if (record->type == SC_RECORD_SAMPLE)
        sc_history_add_sample(history, record);
    else if (record->type == SC_RECORD_SPAN)
        sc_history_add_call(history, record);
    else if (record->type == SC_RECORD_LOSS && history->loss_count < SC_HISTORY_LOSSES)
        sc_record_take(record, &history->first_losses[history->loss_count++], sizeof(sc_loss_record));
    else if (record->type == SC_RECORD_TAIL)
        add_tail(history, record);
    else if (record->type == SC_RECORD_RESOURCES)
        add_level(history, record);
    else if (record->type == SC_RECORD_DEVICE)
        add_device(history, record);
}

const sc_step_record *sc_history_latest(const sc_history *history) {
    return &history->recent[history->steps % SC_HISTORY_RECENT].record;
}

void sc_history_settle(sc_history *history) {
    sc_history_judge(history);
}

static void shift_period(sc_period *period, double by_ns) {
    period->start_ns += period->end_ns ? by_ns : 0;
    period->end_ns += period->end_ns ? by_ns : 0;
}

void sc_history_shift(sc_history *history, double by_ns) {
    shift_period(&history->first, by_ns);
    shift_period(&history->warmup, by_ns);
    shift_period(&history->tail, by_ns);
    for (size_t i = 0; i < history->period_count; i++)
        shift_period(&history->periods[i], by_ns);
    for (size_t i = 0; i < history->stall_count; i++)
        history->stalls[i].end_ns += by_ns;
    for (size_t i = 0; i < history->cause_count; i++)
        history->causes[i].end_ns += by_ns;
    for (size_t i = 0; i < history->level_count; i++)
        history->levels[i].at_ns += by_ns;
    for (size_t i = 0; i < history->loss_count; i++) {
        int64_t *at_ns = &history->first_losses[i].at_ns;
        *at_ns = (int64_t)fmin(fmax((double)*at_ns + by_ns, -0x1p62), 0x1p62);
    }
}

bool sc_history_restore(sc_history *history, const sc_record *piece) {
    sc_history_record fixed;
    sc_bytes bytes = sc_record_take(piece, &fixed, sizeof fixed);
    if (fixed.version != SC_HISTORY_VERSION || fixed.offset + bytes.length > sizeof *history)
        return false;
    memcpy((char *)history + fixed.offset, bytes.bytes, bytes.length);
    return true;
}

bool sc_history_is_sound(const sc_history *h) {
    const int64_t most = SC_MOST_STEPS;
    if (h->steps < 0 || h->steps > most || h->judged_steps > h->steps ||
        h->judged_steps <= h->steps - SC_HISTORY_RECENT || h->period_steps < (h->steps > SC_HISTORY_WARMUP_STEPS) ||
        h->period_steps > most || h->level_readings < 0 || h->level_readings > most)
        return false;
    if (h->period_count > SC_HISTORY_PERIODS || h->level_count > SC_HISTORY_LEVELS ||
        h->epoch_count > SC_HISTORY_EPOCHS || h->stall_count > SC_HISTORY_STALLS ||
        h->cause_count > SC_HISTORY_CAUSES || h->loss_count > SC_HISTORY_LOSSES ||
        h->startup.count > SC_HISTORY_STACKS || h->open_stacks.count > SC_HISTORY_STACKS)
        return false;
    bool sound = true;
    for (size_t i = 0; i < SC_HISTORY_RECENT; i++)
        sound = sound && sc_step_is_sound(&h->recent[i].record);
    for (size_t i = 0; i < SC_HISTORY_STACKS; i++)
        sound = sound && h->open_stacks.items[i].phase < SC_PHASE_COUNT;
    return sound;
}
