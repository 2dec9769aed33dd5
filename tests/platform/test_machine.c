#include "support.h"

#include <math.h>

#include "platform/machine.h"

static void the_tightest_quota_counts(void **state) {
    const char *root = scratch_folder(*state);
    make_file(*state, root, "proc/self/cgroup", "0::/job/task\n");
    assert_true(isinf(sc_machine_quota_cores(*state, root)));
    make_file(*state, root, "sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
    make_file(*state, root, "sys/fs/cgroup/job/cpu.max", "250000 100000\n");
    assert_near(sc_machine_quota_cores(*state, root), 2.5, 0);
    make_file(*state, root, "proc/self/cgroup", "5:cpuset:/job\n4:cpu,cpuacct:/docker/abc\n");
    make_file(*state, root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    make_file(*state, root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_true(isinf(sc_machine_quota_cores(*state, root)));
    make_file(*state, root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    assert_near(sc_machine_quota_cores(*state, root), 0.5, 0);
}

static void free_memory_heeds_a_jobs_limit(void **state) {
    const char *root = scratch_folder(*state);
    assert_true(isnan(sc_machine_free_bytes(*state, root)));
    make_file(*state, root, "proc/meminfo", "MemTotal: 99 kB\nMemAvailable:    10 kB\n");
    make_file(*state, root, "proc/self/cgroup", "0::/job/task\n");
    make_file(*state, root, "sys/fs/cgroup/job/task/memory.max", "max\n");
    make_file(*state, root, "sys/fs/cgroup/job/task/memory.current", "100\n");
    assert_near(sc_machine_free_bytes(*state, root), 10240, 0);
    make_file(*state, root, "sys/fs/cgroup/job/memory.max", "5000\n");
    make_file(*state, root, "sys/fs/cgroup/job/memory.current", "4000\n");
    make_file(*state, root, "sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 500\n");
    assert_near(sc_machine_free_bytes(*state, root), 1500, 0);
    make_file(*state, root, "proc/self/cgroup", "4:memory:/docker/a:b\n");
    make_file(*state, root, "sys/fs/cgroup/memory/docker/a:b/memory.limit_in_bytes", "900\n");
    make_file(*state, root, "sys/fs/cgroup/memory/docker/a:b/memory.usage_in_bytes", "200\n");
    assert_near(sc_machine_free_bytes(*state, root), 700, 0);
    assert_true(sc_machine_free_bytes(*state, "") > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_tightest_quota_counts),
        ARENA_TEST(free_memory_heeds_a_jobs_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
