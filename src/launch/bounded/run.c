#include "launch/bounded/run.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/reader.h"
#include "evidence/outcome.h"
#include "launch/bounded/overlay.h"
#include "launch/bounded/pump.h"
#include "launch/launch.h"
#include "platform/process_tree.h"
#include "platform/supervisor.h"

enum {
    POLL_NS = 20000000,
    PROGRESS_NS = 100000000,
    LAST_LOOK_NS = 400000000, /* for the samplers to see where a hung run is */
    MOST_PATHS_LISTED = 200,
};
static const int64_t other_trainers_grace_ns = 10000000000, other_nodes_grace_ns = 2000000000,
                     tracing_grace_ns = 120000000000;
static const int64_t most_tracing_bytes = 1 << 30; /* for each trainer */

struct sc_run {
    sc_launch launch;
    sc_control *control; /* the launch's */
    sc_overlay *overlay;
    sc_pump *pump;
    sc_supervisor supervisor;
    sc_run_state state;
    int64_t held_since_ns, held_ns, ahead_ns, measured_ns, done_ns;
    int64_t first_done_ns;  /* since the launch */
    int64_t untraced_bytes; /* resident, when the window had been measured */

    /* Of a parent. */
    int socket;
    size_t forks;
    double preloaded_s;
};

static void stop_processes(sc_run *run) {
    sc_supervisor_stop(&run->supervisor);
    sc_pump_stop(run->pump);
}

static void remove_scratch(void *argument) {
    sc_run *run = argument;
    if (run->overlay)
        sc_overlay_remove(run->overlay);
    run->overlay = NULL;
    sc_file_remove_tree(run->launch.scratch);
}

/* A parent's supervisor also ends the runs that were forked from it, so it has a link to each one's scratch folder. */
static const char *link_to_fork(const sc_run *parent, size_t number) {
    return sc_format(parent->launch.arena, "%s/fork-%zu", parent->launch.scratch, number);
}

static void clean_up_after_launcher(void *argument) {
    sc_run *run = argument;
    sc_arena *arena = run->launch.arena;
    sc_strings names = sc_file_list(arena, run->launch.scratch);
    SC_EACH (name, &names) {
        const char *link = sc_path_join(arena, run->launch.scratch, *name);
        if (!sc_starts_with(*name, "fork-") || !sc_file_is_folder(link))
            continue;
        const char *scratch = sc_path_absolute(arena, link);
        sc_overlay_remove(sc_overlay_at(arena, sc_path_join(arena, scratch, "overlay")));
        sc_file_remove_tree(scratch);
    }
    remove_scratch(run);
}

static void release(void *argument) {
    sc_run *run = argument;
    stop_processes(run);
    remove_scratch(run);
    if (run->socket)
        close(run->socket);
}

static sc_status prepare_overlay(sc_run *run, sc_error *err) {
    sc_launch *launch = &run->launch;
    sc_arena *arena = launch->arena;
    const char *library = launch->installation.overlay;
    if (!library)
        return sc_fail(err, SC_ERR_USAGE,
                       "on this system a measured run's writes cannot be kept from your files, so a short run could "
                       "replace a real checkpoint. Use `stepscope record`, which leaves the run whole, or pass "
                       "--allow-writes if the command may write what it likes");
    if (!sc_file_exists(library))
        return sc_fail(err, SC_ERR_SYSTEM,
                       "%s is missing, so your files could not be protected; install stepscope again", library);
    sc_status status = sc_overlay_create(arena, &run->overlay, sc_path_join(arena, launch->scratch, "overlay"),
                                         launch->spec.keeps, err);
    SC_EACH (file, &launch->spec.placed)
        if (status == SC_OK)
            status = sc_overlay_place(run->overlay, file, err);
    SC_EACH (path, &launch->spec.hidden)
        if (status == SC_OK)
            status = sc_overlay_hide(run->overlay, *path, err);
    sc_strings own = {0}, variables = {0};
    *SC_PUSH(arena, &own) = run->control->captures;
    *SC_PUSH(arena, &own) = launch->scratch;
    *SC_PUSH(arena, &own) = sc_path_join(arena, launch->spec.folder, "traces");
    if (status != SC_OK || (status = sc_overlay_environment(run->overlay, library, &own, &variables, err)) != SC_OK)
        return status;
    SC_EACH (variable, &variables)
        sc_environment_put(arena, &launch->environment, *variable);
    snprintf(run->control->started_path, sizeof run->control->started_path, "%s",
             sc_overlay_started_path(run->overlay));
    return SC_OK;
}

