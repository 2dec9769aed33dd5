#include "support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

int arena_setup(void **state) {
    *state = sc_arena_new();
    return 0;
}

int arena_teardown(void **state) {
    sc_arena_free(*state);
    return 0;
}

static void remove_folder(void *path) {
    sc_file_remove_tree(path);
}

const char *scratch_folder(sc_arena *arena) {
    const char *parent = getenv("TMPDIR");
    char *path = sc_format(arena, "%s/stepscope-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(path));
    sc_arena_defer(arena, remove_folder, path);
    return path;
}

void assert_near(double actual, double expected, double tolerance) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_msg("%.10g is not within %g of %.10g", actual, tolerance, expected);
}

void assert_contains(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("no \"%s\" in: %s", part, text ? text : "(null)");
}

void assert_lacks(const char *text, const char *part) {
    if (!text || strstr(text, part))
        fail_msg("\"%s\" should not be in: %s", part, text ? text : "(null)");
}

const char *make_file(sc_arena *arena, const char *folder, const char *name, const char *text) {
    const char *path = sc_path_join(arena, folder, name);
    assert_int_equal(sc_file_make_folders(sc_path_parent(arena, path), NULL), SC_OK);
    assert_int_equal(sc_file_write(path, text, strlen(text), NULL), SC_OK);
    return path;
}
