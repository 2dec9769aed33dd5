#include "run/manifest.h"

#include <time.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/text.h"
#include "platform/machine.h"
#include "run/nodes.h"

static const int64_t latest_launch_ns = (int64_t)1 << 60;

const char *const sc_end_reason_names[] = {
    "killed", "stopped", "held", "window_complete", "process_exit", "timeout", "recorder_off", NULL,
};

#define FIELD(member) SC_FIELD(sc_manifest, member)
#define FIELD_AS(key, member) SC_FIELD_AS(key, sc_manifest, member)

static const sc_field common_fields[] = {
    {FIELD_AS("kind", kind_name), .text = ""},
    {FIELD_AS("stepscope", version), .text = "unknown"},
    {FIELD(label)},
    {FIELD(cwd), .text = "."},
    {FIELD(started_at), .text = "unknown"},
    {FIELD(started_unix_ns)},
    {FIELD_AS("machine", raw.machine)},
    {0},
};

static const sc_field launch_fields[] = {
    {FIELD(launched_ns)},
    {FIELD(preloaded_s), SC_OR(0), .is_optional = true},
    {FIELD(run_id), .is_optional = true},
    {FIELD(host), .is_optional = true},
    {FIELD_AS("cmd", command)},
    {FIELD(executable)},
    {FIELD(load_avg_1m)},
    {FIELD(provenance.file_sha256)},
    {FIELD(provenance.git_commit)},
    {FIELD(settings.warmup_steps)},
    {FIELD(settings.sample_stacks), SC_OR(true)},
    {0},
};

static const sc_field git_changes_fields[] = {{FIELD(provenance.git_dirty)}, {0}};

static const sc_field bounded_fields[] = {
    {FIELD(settings.steps)},
    {FIELD(settings.settles), .is_optional = true},
    {FIELD(settings.seconds)},
    {FIELD_AS("settings.look_ahead", settings.look_ahead_s), SC_OR(0)},
    {FIELD(settings.earlier_period), .is_optional = true},
    {FIELD(settings.profiler_steps)},
    {FIELD(settings.inspects)},
    {FIELD_AS("settings.timeout", settings.timeout_s)},
    {FIELD(settings.seed), SC_OR(-1), .is_optional = true},
    {FIELD(settings.allow_writes)},
    {FIELD(settings.gated)},
    {FIELD(warnings)},
    {0},
};

static const sc_field recording_fields[] = {
    {FIELD(settings.max_disk_bytes)},
    {FIELD(pid)},
    {FIELD(own_processes)},
    {FIELD(command_pid), .is_optional = true},
    {FIELD(is_hosted), .is_optional = true},
    {0},
};

static const sc_field attach_fields[] = {{FIELD(settings.seconds)}, {FIELD(command_pid)}, {FIELD(warnings)}, {0}};

static const sc_field divergence_fields[] = {
    {FIELD(settings.steps)}, {FIELD(settings.seed), SC_OR(-1)}, {FIELD(settings.allow_rounding)}, {0}};

static const sc_field check_fields[] = {
    {FIELD_AS("settings.time_budget", settings.time_budget_s), SC_OR(0)}, {FIELD(settings.epoch_batches)}, {0}};

static const sc_field ending_fields[] = {
    {FIELD(outcome.end_reason), .names = sc_end_reason_names},
    {FIELD(outcome.exit_code), SC_OR(-1), .is_optional = true},
    {FIELD(outcome.signal), .is_optional = true},
    {FIELD(outcome.traced_too_much), .is_optional = true},
    {FIELD(outcome.used_time_budget), .is_optional = true},
    {FIELD(outcome.look_ahead_was_cut), .is_optional = true},
    {FIELD(outcome.wall_s)},
    {FIELD(recorder.loaded), SC_OR(-1)},
    {FIELD(recorder.refused)},
    {FIELD(recorder.fault)},
    {FIELD(recorder.left_out)},
    {FIELD(recorder.files)},
    {0},
};

static const sc_field overlay_fields[] = {
    {FIELD(overlay.loaded), SC_OR(true)},
    {FIELD_AS("overlay.written_count", overlay.written.count)},
    {FIELD_AS("overlay.written", overlay.written.listed)},
    {FIELD_AS("overlay.removed_count", overlay.removed.count)},
    {FIELD_AS("overlay.removed", overlay.removed.listed)},
    {FIELD_AS("overlay.created_count", overlay.created.count)},
    {FIELD_AS("overlay.created", overlay.created.listed)},
    {FIELD(overlay.copying_s), SC_OR(0)},
    {0},
};

/* Other views of what the tables above write. */
static const sc_field read_only_fields[] = {
    {FIELD(machine.cpu)},
    {FIELD(machine.platform)},
    {FIELD(machine.cores_logical)},
    {FIELD(machine.cores_usable)},
    {FIELD(machine.ram_bytes)},
    {FIELD_AS("", raw.all)},
    {FIELD_AS("settings", raw.settings)},
    {FIELD_AS("outcome", raw.outcome)},
    {FIELD_AS("provenance", raw.provenance)},
    {FIELD_AS("overlay", raw.overlay)},
    {0},
};

