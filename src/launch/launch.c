#include "launch/launch.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "launch/provenance.h"
#include "run/folder.h"

static void release(void *argument) {
    sc_launch *launch = argument;
    sc_writer_close(&launch->writer);
    sc_control_detach(launch->control);
    sc_file_remove_tree(launch->scratch);
}

static bool is_safe_to_map(sc_arena *arena, const char *folder) {
    const char *probe = sc_path_join(arena, folder, "probe");
    int fd = open(probe, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    bool is_safe = fd >= 0 && sc_file_reserve_for_mapping(fd, 1);
    if (fd >= 0)
        close(fd);
    unlink(probe);
    return is_safe;
}

/* Trainers store to the control block at every step, which on some file systems would kill them once the disk is full.
 * That must not happen to a real run. */
static const char *choose_scratch(sc_arena *arena, const sc_run_spec *spec) {
    bool needs_memory = spec->kind == SC_KIND_RECORD && !is_safe_to_map(arena, spec->folder);
    const char *in_memory = needs_memory ? mkdtemp(sc_copy(arena, "/dev/shm/stepscope-XXXXXX")) : NULL;
    return in_memory ? in_memory : sc_path_join(arena, spec->folder, "scratch");
}

static void instruct_recorder(sc_control *control, const sc_run_spec *spec, const char *captures) {
    snprintf(control->captures, sizeof control->captures, "%s", captures);
    snprintf(control->instrument, sizeof control->instrument, "%s", spec->instrument ? spec->instrument : "");
    control->recording = spec->kind == SC_KIND_RECORD;
    control->budget.cap_bytes = spec->max_disk_bytes;
    control->warmup_steps = spec->window.warmup_steps;
    control->window_steps = spec->window.steps;
    control->window_ns = sc_nanoseconds(spec->window.seconds);
    control->window_samples = spec->window.samples;
    control->look_ahead_ns = sc_nanoseconds(spec->window.look_ahead_s);
    control->earlier_period = spec->window.earlier_period;
    control->settles = spec->window.settles && !spec->run_id; /* other nodes could not be asked */
    control->traced_steps = spec->traced_steps;
    control->traced_slow_steps = spec->traced_slow_steps;
    control->rehearsal_ns = sc_nanoseconds(spec->rehearsal.seconds);
    control->rehearsal_steps = spec->rehearsal.steps;
    control->epoch_batches = spec->rehearsal.epoch_batches;
    control->inspects = spec->inspects;
    control->seeded = spec->seeded;
    control->seed = spec->seed;
    control->sample_stacks = spec->sample_stacks;
    control->times_device = spec->times_device;
    control->fingerprints = spec->fingerprints;
    control->only_first_step = spec->only_first_step;
    control->gated = spec->gated;
}

static sc_status find_command(sc_launch *launch, sc_error *err) {
    sc_status status = sc_installation_find(launch->arena, &launch->installation, err);
    if (status == SC_OK)
        status = sc_environment_build(launch->arena, &launch->environment, &launch->spec, &launch->installation, err);
    return status;
}

const char *sc_launch_control_path(const sc_launch *launch) {
    return sc_path_join(launch->arena, launch->scratch, "control");
}

sc_status sc_launch_prepare(sc_launch *launch, sc_arena *arena, const sc_run_spec *spec, sc_error *err) {
    *launch = (sc_launch){.arena = arena, .spec = *spec};
    sc_status status = spec->is_hosted ? SC_OK : find_command(launch, err);
    if (status != SC_OK)
        return status;
    launch->scratch = choose_scratch(arena, spec);
    const char *captures = sc_path_join(arena, spec->folder, "captures");
    const char *path = sc_launch_control_path(launch);
    sc_writer_init(&launch->writer, captures, "launcher",
                   spec->kind == SC_KIND_RECORD ? SC_WRITE_BEST : SC_WRITE_PLAIN);
    sc_arena_defer(arena, release, launch);
    if ((status = sc_file_make_folders(captures, err)) != SC_OK ||
        (status = sc_file_make_folders(launch->scratch, err)) != SC_OK ||
        (status = sc_control_create(&launch->control, path, err)) != SC_OK)
        return status;
    instruct_recorder(launch->control, spec, captures);
    if (spec->is_hosted)
        return SC_OK;
    sc_environment_put(arena, &launch->environment, sc_format(arena, SC_CONTROL_VARIABLE "=%s", path));
    launch->telemetry = sc_telemetry_new(arena, &launch->writer);
    return SC_OK;
}

void sc_launch_begin(sc_launch *launch) {
    const sc_run_spec *spec = &launch->spec;
    /* First, since git may take a while. The user's own process is given no child. */
    sc_run_provenance provenance = spec->is_hosted ? (sc_run_provenance){0} : sc_provenance_of(launch->arena, spec);
    sc_manifest *manifest = &launch->manifest;
    *manifest = sc_manifest_new(launch->arena, spec->kind, spec->label, spec->cwd);
    manifest->launched_ns = sc_clock_ns();
    manifest->is_hosted = spec->is_hosted;
    manifest->run_id = spec->run_id;
    manifest->host = spec->run_id ? sc_run_folder_host(launch->arena) : NULL;
    manifest->command = spec->command;
    manifest->executable = launch->environment.program;
    manifest->warnings = launch->environment.warnings;
    manifest->provenance = provenance;
    getloadavg(&manifest->load_avg_1m, 1);
    manifest->settings = (sc_run_settings){
        .warmup_steps = spec->window.warmup_steps,
        .steps = spec->window.steps,
        .settles = spec->window.settles,
        .seconds = spec->window.seconds,
        .look_ahead_s = spec->window.look_ahead_s,
        .earlier_period = spec->window.earlier_period,
        .profiler_steps = spec->traced_steps,
        .timeout_s = spec->timeout_s,
        .max_disk_bytes = spec->max_disk_bytes,
        .seed = spec->seeded ? spec->seed : -1,
        .allow_writes = spec->allow_writes,
        .sample_stacks = spec->sample_stacks,
        .inspects = spec->inspects,
        .gated = spec->gated,
        .time_budget_s = spec->rehearsal.seconds,
        .epoch_batches = spec->rehearsal.epoch_batches,
    };
}

sc_status sc_launch_save(const sc_launch *launch, sc_error *err) {
    return sc_manifest_save(sc_manifest_json(launch->arena, &launch->manifest), launch->spec.folder, err);
}

int64_t sc_launch_age_ns(const sc_launch *launch) {
    return sc_clock_ns() - launch->manifest.launched_ns;
}

void sc_launch_end(sc_launch *launch, sc_end_reason reason, int exit_code) {
    sc_arena *arena = launch->arena;
    const sc_control *control = launch->control;
    sc_manifest *manifest = &launch->manifest;
    manifest->outcome.end_reason = reason;
    manifest->outcome.exit_code = exit_code;
    manifest->outcome.wall_s = sc_seconds(sc_launch_age_ns(launch));
    manifest->recorder = (sc_run_recorder){
        .loaded = control->loaded,
        .refused = sc_file_text(arena, sc_path_join(arena, launch->scratch, "control.refused")),
        .fault = control->faulted ? sc_copy_bytes(arena, control->fault, sizeof control->fault) : NULL,
    };
}

sc_status sc_launch_complete(sc_launch *launch, sc_error *err) {
    launch->manifest.recorder.files =
        sc_file_list(launch->arena, sc_path_join(launch->arena, launch->spec.folder, "captures"));
    sc_status status = sc_launch_save(launch, err);
    return status == SC_OK ? sc_provenance_keep_sources(&launch->spec, launch->manifest.started_unix_ns, err) : status;
}
