/* A diagnosis as JSON. docs/profile.md lists the keys. */
#include <math.h>

#include "base/text.h"
#include "evidence/nodes.h"
#include "evidence/stacks/samples.h"
#include "findings/diagnosis.h"
#include "findings/steps/gpus.h"
#include "report/spans.h"
#include "report/traced_report.h"
#include "run/manifest.h"

enum { MOST_LINES = 20, MOST_STALLS = 50 };

static void add_steps(sc_json json, const sc_evidence *evidence) {
    static const char *const boundaries[] = {"optimizer", "marker", "backward", "stdout loss line"};
    sc_json steps = sc_json_add_object(json, "steps");
    sc_json_add_int(steps, "total", (int64_t)evidence->lead->steps.count);
    sc_json_add_int(steps, "warmup", (int64_t)evidence->warmup);
    sc_json_add_int(steps, "measured", (int64_t)evidence->measured);
    size_t boundary = evidence->measured ? evidence->lead->steps.items[evidence->warmup].record.boundary : SIZE_MAX;
    sc_json_add_string(steps, "boundary", boundary < SC_COUNT(boundaries) ? boundaries[boundary] : NULL);
    sc_json_add_string(steps, "end_reason", sc_json_string(evidence->manifest, "outcome.end_reason", "killed"));
    sc_summary_add_json(json, "step_time_ms", &evidence->step_ms);

    sc_json throughput = sc_json_add_object(json, "throughput");
    sc_json_add_number(throughput, "steps_per_s", evidence->steps_per_s);
    sc_json_add_number(throughput, "samples_per_s", evidence->samples_per_s);
    sc_json_add_string(throughput, "metric", isnan(evidence->samples_per_s) ? "steps_per_s" : "samples_per_s");

    sc_json window = sc_json_add_object(json, "window");
    sc_json_add_number(window, "duration_s", evidence->seconds);
    sc_json_add_bool(window, "complete", evidence->window_complete);
    sc_json_add_number(window, "time_to_first_step_s", evidence->time_to_first_step_s);
}

static double samples_per_step(const sc_evidence *evidence, const sc_rank *rank) {
    return rank && rank->samples > 0 ? rank->samples / (double)evidence->measured : NAN;
}

/* From the few batches that were looked at. */
static double tokens_per_sample(const sc_evidence *evidence) {
    double tokens = 0, rows = 0;
    SC_EACH_FACT (batch, evidence->lead, "tokens") {
        tokens += sc_json_number(batch->data, "tokens", 0);
        rows += sc_json_number(batch->data, "rows", 0);
    }
    return rows > 0 ? tokens / rows : NAN;
}

static void add_per_step(sc_json json, const sc_evidence *evidence) {
    static const struct {
        const char *key;
        sc_tally tally;
    } counts[] = {
        {"batches", SC_TALLY_BATCHES},
        {"backward_calls", SC_TALLY_BACKWARDS},
        {"optimizer_steps", SC_TALLY_OPTIMIZER_STEPS},
        {"skipped_steps", SC_TALLY_SKIPPED_STEPS},
        {"sync_calls", SC_TALLY_SYNCS},
        {"save_calls", SC_TALLY_SAVES},
        {"log_lines", SC_TALLY_LOG_LINES},
        {"compiled_graphs", SC_TALLY_COMPILED_CALLS},
    };
    sc_json per_step = sc_json_add_object(json, "per_step");
    double samples = samples_per_step(evidence, evidence->ranks.items),
           known = evidence->source == SC_SOURCE_HOOK ? 1 : NAN;
    sc_json_add_number(per_step, "samples", samples);
    sc_json_add_number(per_step, "tokens", samples * tokens_per_sample(evidence));
    for (size_t i = 0; i < SC_COUNT(counts); i++)
        sc_json_add_number(per_step, counts[i].key, known * sc_evidence_per_step(evidence, counts[i].tally));
    sc_json_add_number(per_step, "data_wait_ms",
                       known * 1e3 * evidence->phase_share[SC_PHASE_DATA] / evidence->steps_per_s);
    sc_json_add_number(per_step, "sync_ms",
                       known * 1e3 * evidence->phase_share[SC_PHASE_HOST_SYNC] / evidence->steps_per_s);
}

static void add_loss(sc_json json, const sc_evidence *evidence) {
    const sc_step *first = NULL, *last = NULL;
    SC_EACH (step, &evidence->lead->steps) {
        first = first || !step->has_loss ? first : step;
        last = step->has_loss ? step : last;
    }
    sc_json loss = sc_json_add_object(json, "loss");
    sc_json_add_number(loss, "first", first ? first->loss : NAN);
    sc_json_add_number(loss, "last", last ? last->loss : NAN);
}

static void add_phases(sc_json json, const double *share) {
    sc_json phases = sc_json_add_object(json, "phases");
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        sc_json_add_number(phases, sc_phase_name(phase), share[phase]);
}

