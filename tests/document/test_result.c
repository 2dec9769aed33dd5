#include "support.h"

#include <math.h>

#include "base/text.h"
#include "document/result.h"

#define START "{\"kind\":\"k\",\"schema\":1"

static sc_result start(void **state) {
    return sc_result_new(*state, "k", "T", NULL);
}

static void assert_result(sc_result result, const char *json, const char *text) {
    assert_string_equal(sc_json_write(result.json, false), json);
    assert_string_equal(sc_document_text(result.document, 0, false), text);
}

static void a_field_goes_where_its_key_and_label_say(void **state) {
    sc_result result = start(state);
    sc_result_text(result, "both", "Both", "a");
    sc_result_text(result, "machines", NULL, "b");
    sc_result_text(result, NULL, "People", "c");
    sc_result_flag(result, "flag", "Flag", true);
    sc_result_strings(result, "names", "Names", &(sc_strings){(const char *[]){"x", "y"}, 2});
    sc_result_say(result, "Said", "%d of %d", 1, 2);
    assert_result(result, START ",\"both\":\"a\",\"machines\":\"b\",\"flag\":true,\"names\":[\"x\",\"y\"]}",
                  "Both: a\nPeople: c\nFlag: yes\nNames: x, y\nSaid: 1 of 2\n");
}

static void a_unit_decides_the_type_and_the_wording(void **state) {
    static const struct {
        sc_unit unit;
        double value;
        const char *json, *text;
    } cases[] = {
        {SC_UNIT_NONE, 2, "2.0", "2"},
        {SC_UNIT_COUNT, 12345, "12345", "12,345"},
        {SC_UNIT_COUNT, 2.5, "2.5", "2.5"},
        {SC_UNIT_COUNT, 1e300, "1e300", "1e+300"},
        {SC_UNIT_INDEX, 12345, "12345", "12345"},
        {SC_UNIT_SECONDS, 1.5, "1.5", "1.50 s"},
        {SC_UNIT_MILLISECONDS, 1500, "1500.0", "1.50 s"},
        {SC_UNIT_MICROSECONDS, 1500, "1500.0", "1.50 ms"},
        {SC_UNIT_BYTES, -2048, "-2048", "-2.00 KiB"},
        {SC_UNIT_MIB, 2048, "2048.0", "2.00 GiB"},
        {SC_UNIT_SHARE, 0.25, "0.25", "25%"},
        {SC_UNIT_PERCENT, 25, "25.0", "25%"},
        {SC_UNIT_BYTES, INFINITY, "null", "unknown"},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        sc_result result = start(state);
        sc_result_number(result, "n", "N", cases[i].value, cases[i].unit);
        assert_result(result, sc_format(*state, START ",\"n\":%s}", cases[i].json),
                      sc_format(*state, "N: %s\n", cases[i].text));
    }
}

static void what_is_unknown_is_null_and_no_fact(void **state) {
    sc_result result = start(state);
    sc_result_number(result, "n", "N", NAN, SC_UNIT_COUNT);
    sc_result_text(result, "t", "T", NULL);
    sc_result_strings(result, "s", "S", &(sc_strings){0});
    sc_result_raw(result, "r", NULL);
    assert_result(result, START ",\"n\":null,\"t\":null,\"s\":[],\"r\":null}", "");
}

static void sections_share_a_nested_object(void **state) {
    sc_result result = start(state);
    sc_result_flag(result, "a.b.first", NULL, true);
    sc_result_flag(sc_result_object(result, "a.b"), "second", NULL, false);
    sc_result_raw(sc_result_object(result, "a"), "b.third", NULL);
    sc_result_text(sc_result_object(result, NULL), "lost", "Shown", "x");
    assert_result(result, START ",\"a\":{\"b\":{\"first\":true,\"second\":false,\"third\":null}}}", "Shown: x\n");
}

static void add_rows(sc_result list, size_t count, size_t shown) {
    for (size_t i = 0; i < count; i++) {
        sc_result row = sc_result_row(list, i < shown);
        sc_result_text(row, "name", "Name", i ? NULL : "first");
        sc_result_number(row, "calls", ">Calls", i ? NAN : 7, SC_UNIT_COUNT);
    }
}

static void a_list_is_a_table_of_the_rows_that_are_shown(void **state) {
    sc_result result = start(state), list = sc_result_list(result, "rows", "Rows");
    list.blank = "-";
    add_rows(list, 3, 2);
    assert_result(result,
                  START ",\"rows\":[{\"name\":\"first\",\"calls\":7},{\"name\":null,\"calls\":null},"
                        "{\"name\":null,\"calls\":null}]}",
                  "Rows\n  Name   Calls\n  first      7\n  -          -\n");
}

