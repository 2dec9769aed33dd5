/* Diffs are checked by the real `patch`. */
#include <string.h>

#include "base/shell.h"
#include "fix/source/patch.h"
#include "stats/random.h"
#include "support.h"

static const char *diff_of(sc_arena *arena, const char *name, const char *before, sc_edits *edits) {
    sc_text diff = {.arena = arena};
    assert_true(sc_edits_arrange(edits, strlen(before)));
    sc_edits_add_diff(&diff, name, (sc_bytes){before, strlen(before)}, edits);
    return sc_text_string(&diff);
}

static void assert_patch_agrees(sc_arena *arena, const char *folder, const char *name, const char *before,
                                sc_edits *edits) {
    const char *diff = diff_of(arena, name, before, edits), *path = sc_path_join(arena, folder, name);
    assert_int_equal(sc_file_write(path, before, strlen(before), NULL), SC_OK);
    assert_int_equal(sc_file_write(sc_path_join(arena, folder, "diff"), diff, strlen(diff), NULL), SC_OK);
    const char *command =
        sc_format(arena, "cd %s && patch -f -F0 -p1 -i diff > said 2>&1", sc_shell_quote(arena, folder));
    if (system(command) != 0) /* NOLINT(bugprone-command-processor) */
        fail_msg("%s%s", diff, sc_file_text(arena, sc_path_join(arena, folder, "said")));
    assert_lacks(sc_file_text(arena, sc_path_join(arena, folder, "said")), "offset");
    assert_string_equal(sc_file_text(arena, path),
                        sc_edits_apply(arena, (sc_bytes){before, strlen(before)}, edits).bytes);
}

static void a_diff_shows_whole_lines_in_context(void **state) {
    sc_edits edits = {(sc_edit[]){{10, 11, "F"}, {8, 8, "new\n"}}, 2};
    assert_string_equal(
        diff_of(*state, "x.py", "a\nb\nc\nd\ne\nf", &edits),
        "--- a/x.py\n+++ b/x.py\n@@ -2,5 +2,6 @@\n b\n c\n d\n+new\n e\n-f\n\\ No newline at end of file\n"
        "+F\n\\ No newline at end of file\n");
}

static void overlapping_edits_are_refused(void **state) {
    (void)state;
    assert_false(sc_edits_arrange(&(sc_edits){(sc_edit[]){{4, 4, "x"}, {2, 6, ""}}, 2}, 10));
    assert_false(sc_edits_arrange(&(sc_edits){(sc_edit[]){{4, 11, "x"}}, 1}, 10));
    assert_true(sc_edits_arrange(&(sc_edits){(sc_edit[]){{2, 6, ""}, {2, 2, "x"}, {6, 6, "y"}}, 3}, 10));
}

static void any_file_name_survives(void **state) {
    static const char *const names[] = {"my train.py", "tr\xC3\xA4in.py", "a\"b\\c.py", "tab\there\n.py"};
    for (size_t i = 0; i < SC_COUNT(names); i++)
        assert_patch_agrees(*state, scratch_folder(*state), names[i], "a\n", &(sc_edits){(sc_edit[]){{0, 1, "b"}}, 1});
}

static const char *scribble(sc_arena *arena, sc_random *random, size_t pieces) {
    static const char *const parts[] = {"\n", "\n", "\r\n", "a", "b", "\t", "--", "\xC3\xA9", "\xEF\xBB\xBF", "\xE9"};
    sc_text text = {.arena = arena};
    while (pieces--)
        sc_text_add(&text, parts[sc_random_next(random) % SC_COUNT(parts)]);
    return sc_text_string(&text);
}

static void patch_makes_the_same_edits(void **state) {
    sc_arena *arena = *state;
    const char *folder = scratch_folder(arena);
    sc_random random = {1};
    for (int trial = 0; trial < 200; trial++) {
        const char *before = scribble(arena, &random, 1 + sc_random_next(&random) % 120);
        size_t length = strlen(before);
        sc_edits edits = {0};
        for (size_t at = sc_random_next(&random) % length; at <= length; at += sc_random_next(&random) % 40) {
            size_t start = at;
            at += sc_random_next(&random) % 5;
            at = at < length ? at : length;
            const char *text = edits.count ? scribble(arena, &random, sc_random_next(&random) % 4) : "new";
            *SC_PUSH(arena, &edits) = (sc_edit){start, at, text};
        }
        assert_patch_agrees(arena, folder, "x.py", before, &edits);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_diff_shows_whole_lines_in_context),
        ARENA_TEST(overlapping_edits_are_refused),
        ARENA_TEST(any_file_name_survives),
        ARENA_TEST(patch_makes_the_same_edits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
