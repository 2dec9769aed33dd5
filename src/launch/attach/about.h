/* What a Python process would say of itself, read from its objects. Whatever is missing or torn is left out. */
#ifndef SC_LAUNCH_ATTACH_ABOUT_H
#define SC_LAUNCH_ATTACH_ABOUT_H

#include "base/json.h"
#include "launch/attach/interpreter/objects.h"

typedef struct {
    sc_json python;            /* the fact, as the recorder writes it, but for the rank */
    int64_t rank, world_size;  /* -1 if they are not set */
    int64_t local_world_size;  /* likewise */
    int64_t scheduled_rank;    /* by MPI or Slurm, for a process that may start ranks of its own; likewise */
    const char *meeting_place; /* the same on all of a job's machines; may be NULL */
    const char *torch;         /* its folder, if it has been imported */
    uint64_t threads;          /* threading's dict of them */
} sc_about;

sc_about sc_about_read(sc_arena *arena, const sc_python *python);

/* NULL for a thread that `threading` did not start. */
const char *sc_about_thread_name(sc_arena *arena, const sc_python *python, const sc_about *about, uint64_t id);

/* The "cell" facts of an IPython shell's cell that has this file, if there is one. */
typedef SC_VECTOR(sc_json) sc_cell_pieces;
sc_cell_pieces sc_about_cell(sc_arena *arena, const sc_python *python, uint64_t shell, const char *file);

#endif
