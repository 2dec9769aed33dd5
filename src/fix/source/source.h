/* The user's source files, read once, with where their statements and calls lie. python/stepscope/_locate.py finds
 * those, since only Python can parse Python. All offsets count bytes, and lie within the file. */
#ifndef SC_FIX_SOURCE_SOURCE_H
#define SC_FIX_SOURCE_SOURCE_H

#include <stdint.h>

#include "base/file.h"

typedef struct {
    size_t start, end;
} sc_extent;

typedef struct sc_statement {
    sc_extent span;
    const char *indent; /* NULL unless it is first on its line */
    size_t line_start;
    size_t line_end;                 /* where the next line starts; 0 if more code follows on its last line */
    size_t block, block_size;        /* statements of one block share `block` */
    const struct sc_statement *loop; /* the outermost loop around it in its function, or NULL */
    bool compound, assigns, has_long_string;
    sc_strings targets; /* the dotted names that it assigns to */
} sc_statement;

typedef struct {
    sc_extent span;      /* of the value */
    const char *keyword; /* NULL if positional; "**" for a mapping */
    bool starred, is_atom, is_literal, is_name;
} sc_argument;

typedef struct {
    sc_extent span;
    int line, last_line;
    const sc_statement *statement;
    const char *callee; /* as written, if it is a dotted name; else NULL */
    const char *origin; /* with its import followed, as in "torch.utils.data.DataLoader"; NULL if not imported */
    const char *name;   /* the last part of that */
    bool is_variable;   /* the callee starts with a name that is not imported, built in or defined here */
    bool is_statement, is_context;
    SC_VECTOR(sc_argument) arguments; /* positional ones first */

    size_t tail; /* after the last thing inside its brackets */
    bool trailing_comma;
    size_t tail_line_end;        /* as sc_statement.line_end */
    const char *argument_indent; /* NULL unless the last argument is first on its line */
} sc_source_call;

typedef struct {
    const char *name, *origin;
    sc_extent in_force; /* from the import to the end of its scope */
} sc_import;

typedef struct {
    const char *path, *relative; /* the second to the command's directory */
    sc_bytes content;
    const char *newline;
    SC_VECTOR(sc_statement) statements; /* in the file's order */
    SC_VECTOR(sc_source_call) calls;
    SC_VECTOR(sc_import) imports;
} sc_source_file;

typedef struct {
    sc_arena *arena;
    const char *python, *locator; /* the interpreter, and the script for it */
    const char *cwd;              /* with links resolved; no file outside it is edited */
    const char *scratch;          /* a path for a passing file */
    int64_t profiled_at_ns;       /* on CLOCK_REALTIME; a file that has changed since is refused */
    SC_VECTOR(sc_source_file *) files;
} sc_sources;

/* The error says why the file cannot be edited. */
SC_MUST_USE sc_status sc_sources_open(sc_sources *sources, const char *path, const sc_source_file **out, sc_error *err);

/* Fails unless `content` compiles. */
SC_MUST_USE sc_status sc_sources_check(sc_sources *sources, sc_bytes content, sc_error *err);

const char *sc_source_text(sc_arena *arena, const sc_source_file *file, sc_extent span);

/* What `module` is called at `offset`, or NULL. */
const char *sc_source_name_of(const sc_source_file *file, const char *module, size_t offset);

/* By keyword, or else at `position` (-1 for none). NULL if it is not passed, or only through a `*` or `**`. */
const sc_argument *sc_source_argument(const sc_source_call *call, const char *keyword, int position);

#endif
