/* A diagnosis for people. */
#include <math.h>

#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"
#include "evidence/nodes.h"
#include "evidence/outcome.h"
#include "evidence/stacks/flame.h"
#include "evidence/stacks/samples.h"
#include "findings/diagnosis.h"
#include "findings/steps/gpus.h"
#include "report/spans.h"
#include "report/traced_report.h"

enum { MOST_LINES = 10, MOST_RANKS = 8 };

static void add_speed(sc_document *document, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    const sc_summary *ms = &evidence->step_ms;
    sc_document_fact(document, "step time",
                     sc_format(arena, "%s on average over %zu steps (median %s, p90 %s)",
                               sc_say_seconds(arena, ms->mean / 1e3), evidence->measured,
                               sc_say_seconds(arena, ms->median / 1e3), sc_say_seconds(arena, ms->p90 / 1e3)));
    sc_text rate = {.arena = arena};
    if (!isnan(evidence->samples_per_s))
        sc_text_format(&rate, "%s samples/s, ", sc_say_number(arena, evidence->samples_per_s));
    sc_text_format(&rate, "%s steps/s", sc_say_number(arena, evidence->steps_per_s));
    if (evidence->ranks.count > 1)
        sc_text_format(&rate, ", %zu ranks", evidence->ranks.count);
    if (evidence->nodes > 1)
        sc_text_format(&rate, " in %zu nodes", evidence->nodes);
    if (evidence->device)
        sc_text_format(&rate, " on %s", evidence->device);
    sc_text_format(&rate, " (recording cost about %s)", sc_say_share(arena, fmax(evidence->recorder_share, 0.001)));
    sc_document_fact(document, "throughput", sc_text_string(&rate));
    if (evidence->source != SC_SOURCE_HOOK)
        return;
    sc_share *shares = SC_NEW_ARRAY(arena, sc_share, SC_PHASE_COUNT);
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double share = evidence->phase_share[phase];
        shares[phase] = (sc_share){sc_phase_name(phase), share,
                                   sc_format(arena, "%s a step", sc_say_seconds(arena, share / evidence->steps_per_s))};
    }
    sc_document_shares(document, "phases", shares, SC_PHASE_COUNT);
}

static void add_step_plot(sc_document *document, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    sc_plot *plot = SC_NEW(arena, sc_plot);
    *plot = (sc_plot){.title = "Step time", .x_label = "step", .y_label = "ms"};
    double *x = SC_NEW_ARRAY(arena, double, evidence->measured), *y = SC_NEW_ARRAY(arena, double, evidence->measured);
    for (size_t i = 0; i < evidence->measured; i++) {
        x[i] = (double)(evidence->warmup + i + 1);
        y[i] = 1e3 * sc_step_seconds(&evidence->lead->steps.items[evidence->warmup + i]);
    }
    *SC_PUSH(arena, &plot->series) = (sc_series){"step time", x, y, evidence->measured};
    SC_EACH (stall, &evidence->stalls) {
        size_t i = stall->step - evidence->warmup;
        *SC_PUSH(arena, &plot->marks) = (sc_mark){x[i], y[i], sc_phase_name(stall->phase)};
    }
    sc_document_plot(document, plot);
}

static void add_lines(sc_document *document, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    sc_costs costs = sc_costs_of_process(evidence, evidence->lead);
    if (!costs.lines.count)
        return;
    sc_document_heading(document, "Your lines, by time");
    sc_document_table(document, (const char *[]){">Running", ">Waiting", "Line", "$Source", "Inside"}, 5);
    for (size_t i = 0; i < costs.lines.count && i < MOST_LINES; i++) {
        const sc_line_cost *line = &costs.lines.items[i];
        sc_place place;
        if (sc_line_seconds(line) < 0.005 * evidence->seconds ||
            !sc_place_of(evidence, line->process, line->frame, &place))
            continue;
        sc_document_row(document, (const char *[]){sc_say_share(arena, line->running_s / evidence->seconds),
                                                   sc_say_share(arena, line->waiting_s / evidence->seconds),
                                                   sc_format(arena, "%s:%d", sc_path_name(place.file), place.line),
                                                   sc_shorten(arena, place.source ? place.source : "", 80),
                                                   place.inside ? place.inside : ""});
    }
}

