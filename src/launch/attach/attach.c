#include "launch/attach/attach.h"

#include "base/clock.h"
#include "base/text.h"
#include "capture/reader.h"
#include "launch/attach/capture.h"
#include "launch/attach/job.h"
#include "launch/provenance.h"
#include "launch/telemetry/gpu_relay.h"
#include "platform/threads.h"
#include "run/folder.h"
#include "run/job_folder.h"

/* Looks take at most a tenth of one processor, and so do searches for new processes and threads. */
enum { LOOK_PERIOD_NS = SC_WAITING_TICK_NS, SEARCH_PERIOD_NS = 200000000, REST_FACTOR = 10 };

/* A process that is not Python may be a shell, or a fork, that is about to become one. */
enum { MOST_TRIES = 3, MOST_WARNINGS = 4, MOST_PROCESSES = 8192 };
static const int64_t start_slack_ns = 1000000000;

typedef struct {
    sc_arena *arena;
    const sc_attach_spec *spec;
    sc_pids roots;
    SC_VECTOR(sc_watched *) processes;
    sc_index tries; /* by process id */
    sc_strings refusals;
    bool has_idle_python;
    const char *folder;
    sc_writer writer;
    sc_manifest manifest;
} attachment;

static void try_process(attachment *a, pid_t pid) {
    uint64_t *tries = sc_index_at(&a->tries, (uint64_t)pid);
    if (*tries >= MOST_TRIES || a->processes.count == MOST_PROCESSES)
        return;
    sc_watched *process;
    const char *why;
    sc_watch_outcome outcome = sc_watched_open(a->arena, pid, &process, &why);
    *tries += outcome == SC_WATCH_BEGUN || outcome == SC_WATCH_REFUSED ? MOST_TRIES : 1;
    a->has_idle_python = a->has_idle_python || outcome == SC_WATCH_NOT_YET;
    if (outcome == SC_WATCH_BEGUN)
        *SC_PUSH(a->arena, &a->processes) = process;
    /* The one that was named comes first. */
    if (outcome == SC_WATCH_REFUSED)
        *SC_PUSH(a->arena, &a->refusals) = why;
    if (outcome == SC_WATCH_REFUSED && pid == a->spec->pid && a->refusals.count > 1) {
        a->refusals.items[a->refusals.count - 1] = a->refusals.items[0];
        a->refusals.items[0] = why;
    }
}

/* Returns whether any Python process is left. */
static bool search(attachment *a) {
    SC_EACH (process, &a->processes)
        if (!(*process)->has_ended)
            sc_watched_refresh(*process);
    sc_arena *scratch = sc_arena_new();
    sc_pids all = sc_job_list(scratch, &a->roots);
    SC_EACH (pid, &all)
        try_process(a, *pid);
    sc_arena_free(scratch);
    SC_EACH (process, &a->processes)
        if (!(*process)->has_ended)
            return true;
    return false;
}

static sc_status find_job(attachment *a, sc_error *err) {
    long pid = a->spec->pid;
    if (sc_remote_why_unsupported())
        return sc_fail(err, SC_ERR_USAGE, "`attach` needs Linux, since %s; start the job under `stepscope record`",
                       sc_remote_why_unsupported());
    sc_remote_allow_many_threads();
    a->roots = sc_job_find_roots(a->arena, a->spec->pid);
    for (int tries = 1; sc_process_is_alive(a->spec->pid) && tries <= MOST_TRIES; tries++) {
        if (search(a))
            return SC_OK;
        if (a->refusals.count)
            return sc_fail(err, SC_ERR_USAGE, "%s", a->refusals.items[0]);
        sc_clock_sleep(SEARCH_PERIOD_NS / 2);
    }
    if (!sc_process_is_alive(a->spec->pid))
        return sc_fail(err, SC_ERR_USAGE,
                       "there is no process %ld, or it has ended. `pgrep -af python` lists those on this machine; a "
                       "container has process ids of its own",
                       pid);
    if (a->has_idle_python)
        return sc_fail(err, SC_ERR_USAGE,
                       "the Python of process %ld is starting or ending, or is a special build; try again, or start "
                       "the job under `stepscope record`",
                       pid);
    sc_strings words = sc_remote_arguments(a->arena, a->spec->pid);
    return sc_fail(err, SC_ERR_USAGE,
                   "process %ld (%s) is not Python, and neither is any below it. Name the job's launcher or one of "
                   "its ranks; `pgrep -af python` lists them",
                   pid, sc_shorten(a->arena, sc_strings_join(a->arena, &words, " "), 60));
}