static char *const *null_ended(sc_arena *arena, sc_strings *strings) {
    *SC_PUSH(arena, strings) = NULL;
    return (char *const *)strings->items;
}

static const char *name_in_variable(sc_launch *launch, const char *variable, const char *name) {
    const char *path = sc_path_join(launch->arena, launch->scratch, name);
    sc_environment_put(launch->arena, &launch->environment, sc_format(launch->arena, "%s=%s", variable, path));
    return path;
}

static sc_status start_parent(sc_run *run, sc_supervised *command, sc_error *err) {
    int ends[2];
    if (!sc_file_socket_pair(SOCK_SEQPACKET, ends))
        return sc_fail_errno(err, "cannot start %s", command->argv[0]);
    run->socket = ends[0];
    command->other_fd = ends[1];
    sc_status status = sc_supervisor_start(&run->supervisor, command, err);
    close(ends[1]);
    return status;
}

static sc_status start_fork(sc_run *run, const sc_supervised *command, sc_error *err) {
    sc_run *parent = run->launch.spec.parent;
    const char *link = link_to_fork(parent, parent->forks++);
    if (symlink(run->launch.scratch, link) != 0)
        return sc_fail_errno(err, "cannot write %s", link);
    return sc_fork_server_request(parent->socket, &run->supervisor, command, err);
}

static sc_status start_command(sc_run *run, sc_error *err) {
    sc_launch *launch = &run->launch;
    const sc_run_spec *spec = &launch->spec;
    sc_environment *environment = &launch->environment;
    int fds[2];
    sc_launch_begin(launch);
    launch->manifest.preloaded_s = spec->parent ? spec->parent->preloaded_s : 0;
    sc_status status = sc_pump_open(&run->pump, launch, fds, err);
    if (status != SC_OK || (status = sc_launch_save(launch, err)) != SC_OK)
        return status;
    sc_supervised command = {
        .program = environment->program,
        .argv = null_ended(launch->arena, &environment->argv),
        .environment = null_ended(launch->arena, &environment->variables),
        .cwd = launch->spec.cwd,
        .stdout_fd = fds[0],
        .stderr_fd = fds[1],
        .clean_up = clean_up_after_launcher,
        .context = run,
    };
    status = spec->parent    ? start_fork(run, &command, err)
             : spec->preload ? start_parent(run, &command, err)
                             : sc_supervisor_start(&run->supervisor, &command, err);
    return status == SC_OK ? sc_pump_start(run->pump, run->supervisor.pid, err) : status;
}

sc_status sc_run_start(sc_arena *arena, sc_run **out, const sc_run_spec *spec, sc_error *err) {
    if (spec->allow_writes && spec->placed.count)
        return sc_fail(err, SC_ERR_USAGE, "an edit is tried through write protection, which --allow-writes turns off");
    sc_run *run = SC_NEW(arena, sc_run);
    sc_status status = sc_launch_prepare(&run->launch, arena, spec, err);
    if (status != SC_OK)
        return status;
    run->control = run->launch.control;
    sc_arena_defer(arena, release, run);
    if (!spec->allow_writes && (status = prepare_overlay(run, err)) != SC_OK)
        return status;
    if (spec->lists_imports)
        name_in_variable(&run->launch, SC_IMPORTS_VARIABLE, SC_RUN_IMPORTS);
    if (spec->preload && (status = sc_file_write(name_in_variable(&run->launch, SC_PRELOAD_VARIABLE, "preload.json"),
                                                 spec->preload, strlen(spec->preload), err)) != SC_OK)
        return status;
    SC_EACH (warning, &run->launch.environment.warnings)
        sc_observer_notice(spec->observer, *warning);
    *out = run;
    return start_command(run, err);
}

static uint32_t trainer_count(const sc_control *control) {
    uint32_t trainers = control->trainers;
    return trainers < SC_MAX_TRAINERS ? trainers : SC_MAX_TRAINERS;
}

static bool is_alive(pid_t pid) {
    return !pid || sc_process_is_alive(pid);
}

