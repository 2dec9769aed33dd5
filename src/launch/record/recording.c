#include "launch/record/recording.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "capture/history.h"
#include "launch/description.h"
#include "launch/provenance.h"
#include "launch/record/relay.h"
#include "launch/record/sweep.h"
#include "launch/telemetry/telemetry.h"

enum { FIRST_PAUSE_NS = 100000000, LONGEST_PAUSE_NS = 1000000000, MOST_STEPS_TO_READ = 20000 };
static const double last_copy_s = 900;

typedef struct {
    sc_arena *arena;
    const sc_run_spec *spec;
    sc_json manifest;
    const char *scratch;
    sc_control *control;
    sc_writer writer;
    sc_telemetry *telemetry;
    sc_sweeper sweeper;
    _Atomic uint32_t ended;
    int64_t launched_ns, started_unix_ns, next_copy_ns;
} recording;

static void release(void *argument) {
    recording *r = argument;
    sc_writer_close(&r->writer);
    sc_control_detach(r->control);
    sc_file_remove_tree(r->scratch);
}

/* Trainers store to the control block at every step, which on some file systems would kill them once the disk is full.
 */
static const char *choose_scratch(sc_arena *arena, const char *folder) {
    const char *probe = sc_path_join(arena, folder, "probe");
    int fd = open(probe, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool is_safe = fd >= 0 && sc_file_reserve_for_mapping(fd, 1);
    if (fd >= 0)
        close(fd);
    unlink(probe);
    const char *in_memory = is_safe ? NULL : mkdtemp(sc_copy(arena, "/dev/shm/stepscope-XXXXXX"));
    return in_memory ? in_memory : sc_path_join(arena, folder, "scratch");
}

static sc_status prepare_control(recording *r, sc_environment *environment, int64_t cap_bytes, sc_error *err) {
    const char *captures = sc_path_join(r->arena, r->spec->folder, "captures");
    const char *path = sc_path_join(r->arena, r->scratch, "control");
    sc_status status = sc_file_make_folders(captures, err);
    if (status != SC_OK || (status = sc_file_make_folders(r->scratch, err)) != SC_OK ||
        (status = sc_control_create(&r->control, path, err)) != SC_OK)
        return status;
    sc_control *control = r->control;
    snprintf(control->captures, sizeof control->captures, "%s", captures);
    snprintf(control->instrument, sizeof control->instrument, "recording");
    control->recording = true;
    control->warmup_steps = SC_HISTORY_WARMUP_STEPS;
    control->sample_stacks = r->spec->sample_stacks;
    control->budget.cap_bytes = cap_bytes;
    sc_environment_put(r->arena, environment, sc_format(r->arena, SC_CONTROL_VARIABLE "=%s", path));
    sc_writer_init(&r->writer, captures, "launcher", SC_WRITE_BEST);
    r->writer.budget = &control->budget;
    r->writer.is_essential = true;
    r->sweeper.control = control;
    return SC_OK;
}

static sc_status save_manifest(const recording *r, sc_error *err) {
    return sc_json_save(r->manifest, sc_path_join(r->arena, r->spec->folder, "run.json"), err);
}

static void describe_launch(recording *r, const sc_environment *environment) {
    const sc_run_spec *spec = r->spec;
    sc_json manifest = r->manifest = sc_describe_launch(r->arena, spec, environment);
    r->launched_ns = sc_json_int(sc_json_freeze(manifest), "launched_ns", 0);
    r->started_unix_ns = sc_json_int(sc_json_freeze(manifest), "started_unix_ns", 0);
    sc_json settings = sc_json_add_object(manifest, "settings");
    sc_json_add_int(settings, "warmup_steps", SC_HISTORY_WARMUP_STEPS);
    sc_json_add_int(settings, "max_disk_bytes", r->control->budget.cap_bytes);
    sc_json_add_bool(settings, "sample_stacks", spec->sample_stacks);
    sc_json_add_int(manifest, "pid", getpid());
    sc_json_add_int(manifest, "own_processes", SC_RELAY_HELPERS);
}

/* From the first step on, at ever longer intervals, and only while the captures are still quick to read. */
static void copy_sources(recording *r) {
    const sc_control *control = r->control;
    int64_t age_ns = sc_clock_ns() - r->launched_ns;
    if (!control->trainers || age_ns < r->next_copy_ns || sc_seconds(r->next_copy_ns) > last_copy_s ||
        control->slots[0].total_steps * control->trainers > MOST_STEPS_TO_READ)
        return;
    r->next_copy_ns = 2 * age_ns;
    sc_provenance_copy_sources(r->spec, r->started_unix_ns, control->budget.cap_bytes / 32);
}

/* On a thread of their own, so that a slow disk or driver never holds up a signal. */
static void *do_chores(void *argument) {
    recording *r = argument;
    for (int64_t pause_ns = FIRST_PAUSE_NS;; pause_ns += pause_ns < LONGEST_PAUSE_NS ? FIRST_PAUSE_NS : 0) {
        sc_control_wait(&r->ended, 0, pause_ns);
        if (r->ended)
            return NULL;
        sc_telemetry_read(r->telemetry, getpid(), false);
        sc_sweeper_sweep(&r->sweeper);
        copy_sources(r);
    }
}

static void describe_outcome(recording *r, int status, int exit_code) {
    sc_control *control = r->control;
    sc_json outcome = sc_json_add_object(r->manifest, "outcome");
    sc_json_add_string(outcome, "end_reason", "process_exit");
    sc_json_add_int(outcome, "exit_code", exit_code);
    if (WIFSIGNALED(status))
        sc_json_add_int(outcome, "signal", WTERMSIG(status));
    sc_json_add_number(outcome, "wall_s", sc_seconds(sc_clock_ns() - r->launched_ns));
    sc_json recorder = sc_describe_recorder(r->manifest, control, r->scratch);
    sc_json_add_int(recorder, "left_out", control->budget.refusals + r->sweeper.dropped_trainers);
}

static sc_status follow(recording *r, sc_relay *relay, int *exit_code, sc_error *err) {
    sc_json_add_int(r->manifest, "command_pid", sc_relay_pid(relay));
    if (save_manifest(r, err) != SC_OK)
        sc_observer_notice(r->spec->observer, sc_format(r->arena, "stepscope: %s", err->message));
    r->telemetry = sc_telemetry_new(r->arena, &r->writer);
    pthread_t chores;
    bool has_chores = sc_thread_start(&chores, do_chores, r) == 0;
    int status = sc_relay_wait(relay);
    *exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    sc_control_signal(&r->ended);
    if (has_chores)
        pthread_join(chores, NULL);
    describe_outcome(r, status, *exit_code);
    sc_telemetry_read(r->telemetry, getpid(), true);
    sc_writer_close(&r->writer);
    sc_sweeper_finish(&r->sweeper);
    sc_status saved = save_manifest(r, err);
    return saved == SC_OK ? sc_provenance_keep_sources(r->spec, r->started_unix_ns, err) : saved;
}

sc_status sc_recording_run(sc_arena *arena, const sc_run_spec *spec, int64_t disk_cap_bytes, int *exit_code,
                           sc_error *err) {
    *exit_code = -1;
    sc_installation installation;
    sc_environment environment;
    sc_status status = sc_installation_find(arena, &installation, err);
    if (status != SC_OK || (status = sc_environment_build(arena, &environment, spec, &installation, err)) != SC_OK)
        return status;
    recording *r = SC_NEW(arena, recording);
    r->arena = arena;
    r->spec = spec;
    r->scratch = choose_scratch(arena, spec->folder);
    r->writer.fd = -1;
    sc_arena_defer(arena, release, r);
    if ((status = prepare_control(r, &environment, disk_cap_bytes, err)) != SC_OK)
        return status;
    describe_launch(r, &environment);
    sc_relay *relay;
    if ((status = save_manifest(r, err)) != SC_OK ||
        (status = sc_relay_start(arena, &relay, &environment, spec->cwd, err)) != SC_OK)
        return status;
    return follow(r, relay, exit_code, err);
}
