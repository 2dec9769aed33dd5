#include "support.h"

#include <math.h>

#include "stats/summary.h"

static void quantiles_are_linear(void **state) {
    sc_summary summary = sc_summary_of(*state, (const double[]){4, NAN, 1, 3, 2}, 5);
    assert_int_equal(summary.n, 4);
    assert_near(summary.median, 2.5, 0);
    assert_near(summary.p10, 1.3, 1e-12);
    assert_near(summary.std, sqrt(5.0 / 3), 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(quantiles_are_linear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
