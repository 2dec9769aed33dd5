#include "support.h"

#include "evidence/graph/patterns.h"

static void only_whole_numbers_become_stars(void **state) {
    assert_string_equal(sc_module_pattern(*state, "layers.13.mlp"), "layers.*.mlp");
    assert_string_equal(sc_module_pattern(*state, "0.1"), "*.*");
    assert_string_equal(sc_module_pattern(*state, "layer1.3d..2"), "layer1.3d..*");
    assert_string_equal(sc_module_pattern(*state, ""), "");
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(only_whole_numbers_become_stars)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
