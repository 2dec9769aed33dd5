/* git, or else patch, says which files a patch names. They are copied to a folder of ours, and it is applied there. */
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "compare/edition.h"
#include "platform/process_tree.h"

typedef struct {
    sc_edition *edition;
    const char *patch, *tree; /* in the scratch folder */
    bool has_git;
    const char *strip;
    bool without_returns; /* the patch and the files are given LF line ends, and the files get theirs back */
} attempt;

/* Binary content stays as it is. */
static sc_bytes with_line_ends(sc_arena *arena, sc_bytes content, const char *end) {
    if (strlen(content.bytes) != content.length)
        return content;
    sc_text text = {.arena = arena};
    for (const char *at = content.bytes; *at; at++) {
        if (*at == '\n')
            sc_text_add(&text, end);
        else if (at[0] != '\r' || at[1] != '\n')
            sc_text_add_bytes(&text, at, 1);
    }
    return (sc_bytes){sc_text_string(&text), text.length};
}

/* `first` and `second` may be NULL. git is kept from finding the repository that the folder may be in. */
static sc_tool_result run_tool(const attempt *a, const char *folder, const char *first, const char *second) {
    const char *git[] = {"git",    "-C",
                         folder,   "--git-dir=/dev/null",
                         "-c",     "core.autocrlf=false",
                         "apply",  "--whitespace=nowarn",
                         a->strip, a->patch,
                         first,    second,
                         NULL};
    const char *patch[] = {"env",     "LC_ALL=C", "QUOTING_STYLE=literal",
                           "patch",   "-d",       folder,
                           "--force", "--fuzz=0", "--binary",
                           a->strip,  "-i",       a->patch,
                           first,     second,     NULL};
    return sc_edition_run(a->edition, a->has_git ? git : patch);
}

/* Of a renamed file git gives the new name, so it is asked about the reverse too. */
static sc_status list_names(const attempt *a, sc_strings *names, sc_error *err) {
    sc_arena *arena = a->edition->arena;
    sc_tool_result got =
        a->has_git ? run_tool(a, a->tree, "--numstat", "-z") : run_tool(a, a->edition->root, "--dry-run", NULL);
    sc_strings all =
        a->has_git ? sc_edition_counted_names(arena, got.output) : sc_edition_checked_names(arena, got.output.bytes);
    if (a->has_git) {
        sc_strings before = sc_edition_counted_names(arena, run_tool(a, a->tree, "--numstat", "-zR").output);
        sc_strings_append(arena, &all, &before);
    }
    if (!all.count)
        return sc_fail(err, SC_ERR_USAGE, "%s", *got.complaint ? got.complaint : "it names no file");
    SC_EACH (name, &all) {
        if (**name == '/' || sc_contains(sc_format(arena, "/%s/", *name), "/../"))
            return sc_fail(err, SC_ERR_USAGE, "%s is outside the folder", *name);
        sc_strings_add_once(arena, names, *name);
    }
    return SC_OK;
}

static sc_status copy_in(const attempt *a, const char *name, bool *has_returns, sc_error *err) {
    sc_arena *arena = a->edition->arena;
    const char *path = sc_path_join(arena, a->edition->root, name), *copy = sc_path_join(arena, a->tree, name);
    sc_bytes content;
    if (!sc_file_exists(path))
        return SC_OK;
    sc_status status = sc_file_read(arena, path, SC_LARGEST_EDITED_BYTES, &content, err);
    if (status != SC_OK || (status = sc_file_make_folders(sc_path_parent(arena, copy), err)) != SC_OK)
        return status;
    *has_returns = a->without_returns && sc_contains(content.bytes, "\r\n");
    content = *has_returns ? with_line_ends(arena, content, "\n") : content;
    return sc_file_write(copy, content.bytes, content.length, err);
}

