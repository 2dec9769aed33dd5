#include "report/run.h"

#include <math.h>

#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"

sc_result sc_report_new(const sc_evidence *evidence, const char *kind, const char *command) {
    const sc_manifest *manifest = &evidence->run;
    const char *title = manifest->label ? sc_format(evidence->arena, "%s: %s", command, manifest->label) : command;
    sc_result result = sc_result_new(evidence->arena, kind, title, manifest->cwd);
    sc_result_text(result, "run_dir", NULL, sc_nodes_run_folder(evidence));
    return result;
}

void sc_report_error(sc_result to, const sc_failure *failure) {
    if (!failure) {
        sc_result_raw(to, "error", NULL);
        return;
    }
    sc_result error = sc_result_object(to, "error");
    sc_result_number(error, "exit_code", NULL, failure->exit_code < 0 ? NAN : (double)failure->exit_code,
                     SC_UNIT_INDEX);
    sc_result_flag(error, "timed_out", NULL, failure->timed_out);
    sc_result_text(error, "executable", NULL, failure->executable);
    sc_result_text(error, "stderr_tail", NULL, failure->stderr_tail);
    sc_result_text(error, "hint", NULL, failure->hint);
    sc_result_text(error, "missing_module", NULL, failure->missing_module);
    if (*failure->stderr_tail && !to.is_hidden)
        sc_document_code(to.document, "text", failure->stderr_tail);
}

void sc_report_line(sc_result row, const sc_place *place) {
    sc_arena *arena = row.json.arena;
    sc_result_text(row, NULL, "Line", place ? sc_place_say(arena, place) : NULL);
    sc_result_text(row, NULL, "$Source", place && place->source ? sc_shorten(arena, place->source, 80) : NULL);
}

/* A fact's members as they were recorded, without those that only the recorder needs. */
static void pass_on(sc_json to, const char *key, const sc_fact *fact) {
    if (!fact->seen) {
        sc_json_add_null(to, key);
        return;
    }
    sc_json json = sc_json_add_object(to, key);
    yyjson_val *name, *value;
    size_t i, n;
    yyjson_obj_foreach (fact->raw, i, n, name, value)
        if (!yyjson_equals_str(name, "topic") && !yyjson_equals_str(name, "id") && !yyjson_equals_str(name, "folder"))
            sc_json_add_read(json, yyjson_get_str(name), value);
}

/* "6.7M, 8,192 trained". */
static const char *say_parameters(sc_arena *arena, double total, double trained) {
    const char *all = total < 1e6        ? sc_say_number(arena, total)
                      : total < 999.95e6 ? sc_format(arena, "%.1fM", total / 1e6)
                                         : sc_format(arena, "%.1fB", total / 1e9);
    return trained < total ? sc_format(arena, "%s, %s trained", all, sc_say_number(arena, trained)) : all;
}

static void add_model(sc_result config, const sc_facts *facts) {
    sc_arena *arena = config.json.arena;
    const sc_parameters_fact *parameters = &facts->parameters;
    double count = parameters->noted.seen ? fmax((double)parameters->count, parameters->total) : NAN;
    sc_result_number(config, "params", NULL, count, SC_UNIT_COUNT);
    sc_result_number(config, "trained_params", NULL, parameters->trained, SC_UNIT_COUNT);
    if (parameters->noted.seen) {
        sc_result_strings(config, "param_dtypes", NULL, &parameters->dtypes);
        sc_result_say(config, "parameters", "%s (%s)", say_parameters(arena, count, parameters->trained),
                      sc_strings_join(arena, &parameters->dtypes, ", "));
    } else {
        sc_result_raw(config, "param_dtypes", NULL);
    }
    sc_result_number(config, "conv_modules", NULL,
                     facts->forward.noted.seen ? (double)facts->forward.conv_modules : NAN, SC_UNIT_COUNT);
    sc_json optimizers = sc_json_add_array(config.json, "optimizers");
    SC_EACH (optimizer, &facts->optimizers)
        pass_on(optimizers, NULL, &optimizer->noted);
}

