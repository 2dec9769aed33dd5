#include "report/memory.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "report/memory_modules.h"
#include "report/run.h"

enum { MIB = 1 << 20, MOST_LINES = 20, LINES_SHOWN = 10 };

void sc_report_memory_indicators(sc_result row, const double *bytes, sc_unit unit) {
    static const char *const labels[] = {"First step keeps", "Later steps keep", "Forward adds", "Peak"};
    sc_result indicators = sc_result_object(row, "indicators");
    for (sc_memory_indicator i = 0; i < SC_INDICATOR_COUNT; i++)
        sc_result_number(indicators, sc_memory_indicator_names[i], labels[i], bytes[i] / MIB, unit);
}

void sc_report_memory_sample(sc_result row, int64_t step, const char *phase, const sc_memory_reading *reading,
                             sc_unit unit) {
    sc_result_number(row, "step", "Step", (double)step, SC_UNIT_INDEX);
    sc_result_text(row, "phase", "Phase", phase);
    sc_result_number(row, "allocated_mib", "Allocated", reading->allocated / MIB, unit);
    sc_result_number(row, "reserved_mib", "Reserved", reading->reserved / MIB, unit);
    sc_result_number(row, "peak_allocated_mib", "Peak", reading->peak / MIB, unit);
    sc_result_number(row, "device_used_mib", "Device", reading->used / MIB, unit);
}

static void add_samples(sc_result to, const sc_memory_rank *rank) {
    const char *title = sc_equal(rank->process->facts.memory_setup.device, "cpu")
                            ? "The first and the last step (Reserved is the process's resident memory)"
                            : "The first and the last step";
    sc_result list = sc_result_list(sc_result_if(to, rank->steps.count), "samples", title);
    list.blank = "unknown";
    if (!isnan(rank->after_input.allocated))
        sc_report_memory_sample(sc_result_row(list, true), -1, "after_input", &rank->after_input, SC_UNIT_MIB);
    for (size_t i = 0; i < rank->steps.count; i++)
        for (sc_memory_boundary at = 0; at < SC_AFTER_COUNT; at++)
            if (!isnan(rank->steps.items[i].after[at].allocated))
                sc_report_memory_sample(sc_result_row(list, !i || i + 1 == rank->steps.count), (int64_t)i,
                                        sc_memory_boundary_names[at], &rank->steps.items[i].after[at], SC_UNIT_MIB);
}

static void add_parts(sc_result peak, const sc_memory_rank *rank) {
    double peak_bytes = rank->indicators[SC_MAXIMUM_PEAK];
    sc_result_number(peak, "rank", NULL, rank->rank, SC_UNIT_INDEX);
    sc_result_number(peak, "allocated_mib", NULL, peak_bytes / MIB, SC_UNIT_MIB);
    sc_result_flag(peak, "exact", NULL, rank->parts_are_exact);
    sc_result parts = sc_result_object(peak, "parts_mib");
    sc_share shares[SC_MEMORY_PART_COUNT];
    for (sc_memory_part part = 0; part < SC_MEMORY_PART_COUNT; part++) {
        double bytes = rank->parts[part];
        sc_result_number(parts, sc_memory_part_names[part], NULL, bytes / MIB, SC_UNIT_MIB);
        shares[part] =
            (sc_share){sc_memory_part_names[part], bytes / fmax(1, peak_bytes), sc_say_bytes(peak.json.arena, bytes)};
    }
    if (!peak.is_hidden)
        sc_document_shares(peak.document, "peak", shares, SC_MEMORY_PART_COUNT);
}

static void add_lines(sc_result peak, const sc_memory_rank *rank) {
    sc_result list = sc_result_list(peak, "lines", "The peak, by line");
    for (size_t i = 0; i < rank->peak_lines.count && i < MOST_LINES; i++) {
        const sc_memory_line *line = &rank->peak_lines.items[i];
        sc_result row = sc_result_place_row(list, &line->place, i < LINES_SHOWN);
        sc_result_number(row, "allocated_mib", "Memory", line->bytes / MIB, SC_UNIT_MIB);
        sc_result_text(row, "part", "Part",
                       line->part < SC_MEMORY_PART_COUNT ? sc_memory_part_names[line->part] : NULL);
        sc_report_line(row, &line->place);
    }
}

static void add_plot(sc_result to, const sc_memory_rank *rank) {
    sc_arena *arena = to.json.arena;
    size_t count = rank->steps.count;
    sc_plot plot = {.title = sc_format(arena, "Allocated on rank %d", rank->rank), .x_label = "step", .y_label = "MiB"};
    for (sc_memory_boundary at = 0; at < SC_AFTER_COUNT; at++) {
        double *x = SC_NEW_ARRAY(arena, double, count), *y = SC_NEW_ARRAY(arena, double, count);
        for (size_t i = 0; i < count; i++) {
            x[i] = (double)i;
            y[i] = rank->steps.items[i].after[at].allocated / MIB;
        }
        *SC_PUSH(arena, &plot.series) = (sc_series){sc_memory_boundary_names[at], x, y, count};
    }
    sc_document_plot(to.document, &plot);
}

