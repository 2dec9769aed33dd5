/* A change to the user's source, said in terms of calls and statements. Changes are stacked by putting their parts
 * together, and only then turned into text, because parts affect each other: two new arguments of one call share its
 * commas, two removals can empty a block, and one `with` may go inside another. */
#ifndef SC_FIX_SOURCE_CHANGE_H
#define SC_FIX_SOURCE_CHANGE_H

#include "fix/source/patch.h"
#include "fix/source/source.h"
#include "launch/bounded/run.h"

/* One of: an argument to pass, a statement to remove, statements to put under a header, or else an edit as it stands.
 */
typedef struct {
    const sc_source_file *file;

    const sc_source_call *call;
    const char *keyword, *value;
    int position; /* where the callee also takes it, or -1 */

    const sc_statement *removed;

    sc_edit edit;

    const sc_statement *first, *last;
    const char *header, *indent_step;
} sc_change_part;

typedef SC_VECTOR(sc_change_part) sc_source_change;

typedef struct {
    sc_placed_files files; /* each edited file, whole */
    sc_bytes diff;
} sc_rendering;

/* What it does to one file, not yet arranged. Of two values for one argument, the later holds. */
sc_edits sc_change_edits(sc_arena *arena, const sc_source_change *change, const sc_source_file *file);

/* Fails if parts collide, or the result does not compile. */
SC_MUST_USE sc_status sc_change_render(sc_sources *sources, const sc_source_change *change, sc_rendering *out,
                                       sc_error *err);

/* Fails if one of its files is no longer as it was read. */
SC_MUST_USE sc_status sc_rendering_check_current(const sc_sources *sources, const sc_rendering *rendering,
                                                 sc_error *err);

/* Writes the files, each after a backup beside it, whose paths are added to `backups`. Writes nothing if one of them is
 * no longer as it was read, and puts back those it has written if another cannot be. */
SC_MUST_USE sc_status sc_rendering_apply(sc_sources *sources, const sc_rendering *rendering, sc_strings *backups,
                                         sc_error *err);

#endif
