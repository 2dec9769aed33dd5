#include "support.h"

#include <math.h>

#include "platform/machine.h"

static void the_tightest_quota_counts(void **state) {
    const char *root = scratch_folder(*state);
    assert_true(isinf(sc_machine_quota_cores(*state, "0::/job/task\n", root)));
    make_file(*state, root, "job/task/cpu.max", "max 100000\n");
    make_file(*state, root, "job/cpu.max", "250000 100000\n");
    assert_near(sc_machine_quota_cores(*state, "0::/job/task\n", root), 2.5, 0);
    make_file(*state, root, "cpu/cpu.cfs_quota_us", "50000\n");
    make_file(*state, root, "cpu/cpu.cfs_period_us", "100000\n");
    assert_near(sc_machine_quota_cores(*state, "5:cpuset:/job\n4:cpu,cpuacct:/docker/abc\n", root), 0.5, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_tightest_quota_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
