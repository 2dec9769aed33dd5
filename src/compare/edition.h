/* Another edition of the user's files, as what one arm finds in their place: a git revision, or a patch applied. The
 * working tree and git's index are only read. */
#ifndef SC_COMPARE_EDITION_H
#define SC_COMPARE_EDITION_H

#include "launch/spec.h"

enum { SC_LARGEST_EDITED_BYTES = 256 << 20 };

typedef struct {
    sc_arena *arena;
    const char *cwd;
    const char *scratch; /* a folder to work in, which need not exist */
    sc_placed_files files;
    const char *root; /* that the revision's or the patch's names start from */
} sc_edition;

/* Of the files that git tracks; others stay as they are. Fails if none differs. */
SC_MUST_USE sc_status sc_edition_of_revision(sc_edition *edition, const char *revision, const char **commit,
                                             sc_error *err);

/* Its names may start at `cwd` or at the repository's root. It needs git or patch. */
SC_MUST_USE sc_status sc_edition_of_patch(sc_edition *edition, const char *patch_path, sc_error *err);

/* ---- For those two ---- */

typedef struct {
    int exit_code; /* -1 if there is no such program */
    sc_bytes output;
    const char *complaint; /* on one line */
} sc_tool_result;

sc_tool_result sc_edition_run(const sc_edition *edition, const char *const *argv);

/* NULL outside a repository. */
const char *sc_edition_repository(const sc_edition *edition);

/* The names in the output of git's `--numstat -z`, without renames. */
sc_strings sc_edition_counted_names(sc_arena *arena, sc_bytes output);

/* The names in the output of `patch --dry-run`. */
sc_strings sc_edition_checked_names(sc_arena *arena, const char *output);

/* Unless the working tree has just that. */
void sc_edition_add(sc_edition *edition, sc_placed_file file);

/* Also removes the folders that this leaves empty, which Python would take for packages. */
void sc_edition_finish(sc_edition *edition);

#endif
