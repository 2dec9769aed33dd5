#include "support.h"

#include <elf.h>

#include "base/file.h"
#include "base/text.h"
#include "launch/bounded/overlay.h"
#include "launch/bounded/overlay_layout.h"

typedef struct {
    sc_arena *arena;
    const char *base, *folder;
    sc_overlay *overlay;
} fixture;

static fixture make_overlay(void **state, const char *name) {
    fixture f = {.arena = *state};
    f.base = sc_path_absolute(f.arena, scratch_folder(f.arena));
    f.folder = sc_path_join(f.arena, f.base, name);
    assert_int_equal(sc_overlay_create(f.arena, &f.overlay, f.folder, SC_KEEPS_ALL, NULL), SC_OK);
    return f;
}

static const char *put(const fixture *f, const char *name, const char *text) {
    const char *path = sc_path_join(f->arena, f->base, name);
    assert_int_equal(sc_file_make_folders(sc_path_parent(f->arena, path), NULL), SC_OK);
    assert_int_equal(sc_file_write(path, text, strlen(text), NULL), SC_OK);
    return path;
}

static const char *keyed(const fixture *f, const char *part, const char *path) {
    return sc_format(f->arena, "%s/%s/%s", f->folder, part, sc_overlay_path_key(path, strlen(path)).text);
}

/* These two leave the notes that the library would. */
static const char * override(const fixture *f, const char *name) {
    (void)!symlink(f->base, keyed(f, "paths", f->base));
    assert_int_equal(sc_file_make_folders(keyed(f, "names", f->base), NULL), SC_OK);
    return sc_path_join(f->arena, keyed(f, "names", f->base), name);
}

static void note_made(const fixture *f, const char *marks, const char *path, int inode_offset) {
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    const char *text = sc_format(f->arena, "%s%llu %s", marks, (unsigned long long)status.st_ino + inode_offset, path);
    assert_int_equal(symlink(text, keyed(f, "made", path)), 0);
}

static const char *names_of(const fixture *f, sc_strings paths) {
    SC_EACH (path, &paths) {
        *path = sc_path_below(*path, f->base);
    }
    return sc_strings_join(f->arena, &paths, " ");
}

static void a_folder_with_files_is_refused_and_kept(void **state) {
    fixture f = make_overlay(state, "overlay");
    const char *file = put(&f, "work/model.pt", "precious");
    sc_error err;
    assert_int_equal(sc_overlay_create(f.arena, &f.overlay, sc_path_parent(f.arena, file), SC_KEEPS_ALL, &err),
                     SC_ERR_USAGE);
    assert_contains(err.message, "empty folder");
    assert_true(sc_file_exists(file));
    assert_int_equal(sc_overlay_create(f.arena, &f.overlay, "relative", SC_KEEPS_ALL, &err), SC_ERR_USAGE);
}

static void a_new_overlay_is_neither_started_nor_loaded(void **state) {
    fixture f = make_overlay(state, "overlay");
    assert_false(sc_file_exists(sc_overlay_started_path(f.overlay)));
    assert_false(sc_overlay_was_loaded(f.overlay));
}

static void a_placed_file_stays_in_the_overlay_and_out_of_the_report(void **state) {
    fixture f = make_overlay(state, "overlay");
    const char *script = put(&f, "train.py", "old"), *added = sc_path_join(f.arena, f.base, "new.py");
    assert_int_equal(sc_overlay_place(f.overlay, &(sc_placed_file){script, {"edited", 6}}, NULL), SC_OK);
    assert_int_equal(sc_overlay_place(f.overlay, &(sc_placed_file){added, {"added", 5}}, NULL), SC_OK);
    assert_int_equal(sc_overlay_hide(f.overlay, put(&f, "hidden", ""), NULL), SC_OK);
    assert_string_equal(sc_file_text(f.arena, script), "old");
    assert_string_equal(sc_file_text(f.arena, keyed(&f, "copies", script)), "edited");
    assert_false(sc_file_exists(added));
    sc_diverted diverted = sc_overlay_settle(f.overlay);
    assert_int_equal(diverted.written.count + diverted.removed.count, 0);
    assert_int_equal(sc_overlay_place(f.overlay, &(sc_placed_file){f.base, {""}}, NULL), SC_ERR_USAGE);
    assert_int_equal(sc_overlay_place(f.overlay, &(sc_placed_file){sc_path_join(f.arena, script, "x"), {""}}, NULL),
                     SC_ERR_USAGE);
}

