#include "chance.h"
#include "compare/repeats.h"
#include "compare/same_work.h"
#include "support.h"

/* A loss that starts at 2 and falls by `fall` over 12,800 samples, each batch with a difficulty of its own. */
typedef struct {
    double fall, noise, rounding, factor;
    uint64_t stream;
    int batch;
} course;

static const course USUAL = {.fall = 1, .noise = 0.1, .factor = 1, .stream = 1, .batch = 64};

static sc_arm_run *train(sc_arena *arena, course how) {
    sc_arm_run *run = SC_NEW(arena, sc_arm_run);
    sc_random batches = {how.stream}, arithmetic = {~how.stream};
    for (int seen = 0; seen < 12800; seen += how.batch) {
        double loss = 2 - how.fall * (1 - exp(-(seen + how.batch / 2.0) / 5000)) + how.noise * normal(&batches);
        loss *= how.factor * (1 + how.rounding * normal(&arithmetic));
        *SC_PUSH(arena, &run->steps) = (sc_arm_step){0.01, how.batch, true, loss};
    }
    return run;
}

static sc_same_work check_runs(sc_arena *arena, const sc_arm_run *baseline, const sc_arm_run *candidate) {
    sc_run_pair pair = {{baseline, candidate}};
    return sc_same_work_check(arena, &(sc_run_pairs){(sc_run_pair[]){pair, pair, pair, pair}, 4}, pair, 0.05);
}

static sc_same_work check(sc_arena *arena, course baseline, course candidate) {
    return check_runs(arena, train(arena, baseline), train(arena, candidate));
}

static void equal_losses_are_identical(void **state) {
    sc_same_work result = check(*state, USUAL, USUAL);
    assert_int_equal(result.status, SC_LOSS_IDENTICAL);
    assert_true(result.baseline_learns);
    assert_int_equal(result.points, 200);
}

static void other_rounding_passes_even_on_a_plateau(void **state) {
    for (int falls = 0; falls < 2; falls++) {
        course baseline = USUAL;
        baseline.fall = falls;
        course candidate = baseline;
        candidate.rounding = 0.004;
        sc_same_work result = check(*state, baseline, candidate);
        assert_int_equal(result.status, SC_LOSS_WITHIN);
        assert_int_equal(result.baseline_learns, falls);
    }
}

static void another_random_stream_passes_however_noisy(void **state) {
    int rejected = 0;
    for (uint64_t trial = 0; trial < 600; trial++) {
        course baseline = USUAL;
        baseline.fall = (double)(trial % 3) * 0.9;
        baseline.noise = trial % 2 ? 0.1 : 0.8;
        baseline.stream = 2 * trial;
        course candidate = baseline;
        candidate.stream++;
        rejected += check(*state, baseline, candidate).status != SC_LOSS_WITHIN;
    }
    assert_in_range(rejected, 0, 2);
}

static void curves_are_aligned_on_samples(void **state) {
    course baseline = USUAL;
    baseline.noise = 0;
    course candidate = baseline;
    candidate.batch = 160;
    sc_same_work result = check(*state, baseline, candidate);
    assert_int_equal(result.status, SC_LOSS_WITHIN);
    assert_int_equal(result.points, 80);
    assert_true(result.mean_rel_diff < 0.001);
}

static void not_learning_is_caught_though_the_baseline_learns_slowly(void **state) {
    course baseline = USUAL;
    baseline.fall = 0.04; /* 2% of the loss, and less than one batch's noise */
    course candidate = baseline;
    candidate.fall = 0;
    sc_same_work result = check(*state, baseline, candidate);
    assert_true(result.mean_rel_diff < 0.05 && result.final_rel_diff < 0.05);
    assert_int_equal(result.cause, SC_WORK_STOPPED_LEARNING);
}

static void not_learning_is_caught_on_another_stream(void **state) {
    course baseline = USUAL;
    baseline.fall = 0.3;
    course candidate = baseline;
    candidate.fall = 0;
    candidate.stream++;
    assert_int_equal(check(*state, baseline, candidate).cause, SC_WORK_STOPPED_LEARNING);
}

