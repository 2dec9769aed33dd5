/* What to launch, and how. */
#ifndef SC_LAUNCH_SPEC_H
#define SC_LAUNCH_SPEC_H

#include "base/file.h"
#include "base/observer.h"
#include "launch/bounded/overlay_layout.h"
#include "run/kind.h"

/* After the warm-up, the window lasts until every minimum is met, and then looks ahead for what comes every so many
 * steps. */
typedef struct {
    int64_t warmup_steps, steps;
    double seconds;
    int64_t samples;        /* ignored where samples cannot be counted */
    double look_ahead_s;    /* the longest period to wait for */
    int64_t earlier_period; /* in steps, from another run of the command; or 0 */
    bool settles;           /* slow steps may be fewer than `steps`, once more would not change the answer */
} sc_window;

/* Of `check`, whose window has no end of its own. */
typedef struct {
    double seconds;        /* from the first backward pass; 0 for any other run */
    int64_t epoch_batches; /* 0 leaves epochs whole */
    int64_t steps;         /* after which it ends in any case; or 0 */
} sc_rehearsal_bounds;

/* Text that the run reads at `path`, in place of the user's file. */
typedef struct {
    const char *path;
    sc_bytes content;
    bool is_removed;    /* it finds nothing there instead; this may be a folder */
    bool is_executable; /* whatever the user's file is */
} sc_placed_file;

typedef SC_VECTOR(sc_placed_file) sc_placed_files;

typedef struct sc_run sc_run;

typedef struct {
    sc_strings command;
    const char *cwd;    /* absolute */
    const char *folder; /* absolute; made if missing; receives run.json, the captures and the logs */
    const char *root;   /* the folder below which its source files are read, for a job in a container; else NULL */
    sc_run_kind kind;
    bool is_hosted;    /* it records this process, so `command` is not started */
    const char *label; /* may be NULL */
    sc_window window;
    sc_rehearsal_bounds rehearsal;
    int64_t traced_steps;      /* under torch.profiler, after the window */
    int64_t traced_slow_steps; /* in their place, if the window settles early */
    bool inspects;             /* logs the step graph, before those */
    const char *run_id;        /* shared by the machines of one job; may be NULL */
    double timeout_s;          /* time spent held or frozen does not count */
    int64_t max_disk_bytes;    /* of a recording */
    const char *tensorboard;   /* a folder for a recording's curves; may be NULL */
    bool seeded;
    int64_t seed;
    bool allow_writes;
    sc_placed_files placed; /* needs the overlay */
    sc_strings hidden;      /* paths that the run finds nothing at; needs the overlay */
    sc_keeps keeps;         /* of the new files that it makes before its first step */
    bool sample_stacks;     /* also surveys one warm-up step, line by line */
    bool times_device;      /* put timing events in its queue */
    bool fingerprints;      /* hash the samples of each training batch */
    const char *instrument; /* a module of stepscope._recorder that records more, such as "memory"; may be NULL */
    bool only_first_step;   /* is for the instrument to observe */
    bool echo;
    /* The trainer is held at the end of its warm-up, and then moves only as sc_run_allow says. `window` then gives
     * only the warm-up. A run with several trainers, or with steps only in its log, is never held: it runs its window.
     */
    bool gated;
    const sc_observer *observer;
    bool lists_imports;  /* in SC_RUN_IMPORTS, if its first Python process trains */
    const char *preload; /* makes it a parent: what to import, as stepscope._recorder.parent reads it */
    sc_run *parent;      /* to fork it from; NULL for a fresh start */
} sc_run_spec;

#endif