static void add_split(sc_json json, const sc_evidence *evidence) {
    const double *share = evidence->phase_share;
    sc_json split = sc_json_add_object(json, "split");
    sc_json_add_number(split, "data_wait", share[SC_PHASE_DATA]);
    sc_json_add_number(split, "host_sync", share[SC_PHASE_HOST_SYNC]);
    sc_json_add_number(split, "checkpoint_save", share[SC_PHASE_CHECKPOINT]);
    sc_json_add_number(split, "log_write", share[SC_PHASE_LOGGING]);
    sc_json_add_number(split, "other",
                       1 - share[SC_PHASE_DATA] - share[SC_PHASE_HOST_SYNC] - share[SC_PHASE_CHECKPOINT] -
                           share[SC_PHASE_LOGGING]);
    sc_json_add_string(split, "basis",
                       evidence->source == SC_SOURCE_HOOK ? "the host's wall time" : "log lines, which show no phases");
}

static void add_ranks(sc_json json, const sc_evidence *evidence) {
    sc_json ranks = sc_json_add_array(json, "ranks");
    SC_EACH (rank, &evidence->ranks) {
        sc_json item = sc_json_add_object(ranks, NULL);
        sc_json_add_int(item, "rank", rank->rank);
        sc_json_add_string(item, "host", sc_nodes_host(evidence, rank->process->node));
        sc_json_add_int(item, "pid", rank->process->pid);
        sc_json_add_int(item, "steps", (int64_t)rank->process->steps.count);
        sc_json_add_number(item, "step_time_ms", 1e3 * rank->seconds / (double)evidence->measured);
        sc_json_add_number(item, "samples_per_step", samples_per_step(evidence, rank));
        sc_json_add_number(item, "samples_per_s", rank->samples > 0 ? rank->samples / rank->seconds : NAN);
        add_phases(item, rank->phase_share);
    }
}

static void add_lines(sc_json json, const sc_evidence *evidence) {
    sc_costs costs = sc_costs_of_process(evidence, evidence->lead);
    sc_json lines = sc_json_add_array(json, "lines");
    for (size_t i = 0; i < costs.lines.count && i < MOST_LINES; i++) {
        const sc_line_cost *line = &costs.lines.items[i];
        sc_place place;
        if (!sc_place_of(evidence, line->process, line->frame, &place))
            continue;
        place.share = sc_line_seconds(line) / evidence->seconds;
        sc_json item = sc_place_add_json(lines, &place);
        sc_json_add_number(item, "running_share", line->running_s / evidence->seconds);
        sc_json_add_number(item, "waiting_share", line->waiting_s / evidence->seconds);
    }
}

static void add_stalls(sc_json json, const sc_evidence *evidence) {
    sc_json stalls = sc_json_add_object(json, "stalls");
    sc_json_add_int(stalls, "count", (int64_t)evidence->stalls.count);
    sc_json_add_number(stalls, "period_steps", evidence->stall_period ? evidence->stall_period : NAN);
    sc_json list = sc_json_add_array(stalls, "first");
    for (size_t i = 0; i < evidence->stalls.count && i < MOST_STALLS; i++) {
        sc_json item = sc_json_add_object(list, NULL);
        sc_json_add_int(item, "step", (int64_t)evidence->stalls.items[i].step + 1);
        sc_json_add_number(item, "excess_ms", 1e3 * evidence->stalls.items[i].excess_s);
        sc_json_add_string(item, "phase", sc_phase_name(evidence->stalls.items[i].phase));
    }
}

/* A fact's members, without those that only the recorder needs. */
static void add_fact(sc_json to, const char *key, const sc_fact *fact) {
    if (!fact) {
        sc_json_add_null(to, key);
        return;
    }
    sc_json json = sc_json_add_object(to, key);
    yyjson_val *name, *value;
    size_t i, n;
    yyjson_obj_foreach (fact->data, i, n, name, value)
        if (!yyjson_equals_str(name, "topic") && !yyjson_equals_str(name, "id") && !yyjson_equals_str(name, "folder"))
            sc_json_add_read(json, yyjson_get_str(name), value);
}

static void add_facts(sc_json to, const char *key, const sc_process *process, const char *topic) {
    sc_json list = sc_json_add_array(to, key);
    SC_EACH_FACT (fact, process, topic)
        add_fact(list, NULL, fact);
}

