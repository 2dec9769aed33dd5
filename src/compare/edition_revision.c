#include <sys/stat.h>

#include "base/text.h"
#include "compare/edition.h"

#define GIT(edition, ...)                                                                                              \
    sc_edition_run(edition, (const char *[]){"git", "--literal-pathspecs", "-C", (edition)->root, __VA_ARGS__, NULL})

/* As a checkout would write it: with its line ends, and through its filters. */
static sc_status add_file(sc_edition *edition, const char *commit, const char *name, sc_error *err) {
    sc_placed_file file = {sc_path_join(edition->arena, edition->root, name), {""}};
    sc_tool_result got = GIT(edition, "ls-tree", commit, "--", name);
    const char *mode = got.output.bytes;
    struct stat now;
    bool is_link = lstat(file.path, &now) == 0 && S_ISLNK(now.st_mode);
    if (sc_starts_with(mode, "16") || sc_starts_with(mode, "12") || (*mode && is_link))
        return sc_fail(err, SC_ERR_USAGE,
                       "%s is a submodule or a symbolic link that differs in that revision, which --against cannot "
                       "show to a run; check the revision out elsewhere, and use --baseline and --candidate",
                       name);
    file.is_removed = !sc_starts_with(mode, "10");
    file.is_executable = sc_starts_with(mode, "100755");
    if (!got.exit_code && !file.is_removed) {
        got = GIT(edition, "cat-file", "--filters", sc_format(edition->arena, "%s:%s", commit, name));
        file.content = got.output;
    }
    if (got.exit_code)
        return sc_fail(err, SC_ERR_USAGE, "git cannot read %s from that revision: %s", name, got.complaint);
    sc_edition_add(edition, file);
    return SC_OK;
}

sc_status sc_edition_of_revision(sc_edition *edition, const char *revision, const char **commit, sc_error *err) {
    sc_arena *arena = edition->arena;
    edition->root = edition->cwd;
    sc_tool_result got = GIT(edition, "rev-parse", "--git-dir");
    if (got.exit_code < 0)
        return sc_fail(err, SC_ERR_USAGE, "--against needs git, which is not on PATH");
    if (got.exit_code || !(edition->root = sc_edition_repository(edition)))
        return sc_fail(err, SC_ERR_USAGE, "--against needs a git repository at %s: %s", edition->cwd, got.complaint);
    if (*revision != '-')
        got = GIT(edition, "rev-parse", "--quiet", "--verify", sc_format(arena, "%s^{commit}", revision));
    if (*revision == '-' || got.exit_code)
        return sc_fail(err, SC_ERR_USAGE, "%s is no revision in %s; in a shallow clone, fetch it first", revision,
                       edition->root);
    *commit = sc_trim(arena, got.output.bytes);
    /* `git diff` would refresh the index. Counting lines leaves out the files that were only touched. */
    got = GIT(edition, "diff-index", "--numstat", "-z", "--no-renames", "--ignore-submodules=dirty", *commit, "--");
    if (got.exit_code)
        return sc_fail(err, SC_ERR_USAGE, "git cannot compare the files with %s: %s", revision, got.complaint);
    sc_strings names = sc_edition_counted_names(arena, got.output);
    SC_EACH (name, &names)
        if (add_file(edition, *commit, *name, err) != SC_OK)
            return SC_ERR_USAGE;
    if (!edition->files.count)
        return sc_fail(err, SC_ERR_USAGE, "no file that git tracks differs from %s, so there is nothing to compare",
                       revision);
    sc_edition_finish(edition);
    return SC_OK;
}
