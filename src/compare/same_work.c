/* Both arms' losses are put on one grid of work done and averaged over the pairs. What is tested is the difference
 * between the two curves, against that difference's own noise from one point to the next.
 *
 * So the test fits itself to the case. If the arms see the same batches, their noise cancels, and a small loss of
 * progress shows. If the candidate shifted the random stream, the difference is noisy and more is allowed. Averaging
 * over pairs shrinks the noise only as far as the pairs really differ. */
#include "compare/same_work.h"

#include <math.h>

#include "base/text.h"
#include "compare/repeats.h"
#include "stats/summary.h"

enum { FEWEST_POINTS = 3, MOST_BINS = 10, POINTS_IN_A_BIN = 5 };

static const double STANDARD_ERRORS = 3.5;
static const double LOST_PROGRESS = 0.5; /* of the baseline's fall: a candidate that loses more has stopped learning */
static const double ROUNDING = 1e-4;     /* relative changes below this are not progress */
static const double LEAST_SCALE = 0.1;   /* of the mean loss: near zero, a relative difference means nothing */

/* curves[pair][arm] has `points` values. */
typedef struct {
    sc_arena *arena;
    size_t pairs, points;
    double *(*curves)[SC_ARMS];
    double noise; /* of one point of the mean difference */
} grid;

static size_t first_step_not_finite(const sc_arm_run *run) {
    for (size_t i = 0; i < run->steps.count; i++)
        if (!isfinite(run->steps.items[i].loss) || !isfinite(run->steps.items[i].second_loss))
            return i + 1;
    return 0;
}

static size_t first_step_not_finite_in_any(const sc_run_pairs *pairs, sc_run_pair also, sc_arm arm) {
    size_t step = first_step_not_finite(also.arms[arm]);
    SC_EACH (pair, pairs)
        step = step ? step : first_step_not_finite(pair->arms[arm]);
    return step;
}

static bool all_identical(const sc_run_pairs *pairs, bool by_samples) {
    SC_EACH (pair, pairs) {
        const sc_arm_run *baseline = pair->arms[SC_BASELINE], *candidate = pair->arms[SC_CANDIDATE];
        for (size_t i = 0; i < baseline->steps.count && i < candidate->steps.count; i++) {
            const sc_arm_step *b = &baseline->steps.items[i], *c = &candidate->steps.items[i];
            if (b->loss != c->loss || b->second_loss != c->second_loss || (by_samples && b->work != c->work))
                return false;
        }
    }
    return true;
}

/* Up to its last loss. `steps` counts only those that have one. */
static sc_arm_stretch stretch_with_losses(const sc_arm_run *run, bool by_samples, double most_work) {
    sc_arm_stretch stretch = {0};
    double work = 0;
    for (size_t i = 0; i < run->steps.count && work < most_work; i++) {
        work += sc_arm_step_work(&run->steps.items[i], by_samples);
        if (run->steps.items[i].has_loss)
            stretch = (sc_arm_stretch){.work = work, .steps = stretch.steps + 1};
    }
    return stretch;
}

/* The mean loss over each of `points` equal parts of `work`. A loss stands for all work since the one before it. */
static double *resample(sc_arena *arena, const sc_arm_run *run, bool by_samples, double work, size_t points) {
    double *values = SC_NEW_ARRAY(arena, double, points), from = 0, to = 0;
    SC_EACH (step, &run->steps) {
        to += sc_arm_step_work(step, by_samples) * (double)points / work;
        if (!step->has_loss)
            continue;
        for (size_t cell = (size_t)fmin(from, (double)points); cell < points && (double)cell < to; cell++)
            values[cell] += step->loss * (fmin(to, (double)cell + 1) - fmax(from, (double)cell));
        from = to;
    }
    return values;
}

static double mean_of(const double *values, size_t from, size_t to) {
    double sum = 0;
    for (size_t i = from; i < to; i++)
        sum += values[i];
    return sum / (double)(to - from);
}

/* The deviation of one point of `values`, less `minus` if given, from second differences, which a trend leaves alone.
 */
static double noise_of(const double *values, const double *minus, size_t count) {
    double squares = 0;
    for (size_t i = 2; i < count; i++) {
        double bend = values[i] - 2 * values[i - 1] + values[i - 2];
        bend -= minus ? minus[i] - 2 * minus[i - 1] + minus[i - 2] : 0;
        squares += bend * bend;
    }
    return sqrt(squares / 6 / (double)(count - 2));
}