/* Of a job that has ranks on other machines too; otherwise NULL. */
static const sc_watched *first_of_some_ranks(const attachment *a) {
    const sc_watched *first = NULL;
    sc_index ranks = {.arena = a->arena};
    SC_EACH (process, &a->processes) {
        int64_t rank = sc_watched_rank(*process);
        if (rank < 0)
            continue;
        *sc_index_at(&ranks, (uint64_t)rank) = true;
        bool knows_more = first && (*process)->about.local_world_size > first->about.local_world_size;
        first = !first || knows_more || rank < sc_watched_rank(first) ? *process : first;
    }
    bool is_part = first && first->about.world_size > (int64_t)ranks.count &&
                   first->about.world_size > first->about.local_world_size;
    return is_part ? first : NULL;
}

static sc_status make_folder(attachment *a, const char **run_id, sc_error *err) {
    const sc_attach_spec *spec = a->spec;
    const sc_watched *first = first_of_some_ranks(a);
    const char *meeting_place = first ? first->about.meeting_place : NULL;
    *run_id = spec->run_id;
    if (!*run_id && meeting_place)
        *run_id = sc_format(a->arena, "attach%s", sc_run_folder_slug(a->arena, meeting_place));
    sc_status status =
        *run_id
            ? sc_job_folder_join_late(a->arena, spec->out, run_id, first ? sc_watched_rank(first) : 0, &a->folder, err)
            : sc_run_folder_create(a->arena, spec->out, SC_KIND_ATTACH, spec->label, &a->folder, err);
    if (status != SC_OK)
        return status;
    sc_run_folder_ignore_in_git(a->arena, spec->out);
    return sc_file_make_folders(sc_path_join(a->arena, a->folder, "captures"), err);
}

static sc_status begin(attachment *a, sc_error *err) {
    const char *run_id, *cwd = a->processes.items[0]->cwd;
    sc_status status = make_folder(a, &run_id, err);
    if (status != SC_OK)
        return status;
    sc_manifest *manifest = &a->manifest;
    *manifest = sc_manifest_new(a->arena, SC_KIND_ATTACH, a->spec->label, cwd ? cwd : "/");
    manifest->launched_ns = sc_clock_ns();
    manifest->run_id = run_id;
    manifest->host = run_id ? sc_run_folder_host(a->arena) : NULL;
    manifest->command = sc_remote_arguments(a->arena, a->processes.items[0]->pid);
    manifest->command_pid = a->spec->pid;
    manifest->settings.seconds = a->spec->seconds;
    manifest->settings.sample_stacks = true;
    getloadavg(&manifest->load_avg_1m, 1);
    return SC_OK;
}

static int64_t own_cpu_ns(void) {
    return sc_clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
}

static int64_t longer(int64_t a_ns, int64_t b_ns) {
    return a_ns > b_ns ? a_ns : b_ns;
}

static bool uses_device(const attachment *a) {
    SC_EACH (process, &a->processes)
        if ((*process)->device)
            return true;
    return false;
}