sc_manifest sc_manifest_from_json(sc_arena *arena, yyjson_val *json) {
    static const sc_field *const tables[] = {common_fields,    launch_fields,   git_changes_fields, bounded_fields,
                                             recording_fields, ending_fields,   overlay_fields,     divergence_fields,
                                             check_fields,     read_only_fields};
    sc_manifest manifest = {0};
    for (size_t i = 0; i < SC_COUNT(tables); i++)
        sc_fields_read(arena, tables[i], json, &manifest);
    manifest.kind = sc_run_kind_named(manifest.kind_name);
    if (manifest.launched_ns < 0 || manifest.launched_ns > latest_launch_ns)
        manifest.launched_ns = 0;
    return manifest;
}

sc_manifest sc_manifest_new(sc_arena *arena, sc_run_kind kind, const char *label, const char *cwd) {
    sc_json machine = sc_json_new(arena);
    sc_machine_add_json(machine, "machine");
    sc_manifest manifest = sc_manifest_from_json(arena, sc_json_freeze(machine));
    manifest.kind = kind;
    manifest.kind_name = sc_run_kinds[kind].name;
    manifest.version = SC_VERSION;
    manifest.label = label;
    manifest.cwd = cwd;
    manifest.started_at = sc_say_local_time(arena, "%Y-%m-%dT%H:%M:%S%z");
    manifest.started_unix_ns = sc_clock_read_ns(CLOCK_REALTIME);
    return manifest;
}

sc_json sc_manifest_json(sc_arena *arena, const sc_manifest *manifest) {
    bool is_launch = sc_run_kinds[manifest->kind].is_launch, is_recording = manifest->kind == SC_KIND_RECORD;
    bool is_attached = manifest->kind == SC_KIND_ATTACH, is_bounded = is_launch && !is_recording && !is_attached;
    bool is_over = manifest->outcome.end_reason != SC_END_UNSEEN;
    const struct {
        const sc_field *fields;
        bool applies;
    } parts[] = {
        {common_fields, true},
        {launch_fields, is_launch},
        {git_changes_fields, manifest->provenance.git_dirty_is_known},
        {bounded_fields, is_bounded},
        {recording_fields, is_recording},
        {attach_fields, is_attached},
        {divergence_fields, manifest->kind == SC_KIND_DIVERGE},
        {check_fields, manifest->kind == SC_KIND_CHECK},
        {ending_fields, is_over},
        {overlay_fields, is_over && is_bounded && !manifest->settings.allow_writes},
    };
    sc_json json = sc_json_new(arena);
    sc_json_add_int(json, "format", SC_RUN_FORMAT);
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        if (parts[i].applies)
            sc_fields_write(json, parts[i].fields, manifest);
    return json;
}

sc_status sc_manifest_save(sc_json json, const char *folder, sc_error *err) {
    return sc_json_save(json, sc_path_join(json.arena, folder, "run.json"), err);
}

void sc_manifest_join(sc_arena *arena, sc_manifest *manifest, const char *job_folder, sc_run_nodes nodes) {
    static const sc_field node_fields[] = {{SC_FIELD(sc_run_node, folder)}, {SC_FIELD(sc_run_node, host)}, {0}};
    static const sc_field job_fields[] = {{SC_LIST("nodes", sc_manifest, nodes, node_fields)}, {0}};
    manifest->job_folder = job_folder;
    manifest->nodes = nodes;
    sc_json json = sc_json_new(arena);
    sc_fields_write(json, job_fields, manifest);
    manifest->raw.nodes = sc_json_get(sc_json_freeze(json), "nodes");
}

static sc_status load(sc_arena *arena, const char *folder, yyjson_val **out, sc_error *err) {
    sc_node_search nodes = sc_run_find_nodes(arena, folder);
    const char *path = sc_path_join(arena, nodes.folders.count ? nodes.folders.items[0] : folder, "run.json");
    if (!sc_file_is_folder(folder))
        return sc_fail(err, SC_ERR_INPUT, "%s: no such run directory; leave it out to use the newest run", folder);
    if (!sc_file_exists(path) && nodes.gave_up)
        return sc_fail(
            err, SC_ERR_INPUT,
            "%s: not a run directory, as it has no run.json, and too large to search for a job's nodes; name "
            "one of the folders in .stepscope/runs, or the one that holds the " SC_NODE_PREFIX "-* folders",
            folder);
    if (!sc_file_exists(path))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s: not a run directory, as it has no run.json; name one of the folders in .stepscope/runs",
                       folder);
    sc_error why;
    if (sc_json_load(arena, path, out, &why) != SC_OK)
        return sc_fail(err, SC_ERR_INPUT, "%s; the run directory is damaged, so profile again", why.message);
    int64_t format = sc_json_int(*out, "format", 0);
    if (format > SC_RUN_FORMAT)
        return sc_fail(err, SC_ERR_INPUT, "%s: written by a newer stepscope (format %lld); upgrade to read it", path,
                       (long long)format);
    if (format < 1 || !sc_json_string(*out, "kind", NULL))
        return sc_fail(err, SC_ERR_INPUT, "%s: damaged, or not written by stepscope; profile again", path);
    return SC_OK;
}

sc_status sc_manifest_read(sc_arena *arena, const char *folder, sc_manifest *out, sc_error *err) {
    yyjson_val *json = NULL;
    sc_status status = load(arena, folder, &json, err);
    *out = sc_manifest_from_json(arena, json);
    return status;
}