/* People are shown each rank's indicators, then the findings, and in the files the details of the fullest rank. */
static void add_ranks(sc_result to, const sc_memory_diagnosis *d) {
    const sc_memory_activations *kept = d->fullest ? &d->fullest->activations : &(sc_memory_activations){0};
    double highest[SC_INDICATOR_COUNT] = {NAN, NAN, NAN, NAN};
    sc_result list = sc_result_list(to, "rank_reports", NULL), fullest = {0};
    list.blank = "unknown";
    SC_EACH (rank, &d->run->ranks) {
        sc_result row = sc_result_row(list, true), details = sc_result_details(row, false);
        sc_result_number(row, "rank", "Rank", rank->rank, SC_UNIT_INDEX);
        sc_report_memory_indicators(row, rank->indicators, SC_UNIT_MIB);
        add_parts(sc_result_object(details, "peak"), rank);
        add_lines(sc_result_object(details, "peak"), rank);
        sc_report_memory_modules(details, &rank->activations);
        if (rank == d->fullest)
            fullest = sc_result_details(row, true);
        else
            add_samples(details, rank);
        for (sc_memory_indicator i = 0; i < SC_INDICATOR_COUNT; i++)
            highest[i] = fmax(highest[i], rank->indicators[i]);
    }
    sc_report_memory_indicators(sc_result_if(to, false), highest, SC_UNIT_MIB);
    sc_report_memory_modules(to, kept);
    sc_report_memory_blocks(to, kept);
    sc_result_findings(to, &d->findings);
    if (!fullest.document)
        return;
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    add_lines(sc_result_object(to, "peak"), d->fullest);
    add_samples(fullest, d->fullest);
    if (d->fullest->steps.count)
        add_plot(to, d->fullest);
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
}

/* Of one forward pass, not of a step that accumulates several. */
static double batch_size(const sc_evidence *evidence) {
    const sc_rank *rank = evidence->ranks.items;
    if (!rank || !(rank->samples > 0))
        return NAN;
    return rint(rank->samples / fmax(rank->tally[SC_TALLY_ACCUMULATED], (double)evidence->measured));
}

static void add_scaling(sc_result to, const sc_memory_scaling *scaling) {
    sc_result_number(to, "capacity_mib", NULL, scaling->capacity_bytes / MIB, SC_UNIT_MIB);
    sc_result_number(to, "usable_mib", NULL, scaling->usable_bytes / MIB, SC_UNIT_MIB);
    sc_result_number(to, "profiled_batch", NULL, scaling->profiled_batch, SC_UNIT_COUNT);
    sc_result_number(to, "largest_batch", NULL, scaling->unknown ? NAN : scaling->batch, SC_UNIT_COUNT);
    sc_result_number(to, "estimated_batch", NULL, scaling->batch, SC_UNIT_COUNT);
    sc_result_number(to, "predicted_peak_mib", NULL, scaling->peak_bytes / MIB, SC_UNIT_MIB);
    sc_result_text(to, "peak_phase", NULL, scaling->phase);
    sc_result_text(to, "unknown", NULL, scaling->unknown);
    sc_result_text(to, "summary", "batch", scaling->summary);
}

sc_result sc_report_memory(const sc_memory_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    const char *label = evidence->run.label;
    sc_result result = sc_report_new(evidence, "memory-profile", "stepscope memory profile");
    sc_result_verdict(result, diagnosis->tone, diagnosis->verdict);
    sc_report_error(sc_result_if(result, !diagnosis->run->ran_out), evidence->failure);
    sc_result_flag(result, "out_of_memory", NULL, diagnosis->run->ran_out);
    sc_result_text(result, "case", NULL, label ? label : sc_path_name(sc_nodes_run_folder(evidence)));
    sc_result_text(result, "preset", NULL, diagnosis->run->device);
    sc_result_number(result, "batch_size_per_device", NULL, batch_size(evidence), SC_UNIT_COUNT);
    sc_result_number(result, "max_peak_mib", NULL, diagnosis->most_bytes / MIB, SC_UNIT_MIB);
    if (diagnosis->fullest)
        add_parts(sc_result_object(result, "peak"), diagnosis->fullest);
    else
        sc_result_raw(result, "peak", NULL);
    add_scaling(sc_result_object(result, "scaling"), &diagnosis->scaling);
    add_ranks(result, diagnosis);
    sc_result_limits(result, &diagnosis->limits);
    sc_result_text(result, "next_step", "next", diagnosis->next_step);
    return result;
}
