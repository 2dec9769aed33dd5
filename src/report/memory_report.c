#include "report/memory_report.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/nodes.h"
#include "run/manifest.h"

enum { MIB = 1 << 20, MOST_LINES = 20 };

static const char *say_death(const sc_memory_report *report) {
    sc_arena *arena = report->run->arena;
    bool was_killed = report->evidence->failure->exit_code > 128;
    sc_text text = {.arena = arena};
    sc_text_add(&text, was_killed ? "The command was killed, probably for memory" : "The command ran out of memory");
    if (report->fullest)
        sc_text_format(&text, ", after %zu steps", report->fullest->steps.count);
    SC_EACH (rank, &report->run->ranks) {
        const sc_place *place = rank->refused_at.items;
        if (!place)
            continue;
        sc_text_format(&text, ": %s:%d asked for %s", sc_path_name(place->file), place->line,
                       sc_say_bytes(arena, rank->refused_bytes));
        break;
    }
    return sc_format(arena, "%s. ", sc_text_string(&text));
}

static void conclude(sc_memory_report *report, const sc_memory_diagnosis *diagnosis) {
    sc_arena *arena = report->run->arena;
    const sc_failure *failure = report->evidence->failure;
    const sc_finding *first = report->findings.items;
    sc_text text = {.arena = arena};
    if (failure)
        sc_text_add(&text, report->run->ran_out    ? say_death(report)
                           : failure->timed_out    ? "The command timed out. "
                           : failure->recorder_off ? "The command was stopped. "
                                                   : "The command failed. ");
    if (report->fullest)
        sc_text_format(&text, "The peak is %s. ", sc_say_bytes(arena, report->fullest->indicators[SC_MAXIMUM_PEAK]));
    else
        sc_text_add(&text, "No PyTorch training was seen, so memory was not measured. ");
    if (report->fullest && report->is_over)
        sc_text_format(&text, "That is over the limit of %s. ", sc_say_bytes(arena, report->most_bytes));
    if (diagnosis->growth_was_checked && !diagnosis->grows)
        sc_text_add(&text, "No leak was found. ");
    if (first)
        sc_text_format(&text, "%s.", first->title);
    report->verdict = sc_trim(arena, sc_text_string(&text));
    report->tone = failure || report->is_over || diagnosis->grows ? SC_TONE_BAD
                   : diagnosis->growth_was_checked                ? SC_TONE_GOOD
                                                                  : SC_TONE_WARNING;
    bool must_act = diagnosis->grows || report->run->ran_out || report->is_over;
    if (failure && !(report->run->ran_out && first))
        report->next_step = failure->hint;
    else if (first)
        report->next_step = sc_format(arena, "%s%s", must_act ? "" : "If you need room: ", first->suggestion);
    else if (report->fullest)
        report->next_step = "No one cause stands out; the report lists the peak by part and by line.";
    else
        report->next_step = "Name a command that trains a PyTorch model.";
}

sc_memory_report sc_memory_report_make(const sc_evidence *evidence, double most_bytes) {
    const sc_memory_profile *run = sc_memory_run_load(evidence);
    sc_memory_diagnosis diagnosis = sc_memory_diagnose(run);
    sc_memory_report report = {evidence, run, sc_memory_fullest_rank(run), diagnosis.findings,
                               .most_bytes = most_bytes};
    report.is_over =
        !isnan(most_bytes) && !(report.fullest && report.fullest->indicators[SC_MAXIMUM_PEAK] <= most_bytes);
    conclude(&report, &diagnosis);
    const sc_strings *const lists[] = {&evidence->limits, &run->limits, &diagnosis.limits};
    for (size_t i = 0; i < SC_COUNT(lists); i++)
        SC_EACH (limit, lists[i])
            *SC_PUSH(run->arena, &report.limits) = *limit;
    return report;
}

static void add_sample(sc_json samples, int64_t step, const char *phase, const sc_memory_reading *reading) {
    if (isnan(reading->allocated))
        return;
    sc_json sample = sc_json_add_object(samples, NULL);
    sc_json_add_int(sample, "step", step);
    sc_json_add_string(sample, "phase", phase);
    sc_json_add_number(sample, "allocated_mib", reading->allocated / MIB);
    sc_json_add_number(sample, "reserved_mib", reading->reserved / MIB);
    sc_json_add_number(sample, "peak_allocated_mib", reading->peak / MIB);
    sc_json_add_number(sample, "device_used_mib", reading->used / MIB);
}

