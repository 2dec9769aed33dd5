#include "support.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "document/document.h"
#include "document/html/axis.h"

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static sc_plot plot_of(sc_arena *arena, const double *y, size_t count) {
    double *x = SC_NEW_ARRAY(arena, double, count);
    for (size_t i = 0; i < count; i++)
        x[i] = (double)i;
    sc_plot plot = {.title = "Step time"};
    *SC_PUSH(arena, &plot.series) = (sc_series){"steps", x, y, count};
    return plot;
}

static const char *draw(sc_arena *arena, const sc_plot *plot) {
    sc_document *document = sc_document_new(arena, "", NULL);
    sc_document_plot(document, plot);
    return strstr(sc_document_html(document), "<body>");
}

static void every_string_is_escaped(void **state) {
    const char *m = "<q>\"q'`<q>`";
    sc_document *document = sc_document_new(*state, m, NULL);
    sc_document_verdict(document, SC_TONE_BAD, m);
    sc_document_heading(document, m);
    sc_document_paragraph(document, m);
    sc_document_fact(document, m, m);
    sc_document_list(document, m, &(sc_strings){&m, 1});
    sc_document_table(document, &m, 1);
    sc_document_row(document, &m);
    sc_document_code(document, "diff", m);
    sc_document_code(document, "text", m);
    sc_place place = {m, 1, m, m, 0.5, m};
    sc_finding finding = {m, m, .evidence = m, .where = {&place, 1}, m, m, .risk_note = m};
    sc_document_findings(document, &(sc_findings){&finding, 1});
    sc_document_shares(document, m, &(sc_share){m, 1, m}, 1);
    sc_series series[] = {{m, (double[]){1}, (double[]){1}, 1}, {m}};
    sc_document_plot(document, &(sc_plot){m, m, m, {series, 2}, {&(sc_mark){1, 1, m}, 1}});
    sc_document_estimates(document, m, 1, &(sc_estimate){m, 1, 1, 1}, 1);
    sc_document_flame(document, m, &(sc_flame_node){-1, m, m, 1, true}, 1);
    const char *html = sc_document_html(document);
    assert_lacks(html, "<q");
    assert_lacks(html, "\"q");
    assert_true(count_of(html, "&#60;q&#62;&#34;q&#39;") >= 35);
}

static void a_million_points_stay_small_and_keep_one_spike(void **state) {
    enum { COUNT = 1000000 };
    double *y = SC_NEW_ARRAY(*state, double, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        y[i] = 10 + (double)(i % 3);
    y[500123] = 50;
    sc_plot plot = plot_of(*state, y, COUNT);
    const char *html = draw(*state, &plot);
    assert_true(strlen(html) < 20000);
    assert_contains(html, " L5001 46 "); /* half way along, near the top */
    assert_contains(html, ">200k<");
}

static void crowded_marks_get_few_labels_and_the_highest_wins(void **state) {
    double y[5000] = {0};
    sc_plot plot = plot_of(*state, y, SC_COUNT(y));
    for (size_t i = 0; i < SC_COUNT(y); i++)
        *SC_PUSH(*state, &plot.marks) = (sc_mark){(double)i, i == 77 ? 5.01 : 5, i == 77 ? "the worst" : "checkpoint"};
    const char *html = draw(*state, &plot);
    assert_in_range(count_of(html, "class=\"note\""), 1, 2);
    assert_in_range(count_of(html, "class=\"pin\""), 50, 101);
    assert_contains(html, ">the worst</span>");
}

static void awkward_numbers_never_reach_a_coordinate(void **state) {
    const double cases[][3] = {{0, 0, 0},         {NAN, NAN, NAN},      {1, INFINITY, 2},        {-DBL_MAX, 0, DBL_MAX},
                               {5, 5, 5 + 1e-15}, {5e-324, 1, DBL_MAX}, {5e-324, 5e-324, 1e-323}};
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        for (size_t count = 1; count <= 3; count++) {
            sc_plot plot = plot_of(*state, cases[i], count);
            const char *html = draw(*state, &plot);
            assert_contains(html, "<svg");
            assert_lacks(html, "nan");
            assert_int_equal(count_of(html, "inf"), count_of(html, "infinite"));
        }
    }
    sc_plot diverged = plot_of(*state, (double[]){1, NAN, 2}, 3);
    assert_contains(draw(*state, &diverged), "1 NaN or infinite");
    assert_int_equal(count_of(draw(*state, &diverged), " h0"), 2);
}

static const char *labels_of(sc_arena *arena, sc_axis axis) {
    sc_strings labels = {0};
    SC_EACH (tick, &axis.ticks)
        *SC_PUSH(arena, &labels) = sc_axis_label(arena, &axis, *tick);
    return sc_strings_join(arena, &labels, " ");
}

static void ticks_are_round(void **state) {
    assert_string_equal(labels_of(*state, sc_axis_linear(*state, -0.01, 0.33, false)), "0.0 0.1 0.2 0.3");
    assert_string_equal(labels_of(*state, sc_axis_linear(*state, 1, 3, true)), "1 2 3");
    assert_string_equal(labels_of(*state, sc_axis_logarithmic(*state, 0.1, 4)), "0.1 0.3 1 3");
}

static void a_flame_graph_drops_wrappers_and_slivers(void **state) {
    const sc_flame_node nodes[] = {
        {-1, "main", "/p/train.py:9", 10, true},  {0, "called", "/lib/a.py:1", 8},  {1, "wrapper", "/lib/a.py:2", 8},
        {2, "forward", "/p/model.py:3", 8, true}, {0, "sliver", NULL, 0.001, true}, {0, "unknown", NULL, NAN},
    };
    sc_document *document = sc_document_new(*state, "", "/p");
    sc_document_flame(document, "", nodes, SC_COUNT(nodes));
    const char *html = sc_document_html(document);
    assert_contains(html, "width:80.00%\"><a tabindex=\"-1\" title=\"called");
    assert_contains(html, "class=\"user\" title=\"forward\nmodel.py:3\n80%");
    assert_int_equal(count_of(html, "<a "), 3);
}

static void an_interval_lies_on_the_right_side_of_the_reference(void **state) {
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_estimates(document, "", 1, &(sc_estimate){"all", 1.75, 1.5, 2}, 1);
    const char *html = sc_document_html(document);
    assert_contains(html, "\"reference\" style=\"left:6.90%");
    assert_contains(html, "\"interval\" style=\"left:50.00%;right:6.90%");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_string_is_escaped),
        ARENA_TEST(a_million_points_stay_small_and_keep_one_spike),
        ARENA_TEST(crowded_marks_get_few_labels_and_the_highest_wins),
        ARENA_TEST(awkward_numbers_never_reach_a_coordinate),
        ARENA_TEST(ticks_are_round),
        ARENA_TEST(a_flame_graph_drops_wrappers_and_slivers),
        ARENA_TEST(an_interval_lies_on_the_right_side_of_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