/* Returns how it ended. The pauses vary, so that no loop stays in step with them. */
static sc_end_reason sample(attachment *a) {
    sc_stack *stack = SC_NEW(a->arena, sc_stack);
    sc_gpu_relay *gpus = uses_device(a) ? sc_gpu_relay_new(a->arena, &a->writer) : NULL;
    int64_t now_ns = a->manifest.launched_ns, end_ns = now_ns + sc_nanoseconds(a->spec->seconds);
    int64_t next_look_ns = now_ns, next_search_ns = now_ns, usual_cost_ns = 0;
    sc_end_reason reason = SC_END_WINDOW_COMPLETE;
    for (; now_ns < end_ns && reason == SC_END_WINDOW_COMPLETE; now_ns = sc_clock_ns()) {
        int64_t began_ns = own_cpu_ns();
        SC_EACH (process, &a->processes)
            if (!(*process)->has_ended)
                sc_watched_look(*process, stack, now_ns);
        usual_cost_ns += (own_cpu_ns() - began_ns - usual_cost_ns) / 16;
        if (now_ns >= next_search_ns) {
            began_ns = own_cpu_ns();
            reason = !search(a)                                 ? SC_END_PROCESS_EXIT
                     : sc_observer_cancelled(a->spec->observer) ? SC_END_STOPPED
                                                                : reason;
            next_search_ns = now_ns + longer(SEARCH_PERIOD_NS, REST_FACTOR * (own_cpu_ns() - began_ns));
            if (gpus)
                sc_gpu_relay_update(gpus, a->roots.items[0], false);
            sc_observer_progress(a->spec->observer, "sampling the job's stacks");
        }
        int64_t period_ns = longer(LOOK_PERIOD_NS, REST_FACTOR * usual_cost_ns);
        next_look_ns = longer(next_look_ns, now_ns - period_ns / 2) + period_ns / 2 +
                       (int64_t)(sc_index_mix(0, (uint64_t)now_ns) % (uint64_t)period_ns);
        sc_clock_sleep(longer(0, next_look_ns - sc_clock_ns()));
    }
    if (gpus)
        sc_gpu_relay_update(gpus, a->roots.items[0], true);
    return reason == SC_END_WINDOW_COMPLETE && !search(a) ? SC_END_PROCESS_EXIT : reason;
}

static sc_status complete(attachment *a, const char *captures, sc_error *err) {
    sc_manifest *manifest = &a->manifest;
    const sc_watched *oldest = a->processes.items[0];
    sc_status status = SC_OK;
    for (size_t i = 0; i < a->processes.count && status == SC_OK; i++)
        status = sc_watched_write(a->processes.items[i], captures, err);
    sc_reader_trim_folder(captures);
    for (size_t i = 0; i < a->refusals.count && i < MOST_WARNINGS; i++)
        *SC_PUSH(a->arena, &manifest->warnings) =
            sc_format(a->arena, "A part of the job was not seen: %s", a->refusals.items[i]);
    manifest->recorder.files = sc_file_list(a->arena, captures);
    if (status != SC_OK || (status = sc_manifest_save(sc_manifest_json(a->arena, manifest), a->folder, err)) != SC_OK)
        return status;
    sc_run_spec sources = {.command = manifest->command,
                           .cwd = manifest->cwd,
                           .folder = a->folder,
                           .root = sc_remote_root(a->arena, oldest->pid)};
    return sc_provenance_keep_sources(&sources, oldest->started_unix_ns + start_slack_ns, err);
}

sc_status sc_attach(sc_arena *arena, const sc_attach_spec *spec, const char **folder, sc_error *err) {
    attachment *a = SC_NEW(arena, attachment);
    *a = (attachment){arena, spec, .tries.arena = arena};
    sc_status status = find_job(a, err);
    if (status != SC_OK || (status = begin(a, err)) != SC_OK)
        return status;
    const char *captures = sc_path_join(arena, a->folder, "captures");
    sc_writer_init(&a->writer, captures, "launcher", SC_WRITE_PLAIN);
    sc_thread_become_watcher("stepscope");
    sc_run_outcome *outcome = &a->manifest.outcome;
    outcome->end_reason = sample(a);
    outcome->wall_s = sc_seconds(sc_clock_ns() - a->manifest.launched_ns);
    sc_writer_close(&a->writer);
    status = complete(a, captures, err);
    *folder = a->manifest.run_id ? sc_path_parent(arena, a->folder) : a->folder;
    if (status == SC_OK && outcome->end_reason == SC_END_PROCESS_EXIT)
        return sc_fail(err, SC_ERR_INPUT,
                       "the job ended after %s of the %s. `stepscope diagnose %s` shows what was seen until then; to "
                       "see all of a run, start it under `stepscope record`",
                       sc_say_seconds(arena, outcome->wall_s), sc_say_seconds(arena, spec->seconds), *folder);
    return status;
}