/* A rehearsal's budget also starts with steps that PyTorch had no part in. */
static bool has_used_budget(sc_run *run) {
    sc_control *control = run->control;
    if (!control->rehearsal_ns)
        return false;
    if (!control->rehearsal_began_ns && control->trainers)
        control->rehearsal_began_ns = sc_clock_ns();
    int64_t began_ns = control->rehearsal_began_ns;
    return run->launch.manifest.outcome.used_time_budget = began_ns && sc_clock_ns() - began_ns > control->rehearsal_ns;
}

/* Ranks go on training past their own window, so that none is left alone in a collective. A process that took a few
 * steps and then only watches must not hold the run up for ever. */
static bool window_is_done(sc_run *run) {
    const sc_control *control = run->control;
    uint32_t trainers = trainer_count(control), done = 0;
    if (has_used_budget(run))
        return true;
    if (!trainers)
        return !control->expects_steps && sc_pump_logged_window(run->pump).done;
    for (uint32_t i = 0; i < trainers; i++)
        done += control->slots[i].window_done;
    if (!done)
        return false;
    bool waiting = control->trainers < control->expected_trainers;
    for (uint32_t i = 0; i < trainers; i++)
        waiting = waiting || (!control->slots[i].window_done && is_alive(control->slots[i].pid));
    int64_t age_ns = sc_launch_age_ns(&run->launch);
    run->first_done_ns = run->first_done_ns ? run->first_done_ns : age_ns;
    return !waiting || age_ns - run->first_done_ns > other_trainers_grace_ns + run->first_done_ns;
}

static int64_t step_ns(const sc_run *run) {
    sc_run_progress at = sc_run_read_progress(run);
    return at.steps ? at.active_ns / at.steps : 0;
}

/* Whether `wait_ns` have passed since this was first asked. */
static bool has_waited(int64_t *since_ns, int64_t wait_ns) {
    *since_ns = *since_ns ? *since_ns : sc_clock_ns();
    return sc_clock_ns() - *since_ns >= wait_ns;
}

static bool window_is_measured(const sc_control *control) {
    uint32_t trainers = trainer_count(control), measured = 0;
    for (uint32_t i = 0; i < trainers; i++)
        measured += control->slots[i].window_measured;
    return trainers && measured == trainers && trainers >= control->expected_trainers;
}

static bool looks_ahead(const sc_control *control) {
    uint32_t trainers = trainer_count(control), ahead = 0;
    for (uint32_t i = 0; i < trainers; i++)
        ahead += control->slots[i].looks_ahead;
    return trainers && ahead == trainers && !window_is_measured(control);
}

/* The recorder keeps a trace within its budget from step to step. This is for one step that is far past it. */
static bool tracing_is_too_large(sc_run *run) {
    int64_t bytes = sc_telemetry_tree_rss_bytes(run->launch.telemetry);
    run->untraced_bytes = run->untraced_bytes ? run->untraced_bytes : bytes;
    bool is_too_large = bytes - run->untraced_bytes > most_tracing_bytes * trainer_count(run->control);
    run->launch.manifest.outcome.traced_too_much = is_too_large;
    return is_too_large;
}

static sc_run_state look(sc_run *run) {
    bool exited = sc_supervisor_has_exited(&run->supervisor);
    bool late = sc_launch_age_ns(&run->launch) - run->held_ns > sc_nanoseconds(run->launch.spec.timeout_s);
    /* Another node's ranks may be a step or two from their end, and would fail without ours. */
    if (window_is_done(run))
        return !run->launch.spec.run_id || exited || has_waited(&run->done_ns, other_nodes_grace_ns + 3 * step_ns(run))
                   ? SC_RUN_WINDOW_DONE
                   : SC_RUN_RUNNING;
    /* Nothing that happens under the profiler costs the window that was measured before it. */
    if (window_is_measured(run->control) && (exited || late || run->control->faulted || tracing_is_too_large(run) ||
                                             has_waited(&run->measured_ns, tracing_grace_ns + 10 * step_ns(run))))
        return SC_RUN_WINDOW_DONE;
    if (exited)
        return SC_RUN_EXITED;
    if (run->control->faulted)
        return SC_RUN_RECORDER_OFF;
    /* The recorder stops looking ahead at a step's end. This is for an evaluation that takes minutes. */
    if (!looks_ahead(run->control))
        run->ahead_ns = 0;
    else if (late || has_waited(&run->ahead_ns, 2 * run->control->look_ahead_ns + 3 * step_ns(run)))
        return SC_RUN_WINDOW_DONE;
    if (run->control->holds != run->control->releases) {
        run->held_since_ns = run->held_since_ns ? run->held_since_ns : sc_clock_ns();
        return SC_RUN_HELD;
    }
    return late ? SC_RUN_TIMED_OUT : SC_RUN_RUNNING;
}

