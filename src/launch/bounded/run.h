/* One bounded run of a training command: under a supervisor, behind an overlay, with the recorder loaded.
 *
 * Whatever happens to stepscope, the command's whole process tree ends with it, frozen or not. */
#ifndef SC_LAUNCH_BOUNDED_RUN_H
#define SC_LAUNCH_BOUNDED_RUN_H

#include <stdint.h>

#include "base/error.h"
#include "base/file.h"
#include "base/observer.h"
#include "launch/bounded/overlay_layout.h"

/* After the warm-up, the window lasts until every minimum is met. */
typedef struct {
    int64_t warmup_steps, steps;
    double seconds;
    int64_t samples; /* ignored where samples cannot be counted */
} sc_window;

/* Text that the run reads at `path`, in place of the user's file. */
typedef struct {
    const char *path;
    sc_bytes content;
} sc_placed_file;

typedef SC_VECTOR(sc_placed_file) sc_placed_files;

typedef struct {
    sc_strings command;
    const char *cwd;    /* absolute */
    const char *folder; /* absolute; made if missing; receives run.json, the captures and the logs */
    const char *kind;   /* "profile", or "compare-run" */
    const char *label;  /* may be NULL */
    sc_window window;
    int64_t traced_steps; /* under torch.profiler, after the window */
    const char *run_id;   /* shared by the machines of one job; may be NULL */
    double timeout_s;     /* time spent held or frozen does not count */
    bool seeded;
    int64_t seed;
    bool allow_writes;
    sc_placed_files placed; /* needs the overlay */
    sc_strings hidden;      /* paths that the run finds nothing at; needs the overlay */
    sc_keeps keeps;         /* of the new files that it makes before its first step */
    bool sample_stacks;     /* also surveys one warm-up step, line by line */
    bool fingerprints;      /* hash the samples of each training batch */
    const char *instrument; /* a module of stepscope._recorder that records more, such as "memory"; may be NULL */
    bool echo;
    /* The trainer is held at the end of its warm-up, and then moves only as sc_run_allow says. `window` then gives
     * only the warm-up. A run with several trainers, or with steps only in its log, is never held: it runs its window.
     */
    bool gated;
    const sc_observer *observer;
} sc_run_spec;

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
    int64_t samples;   /* 0 where they cannot be counted */
    int64_t active_ns; /* the sum of those steps' times, which leaves out holds */
    int trainers;      /* processes that have finished a step */
    int64_t tree_rss_bytes;
    int64_t device_reserved_bytes, device_free_bytes; /* as of the warm-up's end; 0 on the CPU */
} sc_run_progress;

typedef struct sc_run sc_run;

/* For a command's first start, after others that have left `leftovers`. One start's logs and output folders are enough,
 * but this command may need other downloads. Its later starts keep nothing. */
static inline sc_keeps sc_run_first_keeps(const sc_strings *leftovers) {
    return leftovers->count ? SC_KEEPS_DOWNLOADS : SC_KEEPS_ALL;
}

/* Fails if the command cannot be started. The run is stopped, at the latest, when the arena is freed. */
SC_MUST_USE sc_status sc_run_start(sc_arena *arena, sc_run **out, const sc_run_spec *spec, sc_error *err);

/* Returns as soon as the state is not SC_RUN_RUNNING, or after `timeout_ns`. */
sc_run_state sc_run_wait(sc_run *run, int64_t timeout_ns);

sc_run_progress sc_run_read_progress(const sc_run *run);

/* Lets a held trainer go on, until the first step boundary at which the window's totals have reached both numbers. */
void sc_run_allow(sc_run *run, int64_t steps, int64_t samples);

/* Stops and continues every process of a held run. Thaw before sc_run_allow. */
void sc_run_freeze(sc_run *run);
void sc_run_thaw(sc_run *run);

/* Ends the process tree, deletes the overlay and completes the run's folder, which sc_evidence_load can then read. */
SC_MUST_USE sc_status sc_run_finish(sc_run *run, sc_error *err);

/* Start, wait while reporting progress, and finish. On SC_ERR_CANCELLED the folder is complete too. */
SC_MUST_USE sc_status sc_run_whole(sc_arena *arena, const sc_run_spec *spec, sc_error *err);

#endif
