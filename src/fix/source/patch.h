/* Edits to the bytes of a file, and the unified diff that makes them. */
#ifndef SC_FIX_SOURCE_PATCH_H
#define SC_FIX_SOURCE_PATCH_H

#include "base/file.h"
#include "base/text.h"

/* Replaces [start, end) of the original with `text`. */
typedef struct {
    size_t start, end;
    const char *text;
} sc_edit;

typedef SC_VECTOR(sc_edit) sc_edits;

/* Puts them in the file's order; insertions at one place keep theirs, ahead of a replacement there. Returns false if
 * two overlap, or one lies outside `length`. The functions below take edits that passed. */
bool sc_edits_arrange(sc_edits *edits, size_t length);

sc_bytes sc_edits_apply(sc_arena *arena, sc_bytes original, const sc_edits *edits);

/* Adds the part of a diff that `patch -p1` and `git apply` take for the file at the relative `path`. */
void sc_edits_add_diff(sc_text *diff, const char *path, sc_bytes original, const sc_edits *edits);

#endif
