/* Where runs are kept: <out>/YYYYMMDD-HHMMSS-<kind>[-<label>][-2], each with a run.json. */
#ifndef SC_RUN_FOLDER_H
#define SC_RUN_FOLDER_H

#include "base/arena.h"
#include "base/error.h"
#include "run/kind.h"

/* Makes a folder that no other run has, and gives its absolute path. `label` may be NULL. */
SC_MUST_USE sc_status sc_run_folder_create(sc_arena *arena, const char *out, sc_run_kind kind, const char *label,
                                           const char **folder, sc_error *err);

/* If `out` is .stepscope or lies right in it, makes git pass over that. Another folder is the user's to decide on. */
void sc_run_folder_ignore_in_git(sc_arena *arena, const char *out);

/* Text as part of a folder's name: "-like-this". Accepts NULL. */
const char *sc_run_folder_slug(sc_arena *arena, const char *label);

const char *sc_run_folder_host(sc_arena *arena);

/* The run of this kind under `out` that was started last, or NULL. SC_KIND_UNKNOWN stands for any. */
const char *sc_run_folder_newest(sc_arena *arena, const char *out, sc_run_kind kind);

#endif