static bool align(sc_arena *arena, const sc_run_pairs *pairs, sc_same_work *check, grid *out) {
    double work = INFINITY, points = INFINITY;
    SC_EACH (pair, pairs)
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            work = fmin(work, stretch_with_losses(pair->arms[arm], check->by_samples, INFINITY).work);
    SC_EACH (pair, pairs)
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            points = fmin(points, (double)stretch_with_losses(pair->arms[arm], check->by_samples, work).steps);
    if (!pairs->count || points < FEWEST_POINTS)
        return false;

    *out = (grid){arena, pairs->count, (size_t)points, sc_arena_alloc(arena, pairs->count, sizeof *out->curves)};
    check->points = out->points;
    check->x = SC_NEW_ARRAY(arena, double, out->points);
    for (size_t i = 0; i < out->points; i++)
        check->x[i] = work * (double)(i + 1) / points;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        check->curve[arm] = SC_NEW_ARRAY(arena, double, out->points);
        for (size_t pair = 0; pair < pairs->count; pair++) {
            out->curves[pair][arm] =
                resample(arena, pairs->items[pair].arms[arm], check->by_samples, work, out->points);
            for (size_t i = 0; i < out->points; i++)
                check->curve[arm][i] += out->curves[pair][arm][i] / (double)pairs->count;
        }
    }
    out->noise = noise_of(check->curve[SC_CANDIDATE], check->curve[SC_BASELINE], out->points);
    return true;
}

typedef struct {
    double mean, error;
} gap;

/* Candidate less baseline over [from, to), less the same over the first `reference` points. Its standard error is the
 * larger of what the points' noise and the spread between pairs suggest. */
static gap gap_over(const grid *on, size_t from, size_t to, size_t reference) {
    double *gaps = SC_NEW_ARRAY(on->arena, double, on->pairs);
    for (size_t pair = 0; pair < on->pairs; pair++) {
        const double *baseline = on->curves[pair][SC_BASELINE], *candidate = on->curves[pair][SC_CANDIDATE];
        gaps[pair] = mean_of(candidate, from, to) - mean_of(baseline, from, to);
        if (reference)
            gaps[pair] -= mean_of(candidate, 0, reference) - mean_of(baseline, 0, reference);
    }
    sc_summary between = sc_summary_of(on->arena, gaps, on->pairs);
    double within = on->noise * sqrt(1 / (double)(to - from) + (reference ? 1 / (double)reference : 0));
    return (gap){between.mean, fmax(within, between.std / sqrt((double)on->pairs))};
}

/* Returns the mean size of the baseline's loss. */
static double measure_level(const grid *on, sc_same_work *check) {
    size_t n = on->points, bins = (size_t)fmax(1, fmin(MOST_BINS, (double)n / POINTS_IN_A_BIN));
    double scale = 0, apart = 0, error = 0, widest = 0;
    for (size_t bin = 0; bin < bins; bin++) {
        size_t from = n * bin / bins, to = n * (bin + 1) / bins;
        gap part = gap_over(on, from, to, 0);
        scale += fabs(mean_of(check->curve[SC_BASELINE], from, to)) / (double)bins;
        apart += fabs(part.mean) / (double)bins;
        error += part.error / (double)bins;
        widest = fmax(widest, fabs(part.mean));
    }
    scale = fmax(scale, 1e-12);
    check->mean_rel_diff = apart / scale;
    check->max_rel_diff = widest / scale;
    /* Pure noise gives each bin a size of 0.8 errors, give or take 0.6. */
    check->mean_allowed = check->tolerance + (0.8 + 0.6 * STANDARD_ERRORS / sqrt((double)bins)) * error / scale;

    check->final_points = (n + 3) / 4;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        check->final[arm] = mean_of(check->curve[arm], n - check->final_points, n);
    gap last = gap_over(on, n - check->final_points, n, 0);
    double final_scale = fmax(fabs(check->final[SC_BASELINE]), LEAST_SCALE * scale);
    check->final_rel_diff = fabs(last.mean) / final_scale;
    check->final_allowed = check->tolerance + STANDARD_ERRORS * last.error / final_scale;
    return scale;
}

