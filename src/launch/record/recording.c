#include "launch/record/recording.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "capture/history.h"
#include "launch/launch.h"
#include "launch/provenance.h"
#include "launch/record/alarm.h"
#include "launch/record/relay.h"
#include "launch/record/sweep.h"
#include "launch/record/tensorboard.h"

enum { FIRST_PAUSE_NS = 100000000, LONGEST_PAUSE_NS = 1000000000, MOST_STEPS_TO_READ = 20000 };
static const double last_copy_s = 900;

typedef struct {
    sc_launch launch;
    sc_sweeper sweeper;
    sc_alarm alarm;
    sc_tensorboard *board; /* may be NULL */
    _Atomic uint32_t ended;
    int64_t next_copy_ns;
} recording;

/* From the first step on, at ever longer intervals, and only while the captures are still quick to read. */
static void copy_sources(recording *r) {
    const sc_control *control = r->launch.control;
    int64_t age_ns = sc_launch_age_ns(&r->launch);
    if (!control->trainers || age_ns < r->next_copy_ns || sc_seconds(r->next_copy_ns) > last_copy_s ||
        control->slots[0].total_steps * control->trainers > MOST_STEPS_TO_READ)
        return;
    r->next_copy_ns = 2 * age_ns;
    sc_provenance_copy_sources(&r->launch.spec, r->launch.manifest.started_unix_ns, control->budget.cap_bytes / 32);
}

static void pass_on_news(recording *r) {
    sc_arena *arena = sc_arena_new();
    const char *verdict = sc_alarm_check(arena, &r->alarm, &r->launch);
    if (verdict)
        sc_observer_alert(r->launch.spec.observer, verdict);
    if (r->board)
        sc_tensorboard_update(r->board, &r->launch, verdict, false);
    sc_arena_free(arena);
}

/* On a thread of their own, so that a slow disk or driver never holds up a signal. */
static void *do_chores(void *argument) {
    recording *r = argument;
    for (int64_t pause_ns = FIRST_PAUSE_NS;; pause_ns += pause_ns < LONGEST_PAUSE_NS ? FIRST_PAUSE_NS : 0) {
        sc_control_wait(&r->ended, 0, pause_ns);
        if (r->ended)
            return NULL;
        sc_telemetry_read(r->launch.telemetry, getpid(), false);
        pass_on_news(r);
        sc_sweeper_sweep(&r->sweeper);
        copy_sources(r);
    }
}

static sc_status follow(recording *r, sc_relay *relay, int *exit_code, sc_error *err) {
    sc_launch *launch = &r->launch;
    launch->manifest.command_pid = sc_relay_pid(relay);
    if (sc_launch_save(launch, err) != SC_OK)
        sc_observer_notice(launch->spec.observer, sc_format(launch->arena, "stepscope: %s", err->message));
    pthread_t chores;
    bool has_chores = sc_thread_start(&chores, do_chores, r) == 0;
    int status = sc_relay_wait(relay);
    *exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    sc_control_signal(&r->ended);
    if (has_chores)
        pthread_join(chores, NULL);
    if (r->board)
        sc_tensorboard_update(r->board, launch, NULL, true);
    sc_launch_end(launch, SC_END_PROCESS_EXIT, *exit_code);
    launch->manifest.outcome.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    launch->manifest.recorder.left_out = launch->control->budget.refusals + r->sweeper.dropped_trainers;
    sc_telemetry_read(launch->telemetry, getpid(), true);
    sc_writer_close(&launch->writer);
    sc_sweeper_finish(&r->sweeper);
    return sc_launch_complete(launch, err);
}

sc_status sc_recording_run(sc_arena *arena, sc_run_spec spec, int *exit_code, sc_error *err) {
    *exit_code = -1;
    spec.window = (sc_window){.warmup_steps = SC_HISTORY_WARMUP_STEPS};
    spec.instrument = "recording";
    recording *r = SC_NEW(arena, recording);
    sc_launch *launch = &r->launch;
    sc_status status = spec.tensorboard ? sc_tensorboard_new(arena, spec.tensorboard, &r->board, err) : SC_OK;
    if (status != SC_OK || (status = sc_launch_prepare(launch, arena, &spec, err)) != SC_OK)
        return status;
    launch->writer.budget = &launch->control->budget;
    launch->writer.is_essential = true;
    r->sweeper.control = launch->control;
    sc_launch_begin(launch);
    launch->manifest.pid = getpid();
    launch->manifest.own_processes = SC_RELAY_HELPERS;
    sc_relay *relay;
    if ((status = sc_launch_save(launch, err)) != SC_OK ||
        (status = sc_relay_start(arena, &relay, &launch->environment, spec.cwd, err)) != SC_OK)
        return status;
    return follow(r, relay, exit_code, err);
}
