/* The control block: a small file that the launcher and every recorder of one run map, to steer and to report.
 * It is deleted with the run's end, and both sides come from one wheel, so it is not a stored format. */
#ifndef SC_CAPTURE_CONTROL_H
#define SC_CAPTURE_CONTROL_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "capture/layout.h"
#include "capture/writer.h"

#define SC_CONTROL_VARIABLE "STEPSCOPE_CONTROL"
enum { SC_MAX_TRAINERS = 512, SC_MOST_PERIODS = 32 };

/* A window may look ahead for this many times `look_ahead_ns`, since periods are judged without their stalls. */
#define SC_LOOK_AHEAD_OVERRUN 1.5

typedef struct {
    _Atomic int32_t pid;
    _Atomic bool looks_ahead;                  /* the window has met its minimums, and goes on */
    _Atomic bool window_measured, window_done; /* traced steps come between the two */
    _Atomic int64_t total_steps, steps, samples, active_ns;
    _Atomic int64_t enough_steps; /* see recorder/steps/settling.h */
    _Atomic int64_t device_reserved_bytes, device_free_bytes;
} sc_trainer_slot;
SC_ASSERT_BYTES(sc_trainer_slot, 64);

typedef struct {
    /* Set by the launcher before the command starts. */
    char captures[PATH_MAX];
    char started_path[PATH_MAX]; /* to be created when training begins; may be empty */
    int64_t warmup_steps, window_steps, window_ns, window_samples;
    int64_t look_ahead_ns, earlier_period;                /* see recorder/steps/look_ahead.h */
    int64_t traced_steps;                                 /* after the window, under the framework's own profiler */
    int64_t traced_slow_steps;                            /* the same, after a window that has ended early */
    int64_t rehearsal_ns, rehearsal_steps, epoch_batches; /* see sc_rehearsal_bounds */
    char instrument[32];
    int64_t seed;
    bool seeded, sample_stacks, times_device, fingerprints, gated;
    bool settles;          /* the window may end early: see recorder/steps/settling.h */
    bool inspects;         /* log the step graph, after the window */
    bool only_first_step;  /* is for the instrument to observe */
    bool recording;        /* the window has no end, and the device is never waited for */
    sc_disk_budget budget; /* of a recording */

    /* Set by the launcher later. */
    _Atomic bool sample_everyone; /* not only trainers and loader workers */
    _Atomic int64_t allowed_steps, allowed_samples;
    _Atomic uint32_t releases;
    _Atomic int32_t next_core; /* on which a trainer goes on when it is released; or -1 */

    /* Set by recorders. A trainer is held while holds != releases. */
    _Atomic uint32_t holds;
    _Atomic int32_t held_pid, held_core;
    _Atomic uint32_t events; /* rises with everything that the launcher waits for */
    _Atomic uint32_t loaded, trainers, expected_trainers;
    _Atomic bool expects_steps;               /* an optimizer exists, so logged losses need not stand in for steps */
    _Atomic int64_t periods[SC_MOST_PERIODS]; /* in steps, that the script is set to; then zeros */
    _Atomic int64_t rehearsal_began_ns;       /* at the first backward pass */
    _Atomic int64_t agreed_steps;             /* by ranks that have all settled; or 0 */
    _Atomic uint32_t faults;
    _Atomic bool faulted; /* and `fault` has the first one's reason */
    char fault[256];
    _Atomic bool is_over; /* set by a process that recorded itself, for its children that live on */
    sc_trainer_slot slots[SC_MAX_TRAINERS];
} sc_control;
SC_ASSERT_BYTES(sc_control,
                2 * PATH_MAX + 512 + SC_MOST_PERIODS * sizeof(int64_t) + SC_MAX_TRAINERS * sizeof(sc_trainer_slot));

SC_MUST_USE sc_status sc_control_create(sc_control **out, const char *path, sc_error *err);
SC_MUST_USE sc_status sc_control_attach(sc_control **out, const char *path, sc_error *err);
void sc_control_detach(sc_control *control);

/* Training has begun: from here on, the overlay diverts new files too. */
void sc_control_mark_started(const sc_control *control);

void sc_control_add_period(sc_control *control, int64_t steps);

/* Sleeps while `*word` is `seen`, for at most `timeout_ns`. May return early. */
void sc_control_wait(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns);

/* Adds one to `*word`, and wakes whoever waits on it. */
void sc_control_signal(_Atomic uint32_t *word);

#endif