sc_run_state sc_run_wait(sc_run *run, int64_t timeout_ns) {
    int64_t deadline_ns = sc_clock_ns() + timeout_ns;
    while (run->state == SC_RUN_RUNNING || run->state == SC_RUN_HELD) {
        uint32_t events = run->control->events;
        int64_t left_ns = deadline_ns - sc_clock_ns();
        if ((run->state = look(run)) != SC_RUN_RUNNING || left_ns <= 0)
            break;
        sc_control_wait(&run->control->events, events, left_ns < POLL_NS ? left_ns : POLL_NS);
    }
    return run->state;
}

bool sc_run_await_parent(sc_run *run, int timeout_ms, sc_parent_news *out) {
    if (!sc_fork_server_await(run->socket, timeout_ms, out))
        return false;
    run->preloaded_s = sc_seconds(out->at_ns - run->launch.manifest.launched_ns);
    sc_strings written = run->overlay && !*out->hazard ? sc_overlay_written(run->overlay) : (sc_strings){0};
    if (written.count) { /* a fork has an overlay of its own, and would not see that */
        out->harmless = 0;
        snprintf(out->hazard, sizeof out->hazard, "importing the libraries writes %s", written.items[0]);
    }
    return true;
}

sc_run_progress sc_run_read_progress(const sc_run *run) {
    if (!run->control->trainers) {
        sc_logged_window logged = sc_pump_logged_window(run->pump);
        return (sc_run_progress){logged.total_steps, logged.steps, .active_ns = logged.active_ns};
    }
    const sc_trainer_slot *slot = &run->control->slots[0];
    return (sc_run_progress){slot->total_steps,
                             slot->steps,
                             slot->samples,
                             slot->active_ns,
                             slot->device_reserved_bytes,
                             slot->device_free_bytes,
                             run->control->held_core};
}

void sc_run_allow(sc_run *run, int64_t steps, int64_t samples, int core) {
    if (run->state != SC_RUN_HELD)
        return;
    run->held_ns += sc_clock_ns() - run->held_since_ns;
    run->held_since_ns = 0;
    run->state = SC_RUN_RUNNING;
    run->control->allowed_steps = steps;
    run->control->allowed_samples = samples;
    run->control->next_core = core;
    sc_control_signal(&run->control->releases);
}

void sc_run_freeze(sc_run *run) {
    if (run->supervisor.pid)
        sc_process_signal_tree(run->supervisor.pid, SIGSTOP);
}

void sc_run_thaw(sc_run *run) {
    if (run->supervisor.pid)
        sc_process_signal_tree(run->supervisor.pid, SIGCONT);
}

static sc_run_paths list_some(sc_strings paths) {
    sc_run_paths some = {paths, (int64_t)paths.count};
    some.listed.count = paths.count < MOST_PATHS_LISTED ? paths.count : MOST_PATHS_LISTED;
    return some;
}

static void describe_outcome(sc_run *run) {
    static const sc_end_reason reasons[] = {
        [SC_RUN_RUNNING] = SC_END_STOPPED,
        [SC_RUN_HELD] = SC_END_HELD,
        [SC_RUN_WINDOW_DONE] = SC_END_WINDOW_COMPLETE,
        [SC_RUN_EXITED] = SC_END_PROCESS_EXIT,
        [SC_RUN_TIMED_OUT] = SC_END_TIMEOUT,
        [SC_RUN_RECORDER_OFF] = SC_END_RECORDER_OFF,
    };
    sc_launch_end(&run->launch, reasons[run->state], run->state == SC_RUN_EXITED ? run->supervisor.exit_code : -1);
    run->launch.manifest.outcome.look_ahead_was_cut = looks_ahead(run->control);
    if (!run->overlay)
        return;
    sc_diverted diverted = sc_overlay_settle(run->overlay);
    run->launch.manifest.overlay = (sc_run_overlay){
        .loaded = sc_overlay_was_loaded(run->overlay),
        .written = list_some(diverted.written),
        .removed = list_some(diverted.removed),
        .created = list_some(diverted.created),
        .copying_s = sc_seconds(diverted.copying_ns),
    };
}