static void add_loaders(sc_result config, const sc_facts *facts) {
    sc_json list = sc_json_add_array(config.json, "dataloaders");
    SC_EACH (loader, &facts->loaders) {
        pass_on(list, NULL, &loader->noted);
        sc_result_say(config, "DataLoader", "%s, batch size %s, workers %d%s%s", loader->dataset,
                      loader->batch_size ? sc_say_number(list.arena, (double)loader->batch_size) : "not set",
                      loader->num_workers, loader->persistent_workers ? ", persistent" : "",
                      loader->pin_memory ? ", pinned" : "");
    }
}

static const char *say_switch(bool is_on) {
    return is_on ? "on" : "off";
}

static void add_settings(sc_result config, const sc_facts *facts) {
    pass_on(config.json, "torch", &facts->torch.noted);
    sc_json autocasts = sc_json_add_array(config.json, "autocast");
    SC_EACH (autocast, &facts->autocasts) {
        sc_json item = sc_json_add_array(autocasts, NULL);
        sc_json_add_string(item, NULL, autocast->device);
        sc_json_add_string(item, NULL, autocast->dtype);
        sc_json_add_bool(item, NULL, true);
    }
    pass_on(config.json, "mixed_precision", &facts->mixed_precision.noted);
    if (facts->mixed_precision.noted.seen)
        sc_result_say(config, "mixed precision", "%s, by %s", facts->mixed_precision.dtype,
                      facts->mixed_precision.library);
    sc_result_flag(config, "grad_scaler", NULL, facts->grad_scaler.enabled);
    sc_json compile_calls = sc_json_add_array(config.json, "compile_calls");
    SC_EACH (call, &facts->compile_calls)
        pass_on(compile_calls, NULL, &call->noted);
    sc_result_flag(config, "ddp", NULL, facts->ddp.noted.seen);
    sc_result_number(config, "world_size", NULL, (double)facts->job.world_size, SC_UNIT_COUNT);
    if (facts->torch.noted.seen)
        sc_result_say(config, "settings", "math threads %lld, autocast %s, GradScaler %s, torch.compile %s, DDP %s",
                      (long long)facts->torch.num_threads, say_switch(facts->autocasts.count),
                      say_switch(facts->grad_scaler.enabled), say_switch(facts->compile_calls.count),
                      say_switch(facts->ddp.noted.seen));
}

static void add_resources(sc_result to, const sc_evidence *evidence, double rss_peak_bytes) {
    sc_arena *arena = evidence->arena;
    const sc_manifest *manifest = &evidence->run;
    const sc_resources *used = &evidence->resources;
    double cores = manifest->machine.cores_logical;
    sc_result resources = sc_result_object(to, "resources");
    sc_result_number(resources, "n_samples", NULL, (double)used->readings, SC_UNIT_COUNT);
    sc_result_number(resources, "proc_cpu_pct_mean", NULL, 100 * used->tree_cores, SC_UNIT_PERCENT);
    sc_result_number(resources, "sys_cpu_pct_mean", NULL, 100 * used->machine_cores / cores, SC_UNIT_PERCENT);
    sc_result_number(resources, "cores_logical", NULL, cores, SC_UNIT_NONE);
    sc_result_number(resources, "load_avg_1m", NULL, manifest->load_avg_1m, SC_UNIT_NONE);
    if (!isnan(used->tree_cores))
        sc_result_say(to, "CPU", "%.1f cores for the run, %.1f on the whole machine", used->tree_cores,
                      used->machine_cores);

    sc_result_number(resources, "processes_max", NULL, used->processes, SC_UNIT_NONE);
    sc_result_number(resources, "tree_rss_peak", NULL, rss_peak_bytes, SC_UNIT_NONE);
    sc_result_number(resources, "tree_memory_peak", NULL, used->tree_peak_bytes, SC_UNIT_NONE);
    sc_result_number(resources, "max_proc_rss_peak", NULL, used->largest_rss_peak_bytes, SC_UNIT_NONE);
    if (used->readings)
        sc_result_say(to, "memory", "%s resident%s", sc_say_bytes(arena, used->tree_peak_bytes),
                      used->processes > 1 ? sc_format(arena, ", in %.0f processes", used->processes) : "");

    pass_on(to.json, "device_memory", &evidence->lead->facts.device_memory.noted);
    if (!isnan(evidence->device_peak_bytes))
        sc_result_say(to, "GPU memory", "%s at its peak", sc_say_bytes(arena, evidence->device_peak_bytes));
}

