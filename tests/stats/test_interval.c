#include "chance.h"
#include "stats/interval.h"
#include "stats/student.h"
#include "support.h"

enum { MOST = SC_INTERVAL_MOST_VALUES, FIRST = SC_INTERVAL_FIRST_LOOK };

static const double BAND = 0.02;

/* The error of one pair's log ratio. Each kind has a mean of zero. */
typedef double noise(sc_random *random);

static double gaussian(sc_random *random) {
    return 0.03 * normal(random);
}

/* Student's t with three degrees of freedom. */
static double heavy_tailed(sc_random *random) {
    double squares = 0;
    for (int i = 0; i < 3; i++)
        squares += pow(normal(random), 2);
    return 0.02 * normal(random) / sqrt(squares / 3);
}

/* A process is steadily fast or slow, one in five is 5% slower still, and now and then a neighbour stalls it. */
static double one_process(sc_random *random) {
    double offset = 0.012 * normal(random);
    offset -= uniform(random) < 0.2 ? 0.05 : 0;
    return offset + (uniform(random) < 0.03 ? 0.1 * log(uniform(random)) : 0);
}

static double per_process_offsets(sc_random *random) {
    double candidate = one_process(random);
    return candidate - one_process(random);
}

static noise *const NOISES[] = {gaussian, heavy_tailed, per_process_offsets};

/* How many standard errors each interval reaches, read off the real function once so that simulations are quick. */
static double reach[SC_LOOK_LAST + 1][MOST + 1];

static int read_reaches(void **state) {
    (void)state;
    static const double values[MOST] = {1, -1};
    for (sc_look look = SC_LOOK_ONLY; look <= SC_LOOK_LAST; look++)
        for (size_t n = 2; n <= MOST; n++)
            reach[look][n] = sc_interval_of_mean(values, n, look).high / sqrt(2.0 / (double)(n - 1) / (double)n);
    return 0;
}

static sc_interval interval_of_sums(double sum, double squares, size_t count, sc_look look) {
    double n = (double)count, mean = sum / n, error = sqrt((squares - sum * mean) / (n - 1) / n);
    return (sc_interval){mean, mean - reach[look][count] * error, mean + reach[look][count] * error};
}

typedef struct {
    double covered, faster, pairs;
} tally;

/* Stops as `compare` does: at a verdict, inside the band, or after `budget` pairs. */
static tally simulate(noise *draw, double ratio, size_t budget) {
    enum { TRIALS = 4000 };
    sc_random random = {budget};
    tally all = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        double sum = 0, squares = 0;
        for (size_t n = 1; n <= budget; n++) {
            double value = log(ratio) + draw(&random);
            sum += value;
            squares += value * value;
            if (n < FIRST)
                continue;
            sc_interval seen = interval_of_sums(sum, squares, n, n == budget ? SC_LOOK_LAST : SC_LOOK_INTERIM);
            double low = exp(seen.low), high = exp(seen.high);
            if (n < budget && low <= 1 + BAND && high >= 1 - BAND && (low < 1 - BAND || high > 1 + BAND))
                continue;
            all.covered += (low <= ratio && ratio <= high) / (double)TRIALS;
            all.faster += (low > 1 + BAND) / (double)TRIALS;
            all.pairs += (double)n / TRIALS;
            break;
        }
    }
    return all;
}

static void critical_values_match_the_tables(void **state) {
    (void)state;
    assert_near(sc_student_critical(1, 0.05), 12.7062, 1e-4);
    assert_near(sc_student_critical(2, 0.05), 4.3027, 1e-4);
    assert_near(sc_student_critical(5, 0.01), 4.0321, 1e-4);
    assert_near(sc_student_critical(10, 0.001), 4.5869, 1e-4);
    assert_near(sc_student_critical(59, 0.05), 2.0010, 1e-4);
}

static void a_fixed_count_gets_the_plain_t_interval(void **state) {
    (void)state;
    sc_interval interval = sc_interval_of_mean((double[]){1, 2, 3, 4, 5}, 5, SC_LOOK_ONLY);
    assert_near(interval.point, 3, 1e-12);
    assert_near(interval.low, 1.03676, 1e-5);
    assert_near(interval.high, 4.96324, 1e-5);
    assert_true(isnan(sc_interval_of_mean((double[]){1}, 1, SC_LOOK_ONLY).low));
    assert_true(isnan(sc_interval_of_mean(NULL, 0, SC_LOOK_ONLY).point));
}

