#include <string.h>

#include "evidence/stacks/sources.h"
#include "made_up_run.h"
#include "support.h"

static void add(sc_evidence *evidence, const char *text) {
    const char *json = made_up_json(evidence->arena, text);
    yyjson_val *sources;
    assert_int_equal(sc_json_parse(evidence->arena, json, strlen(json), "", &sources, NULL), SC_OK);
    sc_sources_add(evidence, sources);
}

static void the_nodes_of_a_job_pool_their_lines(void **state) {
    sc_evidence evidence = {.arena = *state, .lead = sc_process_new(*state, "lead")};
    add(&evidence, "{'files': {'a.py': {'lines': {'1': 'first'}}}}");
    add(&evidence, "{'files': {'a.py': {'edited_during_run': true, 'lines': {'1': 'other', '2': 'second'}}}}");
    assert_string_equal(sc_sources_line(&evidence, "a.py", 1), "first");
    assert_string_equal(sc_sources_line(&evidence, "a.py", 2), "second");
    assert_null(sc_sources_line(&evidence, "a.py", 3));
    assert_null(sc_sources_line(&evidence, "b.py", 1));
    assert_int_equal(evidence.quoted.count, 1);
    assert_true(evidence.quoted.items->edited_during_run);
}

static void damaged_sources_quote_nothing(void **state) {
    sc_evidence evidence = {.arena = *state, .lead = sc_process_new(*state, "lead")};
    sc_sources_add(&evidence, NULL);
    assert_false(evidence.has_sources);
    add(&evidence, "{'files': [1]}");
    add(&evidence, "{'files': {'a.py': 3, 'b.py': {'lines': ['x']}, 'c.py': {'lines': {'1': 5, '4294967297': 'x'}}}}");
    assert_null(sc_sources_line(&evidence, "a.py", 1));
    assert_null(sc_sources_line(&evidence, "b.py", 0));
    assert_null(sc_sources_line(&evidence, "c.py", 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_nodes_of_a_job_pool_their_lines),
        ARENA_TEST(damaged_sources_quote_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