/* Returns whether the candidate has lost most of the baseline's progress. */
static bool measure_progress(const grid *on, double scale, sc_same_work *check) {
    size_t n = on->points, third = n / 3;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        check->fall[arm] = mean_of(check->curve[arm], 0, third) - mean_of(check->curve[arm], n - third, n);
    double fall_error = fmax(noise_of(check->curve[SC_BASELINE], NULL, n) * sqrt(2 / (double)third), ROUNDING * scale);
    check->baseline_learns = check->fall[SC_BASELINE] > 2 * fall_error;
    gap lost = gap_over(on, n - third, n, third);
    return lost.mean > STANDARD_ERRORS * lost.error &&
           lost.mean > LOST_PROGRESS * fmax(check->fall[SC_BASELINE], fall_error);
}

static void conclude(sc_same_work *check, sc_loss_status status, sc_work_fault cause, const char *reason) {
    check->status = status;
    check->cause = cause;
    check->reason = reason;
}

static void judge_curves(sc_arena *arena, const sc_run_pairs *pairs, const grid *on, sc_same_work *check) {
    bool stopped = measure_progress(on, measure_level(on, check), check);
    const char *apart =
        sc_format(arena, "the losses are %s apart on average and %s at the end",
                  sc_say_share(arena, check->mean_rel_diff), sc_say_share(arena, check->final_rel_diff));
    if (all_identical(pairs, check->by_samples))
        conclude(check, SC_LOSS_IDENTICAL, SC_WORK_NO_FAULT, "the losses are the same, bit for bit");
    else if (stopped)
        conclude(check, SC_LOSS_OUTSIDE, SC_WORK_STOPPED_LEARNING,
                 sc_format(arena, "the candidate learns far less: its loss changed by %+.3g, the baseline's by %+.3g",
                           -check->fall[SC_CANDIDATE], -check->fall[SC_BASELINE]));
    else if (check->mean_rel_diff > check->mean_allowed || check->final_rel_diff > check->final_allowed)
        conclude(check, SC_LOSS_OUTSIDE, SC_WORK_DIFFERENT_LOSS,
                 sc_format(arena, "%s, where tolerance and noise allow %s and %s", apart,
                           sc_say_share(arena, check->mean_allowed), sc_say_share(arena, check->final_allowed)));
    else
        conclude(check, SC_LOSS_WITHIN, SC_WORK_NO_FAULT, apart);
}

sc_same_work sc_same_work_check(sc_arena *arena, const sc_run_pairs *pairs, sc_run_pair fingerprinted,
                                double tolerance) {
    sc_repeats repeats = sc_repeats_compare(arena, fingerprinted.arms[SC_BASELINE], fingerprinted.arms[SC_CANDIDATE]);
    sc_same_work check = {.by_samples = true, .tolerance = tolerance};
    check.mean_rel_diff = check.final_rel_diff = check.max_rel_diff = check.mean_allowed = check.final_allowed = NAN;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        check.final[arm] = check.fall[arm] = NAN;
        check.repeat_rate[arm] = repeats.rate[arm];
        SC_EACH (pair, pairs)
            check.by_samples &= sc_arm_run_counts_samples(pair->arms[arm]);
    }

    grid on;
    bool aligned = align(arena, pairs, &check, &on);
    size_t step;
    if ((step = first_step_not_finite_in_any(pairs, fingerprinted, SC_CANDIDATE)))
        conclude(&check, SC_LOSS_OUTSIDE, SC_WORK_NOT_FINITE,
                 sc_format(arena, "the candidate's loss is NaN or infinite at step %zu", step));
    else if ((step = first_step_not_finite_in_any(pairs, fingerprinted, SC_BASELINE)))
        check.reason = sc_format(arena, "the baseline's loss is NaN or infinite at step %zu", step);
    else if (!aligned)
        check.reason = "too few losses were seen";
    else
        judge_curves(arena, pairs, &on, &check);

    if (repeats.excessive && check.cause != SC_WORK_NOT_FINITE)
        conclude(&check, SC_LOSS_OUTSIDE, SC_WORK_REPEATED_SAMPLES,
                 sc_format(arena, "%s of the candidate's samples are repeats, against %s of the baseline's",
                           sc_say_share(arena, repeats.rate[SC_CANDIDATE]),
                           sc_say_share(arena, repeats.rate[SC_BASELINE])));
    return check;
}
