#include "support.h"

#include <math.h>
#include <string.h>

#include "document/document.h"
#include "document/printable.h"

static sc_findings three_findings(sc_arena *arena) {
    sc_findings findings = {0};
    for (int i = 1; i <= 3; i++) {
        sc_finding finding = {.id = sc_format(arena, "id_%d", i),
                              .title = sc_format(arena, "Title %d", i),
                              .basis = i < 3 ? SC_BASIS_MEASURED : SC_BASIS_PRIOR,
                              .score = 0.42,
                              .evidence = sc_format(arena, "Evidence %d.", i),
                              .suggestion = "Set `num_workers=4`.",
                              .expected_effect = "Up to 1.7x.",
                              .risk = SC_RISK_LOW};
        *SC_PUSH(arena, &finding.where) = (sc_place){"/project/train.py", 12, "main", "for x in loader:", 0.4, NULL};
        *SC_PUSH(arena, &findings) = finding;
    }
    return findings;
}

static void terminal_leads_with_the_verdict_and_spells_out_two_findings(void **state) {
    sc_document *document = sc_document_new(*state, "The title", "/project");
    sc_document_verdict(document, SC_TONE_WARNING, "Waits for data.");
    sc_document_fact(document, "step time", "4 ms");
    sc_document_shares(document, "split", (sc_share[]){{"data", 0.6}, {"gc", 0.004}, {"other", 0.396}}, 3);
    sc_findings findings = three_findings(*state);
    sc_document_findings(document, &findings);
    const char *text = sc_document_text(document, 0, false);
    assert_true(sc_starts_with(text, "Waits for data.\n\nstep time: 4 ms\nsplit: data 60%, other 40%\nfindings:\n"
                                     "  1. [id_1] Title 1 (42% of the time, risk low)\n"
                                     "     at: train.py:12  for x in loader:\n"
                                     "     evidence: Evidence 1.\n"
                                     "     change: Set `num_workers=4`.\n"
                                     "     expected: Up to 1.7x.\n"));
    assert_contains(text, "Evidence 2.");
    assert_true(sc_ends_with(text, "  3. [id_3] Title 3 (cost not measured, risk low) train.py:12\n"));
    assert_contains(sc_document_markdown(document), "Evidence 3.");
}

static void each_block_reaches_only_its_audience(void **state) {
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_show(document, SC_SHOW_IN_FILES);
    sc_document_fact(document, "machine", "big");
    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    sc_document_fact(document, "next", "sleep");
    assert_string_equal(sc_document_text(document, 0, false), "next: sleep\n");
    const char *files[] = {sc_document_markdown(document), sc_document_html(document)};
    for (size_t i = 0; i < SC_COUNT(files); i++) {
        assert_contains(files[i], "machine");
        assert_lacks(files[i], "sleep");
    }
}

static void wrapping_counts_columns_and_keeps_commands_whole(void **state) {
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_fact(document, "next", "now run `stepscope fix -- a` then");
    sc_document_paragraph(document, "数据数据 数据数据 数据数据");
    assert_string_equal(sc_document_text(document, 24, false),
                        "next: now run\n  `stepscope fix -- a`\n  then\n数据数据 数据数据\n数据数据\n");
}

static void colour_only_when_asked_for(void **state) {
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_shares(document, "split", (sc_share[]){{"data", 0.5}, {"other", 0.5}}, 2);
    assert_contains(sc_document_text(document, 12, true), "\033[33m█████\033[0m\033[34m█████\033[0m\n");
    assert_string_equal(sc_document_text(document, 80, false), "split: data 50%, other 50%\n");
}

static void outside_text_cannot_steer_the_terminal(void **state) {
    assert_string_equal(sc_printable(*state, "a\033[1;31mb\033]0;x\a\r\nc\xFF\xC2\x9B"), "ab�]0;x� c��");
    assert_string_equal(sc_printable_lines(*state, "a\r\n\tb\rc"), "a\n\tb\nc");
    assert_string_equal(sc_printable(*state, (const char[]){'a', '\xE2', '\x80', '\xAE', 0}), "a�");
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_fact(document, "label", "x\nnext: \033[2Jforged");
    assert_string_equal(sc_document_text(document, 0, false), "label: x next: forged\n");
}

static void tables_line_up(void **state) {
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_estimates(document, "pair", 1, (sc_estimate[]){{"1", 1.5, NAN, NAN}, {"all", 1.25, 1, 2}}, 2);
    assert_string_equal(sc_document_text(document, 0, false), "  pair  estimate        interval\n"
                                                              "  1        1.500\n"
                                                              "  all      1.250  1.000 to 2.000\n");
}

static void markdown_keeps_outside_text_as_text(void **state) {
    sc_document *document = sc_document_new(*state, "<b>*x*</b>", NULL);
    sc_document_paragraph(document, "# [a](b) __init__ num_workers &amp; `a<b` ``");
    sc_document_paragraph(document, "1. item");
    sc_document_table(document, (const char *[]){"name", ">n"}, 2);
    sc_document_row(document, (const char *[]){"a|b\nc", NULL});
    sc_document_code(document, "text", "```\nx");
    assert_string_equal(sc_document_markdown(document),
                        "# \\<b>\\*x\\*\\</b>\n\n"
                        "\\# \\[a](b) \\_\\_init\\_\\_ num_workers \\&amp; `a<b` \\`\\`\n\n"
                        "1\\. item\n\n"
                        "| name | n |\n|---|--:|\n| a\\|b c |  |\n\n"
                        "````text\n```\nx\n````\n");
}

static void a_column_of_code_keeps_its_backticks(void **state) {
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_table(document, (const char *[]){"$source"}, 1);
    sc_document_row(document, (const char *[]){"x[0] # `y`"});
    assert_contains(sc_document_markdown(document), "| source |\n|---|\n| `` x[0] # `y` `` |\n");
    assert_contains(sc_document_html(document), "<td><code>x[0] # `y`</code></td>");
}

static void files_hide_the_home_folder(void **state) {
    setenv("HOME", "/home/_a&b", 1);
    sc_document *document = sc_document_new(*state, "", NULL);
    sc_document_fact(document, "run", "/home/_a&b/runs");
    assert_contains(sc_document_markdown(document), " ~/runs");
    assert_contains(sc_document_html(document), "~/runs");
    assert_contains(sc_document_text(document, 0, false), "/home/_a&b/runs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(terminal_leads_with_the_verdict_and_spells_out_two_findings),
        ARENA_TEST(each_block_reaches_only_its_audience),
        ARENA_TEST(wrapping_counts_columns_and_keeps_commands_whole),
        ARENA_TEST(colour_only_when_asked_for),
        ARENA_TEST(outside_text_cannot_steer_the_terminal),
        ARENA_TEST(tables_line_up),
        ARENA_TEST(markdown_keeps_outside_text_as_text),
        ARENA_TEST(a_column_of_code_keeps_its_backticks),
        ARENA_TEST(files_hide_the_home_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
