/* The user's source files, each read and laid out once. */
#ifndef SC_FIX_SOURCE_SOURCE_H
#define SC_FIX_SOURCE_SOURCE_H

#include "fix/source/layout.h"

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

#endif