static void add_config(sc_json json, const sc_process *lead) {
    sc_json config = sc_json_add_object(json, "config");
    sc_json_add_read(config, "python", sc_json_get(sc_process_data(lead, "python"), "version"));
    sc_json_add_read(config, "executable", sc_json_get(sc_process_data(lead, "python"), "executable"));
    add_fact(config, "torch", sc_process_fact(lead, "torch"));
    add_facts(config, "dataloaders", lead, "loader");
    add_facts(config, "optimizers", lead, "optimizer");
    sc_json autocast = sc_json_add_array(config, "autocast");
    SC_EACH_FACT (fact, lead, "autocast") {
        sc_json item = sc_json_add_array(autocast, NULL);
        sc_json_add_read(item, NULL, sc_json_get(fact->data, "device"));
        sc_json_add_read(item, NULL, sc_json_get(fact->data, "dtype"));
        sc_json_add_bool(item, NULL, true);
    }
    sc_json_add_bool(config, "grad_scaler", sc_json_bool(sc_process_data(lead, "grad_scaler"), "enabled", false));
    add_facts(config, "compile_calls", lead, "compile_call");
    sc_json_add_bool(config, "ddp", sc_process_fact(lead, "ddp"));
    sc_json_add_int(config, "world_size", sc_json_int(sc_process_data(lead, "job"), "world_size", 1));
    sc_json_add_read(config, "params", sc_json_get(sc_process_data(lead, "parameters"), "count"));
    sc_json_add_read(config, "param_dtypes", sc_json_get(sc_process_data(lead, "parameters"), "dtypes"));
    sc_json_add_read(config, "conv_modules", sc_json_get(sc_process_data(lead, "forward"), "conv_modules"));
    add_fact(json, "device_memory", sc_process_fact(lead, "device_memory"));
}

static void add_resources(sc_json json, const sc_evidence *evidence) {
    const sc_resources *used = &evidence->resources;
    double cores = sc_json_number(evidence->manifest, "machine.cores_logical", NAN);
    sc_json resources = sc_json_add_object(json, "resources");
    sc_json_add_int(resources, "n_samples", (int64_t)used->readings);
    sc_json_add_number(resources, "proc_cpu_pct_mean", 100 * used->tree_cores);
    sc_json_add_number(resources, "sys_cpu_pct_mean", 100 * used->machine_cores / cores);
    sc_json_add_number(resources, "cores_logical", cores);
    sc_json_add_number(resources, "processes_max", used->processes);
    sc_json_add_number(resources, "tree_rss_peak", used->tree_rss_peak_bytes);
    sc_json_add_number(resources, "tree_memory_peak", used->tree_peak_bytes);
    sc_json_add_number(resources, "max_proc_rss_peak", used->largest_rss_peak_bytes);
    sc_json_add_read(resources, "load_avg_1m", sc_json_get(evidence->manifest, "load_avg_1m"));
}

static void add_run(sc_json json, const sc_evidence *evidence) {
    static const char *const keys[] = {"cmd",   "cwd",        "executable", "label",   "run_id",
                                       "nodes", "started_at", "settings",   "outcome", "provenance"};
    sc_json run = sc_json_add_object(json, "run");
    for (size_t i = 0; i < SC_COUNT(keys); i++)
        sc_json_add_read(run, keys[i], sc_json_get(evidence->manifest, keys[i]));
    sc_json_add_read(json, "diverted", sc_json_get(evidence->manifest, "overlay"));
    sc_json_add_read(json, "machine", sc_json_get(evidence->manifest, "machine"));
    sc_json_add_read(json, "stepscope", sc_json_get(evidence->manifest, "stepscope"));
}

static const char *source_name(sc_source source) {
    return source == SC_SOURCE_HOOK ? "hook" : source == SC_SOURCE_LOG_LINES ? "log_lines" : "none";
}

sc_json sc_diagnosis_json(const sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_json json = sc_json_new(evidence->arena);
    sc_json_add_string(json, "kind", evidence->is_recording ? "record" : "profile");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "run_dir", sc_nodes_run_folder(evidence));
    sc_json_add_string(json, "verdict", diagnosis->verdict);
    sc_failure_add_json(json, "error", evidence);
    sc_json_add_string(json, "next_step", diagnosis->next_step);
    sc_json_add_string(json, "source", source_name(evidence->source));
    sc_json_add_string(json, "device", evidence->device);
    add_steps(json, evidence);
    add_per_step(json, evidence);
    add_loss(json, evidence);
    if (evidence->measured) {
        add_phases(json, evidence->phase_share);
        add_split(json, evidence);
    } else {
        sc_json_add_null(json, "phases");
        sc_json_add_null(json, "split");
    }
    sc_findings_add_json(json, "findings", &diagnosis->findings);
    sc_json gain = sc_json_add_object(json, "expected_gain");
    sc_json_add_number(gain, "share", diagnosis->avoidable_share);
    sc_json_add_number(gain, "speedup_bound", sc_speedup_bound(diagnosis->avoidable_share));
    sc_json_add_strings(json, "limits", &diagnosis->limits);
    add_lines(json, evidence);
    add_stalls(json, evidence);
    add_ranks(json, evidence);
    sc_traced_add_json(json, evidence, &diagnosis->traced);
    sc_spans_add_json(json, evidence);
    sc_gpus_add_json(json, evidence);
    sc_json_add_number(json, "recorder_overhead_share", evidence->recorder_share);
    add_config(json, evidence->lead);
    add_resources(json, evidence);
    add_run(json, evidence);
    return json;
}