static void add_flames(sc_document *document, const sc_evidence *evidence) {
    sc_flame trainer = {0}, workers = {0};
    sc_flame_add(evidence, &trainer, evidence->lead);
    SC_EACH (process, &evidence->processes)
        if (sc_process_is_worker_of(*process, evidence->lead, 0))
            sc_flame_add(evidence, &workers, *process);
    if (trainer.count)
        sc_document_flame(document, "The trainer's stacks", trainer.items, trainer.count);
    if (workers.count)
        sc_document_flame(document, "The loader workers' stacks", workers.items, workers.count);
}

static double waiting_share(const sc_rank *rank) {
    return rank->phase_share[SC_PHASE_COMMUNICATION] + rank->phase_share[SC_PHASE_HOST_SYNC];
}

static int least_waiting_first(const void *a, const void *b) {
    int order = SC_ORDER(waiting_share(a), waiting_share(b));
    return order ? order : SC_ORDER(((const sc_rank *)a)->rank, ((const sc_rank *)b)->rank);
}

static void add_rank_table(sc_document *document, const sc_evidence *evidence, const sc_rank *ranks, size_t count) {
    static const sc_phase shown[] = {SC_PHASE_DATA, SC_PHASE_FORWARD, SC_PHASE_BACKWARD, SC_PHASE_OPTIMIZER,
                                     SC_PHASE_COMMUNICATION};
    enum { COLUMNS = 4 + SC_COUNT(shown) };
    sc_arena *arena = evidence->arena;
    const char *cells[COLUMNS] = {">Rank", ">Step", [COLUMNS - 2] = ">the rest", "Host"};
    for (size_t i = 0; i < SC_COUNT(shown); i++)
        cells[2 + i] = sc_format(arena, ">%s", sc_phase_name(shown[i]));
    sc_document_table(document, cells, COLUMNS - (evidence->nodes < 2));
    for (const sc_rank *rank = ranks; rank < ranks + count; rank++) {
        const char *host = sc_nodes_host(evidence, rank->process->node);
        double rest = 1;
        cells[0] = sc_format(arena, "%d", rank->rank);
        cells[1] = sc_say_seconds(arena, rank->seconds / (double)evidence->measured);
        for (size_t i = 0; i < SC_COUNT(shown); rest -= rank->phase_share[shown[i++]])
            cells[2 + i] = sc_say_share(arena, rank->phase_share[shown[i]]);
        cells[COLUMNS - 2] = sc_say_share(arena, fmax(0, rest));
        cells[COLUMNS - 1] = host ? host : "";
        sc_document_row(document, cells);
    }
}

static void add_ranks(sc_document *document, const sc_evidence *evidence) {
    size_t count = evidence->ranks.count;
    sc_document_show(document, count > MOST_RANKS ? SC_SHOW_IN_FILES : SC_SHOW_EVERYWHERE);
    sc_document_heading(document, "Ranks");
    add_rank_table(document, evidence, evidence->ranks.items, count);
    if (count <= MOST_RANKS)
        return;
    sc_rank *sorted =
        memcpy(SC_NEW_ARRAY(evidence->arena, sc_rank, count), evidence->ranks.items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, least_waiting_first);
    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    sc_document_heading(document, "The ranks that wait least for the others");
    add_rank_table(document, evidence, sorted, MOST_RANKS / 2);
}

