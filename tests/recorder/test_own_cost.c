/* How a recording thins its samples, and how the recorder follows what its hooks cost. */
#include "support.h"

#include <math.h>

#include "recorder/hook_cost.h"
#include "recorder/thinning.h"

enum { LOOKS_IN_SECOND = 200, LOOK_NS = 5000000 };

static void thinned_looks_keep_their_worth_and_say_as_much_as_a_profile(void **state) {
    (void)state;
    sc_thinning thinning = {0};
    double weights = 0, squares = 0, by_place[8] = {0};
    for (int64_t look = 1; look <= (int64_t)2000 * LOOKS_IN_SECOND; look++) {
        double weight = sc_thinning_look(&thinning, look * LOOK_NS);
        assert_true(look > (int64_t)2 * LOOKS_IN_SECOND || weight == 1);
        weights += weight;
        squares += weight * weight;
        by_place[look % 8] += weight;
        assert_true(fabs(weights / (double)look - 1) < 0.15);
        assert_true(look < (int64_t)2 * LOOKS_IN_SECOND || weights * weights / squares >= 0.95 * 2 * LOOKS_IN_SECOND);
    }
    assert_int_equal(thinning.weight, 8);
    for (size_t place = 0; place < SC_COUNT(by_place); place++) /* of a loop that takes just eight looks */
        assert_true(fabs(8 * by_place[place] / weights - 1) < 0.05);
}

static struct {
    bool is_on;
    int64_t sum_ns, steps;
} metered;

static int64_t meter(bool on) {
    int64_t sum_ns = metered.sum_ns;
    metered.is_on = on;
    metered.sum_ns = 0;
    return sum_ns;
}

static void take_steps(sc_hook_cost *cost, int steps, int64_t each_ns) {
    for (int step = 0; step < steps; step++) {
        metered.steps += metered.is_on;
        metered.sum_ns += !metered.is_on ? 0 : metered.steps % 7 ? each_ns : 1000 * each_ns;
        sc_hook_cost_step(cost, &(sc_language){.meter = meter});
    }
}

static void the_cost_is_of_the_whole_run_without_its_waits(void **state) {
    (void)state;
    sc_hook_cost cost = {0};
    assert_true(sc_hook_cost_ns(&cost) == 0);
    take_steps(&cost, 20, 100);
    assert_true(sc_hook_cost_ns(&cost) == 100);
    take_steps(&cost, 100000, 100);
    take_steps(&cost, 100000, 300);
    assert_true(fabs(sc_hook_cost_ns(&cost) - 200) < 5);
    assert_true(metered.steps < 200000 / 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thinned_looks_keep_their_worth_and_say_as_much_as_a_profile),
        cmocka_unit_test(the_cost_is_of_the_whole_run_without_its_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