static sc_status read_back(const attempt *a, const char *name, bool had_returns, sc_error *err) {
    sc_arena *arena = a->edition->arena;
    const char *copy = sc_path_join(arena, a->tree, name);
    struct stat status = {0};
    sc_placed_file file = {sc_path_join(arena, a->edition->root, name), {""}, .is_removed = lstat(copy, &status) != 0};
    if (!file.is_removed && !S_ISREG(status.st_mode))
        return sc_fail(err, SC_ERR_USAGE, "it makes %s something other than a file", name);
    if (!file.is_removed && sc_file_read(arena, copy, SC_LARGEST_EDITED_BYTES, &file.content, err) != SC_OK)
        return SC_ERR_USAGE;
    file.content = had_returns ? with_line_ends(arena, file.content, "\r\n") : file.content;
    file.is_executable = status.st_mode & S_IXUSR;
    sc_edition_add(a->edition, file);
    return SC_OK;
}

static sc_status apply(const attempt *a, sc_bytes patch, sc_error *err) {
    sc_arena *arena = a->edition->arena;
    sc_strings names = {0};
    a->edition->files.count = 0;
    patch = a->without_returns ? with_line_ends(arena, patch, "\n") : patch;
    sc_file_remove_tree(a->tree);
    sc_status status = sc_file_make_folders(a->tree, err);
    if (status != SC_OK || (status = sc_file_write(a->patch, patch.bytes, patch.length, err)) != SC_OK ||
        (status = list_names(a, &names, err)) != SC_OK)
        return status;
    bool *has_returns = SC_NEW_ARRAY(arena, bool, names.count);
    for (size_t i = 0; i < names.count && status == SC_OK; i++)
        status = copy_in(a, names.items[i], &has_returns[i], err);
    if (status != SC_OK)
        return status;
    sc_tool_result got = run_tool(a, a->tree, NULL, NULL);
    if (got.exit_code)
        return sc_fail(err, SC_ERR_USAGE, "%s", got.complaint);
    for (size_t i = 0; i < names.count && status == SC_OK; i++)
        status = read_back(a, names.items[i], has_returns[i], err);
    return status;
}

/* git's own diffs name files from the repository's root, and others, such as those of `fix`, from the command's folder.
 * `err` is of the likeliest way. */
static bool apply_somehow(attempt *a, sc_bytes patch, sc_error *err) {
    const char *roots[] = {a->edition->cwd, sc_edition_repository(a->edition)};
    bool is_gits = roots[1] && sc_contains(patch.bytes, "diff --git ");
    int ways = sc_contains(patch.bytes, "\n+++ b/") ? 4 : 8;
    for (int way = 0; way < ways; way++) {
        a->without_returns = way & 1;
        a->edition->root = roots[(way >> 1 & 1) ^ is_gits];
        a->strip = way & 4 ? "-p0" : "-p1";
        if (a->edition->root && apply(a, patch, way ? NULL : err) == SC_OK)
            return true;
    }
    return false;
}

sc_status sc_edition_of_patch(sc_edition *edition, const char *patch_path, sc_error *err) {
    sc_arena *arena = edition->arena;
    sc_bytes patch;
    if (sc_file_read(arena, patch_path, SC_LARGEST_EDITED_BYTES, &patch, err) != SC_OK)
        return SC_ERR_USAGE;
    if (strlen(patch.bytes) != patch.length)
        return sc_fail(err, SC_ERR_USAGE, "%s is not a patch in UTF-8; if it is in UTF-16, save it again", patch_path);
    patch.bytes = sc_format(arena, "%s%s", patch.bytes + (sc_starts_with(patch.bytes, "\xEF\xBB\xBF") ? 3 : 0),
                            sc_ends_with(patch.bytes, "\n") ? "" : "\n");
    patch.length = strlen(patch.bytes);
    attempt a = {edition, sc_path_join(arena, edition->scratch, "patch"), sc_path_join(arena, edition->scratch, "tree"),
                 .has_git = sc_process_output(arena, (const char *[]){"git", "--version", NULL})};
    if (!a.has_git && !sc_process_output(arena, (const char *[]){"patch", "--version", NULL}))
        return sc_fail(err, SC_ERR_USAGE, "--patch needs git or patch, and neither is on PATH");
    sc_error why;
    if (!apply_somehow(&a, patch, &why))
        return sc_fail(err, SC_ERR_USAGE, "%s does not apply in %s: %s", patch_path, edition->cwd, why.message);
    if (!edition->files.count)
        return sc_fail(err, SC_ERR_USAGE, "%s changes no file's content, so there is nothing to compare", patch_path);
    sc_edition_finish(edition);
    return SC_OK;
}