sc_status sc_run_finish(sc_run *run, sc_error *err) {
    sc_launch *launch = &run->launch;
    if (run->state == SC_RUN_TIMED_OUT && launch->spec.sample_stacks) {
        run->control->sample_everyone = true;
        sc_clock_sleep(LAST_LOOK_NS);
    }
    sc_telemetry_read(launch->telemetry, run->supervisor.pid, true);
    stop_processes(run);
    describe_outcome(run);
    const char *leftovers = sc_outcome_say_leftovers(launch->arena, &launch->manifest);
    if (leftovers) /* at once, since there may be no report */
        sc_observer_notice(launch->spec.observer, leftovers);
    if (launch->spec.lists_imports)
        (void)rename(sc_path_join(launch->arena, launch->scratch, SC_RUN_IMPORTS),
                     sc_path_join(launch->arena, launch->spec.folder, SC_RUN_IMPORTS));
    remove_scratch(run);
    sc_reader_trim_folder(sc_path_join(launch->arena, launch->spec.folder, "captures"));
    return sc_launch_complete(launch, err);
}

static void show_progress(const sc_run *run) {
    sc_run_progress at = sc_run_read_progress(run);
    const sc_window *window = &run->launch.spec.window;
    char line[160];
    if (run->control->rehearsal_began_ns)
        snprintf(line, sizeof line, "dry run: step %lld, %.0f of at most %.0f s", (long long)at.total_steps,
                 sc_seconds(sc_clock_ns() - run->control->rehearsal_began_ns), run->launch.spec.rehearsal.seconds);
    else if (window_is_measured(run->control))
        snprintf(line, sizeof line, "%s",
                 run->launch.spec.traced_steps || run->launch.spec.inspects ? "tracing operators" : "finishing");
    else if (looks_ahead(run->control))
        snprintf(line, sizeof line, "measuring on, to include periodic work: %lld steps, %.1f s", (long long)at.steps,
                 sc_seconds(at.active_ns));
    else if (at.steps)
        snprintf(line, sizeof line, "measuring: %lld of %s%lld steps, %.1f of %.1f s", (long long)at.steps,
                 window->settles && sc_seconds(at.active_ns) > window->seconds ? "at most " : "",
                 (long long)window->steps, sc_seconds(at.active_ns), window->seconds);
    else if (at.total_steps)
        snprintf(line, sizeof line, "warming up: step %lld of %lld", (long long)at.total_steps,
                 (long long)window->warmup_steps);
    else
        snprintf(line, sizeof line, "waiting for the first step: %.0f s", sc_seconds(sc_launch_age_ns(&run->launch)));
    sc_observer_progress(run->launch.spec.observer, line);
}

static sc_status run_to_its_end(sc_arena *arena, sc_run **out, const sc_run_spec *spec, sc_error *err) {
    sc_status status = sc_run_start(arena, out, spec, err);
    if (status != SC_OK)
        return status;
    sc_run *run = *out;
    bool cancelled = false;
    while (!cancelled && sc_run_wait(run, PROGRESS_NS) == SC_RUN_RUNNING) {
        show_progress(run);
        cancelled = sc_observer_cancelled(spec->observer);
    }
    status = sc_run_finish(run, err);
    if (status == SC_OK && cancelled)
        return sc_fail(err, SC_ERR_CANCELLED, "stopped; what was recorded is in %s", spec->folder);
    return status;
}

/* A short script may end while the window looks ahead, and leave no steps to trace. It is then started again. */
sc_status sc_run_whole(sc_arena *arena, const sc_run_spec *spec, sc_error *err) {
    sc_run *run;
    sc_status status = run_to_its_end(arena, &run, spec, err);
    if (status != SC_OK || !(spec->traced_steps || spec->inspects) || spec->run_id)
        return status;
    const sc_run_outcome *outcome = &run->launch.manifest.outcome;
    if (!outcome->look_ahead_was_cut || outcome->exit_code > 0 || spec->allow_writes)
        return SC_OK;
    sc_run_spec again = *spec;
    again.folder = sc_path_join(arena, spec->folder, SC_RUN_TRACED_AGAIN);
    again.window = (sc_window){spec->window.warmup_steps, 1};
    again.keeps = SC_KEEPS_NOTHING;
    again.sample_stacks = false;
    return run_to_its_end(arena, &run, &again, err);
}
