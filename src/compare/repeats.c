/* Two kinds of repeat are counted. A sample that comes twice in one epoch betrays workers on an unsharded stream. It
 * may come again in the next epoch: that is all that moving augmentation out of the dataset looks like. But a *run* of
 * samples that comes again in the same order betrays an epoch that is frozen, as persistent workers can make it. */
#include "compare/repeats.h"

#include <math.h>

#include "stats/random.h"

static const double LEAST_EXCESS = 0.05, STANDARD_ERRORS = 4;

/* The candidate's epochs count as such only if they are about as long as the baseline's. */
static const double SHORTEST_EPOCH_SHARE = 0.9;

static uint64_t combine(uint64_t first, uint64_t second) {
    return sc_random_next(&(sc_random){first}) ^ second;
}

static int ascending(const void *a, const void *b) {
    return SC_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static double duplicate_rate(uint64_t *keys, size_t count) {
    qsort(keys, count, sizeof *keys, ascending);
    size_t duplicates = 0;
    for (size_t i = 1; i < count; i++)
        duplicates += keys[i] == keys[i - 1];
    return (double)duplicates / (double)count;
}

static size_t first_epoch_length(const sc_arm_run *run) {
    size_t length = 0;
    while (length < run->samples.count && !run->samples.items[length].starts_epoch)
        length++;
    return length;
}

static double rate_within_epochs(sc_arena *arena, const sc_arm_run *run, size_t count, double shortest_epoch) {
    uint64_t *keys = SC_NEW_ARRAY(arena, uint64_t, count);
    size_t epoch_start = 0;
    for (size_t i = 0; i < count; i++) {
        if (run->samples.items[i].starts_epoch && (double)(i - epoch_start) >= shortest_epoch)
            epoch_start = i;
        keys[i] = combine(epoch_start, run->samples.items[i].hash);
    }
    return duplicate_rate(keys, count);
}

static double rate_in_order(sc_arena *arena, const sc_arm_run *run, size_t count) {
    uint64_t *keys = SC_NEW_ARRAY(arena, uint64_t, count);
    const sc_arm_sample *samples = run->samples.items;
    for (size_t i = 2; i < count; i++)
        keys[i - 2] = combine(combine(samples[i - 2].hash, samples[i - 1].hash), samples[i].hash);
    return duplicate_rate(keys, count - 2);
}

static sc_repeats judge(double baseline, double candidate, size_t count) {
    double variance = (baseline * (1 - baseline) + candidate * (1 - candidate)) / (double)count;
    return (sc_repeats){{baseline, candidate}, candidate - baseline > LEAST_EXCESS + STANDARD_ERRORS * sqrt(variance)};
}

sc_repeats sc_repeats_compare(sc_arena *arena, const sc_arm_run *baseline, const sc_arm_run *candidate) {
    size_t count =
        baseline->samples.count < candidate->samples.count ? baseline->samples.count : candidate->samples.count;
    if (count < 3)
        return (sc_repeats){{NAN, NAN}, false};
    double shortest_epoch = SHORTEST_EPOCH_SHARE * (double)first_epoch_length(baseline);
    sc_repeats within = judge(rate_within_epochs(arena, baseline, count, shortest_epoch),
                              rate_within_epochs(arena, candidate, count, shortest_epoch), count);
    sc_repeats ordered = judge(rate_in_order(arena, baseline, count), rate_in_order(arena, candidate, count), count);
    return ordered.excessive && !within.excessive ? ordered : within;
}
