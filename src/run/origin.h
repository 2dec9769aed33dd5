/* Whose code a file is. This is the only answer: evidence, rules and the recorder's Python glue all ask here.
 *
 * It rests on the interpreter's real library folders, which the recorder stores in the capture. A file below none of
 * them is judged by whole components of its path, such as "site-packages". That covers another environment that a
 * script adds to sys.path, and files for which nothing was stored: older captures, traces and allocator snapshots. */
#ifndef SC_RUN_ORIGIN_H
#define SC_RUN_ORIGIN_H

#include "base/json.h"

typedef enum {
    SC_OWNER_UNKNOWN, /* text that was given to exec, as dataclasses do */
    SC_OWNER_USER,
    SC_OWNER_LIBRARY,
    SC_OWNER_STDLIB,
    SC_OWNER_STEPSCOPE,
    SC_OWNER_COMPILER, /* written by torch.fx or Inductor */
} sc_owner;

typedef struct {
    sc_owner owner;
    /* The end of the file's name, below its library folder: "torch/nn/modules/module.py", "json/decoder.py". NULL for
     * the user's files, and for code that has no file in such a folder. */
    const char *module;
} sc_origin;

/* What one interpreter said about itself. Any member may be empty. */
typedef struct {
    sc_strings folders; /* where packages are installed */
    const char *stdlib;
    const char *stepscope, *torch; /* these packages' own folders, which may be in a checkout */
    const char *project;           /* the script's folder: its name and its parents' names mean nothing */
    const char *main_module;       /* what `python -m` runs: its package is the user's, even where it is installed */
    bool has_inline_script;        /* `python -c` */
} sc_libraries;

/* From a process's "python" fact, which may be NULL. If that is of an age that kept no library folders, `command`, the
 * run's, tells what was started. Both are borrowed. The caller adds `torch`, which is known only once it is imported.
 */
sc_libraries sc_libraries_read(sc_arena *arena, yyjson_val *python, const sc_strings *command);

/* `libraries` and `function`, a qualified name, may be NULL. The result borrows from `file`. */
sc_origin sc_origin_of(const sc_libraries *libraries, const char *file, const char *function);

/* The same for torch.profiler, which drops the folder that a file was imported from. All that is left to go by is
 * whether a relative path starts with a well-known name. `file` need not end in a NUL. */
sc_owner sc_origin_owner_in_trace(const char *file, size_t length);

/* Whether the file is, or lies below, `path` in a library folder: "torch", "torch/utils/data", "traceback.py". A final
 * '*' stands for any ending, as in "transformers/trainer*". */
bool sc_origin_is_in(sc_origin origin, const char *path);

/* `paths` ends with NULL. */
bool sc_origin_is_in_any(sc_origin origin, const char *const *paths);

#endif
