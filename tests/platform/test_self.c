#include "support.h"

#include <sched.h>
#include <stdbool.h>

#include "platform/self.h"

static void a_move_to_another_core_leaves_the_affinity_as_it_was(void **state) {
    (void)state;
    cpu_set_t before, after;
    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    for (int core = -1; core <= CPU_SETSIZE; core++) {
        bool is_allowed = core >= 0 && core < CPU_SETSIZE && CPU_ISSET(core, &before), arrived = false;
        for (int attempt = 0; attempt < (is_allowed ? 100 : 1) && !arrived; attempt++) { /* it is free to leave again */
            sc_self_move_to_core(core);
            arrived = sc_self_core() == core;
        }
        assert_int_equal(arrived, is_allowed);
        assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
        assert_true(CPU_EQUAL(&before, &after));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_move_to_another_core_leaves_the_affinity_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