static void add_settings(sc_document *document, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    const sc_process *lead = evidence->lead;
    yyjson_val *parameters = sc_process_data(lead, "parameters"), *torch = sc_process_data(lead, "torch");
    sc_strings dtypes = sc_json_strings(arena, parameters, "dtypes");
    if (parameters)
        sc_document_fact(document, "parameters",
                         sc_format(arena, "%s (%s)", sc_say_number(arena, sc_json_number(parameters, "count", NAN)),
                                   sc_strings_join(arena, &dtypes, ", ")));
    SC_EACH_FACT (loader, lead, "loader")
        sc_document_fact(document, "loader",
                         sc_format(arena, "%s, batch size %s, workers %lld%s%s",
                                   sc_json_string(loader->data, "dataset", "?"),
                                   sc_json_int(loader->data, "batch_size", 0)
                                       ? sc_say_number(arena, sc_json_number(loader->data, "batch_size", 0))
                                       : "not set",
                                   (long long)sc_json_int(loader->data, "num_workers", 0),
                                   sc_json_bool(loader->data, "persistent_workers", false) ? ", persistent" : "",
                                   sc_json_bool(loader->data, "pin_memory", false) ? ", pinned" : ""));
    if (torch)
        sc_document_fact(document, "settings",
                         sc_format(arena, "math threads %lld, autocast %s, GradScaler %s, torch.compile %s, DDP %s",
                                   (long long)sc_json_int(torch, "num_threads", 0),
                                   sc_process_fact(lead, "autocast") ? "on" : "off",
                                   sc_json_bool(sc_process_data(lead, "grad_scaler"), "enabled", false) ? "on" : "off",
                                   sc_process_fact(lead, "compile_call") ? "on" : "off",
                                   sc_process_fact(lead, "ddp") ? "on" : "off"));
    const sc_resources *used = &evidence->resources;
    if (!isnan(used->tree_cores))
        sc_document_fact(document, "processor",
                         sc_format(arena, "%.1f cores for the run, %.1f on the whole machine", used->tree_cores,
                                   used->machine_cores));
    if (used->readings)
        sc_document_fact(
            document, "memory",
            sc_format(arena, "%s resident%s", sc_say_bytes(arena, used->tree_peak_bytes),
                      used->processes > 1 ? sc_format(arena, ", in %.0f processes", used->processes) : ""));
    if (!isnan(evidence->device_peak_bytes))
        sc_document_fact(document, "device memory",
                         sc_format(arena, "%s at its peak", sc_say_bytes(arena, evidence->device_peak_bytes)));
}

static void add_provenance(sc_document *document, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    yyjson_val *manifest = evidence->manifest;
    sc_strings command = sc_json_strings(arena, manifest, "cmd");
    sc_document_heading(document, "The run");
    sc_document_code(document, "sh", sc_shell_join(arena, &command));
    sc_document_fact(document, "folder", sc_json_string(manifest, "cwd", "unknown"));
    sc_document_fact(document, "started", sc_json_string(manifest, "started_at", "unknown"));
    if (evidence->measured)
        sc_document_fact(document, "steps",
                         sc_format(arena, "%zu of warm-up and %zu measured, from %s; the first ended after %s",
                                   evidence->warmup, evidence->measured,
                                   evidence->source == SC_SOURCE_HOOK ? "the recorder" : "log lines",
                                   sc_say_seconds(arena, evidence->time_to_first_step_s)));
    add_settings(document, evidence);
    sc_document_fact(document, "machine",
                     sc_format(arena, "%s, %s usable cores, %s, %s",
                               sc_json_string(manifest, "machine.cpu", "unknown processor"),
                               sc_say_number(arena, sc_json_number(manifest, "machine.cores_usable", NAN)),
                               sc_say_bytes(arena, sc_json_number(manifest, "machine.ram_bytes", NAN)),
                               sc_json_string(manifest, "machine.platform", "unknown system")));
    sc_document_fact(document, "versions",
                     sc_format(arena, "stepscope %s, Python %s, PyTorch %s",
                               sc_json_string(manifest, "stepscope", "unknown"),
                               sc_json_string(sc_process_data(evidence->lead, "python"), "version", "not seen"),
                               sc_json_string(sc_process_data(evidence->lead, "torch"), "version", "not seen")));
    const char *commit = sc_json_string(manifest, "provenance.git_commit", NULL);
    if (commit)
        sc_document_fact(document, "git commit",
                         sc_format(arena, "%s%s", commit,
                                   sc_json_bool(manifest, "provenance.git_dirty", false) ? ", with changes" : ""));
    yyjson_val *hashes = sc_json_get(manifest, "provenance.file_sha256"), *name, *hash;
    size_t i, n;
    yyjson_obj_foreach (hashes, i, n, name, hash)
        sc_document_fact(document, "SHA-256",
                         sc_format(arena, "%s  %s", sc_json_string(hash, "", "?"), yyjson_get_str(name)));
}

