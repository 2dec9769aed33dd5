/* One bounded run of a training command: under a supervisor, behind an overlay, with the recorder loaded.
 *
 * Whatever happens to stepscope, the command's whole process tree ends with it, frozen or not. */
#ifndef SC_LAUNCH_BOUNDED_RUN_H
#define SC_LAUNCH_BOUNDED_RUN_H

#include "launch/spec.h"
#include "platform/fork_server.h"

typedef enum {
    SC_RUN_RUNNING,
    SC_RUN_HELD, /* at a step boundary, with the device synchronised */
    SC_RUN_WINDOW_DONE,
    SC_RUN_EXITED, /* by itself, well or badly */
    SC_RUN_TIMED_OUT,
    SC_RUN_RECORDER_OFF, /* so the window would never be full */
} sc_run_state;

/* Of the window so far, for the first trainer. Cheap to read. */
typedef struct {
    int64_t total_steps; /* with the warm-up */
    int64_t steps;
    int64_t samples;                                  /* 0 where they cannot be counted */
    int64_t active_ns;                                /* the sum of those steps' times, which leaves out holds */
    int64_t device_reserved_bytes, device_free_bytes; /* as of the warm-up's end; 0 on the CPU */
    int core;                                         /* on which it was last held */
} sc_run_progress;

#define SC_RUN_IMPORTS "imports.json"

/* For a command's first start, after others that have left `leftovers`. One start's logs and output folders are enough,
 * but this command may need other downloads. Its later starts keep nothing. */
static inline sc_keeps sc_run_first_keeps(const sc_strings *leftovers) {
    return leftovers->count ? SC_KEEPS_DOWNLOADS : SC_KEEPS_ALL;
}

/* Fails if the command cannot be started. The run is stopped, at the latest, when the arena is freed. */
SC_MUST_USE sc_status sc_run_start(sc_arena *arena, sc_run **out, const sc_run_spec *spec, sc_error *err);

/* Returns as soon as the state is not SC_RUN_RUNNING, or after `timeout_ns`. */
sc_run_state sc_run_wait(sc_run *run, int64_t timeout_ns);

/* For a parent, in place of sc_run_wait: as sc_fork_server_await. */
bool sc_run_await_parent(sc_run *run, int timeout_ms, sc_parent_news *out);

sc_run_progress sc_run_read_progress(const sc_run *run);

/* Lets a held trainer go on, until the first step boundary at which the window's totals have reached both numbers.
 * It begins on `core`, unless that is -1. */
void sc_run_allow(sc_run *run, int64_t steps, int64_t samples, int core);

/* Stops and continues every process of a held run. Thaw before sc_run_allow. */
void sc_run_freeze(sc_run *run);
void sc_run_thaw(sc_run *run);

/* Ends the process tree, deletes the overlay and completes the run's folder, which sc_evidence_load can then read. */
SC_MUST_USE sc_status sc_run_finish(sc_run *run, sc_error *err);

/* Start, wait while reporting progress, and finish. On SC_ERR_CANCELLED the folder is complete too. */
SC_MUST_USE sc_status sc_run_whole(sc_arena *arena, const sc_run_spec *spec, sc_error *err);

#endif