static void add_peak(sc_json to, const sc_memory_rank *rank) {
    sc_json peak = sc_json_add_object(to, "peak");
    sc_json_add_int(peak, "rank", rank->rank);
    sc_json_add_number(peak, "allocated_mib", rank->indicators[SC_MAXIMUM_PEAK] / MIB);
    sc_json_add_bool(peak, "exact", rank->parts_are_exact);
    sc_json parts = sc_json_add_object(peak, "parts_mib"), lines = sc_json_add_array(peak, "lines");
    for (sc_memory_part part = 0; part < SC_MEMORY_PART_COUNT; part++)
        sc_json_add_number(parts, sc_memory_part_names[part], rank->parts[part] / MIB);
    for (size_t i = 0; i < rank->peak_lines.count && i < MOST_LINES; i++) {
        const sc_memory_line *line = &rank->peak_lines.items[i];
        sc_json json = sc_place_add_json(lines, &line->place);
        sc_json_add_string(json, "part", line->part < SC_MEMORY_PART_COUNT ? sc_memory_part_names[line->part] : NULL);
        sc_json_add_number(json, "allocated_mib", line->bytes / MIB);
    }
}

static void add_indicators(sc_json to, const double *bytes) {
    sc_json indicators = sc_json_add_object(to, "indicators");
    for (sc_memory_indicator i = 0; i < SC_INDICATOR_COUNT; i++)
        sc_json_add_number(indicators, sc_memory_indicator_names[i], bytes[i] / MIB);
}

static void add_ranks(sc_json to, const sc_memory_profile *run) {
    double highest[SC_INDICATOR_COUNT] = {NAN, NAN, NAN, NAN};
    SC_EACH (rank, &run->ranks)
        for (sc_memory_indicator i = 0; i < SC_INDICATOR_COUNT; i++)
            highest[i] = fmax(highest[i], rank->indicators[i]);
    add_indicators(to, highest);
    sc_json list = sc_json_add_array(to, "rank_reports");
    SC_EACH (rank, &run->ranks) {
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_int(json, "rank", rank->rank);
        add_indicators(json, rank->indicators);
        add_peak(json, rank);
        sc_json samples = sc_json_add_array(json, "samples");
        add_sample(samples, -1, "after_input", &rank->after_input);
        SC_EACH (step, &rank->steps)
            for (sc_memory_boundary at = 0; at < SC_AFTER_COUNT; at++)
                add_sample(samples, step - rank->steps.items, sc_memory_boundary_names[at], &step->after[at]);
    }
}

/* Of one forward pass, not of a step that accumulates several. */
static double batch_size(const sc_evidence *evidence) {
    const sc_rank *rank = evidence->ranks.items;
    if (!rank || !(rank->samples > 0))
        return NAN;
    return rint(rank->samples / fmax(rank->tally[SC_TALLY_ACCUMULATED], (double)evidence->measured));
}

sc_json sc_memory_report_json(const sc_memory_report *report) {
    const sc_evidence *evidence = report->evidence;
    sc_json json = sc_json_new(evidence->arena);
    sc_json_add_string(json, "kind", "memory-profile");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "run_dir", sc_nodes_run_folder(evidence));
    sc_json_add_string(json, "verdict", report->verdict);
    sc_failure_add_json(json, "error", evidence);
    sc_json_add_bool(json, "out_of_memory", report->run->ran_out);
    sc_json_add_string(json, "next_step", report->next_step);
    sc_json_add_string(json, "case",
                       sc_json_string(evidence->manifest, "label", sc_path_name(sc_nodes_run_folder(evidence))));
    sc_json_add_string(json, "preset", report->run->device);
    if (batch_size(evidence) < 1e15)
        sc_json_add_int(json, "batch_size_per_device", (int64_t)batch_size(evidence));
    else
        sc_json_add_null(json, "batch_size_per_device");
    sc_json_add_number(json, "max_peak_mib", report->most_bytes / MIB);
    sc_findings_add_json(json, "findings", &report->findings);
    if (report->fullest)
        add_peak(json, report->fullest);
    else
        sc_json_add_null(json, "peak");
    sc_json_add_strings(json, "limits", &report->limits);
    add_ranks(json, report->run);
    return json;
}
