#include "support.h"

#include <math.h>

#include "stats/climb.h"

static void only_a_steady_climb_is_growth(void **state) {
    (void)state;
    assert_near(sc_climb_of((double[]){0, 2, 4}, 3), 2, 0);
    assert_near(sc_climb_of((double[]){0, 90, 2, 3, 4, 70, 6, 7}, 8), 1, 0);
    assert_near(sc_climb_of((double[]){0, 0, 6, 6, 12, 12, 18, 18}, 8), 3, 0);
    assert_near(sc_climb_of((double[]){0, 2}, 2), 0, 0);
    assert_near(sc_climb_of((double[]){0, 0, 0, 0, 9, 9, 9, 9}, 8), 0, 0);
    assert_near(sc_climb_of((double[]){0, 50, 75, 87, 93, 96, 98, 99}, 8), 0, 0);
    assert_near(sc_climb_of((double[]){0, 1, 2, 3, 0, 1, 2, 3}, 8), 0, 0);
    assert_near(sc_climb_of((double[]){0, NAN, 4}, 3), 0, 0);
}

static void the_rate_is_of_the_latest_readings(void **state) {
    sc_climb *climb = SC_NEW(*state, sc_climb);
    for (int i = 0; i < 2 * SC_CLIMB_READINGS; i++)
        sc_climb_add(climb, 2 * i, i < 100 ? 0 : 500);
    assert_near(sc_climb_rate(climb, 1), 0, 0);
    for (int i = 0; i < 20; i++)
        sc_climb_add(climb, 2 * (2 * SC_CLIMB_READINGS + i), 500 + 3 * i);
    assert_near(sc_climb_rate(climb, 45), 1.5, 1e-9);
    assert_near(sc_climb_rate(climb, 46), 0, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(only_a_steady_climb_is_growth),
        ARENA_TEST(the_rate_is_of_the_latest_readings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