static void add_platform(sc_result to, const sc_manifest *manifest, const sc_facts *facts) {
    sc_arena *arena = to.json.arena;
    const sc_run_machine *machine = &manifest->machine;
    sc_result_raw(to, "machine", manifest->raw.machine);
    sc_result_say(to, "machine", "%s, %s usable cores, %s, %s", machine->cpu ? machine->cpu : "unknown CPU",
                  sc_say_number(arena, machine->cores_usable), sc_say_bytes(arena, machine->ram_bytes),
                  machine->platform ? machine->platform : "unknown system");
    sc_result_text(to, "stepscope", NULL, manifest->version);
    sc_result_text(to, "config.python", NULL, facts->python.version);
    sc_result_text(to, "config.executable", NULL, facts->python.executable);
    sc_result_say(to, "versions", "stepscope %s, Python %s, PyTorch %s", manifest->version,
                  facts->python.version ? facts->python.version : "not seen",
                  facts->torch.version ? facts->torch.version : "not seen");
}

static void add_launch(sc_result run, const sc_manifest *manifest) {
    sc_result_strings(run, "cmd", NULL, &manifest->command);
    sc_document_code(run.document, "sh", sc_shell_join(run.json.arena, &manifest->command));
    sc_result_text(run, "cwd", "folder", manifest->cwd);
    sc_result_text(run, "started_at", "started", manifest->started_at);
    sc_result_text(run, "executable", NULL, manifest->executable);
    sc_result_text(run, "label", NULL, manifest->label);
    sc_result_text(run, "run_id", NULL, manifest->run_id);
    sc_result_raw(run, "nodes", manifest->raw.nodes);
    sc_result_raw(run, "settings", manifest->raw.settings);
    sc_result_raw(run, "outcome", manifest->raw.outcome);
}

static void add_provenance(sc_result run, const sc_manifest *manifest) {
    const sc_run_provenance *provenance = &manifest->provenance;
    sc_result_raw(run, "provenance", manifest->raw.provenance);
    if (provenance->git_commit)
        sc_result_say(run, "git commit", "%s%s", provenance->git_commit, provenance->git_dirty ? ", with changes" : "");
    yyjson_val *name, *hash;
    size_t i, n;
    yyjson_obj_foreach (provenance->file_sha256, i, n, name, hash)
        sc_result_say(run, "SHA-256", "%s  %s", yyjson_is_str(hash) ? yyjson_get_str(hash) : "?", yyjson_get_str(name));
}

static void add_paths(sc_result to, const char *heading, const sc_run_paths *paths) {
    if (!paths->listed.count)
        return;
    sc_document_heading(to.document, heading);
    sc_document_code(to.document, "text", sc_strings_join(to.json.arena, &paths->listed, "\n"));
}

void sc_report_run(sc_result to, const sc_evidence *evidence, const char *steps, double rss_peak_bytes) {
    const sc_manifest *manifest = &evidence->run;
    const sc_facts *facts = &evidence->lead->facts;
    sc_result config = sc_result_object(to, "config"), run = sc_result_object(to, "run");
    sc_document_heading(to.document, "The run");
    add_launch(run, manifest);
    sc_result_text(to, NULL, "steps", steps);
    add_model(config, facts);
    add_loaders(config, facts);
    add_settings(config, facts);
    add_resources(to, evidence, rss_peak_bytes);
    add_platform(to, manifest, facts);
    add_provenance(run, manifest);
    sc_result_raw(to, "diverted", manifest->raw.overlay);
    add_paths(to, "Written only to a temporary copy (write protection)", &manifest->overlay.written);
    add_paths(to, "Removed only from a temporary copy (write protection)", &manifest->overlay.removed);
    add_paths(to, "Created for real, before the first step", &manifest->overlay.created);
}
