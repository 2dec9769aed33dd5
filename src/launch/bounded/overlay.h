/* The launcher's side of the overlay, which keeps a bounded run's writes away from the user's files. The library that
 * does the work is in src/overlay. */
#ifndef SC_LAUNCH_BOUNDED_OVERLAY_H
#define SC_LAUNCH_BOUNDED_OVERLAY_H

#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"
#include "launch/spec.h"

typedef struct sc_overlay sc_overlay;

/* Makes `folder` (absolute), which must be new or empty. Lives in the arena. */
SC_MUST_USE sc_status sc_overlay_create(sc_arena *arena, sc_overlay **out, const char *folder, sc_keeps keeps,
                                        sc_error *err);

/* One that another process has made, for sc_overlay_remove. */
sc_overlay *sc_overlay_at(sc_arena *arena, const char *folder);

/* The run will read the content at the absolute path, in place of the user's file. Missing folders appear with it. */
SC_MUST_USE sc_status sc_overlay_place(sc_overlay *overlay, const sc_placed_file *file, sc_error *err);

/* The run will find nothing at the absolute `path`: for a repeat that must not see what an earlier one created. */
SC_MUST_USE sc_status sc_overlay_hide(sc_overlay *overlay, const char *path, sc_error *err);

/* Adds to `out` the "NAME=value" entries that switch it on. LD_PRELOAD keeps this process's own entries. Nothing in a
 * `pass_through` folder is protected; the list may be NULL. */
SC_MUST_USE sc_status sc_overlay_environment(sc_overlay *overlay, const char *library, const sc_strings *pass_through,
                                             sc_strings *out, sc_error *err);

/* Once a file exists at this path, new files are diverted too. */
const char *sc_overlay_started_path(const sc_overlay *overlay);

/* Did any process load the library? */
bool sc_overlay_was_loaded(const sc_overlay *overlay);

/* Why the program at `path` would escape the overlay, as in "it is statically linked"; NULL if it is covered. */
const char *sc_overlay_uncovered(sc_arena *arena, const char *path);

/* Real absolute paths, sorted, each once. Placed and hidden paths and compiler caches are left out. */
typedef struct {
    sc_strings written; /* in the overlay only */
    sc_strings removed; /* in the overlay only */
    sc_strings created; /* made for real before the first step, and still there; a folder stands for its content */
    int64_t copying_ns; /* spent on copies of large files */
} sc_diverted;

/* `written`, so far. */
sc_strings sc_overlay_written(sc_overlay *overlay);

/* Once the run has ended: removes its temporary files and shared memory, and says what it did. */
sc_diverted sc_overlay_settle(sc_overlay *overlay);

/* Deletes the folder without following links out of it, and what sc_overlay_settle would have removed. */
void sc_overlay_remove(sc_overlay *overlay);

#endif
