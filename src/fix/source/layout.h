/* Where the statements, calls and imports of a source file lie, and its syntax tree. python/stepscope/_locate.py finds
 * them, since only Python can parse Python. All offsets count bytes, and lie within the file. */
#ifndef SC_FIX_SOURCE_LAYOUT_H
#define SC_FIX_SOURCE_LAYOUT_H

#include "base/file.h"
#include "base/json.h"

typedef struct {
    size_t start, end;
} sc_extent;

/* A node of Python's `ast`. tree.h and names.h ask questions of it. */
typedef struct sc_ast {
    const char *kind; /* its class, as "BinOp" */
    const char *role; /* the field of its parent that holds it, as "left" */
    const char *name; /* its identifier, its operator ("MatMult") or a constant's repr; else empty */
    sc_extent span;   /* without brackets around it */
    int line, last_line;
    bool binds; /* it is assigned to, deleted, defined or imported, or is a parameter */
    const struct sc_source_file *file;
    const struct sc_ast *parent;          /* NULL for the module */
    const struct sc_ast *end;             /* its descendants lie between it and this */
    const struct sc_statement *statement; /* the innermost that it is, or is part of; NULL for the module */
    int64_t parent_index, statement_index;
    int depth;
} sc_ast;

typedef struct sc_statement {
    sc_extent span;
    const char *indent; /* NULL unless it is first on its line */
    size_t line_start;
    size_t line_end;                 /* where the next line starts; 0 if more code follows on its last line */
    size_t block, block_size;        /* statements of one block share `block` */
    const struct sc_statement *loop; /* the outermost loop around it in its function, or NULL */
    int64_t loop_index;              /* the same as an index, or -1 */
    bool compound, assigns, has_long_string;
    sc_strings targets; /* the dotted names that it assigns to */
    const sc_ast *node;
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
    int64_t statement_index;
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

typedef struct sc_source_file {
    const char *path, *relative; /* the second to the command's directory */
    sc_bytes content;
    const char *newline;
    SC_VECTOR(sc_statement) statements; /* in the file's order */
    SC_VECTOR(sc_source_call) calls;
    SC_VECTOR(sc_import) imports;
    SC_VECTOR(sc_ast) nodes; /* the module first, and each before its children */
} sc_source_file;

/* Fills in a file that has its paths and content, from what the locator printed. Fails if that is an error, or does not
 * fit the content. */
SC_MUST_USE sc_status sc_source_read_layout(sc_arena *arena, sc_source_file *file, yyjson_val *layout, sc_error *err);

/* What `module` is called at `offset`, or NULL. */
const char *sc_source_name_of(const sc_source_file *file, const char *module, size_t offset);

/* By keyword, or else at `position` (-1 for none). NULL if it is not passed, or only through a `*` or `**`. */
const sc_argument *sc_source_argument(const sc_source_call *call, const char *keyword, int position);

#endif
