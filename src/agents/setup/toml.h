/* Finds where the statements of a TOML file lie, so that one can be changed without touching the others. */
#ifndef SC_AGENTS_SETUP_TOML_H
#define SC_AGENTS_SETUP_TOML_H

#include "base/text.h"

typedef enum { SC_TOML_TABLE, SC_TOML_TABLE_ARRAY, SC_TOML_VALUE } sc_toml_kind;

typedef struct {
    sc_toml_kind kind;
    sc_strings path;    /* from the root, unquoted */
    size_t table_depth; /* how much of `path` is a header's */
    size_t start, end;  /* its whole lines, with the last one's comment and line end */
    size_t value_start, value_end;
    sc_strings strings; /* those in its value, unquoted */
} sc_toml_statement;

typedef SC_VECTOR(sc_toml_statement) sc_toml_statements;

/* Checks the syntax, but not what numbers and dates spell, nor that keys are unique. */
SC_MUST_USE sc_status sc_toml_scan(sc_arena *arena, const char *text, sc_toml_statements *out, sc_error *err);

#endif
