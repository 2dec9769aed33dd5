/* A memory profile for people. */
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "report/memory_report.h"

enum { MIB = 1 << 20, MOST_LINES = 10 };

static const char *say(sc_arena *arena, double bytes) {
    return isnan(bytes) ? "unknown" : sc_format(arena, "%s%s", bytes < 0 ? "-" : "", sc_say_bytes(arena, fabs(bytes)));
}

static void add_parts(sc_document *document, sc_arena *arena, const sc_memory_rank *rank) {
    sc_share *shares = SC_NEW_ARRAY(arena, sc_share, SC_MEMORY_PART_COUNT);
    for (sc_memory_part part = 0; part < SC_MEMORY_PART_COUNT; part++)
        shares[part] =
            (sc_share){sc_memory_part_names[part], rank->parts[part] / fmax(1, rank->indicators[SC_MAXIMUM_PEAK]),
                       say(arena, rank->parts[part])};
    sc_document_shares(document, "peak", shares, SC_MEMORY_PART_COUNT);
}

static void add_indicators(sc_document *document, const sc_memory_profile *run) {
    const char *cells[1 + SC_INDICATOR_COUNT] = {">Rank", ">First step keeps", ">Later steps keep", ">Forward adds",
                                                 ">Peak"};
    sc_document_table(document, cells, SC_COUNT(cells));
    SC_EACH (rank, &run->ranks) {
        cells[0] = sc_format(run->arena, "%d", rank->rank);
        for (sc_memory_indicator i = 0; i < SC_INDICATOR_COUNT; i++)
            cells[1 + i] = say(run->arena, rank->indicators[i]);
        sc_document_row(document, cells);
    }
}

static void add_plot(sc_document *document, sc_arena *arena, const sc_memory_rank *rank) {
    size_t count = rank->steps.count;
    sc_plot *plot = SC_NEW(arena, sc_plot);
    *plot =
        (sc_plot){.title = sc_format(arena, "Allocated on rank %d", rank->rank), .x_label = "step", .y_label = "MiB"};
    for (sc_memory_boundary at = 0; at < SC_AFTER_COUNT; at++) {
        double *x = SC_NEW_ARRAY(arena, double, count), *y = SC_NEW_ARRAY(arena, double, count);
        for (size_t i = 0; i < count; i++) {
            x[i] = (double)i;
            y[i] = rank->steps.items[i].after[at].allocated / MIB;
        }
        *SC_PUSH(arena, &plot->series) = (sc_series){sc_memory_boundary_names[at], x, y, count};
    }
    sc_document_plot(document, plot);
}

static void add_reading(sc_document *document, sc_arena *arena, int64_t step, const char *phase,
                        const sc_memory_reading *reading) {
    if (!isnan(reading->allocated))
        sc_document_row(document, (const char *[]){sc_format(arena, "%lld", (long long)step), phase,
                                                   say(arena, reading->allocated), say(arena, reading->reserved),
                                                   say(arena, reading->peak), say(arena, reading->used)});
}

static void add_phases(sc_document *document, sc_arena *arena, const sc_memory_rank *rank) {
    sc_document_heading(document, "The first and the last step");
    sc_document_table(document, (const char *[]){">Step", "Phase", ">Allocated", ">Reserved", ">Peak", ">Device"}, 6);
    add_reading(document, arena, -1, "after_input", &rank->after_input);
    for (size_t i = 0; i < rank->steps.count; i++)
        for (sc_memory_boundary at = 0; at < SC_AFTER_COUNT && (!i || i + 1 == rank->steps.count); at++)
            add_reading(document, arena, (int64_t)i, sc_memory_boundary_names[at], &rank->steps.items[i].after[at]);
}

static void add_lines(sc_document *document, sc_arena *arena, const sc_memory_rank *rank) {
    sc_document_heading(document, "The peak, by line");
    sc_document_table(document, (const char *[]){">Memory", "Part", "Line", "Source"}, 4);
    for (size_t i = 0; i < rank->peak_lines.count && i < MOST_LINES; i++) {
        const sc_memory_line *line = &rank->peak_lines.items[i];
        const sc_place *place = &line->place;
        sc_document_row(document,
                        (const char *[]){say(arena, line->bytes),
                                         line->part < SC_MEMORY_PART_COUNT ? sc_memory_part_names[line->part] : "",
                                         sc_format(arena, "%s:%d", sc_path_name(place->file), place->line),
                                         sc_shorten(arena, place->source ? place->source : "", 80)});
    }
}

sc_document *sc_memory_report_document(const sc_memory_report *report) {
    const sc_evidence *evidence = report->evidence;
    const sc_memory_rank *rank = report->fullest;
    sc_arena *arena = evidence->arena;
    const char *label = sc_json_string(evidence->manifest, "label", NULL);
    sc_document *document =
        sc_document_new(arena, sc_format(arena, "stepscope memory profile%s%s", label ? ": " : "", label ? label : ""),
                        sc_json_string(evidence->manifest, "cwd", NULL));
    sc_document_verdict(document, report->tone, report->verdict);
    if (evidence->failure && *evidence->failure->stderr_tail && !report->run->ran_out)
        sc_document_code(document, "text", evidence->failure->stderr_tail);
    if (rank) {
        add_parts(document, arena, rank);
        add_indicators(document, report->run);
    }
    if (report->findings.count)
        sc_document_findings(document, &report->findings);
    sc_document_show(document, SC_SHOW_IN_FILES);
    if (rank && rank->peak_lines.count)
        add_lines(document, arena, rank);
    if (rank && rank->steps.count) {
        add_phases(document, arena, rank);
        add_plot(document, arena, rank);
    }
    sc_document_heading(document, "Limits");
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    sc_document_list(document, "limit", &report->limits);
    sc_document_fact(document, "next", report->next_step);
    return document;
}
