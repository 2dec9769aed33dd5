#include "evidence/steps/trend.h"

#include <math.h>

#include "base/clock.h"
#include "stats/climb.h"

enum { FEWEST_PERIODS_IN_PART = 5, QUARTERS = 4, FIFTHS = SC_MOST_TREND_PARTS, FEWEST_READINGS = 6 };

static double usual_of_periods(const sc_period *periods, size_t count, sc_phase wanted) {
    sc_arena *arena = sc_arena_new();
    double *values = SC_NEW_ARRAY(arena, double, count);
    for (size_t i = 0; i < count; i++)
        for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
            if ((wanted == SC_PHASE_COUNT || wanted == phase) && phase != SC_PHASE_EVALUATION &&
                phase != SC_PHASE_CHECKPOINT)
                values[i] += (periods[i].phase_ns[phase] - periods[i].stall_ns[phase]) * 1e-9 / periods[i].steps;
    double median = sc_summary_of(arena, values, count).median;
    sc_arena_free(arena);
    return median;
}

sc_trend sc_trend_of_history(const sc_history *history) {
    size_t each = history->period_count / QUARTERS, spare = history->period_count % QUARTERS;
    bool has_gap = false; /* where a capture is lost */
    for (size_t i = 0; i < history->period_count; i++)
        has_gap = has_gap || !history->periods[i].steps;
    if (each < FEWEST_PERIODS_IN_PART || has_gap)
        return (sc_trend){0};
    sc_period all = sc_history_measured(history);
    sc_trend trend = {QUARTERS, .part_steps = all.steps / QUARTERS, .seconds = fmax(all.total_ns, 1) * 1e-9};
    for (size_t part = 0; part < QUARTERS; part++)
        for (sc_phase phase = 0; phase <= SC_PHASE_COUNT; phase++)
            trend.usual_s[part][phase] =
                usual_of_periods(history->periods + part * each + (2 * part >= QUARTERS ? spare : 0), each, phase);
    return trend;
}

static double usual_of_steps(const sc_step *steps, size_t count, sc_phase phase) {
    sc_arena *arena = sc_arena_new();
    double *values = SC_NEW_ARRAY(arena, double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = phase == SC_PHASE_COUNT ? sc_step_seconds(&steps[i]) : sc_seconds(steps[i].record.phase_ns[phase]);
    double median = sc_summary_of(arena, values, count).median;
    sc_arena_free(arena);
    return median;
}

sc_trend sc_trend_of(const sc_evidence *evidence) {
    const sc_step *steps = evidence->lead->steps.items + evidence->warmup;
    if (evidence->lead->folded_steps) {
        sc_trend trend = sc_trend_of_history(evidence->lead->history);
        trend.last_part_ns = steps->record.start_ns; /* folded samples no longer say when they were taken */
        return trend;
    }
    size_t each = evidence->measured / FIFTHS;
    if (evidence->measured < SC_FEWEST_TREND_STEPS)
        return (sc_trend){0};
    sc_trend trend = {FIFTHS, .part_steps = (double)each, evidence->seconds,
                      steps[(FIFTHS - 1) * each].record.start_ns};
    for (size_t part = 0; part < FIFTHS; part++)
        for (sc_phase phase = 0; phase <= SC_PHASE_COUNT; phase++)
            trend.usual_s[part][phase] = usual_of_steps(steps + part * each, each, phase);
    return trend;
}

/* A leak grows with the steps and not with the clock, so the level is looked up at evenly spaced steps: a slow
 * stretch must not look as if it had levelled off. */
static double window_growth(const sc_evidence *evidence) {
    SC_VECTOR(sc_resources_record) readings = {0};
    int64_t start_ns = evidence->lead->steps.items[evidence->warmup].record.start_ns;
    SC_EACH (process, &evidence->processes)
        SC_EACH (reading, &(*process)->resources)
            if (reading->at_ns >= start_ns && reading->at_ns <= evidence->window_end_ns)
                *SC_PUSH(evidence->arena, &readings) = *reading;
    if (readings.count < FEWEST_READINGS)
        return 0;
    double *levels = SC_NEW_ARRAY(evidence->arena, double, readings.count);
    for (size_t i = 0, at = 0; i < readings.count; i++) {
        size_t step = evidence->warmup + (i + 1) * (evidence->measured - 1) / readings.count;
        while (at + 1 < readings.count &&
               readings.items[at + 1].at_ns <= evidence->lead->steps.items[step].record.end_ns)
            at++;
        levels[i] = (double)readings.items[at].tree_rss_bytes;
    }
    return sc_climb_of(levels, readings.count) * (double)readings.count;
}

/* A history's periods are evenly spaced steps. */
static double folded_growth(const sc_evidence *evidence) {
    const sc_history *own = evidence->lead->history, *launcher = sc_evidence_launcher(evidence)->history;
    double levels[SC_HISTORY_PERIODS];
    size_t at = 0, first = 0;
    for (size_t i = 0; i < own->period_count; i++) {
        while (at + 1 < launcher->level_count && launcher->levels[at + 1].at_ns <= own->periods[i].end_ns)
            at++;
        first = i ? first : at;
        levels[i] = launcher->levels[at].tree_rss_bytes;
    }
    return at - first < FEWEST_READINGS ? 0 : sc_climb_of(levels, own->period_count) * own->period_count;
}

/* Where the pace changed much, most of those periods fall within a few readings, and only the clock shows a slope. */
static double growth_over_time(const sc_evidence *evidence) {
    const sc_history *launcher = sc_evidence_launcher(evidence)->history;
    double levels[SC_HISTORY_LEVELS];
    size_t count = 0;
    for (const sc_level *level = launcher->levels; level < launcher->levels + launcher->level_count; level++)
        if (level->at_ns >= (double)evidence->window_start_ns && level->at_ns <= (double)evidence->window_end_ns)
            levels[count++] = level->tree_rss_bytes;
    if (count < FEWEST_READINGS)
        return 0;
    return fmin(sc_climb_of(levels, count) * (double)count, fmax(0, levels[count - 1] - levels[0]));
}

sc_growth sc_trend_resident_growth(const sc_evidence *evidence, bool whole_run) {
    if (!whole_run || !evidence->lead->folded_steps)
        return (sc_growth){window_growth(evidence), (double)evidence->measured};
    double bytes = folded_growth(evidence);
    return (sc_growth){bytes > 0 ? bytes : growth_over_time(evidence), evidence->counted_steps};
}
