/* What a parent may import for both arms, from what a fresh run of each imported. */
#ifndef SC_COMPARE_PRELOAD_H
#define SC_COMPARE_PRELOAD_H

#include "diverge/arms.h"
#include "launch/spec.h"

/* One import of a library by the script, with all that it brought in. */
typedef struct {
    const char *module;
    double seconds;
    sc_strings modules, packages, opened; /* `packages` are the modules at the top level */
} sc_library_import;

typedef SC_VECTOR(sc_library_import) sc_library_imports;

/* As stepscope._recorder.imports wrote it. */
typedef struct {
    sc_strings command, arguments; /* sys.orig_argv and sys.argv; empty if there was no list */
    sc_library_imports imports;
    const char *stopped; /* why later imports are not listed; or NULL */
    yyjson_val *files;   /* of every module at the top level, by its name */
} sc_import_list;

/* Accepts any value, and NULL. */
sc_import_list sc_import_list_read(sc_arena *arena, yyjson_val *json);

typedef struct {
    sc_strings command; /* that starts a parent */
    sc_library_imports imports;
    const char *stopped; /* why there are no more; or NULL */
    sc_json rest;        /* what else a parent is told */
} sc_preload;

/* `lists` and `placed` have one for each arm. With no `imports`, the arms cannot be forked. */
sc_preload sc_preload_choose(sc_arena *arena, const sc_arm_commands *commands, const sc_import_list *lists,
                             const sc_placed_files *placed);

/* What its imports took in a fresh run. */
double sc_preload_seconds(const sc_preload *preload);

/* "torch, transformers and 3 more". */
const char *sc_preload_say(sc_arena *arena, const sc_preload *preload);

/* For sc_run_spec's `preload`. */
const char *sc_preload_text(sc_arena *arena, const sc_preload *preload);

#endif