/* The worst rule for stopping: as soon as an interval misses. */
static void no_rule_for_stopping_breaks_the_promise(void **state) {
    (void)state;
    enum { TRIALS = 60000 };
    for (size_t kind = 0; kind < SC_COUNT(NOISES); kind++) {
        int trials = kind ? TRIALS / 10 : TRIALS, missed[MOST + 1] = {0};
        sc_random random = {kind};
        for (int trial = 0; trial < trials; trial++) {
            double sum = 0, squares = 0;
            bool missed_before = false;
            for (size_t n = 1; n <= MOST; n++) {
                double value = NOISES[kind](&random);
                sum += value;
                squares += value * value;
                if (n < FIRST)
                    continue;
                sc_interval last = interval_of_sums(sum, squares, n, SC_LOOK_LAST);
                sc_interval interim = interval_of_sums(sum, squares, n, SC_LOOK_INTERIM);
                missed[n] += missed_before || last.low > 0 || last.high < 0;
                missed_before |= interim.low > 0 || interim.high < 0;
            }
        }
        for (size_t n = FIRST; n <= MOST; n++)
            assert_true(missed[n] <= 0.05 * trials + 2 * sqrt(0.05 * trials));
        assert_true(kind || missed[20] > 0.04 * trials); /* little of the 5% is wasted */
    }
}

static void the_interval_holds_the_truth_wherever_it_lies(void **state) {
    (void)state;
    static const double ratios[] = {0.97, 1, 1.02, 1.06, 1.3};
    for (size_t kind = 0; kind < SC_COUNT(NOISES); kind++)
        for (size_t i = 0; i < SC_COUNT(ratios); i++)
            assert_true(simulate(NOISES[kind], ratios[i], 20).covered >= 0.95);
}

static void a_gain_of_six_percent_is_found_in_twenty_pairs(void **state) {
    (void)state;
    for (size_t kind = 0; kind < SC_COUNT(NOISES); kind++) {
        assert_true(simulate(NOISES[kind], 1.06, 20).faster >= 0.9);
        assert_true(simulate(NOISES[kind], 1, 20).faster <= 0.001);
        assert_true(simulate(NOISES[kind], 1 + BAND, 20).faster <= 0.03);
    }
}

static double quiet(sc_random *random) {
    return 0.01 * normal(random);
}

static void plain_cases_stop_early(void **state) {
    (void)state;
    assert_true(simulate(quiet, 1, 20).pairs < 8);
    assert_true(simulate(gaussian, 1.5, 20).pairs < 4.1);
}

typedef struct {
    double covered, differed, reach;
} group_tally;

/* Pairs go to their parents in turn. A parent's bias is `share` of one pair's noise. */
static group_tally simulate_groups(size_t count, size_t parents, double share) {
    enum { TRIALS = 1000 };
    sc_random random = {count};
    group_tally all = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        double values[MOST], biases[MOST];
        size_t groups[MOST];
        for (size_t i = 0; i < count; i++) {
            biases[i] = i < parents ? share * normal(&random) : biases[i - parents];
            groups[i] = 1 + i % parents;
            values[i] = biases[i] + normal(&random);
        }
        bool differ;
        sc_interval interval = sc_interval_of_groups(values, groups, count, SC_LOOK_LAST, &differ);
        all.covered += (interval.low <= 0 && interval.high >= 0) / (double)TRIALS;
        all.differed += differ / (double)TRIALS;
        all.reach += (interval.high - interval.point) /
                     (sc_interval_of_mean(values, count, SC_LOOK_LAST).high - interval.point) / TRIALS;
    }
    return all;
}

static void a_bias_that_groups_share_widens_the_interval(void **state) {
    (void)state;
    group_tally none = simulate_groups(16, 2, 0);
    assert_true(none.covered >= 0.95 && none.differed < 0.01 && none.reach < 1.35);
    assert_true(simulate_groups(16, 2, 0.5).covered >= 0.9);
    assert_true(simulate_groups(16, 2, 2).covered >= 0.8);
    assert_true(simulate_groups(16, 4, 1).covered >= 0.9);
    assert_true(simulate_groups(40, 8, 0.5).covered >= 0.95);
    assert_true(simulate_groups(40, 8, 4).covered >= 0.95);
}

static void values_in_no_group_get_the_plain_interval(void **state) {
    (void)state;
    const double values[] = {1, 1.1, 5, 5.1, 5.2, 1.2};
    bool differ;
    assert_near(sc_interval_of_groups(values, (size_t[6]){0}, 6, SC_LOOK_ONLY, &differ).low,
                sc_interval_of_mean(values, 6, SC_LOOK_ONLY).low, 0);
    assert_false(differ);
    assert_near(sc_interval_of_groups(values, (size_t[]){1, 1, 2, 2, 2, 1}, 6, SC_LOOK_ONLY, &differ).low,
                3.1 - 2 * 12.706, 0.01);
    assert_true(differ);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(critical_values_match_the_tables),
        cmocka_unit_test(a_fixed_count_gets_the_plain_t_interval),
        cmocka_unit_test(no_rule_for_stopping_breaks_the_promise),
        cmocka_unit_test(the_interval_holds_the_truth_wherever_it_lies),
        cmocka_unit_test(a_gain_of_six_percent_is_found_in_twenty_pairs),
        cmocka_unit_test(plain_cases_stop_early),
        cmocka_unit_test(a_bias_that_groups_share_widens_the_interval),
        cmocka_unit_test(values_in_no_group_get_the_plain_interval),
    };
    return cmocka_run_group_tests(tests, read_reaches, NULL);
}