static void add_diverted(sc_document *document, const sc_evidence *evidence) {
    static const char *const kinds[][2] = {{"overlay.written", "Written to the overlay only"},
                                           {"overlay.removed", "Removed in the overlay only"},
                                           {"overlay.created", "Created for real, before the first step"}};
    for (size_t i = 0; i < SC_COUNT(kinds); i++) {
        sc_strings paths = sc_json_strings(evidence->arena, evidence->manifest, kinds[i][0]);
        if (!paths.count)
            continue;
        sc_document_heading(document, kinds[i][1]);
        sc_document_code(document, "text", sc_strings_join(evidence->arena, &paths, "\n"));
    }
}

sc_document *sc_diagnosis_document(const sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_arena *arena = evidence->arena;
    const char *label = sc_json_string(evidence->manifest, "label", NULL);
    const char *title = evidence->is_recording ? "stepscope record" : "stepscope profile";
    sc_document *document = sc_document_new(arena, label ? sc_format(arena, "%s: %s", title, label) : title,
                                            sc_json_string(evidence->manifest, "cwd", NULL));
    sc_document_verdict(document, diagnosis->tone, diagnosis->verdict);
    if (evidence->failure && *evidence->failure->stderr_tail)
        sc_document_code(document, "text", evidence->failure->stderr_tail);
    if (evidence->measured) {
        add_speed(document, evidence);
        sc_traced_add_device(document, evidence, &diagnosis->traced);
        sc_document_show(document, SC_SHOW_IN_FILES);
        add_step_plot(document, evidence);
    }
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    if (evidence->ranks.count > 1)
        add_ranks(document, evidence);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    sc_gpus_add_document(document, evidence);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    sc_spans_add_document(document, evidence);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    if (diagnosis->findings.count)
        sc_document_findings(document, &diagnosis->findings);
    sc_document_show(document, SC_SHOW_IN_FILES);
    if (diagnosis->avoidable_share > 0)
        sc_document_fact(document, "all together",
                         sc_format(arena, "the measured findings cover %s of the time, counted once, so at most %.2fx",
                                   sc_say_share(arena, diagnosis->avoidable_share),
                                   sc_speedup_bound(diagnosis->avoidable_share)));
    sc_document_fact(document, "next", diagnosis->next_step);
    add_lines(document, evidence);
    add_flames(document, evidence);
    sc_traced_add_tables(document, evidence, &diagnosis->traced);
    if (diagnosis->limits.count)
        sc_document_heading(document, "Limits");
    sc_document_list(document, "limit", &diagnosis->limits);
    add_provenance(document, evidence);
    add_diverted(document, evidence);

    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    sc_strings limits = {0};
    const char *leftovers = sc_outcome_leftovers(arena, evidence->manifest); /* which the launcher has shown */
    SC_EACH (limit, &diagnosis->limits)
        if (!sc_equal(*limit, diagnosis->next_step) && !sc_equal(*limit, leftovers))
            *SC_PUSH(arena, &limits) = *limit;
    sc_document_list(document, "limit", &limits);
    sc_document_fact(document, "next", diagnosis->next_step);
    return document;
}