static void another_loss_is_outside_in_either_direction(void **state) {
    course candidate = USUAL;
    candidate.factor = 0.9;
    assert_int_equal(check(*state, USUAL, candidate).cause, SC_WORK_DIFFERENT_LOSS);
    candidate.factor = 1.1;
    assert_int_equal(check(*state, USUAL, candidate).cause, SC_WORK_DIFFERENT_LOSS);
    candidate.factor = 1.03;
    assert_int_equal(check(*state, USUAL, candidate).status, SC_LOSS_WITHIN);
}

static void a_nan_is_never_the_same_work(void **state) {
    sc_arm_run *sound = train(*state, USUAL), *broken = train(*state, USUAL);
    broken->steps.items[150].loss = NAN;
    assert_int_equal(check_runs(*state, broken, broken).cause, SC_WORK_NOT_FINITE);
    assert_int_equal(check_runs(*state, broken, sound).status, SC_LOSS_UNAVAILABLE);

    sc_run_pair good = {{sound, sound}}, bad = {{sound, broken}};
    sc_same_work result = sc_same_work_check(*state, &(sc_run_pairs){(sc_run_pair[]){good, good, bad}, 3}, good, 0.05);
    assert_int_equal(result.status, SC_LOSS_OUTSIDE);
    assert_contains(result.reason, "step 151");
}

static void without_losses_nothing_is_claimed(void **state) {
    sc_arm_run *silent = train(*state, USUAL);
    SC_EACH (step, &silent->steps)
        *step = (sc_arm_step){0.01, 64};
    assert_int_equal(check_runs(*state, silent, silent).status, SC_LOSS_UNAVAILABLE);
}

enum { SAMPLES = 4000, EPOCH = 1000 };

typedef uint64_t sample_at(size_t i);

static sc_arm_run *feed(sc_arena *arena, sample_at *sample, size_t epoch) {
    sc_arm_run *run = train(arena, USUAL);
    for (size_t i = 0; i < SAMPLES; i++)
        *SC_PUSH(arena, &run->samples) = (sc_arm_sample){sample(i), i && i % epoch == 0};
    return run;
}

static uint64_t augmented(size_t i) {
    return i;
}

static uint64_t shuffled(size_t i) {
    return i * (size_t[]){3, 7, 11, 13}[i / EPOCH] % EPOCH;
}

static uint64_t each_batch_twice(size_t i) {
    return i / 20 * 10 + i % 10;
}

static uint64_t frozen_epoch(size_t i) {
    return i % EPOCH;
}

static uint64_t small_subset(size_t i) {
    return i * (i / 101 + 1) % 101;
}

static bool repeats(sc_arena *arena, sample_at *baseline, sample_at *candidate, size_t epoch) {
    return sc_repeats_compare(arena, feed(arena, baseline, EPOCH), feed(arena, candidate, epoch)).excessive;
}

static void repeated_samples_are_caught(void **state) {
    sc_same_work result = check_runs(*state, feed(*state, augmented, EPOCH), feed(*state, each_batch_twice, EPOCH));
    assert_int_equal(result.cause, SC_WORK_REPEATED_SAMPLES);
    assert_near(result.repeat_rate[SC_CANDIDATE], 0.5, 1e-9);
    assert_near(result.repeat_rate[SC_BASELINE], 0, 1e-9);
    assert_true(repeats(*state, augmented, frozen_epoch, EPOCH));
    assert_true(repeats(*state, shuffled, small_subset, 101));
}

static void each_arm_is_judged_by_its_own_rate(void **state) {
    assert_false(repeats(*state, each_batch_twice, each_batch_twice, EPOCH));
    assert_false(repeats(*state, frozen_epoch, frozen_epoch, EPOCH));
    assert_false(repeats(*state, augmented, shuffled, EPOCH)); /* augmentation was moved out of the dataset */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(equal_losses_are_identical),
        ARENA_TEST(other_rounding_passes_even_on_a_plateau),
        ARENA_TEST(another_random_stream_passes_however_noisy),
        ARENA_TEST(curves_are_aligned_on_samples),
        ARENA_TEST(not_learning_is_caught_though_the_baseline_learns_slowly),
        ARENA_TEST(not_learning_is_caught_on_another_stream),
        ARENA_TEST(another_loss_is_outside_in_either_direction),
        ARENA_TEST(a_nan_is_never_the_same_work),
        ARENA_TEST(without_losses_nothing_is_claimed),
        ARENA_TEST(repeated_samples_are_caught),
        ARENA_TEST(each_arm_is_judged_by_its_own_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