static void a_list_that_shows_no_row_has_no_heading(void **state) {
    sc_result result = start(state);
    add_rows(sc_result_list(result, "empty", "Empty"), 0, 0);
    add_rows(sc_result_list(sc_result_if(result, false), "hidden", "Hidden"), 1, 1);
    assert_result(result, START ",\"empty\":[],\"hidden\":[{\"name\":\"first\",\"calls\":7}]}", "");
}

static void a_row_without_labels_is_no_row_of_the_table(void **state) {
    sc_result result = start(state), list = sc_result_list(result, NULL, NULL);
    sc_result_flag(sc_result_row(list, true), "quiet", NULL, true);
    add_rows(list, 1, 1);
    assert_result(result, START "}", "  Name   Calls\n  first      7\n");
}

static void a_part_can_be_shown_again_to_another_audience(void **state) {
    sc_result result = start(state);
    sc_document_show(result.document, SC_SHOW_IN_FILES);
    add_rows(sc_result_list(result, "rows", "All"), 2, 2);
    sc_document_show(result.document, SC_SHOW_IN_TERMINAL);
    add_rows(sc_result_list(sc_result_again(result), "rows", NULL), 2, 1);
    assert_result(result, START ",\"rows\":[{\"name\":\"first\",\"calls\":7},{\"name\":null,\"calls\":null}]}",
                  "  Name   Calls\n  first      7\n");
    assert_string_equal(sc_document_markdown(result.document),
                        "# T\n\n## All\n\n| Name | Calls |\n|---|--:|\n| first | 7 |\n|  |  |\n");
}

static void the_details_of_a_row_follow_its_table(void **state) {
    sc_result result = start(state), list = sc_result_list(result, "ranks", NULL);
    for (int rank = 0; rank < 2; rank++) {
        sc_result row = sc_result_row(list, true), details = sc_result_details(row, rank == 0);
        sc_result_number(row, "rank", "Rank", rank, SC_UNIT_INDEX);
        add_rows(sc_result_list(row, NULL, "Nested"), 1, 1);
        sc_result_number(details, "steps", "Steps", 3, SC_UNIT_COUNT);
        add_rows(sc_result_list(details, NULL, NULL), 1, 1);
    }
    assert_result(result, START ",\"ranks\":[{\"rank\":0,\"steps\":3},{\"rank\":1,\"steps\":3}]}",
                  "  Rank\n     0\n     1\nSteps: 3\n  Name   Calls\n  first      7\n");
}

static void a_row_can_start_from_a_place(void **state) {
    sc_result result = start(state);
    sc_result row =
        sc_result_place_row(sc_result_list(result, "lines", NULL), &(sc_place){"a.py", 3, .share = 1}, true);
    sc_result_flag(row, "hot", "Hot", false);
    assert_result(result,
                  START ",\"lines\":[{\"file\":\"a.py\",\"line\":3,\"function\":null,\"source\":null,\"share\":1.0,"
                        "\"inside\":null,\"builds\":null,\"hot\":false}]}",
                  "  Hot\n  no\n");
}

static void limits_have_a_heading_only_in_files(void **state) {
    sc_result result = start(state);
    sc_result_verdict(result, SC_TONE_GOOD, "Fine.");
    sc_result_findings(result, &(sc_findings){0});
    sc_result_limits(result, &(sc_strings){(const char *[]){"Short."}, 1});
    assert_result(result, START ",\"verdict\":\"Fine.\",\"findings\":[],\"limits\":[\"Short.\"]}",
                  "Fine.\n\nlimit: Short.\n");
    assert_string_equal(sc_document_markdown(result.document), "# T\n\n**Fine.**\n\n## Limits\n\n- Short.\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_field_goes_where_its_key_and_label_say),
        ARENA_TEST(a_unit_decides_the_type_and_the_wording),
        ARENA_TEST(what_is_unknown_is_null_and_no_fact),
        ARENA_TEST(sections_share_a_nested_object),
        ARENA_TEST(a_list_is_a_table_of_the_rows_that_are_shown),
        ARENA_TEST(a_list_that_shows_no_row_has_no_heading),
        ARENA_TEST(a_row_without_labels_is_no_row_of_the_table),
        ARENA_TEST(a_part_can_be_shown_again_to_another_audience),
        ARENA_TEST(the_details_of_a_row_follow_its_table),
        ARENA_TEST(a_row_can_start_from_a_place),
        ARENA_TEST(limits_have_a_heading_only_in_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
