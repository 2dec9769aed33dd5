#include "support.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/sha256.h"
#include "base/shell.h"
#include "base/text.h"

static void hashes_match_the_standards_examples(void **state) {
    static const char two_blocks[] = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";
    assert_string_equal(sc_sha256(*state, "abc", 3),
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_string_equal(sc_sha256(*state, two_blocks, strlen(two_blocks)),
                        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
}

static void commands_survive_quoting(void **state) {
    sc_strings words = sc_split(*state, "python|it's here.py||$HOME `x`|a\\b\"|&&", '|'), again;
    assert_int_equal(sc_shell_split(*state, sc_shell_join(*state, &words), &again, NULL), SC_OK);
    assert_string_equal(sc_strings_join(*state, &again, "|"), sc_strings_join(*state, &words, "|"));
    assert_int_equal(sc_shell_split(*state, "python 'open", &again, NULL), SC_ERR_USAGE);
    assert_int_equal(sc_shell_split(*state, "cd x && python y", &again, NULL), SC_ERR_USAGE);
}

static void json_is_always_strict(void **state) {
    sc_json json = sc_json_new(*state);
    sc_json_add_number(json, "nan", NAN);
    sc_json_add_number(json, "third", 1.0 / 3);
    sc_json_add_string(json, "bad\xFF", "\xC3\xA9\xED\xA0\x80\x1b");
    assert_string_equal(sc_json_write(json, false),
                        "{\"nan\":null,\"third\":0.333333333,\"bad\uFFFD\":\"\u00E9\uFFFD\uFFFD\uFFFD\\u001B\"}");
    char deep[1000];
    memset(deep, '[', 500);
    memset(deep + 500, ']', 500);
    yyjson_val *value;
    assert_int_equal(sc_json_parse(*state, deep, sizeof deep, "deep", &value, NULL), SC_ERR_INPUT);
}

static void only_the_home_folder_is_hidden(void **state) {
    setenv("HOME", "/home/al/", 1);
    assert_string_equal(sc_path_hide_home(*state, "/home/al/x /home/alice /mnt/home/al '/home/al'"),
                        "~/x /home/alice /mnt/home/al '~'");
}

static void writing_keeps_links_and_permissions(void **state) {
    const char *folder = scratch_folder(*state), *real = make_file(*state, folder, "real", "old");
    assert_int_equal(chmod(real, 0640), 0);
    assert_int_equal(symlink("real", sc_path_join(*state, folder, "link")), 0);
    make_file(*state, folder, "link", "new");
    struct stat info;
    assert_true(stat(real, &info) == 0 && (info.st_mode & 0777) == 0640);
    assert_string_equal(sc_file_text(*state, real), "new");
}

static void removing_a_tree_does_not_follow_links(void **state) {
    const char *kept = scratch_folder(*state), *doomed = scratch_folder(*state),
               *file = make_file(*state, kept, "model", "x");
    assert_int_equal(symlink(kept, sc_path_join(*state, doomed, "link")), 0);
    sc_file_remove_tree(doomed);
    assert_true(sc_file_exists(file) && !sc_file_exists(doomed));
}

static void quantities_read_well(void **state) {
    assert_string_equal(sc_say_seconds(*state, 0.00099999), "1.00 ms");
    assert_string_equal(sc_say_seconds(*state, 0.0421), "42.1 ms");
    assert_string_equal(sc_say_number(*state, 1234567.2), "1,234,567");
    assert_string_equal(sc_say_bytes(*state, 1536), "1.50 KiB");
    assert_string_equal(sc_shorten(*state, "\u00E9\u00E9\u00E9\u00E9\u00E9\u00E9", 5), "\u00E9\u00E9...");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(hashes_match_the_standards_examples),
        ARENA_TEST(commands_survive_quoting),
        ARENA_TEST(json_is_always_strict),
        ARENA_TEST(only_the_home_folder_is_hidden),
        ARENA_TEST(writing_keeps_links_and_permissions),
        ARENA_TEST(removing_a_tree_does_not_follow_links),
        ARENA_TEST(quantities_read_well),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