static void awkward_paths_survive_the_environment(void **state) {
    fixture f = make_overlay(state, "over lay");
    const char *library = put(&f, "my lib:s/overlay.so", "library");
    sc_strings pass = {0}, entries = {0};
    *SC_PUSH(f.arena, &pass) = "/no:where/100%";
    *SC_PUSH(f.arena, &pass) = "/other";
    setenv("LD_PRELOAD", "theirs.so", 1);
    assert_int_equal(sc_overlay_environment(f.overlay, library, &pass, &entries, NULL), SC_OK);
    unsetenv("LD_PRELOAD");
    assert_true(sc_strings_have(&entries, "STEPSCOPE_OVERLAY_PASS=/no%3Awhere/100%25:/other"));
    assert_true(sc_starts_with(entries.items[0], "LD_PRELOAD=theirs.so:"));
    const char *link = strchr(entries.items[0], ':') + 1;
    assert_null(strpbrk(link, " :"));
    assert_string_equal(sc_file_text(f.arena, link), "library");
    sc_overlay_remove(f.overlay);
    assert_false(sc_file_exists(link));
    assert_true(sc_file_exists(library));
    assert_int_equal(sc_overlay_environment(f.overlay, "/no/library.so", NULL, &entries, NULL), SC_ERR_SYSTEM);
}

static void the_report_and_the_clean_up(void **state) {
    fixture f = make_overlay(state, "overlay");
    const char *theirs = put(&f, "theirs/model.pt", "precious"), *empty = sc_path_join(f.arena, f.base, "empty");
    put(&f, override(&f, "out/last.pt"), "");
    put(&f, override(&f, "torchinductor_me/kernel.py"), "");
    assert_int_equal(symlink(sc_path_parent(f.arena, theirs), override(&f, "latest")), 0);
    assert_int_equal(symlink(SC_OVERLAY_REMOVED, override(&f, "old.pt")), 0);
    assert_int_equal(mkdir(empty, 0700), 0);
    note_made(&f, "", empty, 0);
    const char *download = put(&f, "downloads/set", ""), *staged = put(&f, "staged/data", "");
    note_made(&f, "", download, 0);
    note_made(&f, "", sc_path_parent(f.arena, download), 0);
    note_made(&f, SC_OVERLAY_TEMPORARY, staged, 0);
    note_made(&f, SC_OVERLAY_TEMPORARY, sc_path_parent(f.arena, staged), 0);
    const char *given_up = put(&f, "part.tmp", ""), *replaced = put(&f, "old.pt", "another file by now");
    note_made(&f, SC_OVERLAY_PINNED SC_OVERLAY_TEMPORARY, given_up, 0);
    note_made(&f, SC_OVERLAY_TEMPORARY, replaced, 1);
    assert_int_equal(symlink(SC_OVERLAY_REMOVED, override(&f, "part.tmp")), 0);

    sc_diverted diverted = sc_overlay_settle(f.overlay);
    assert_string_equal(names_of(&f, diverted.written), "latest out/last.pt");
    assert_string_equal(names_of(&f, diverted.removed), "old.pt");
    assert_string_equal(names_of(&f, diverted.created), "downloads empty");

    sc_overlay_remove(f.overlay);
    sc_strings left = sc_file_list(f.arena, f.base);
    assert_string_equal(sc_strings_join(f.arena, &left, " "), "downloads empty old.pt theirs");
    assert_string_equal(sc_file_text(f.arena, theirs), "precious");
}

static void static_programs_are_not_covered(void **state) {
    fixture f = make_overlay(state, "overlay");
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
    } image = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                   .e_phoff = sizeof(Elf64_Ehdr),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1},
        .segment = {.p_type = PT_LOAD},
    };
    const char *program = sc_path_join(f.arena, f.base, "static");
    assert_int_equal(sc_file_write(program, &image, sizeof image, NULL), SC_OK);
    assert_string_equal(sc_overlay_uncovered(f.arena, program), "it is statically linked");
    const char *script = put(&f, "script", sc_format(f.arena, "#! %s -x\n", program));
    assert_contains(sc_overlay_uncovered(f.arena, script), "its interpreter");
    assert_null(sc_overlay_uncovered(f.arena, "/proc/self/exe"));
    assert_null(sc_overlay_uncovered(f.arena, put(&f, "loop", sc_format(f.arena, "#!%s/loop\n", f.base))));
    assert_null(sc_overlay_uncovered(f.arena, "/no/such/program"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_folder_with_files_is_refused_and_kept),
        ARENA_TEST(a_new_overlay_is_neither_started_nor_loaded),
        ARENA_TEST(a_placed_file_stays_in_the_overlay_and_out_of_the_report),
        ARENA_TEST(awkward_paths_survive_the_environment),
        ARENA_TEST(the_report_and_the_clean_up),
        ARENA_TEST(static_programs_are_not_covered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
