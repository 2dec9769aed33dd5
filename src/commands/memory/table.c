/* memory table. A job needs what its fullest rank needs, so every figure is the maximum over ranks. */
#include <math.h>

#include "base/fields.h"
#include "base/file.h"
#include "base/text.h"
#include "commands/command.h"
#include "report/memory.h"

enum { MIB = 1 << 20 };

typedef struct {
    int64_t step;
    const char *phase;
    sc_memory_reading reading; /* in MiB until the ranks are merged, and then in bytes */
    size_t order;              /* in the file */
} sample;

typedef SC_VECTOR(sample) samples;

typedef struct {
    yyjson_val *indicators;
    samples samples;
} rank_report;

typedef struct {
    const char *name, *preset;
    double batch_size, indicators[SC_INDICATOR_COUNT];
    SC_VECTOR(rank_report) ranks;
    samples merged;
} report;

static const sc_field sample_fields[] = {
    {SC_FIELD(sample, step)},
    {SC_FIELD(sample, phase), .text = "?"},
    {SC_FIELD_AS("allocated_mib", sample, reading.allocated)},
    {SC_FIELD_AS("reserved_mib", sample, reading.reserved)},
    {SC_FIELD_AS("peak_allocated_mib", sample, reading.peak)},
    {SC_FIELD_AS("device_used_mib", sample, reading.used)},
    {0},
};

static const sc_field rank_fields[] = {
    {SC_FIELD(rank_report, indicators)},
    {SC_LIST("samples", rank_report, samples, sample_fields)},
    {0},
};

static const sc_field report_fields[] = {
    {SC_FIELD_AS("case", report, name)},
    {SC_FIELD(report, preset)},
    {SC_FIELD_AS("batch_size_per_device", report, batch_size)},
    {SC_LIST("rank_reports", report, ranks, rank_fields)},
    {0},
};

static int by_step(const void *a, const void *b) {
    const sample *left = a, *right = b;
    return left->step != right->step ? SC_ORDER(left->step, right->step) : SC_ORDER(left->order, right->order);
}

static void merge_samples(sc_arena *arena, report *loaded) {
    samples all = {0}, *merged = &loaded->merged;
    SC_EACH (rank, &loaded->ranks) {
        SC_EACH (read, &rank->samples) {
            read->order = all.count;
            *SC_PUSH(arena, &all) = *read;
        }
    }
    SC_SORT(&all, by_step);
    SC_EACH (read, &all) {
        sample *same = NULL;
        for (size_t i = merged->count; i && merged->items[i - 1].step == read->step && !same; i--)
            same = sc_equal(merged->items[i - 1].phase, read->phase) ? &merged->items[i - 1] : NULL;
        if (!same)
            *(same = SC_PUSH(arena, merged)) = (sample){read->step, read->phase, {NAN, NAN, NAN, NAN}};
        const sc_memory_reading *a = &same->reading, *b = &read->reading;
        same->reading =
            (sc_memory_reading){fmax(a->allocated, MIB * b->allocated), fmax(a->reserved, MIB * b->reserved),
                                fmax(a->peak, MIB * b->peak), fmax(a->used, MIB * b->used)};
    }
}

static sc_status load_report(sc_arena *arena, const char *path, report *out, sc_error *err) {
    yyjson_val *json;
    sc_status status = sc_json_load(arena, path, &json, err);
    if (status != SC_OK)
        return status;
    *out = (report){.indicators = {NAN, NAN, NAN, NAN}};
    sc_fields_read(arena, report_fields, json, out);
    if (!out->ranks.count)
        return sc_fail(err, SC_ERR_INPUT, "%s has no `rank_reports`; give the report of a `memory profile` run", path);
    out->name = out->name ? out->name : sc_path_name(path);
    SC_EACH (rank, &out->ranks) {
        if (!yyjson_is_obj(rank->indicators))
            return sc_fail(err, SC_ERR_INPUT, "%s: entry %td of `rank_reports` has no `indicators`", path,
                           rank - out->ranks.items);
        for (sc_memory_indicator k = 0; k < SC_INDICATOR_COUNT; k++)
            out->indicators[k] =
                fmax(out->indicators[k], MIB * sc_json_number(rank->indicators, sc_memory_indicator_names[k], NAN));
    }
    merge_samples(arena, out);
    return SC_OK;
}

static sc_status run_memory_table(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_arena *arena = call->arena;
    sc_result result = answer->result = sc_result_new(arena, "memory-table", "stepscope memory table", NULL);
    sc_document_paragraph(result.document, "In MiB; each figure is the largest of any rank.");
    sc_result list = sc_result_list(result, "reports", NULL);
    list.blank = "-";
    sc_strings paths = sc_call_words(call, "reports");
    SC_EACH (given, &paths) {
        const char *path = sc_file_is_folder(*given) ? sc_path_join(arena, *given, "report.json") : *given;
        report one;
        sc_status status = load_report(arena, path, &one, err);
        if (status != SC_OK)
            return status;
        sc_result row = sc_result_row(list, true);
        sc_result_text(row, "file", NULL, path);
        sc_result_text(row, "case", "Case", one.name);
        sc_result_text(row, "preset", "Preset", one.preset);
        sc_result_number(row, "batch_size_per_device", "Batch", one.batch_size, SC_UNIT_NONE);
        sc_result_number(row, "ranks", "Ranks", (double)one.ranks.count, SC_UNIT_COUNT);
        sc_report_memory_indicators(row, one.indicators, SC_UNIT_BARE_MIB);
        if (!sc_call_flag(call, "show_phases"))
            continue;
        sc_result phases = sc_result_list(sc_result_details(row, true), "samples", one.name);
        phases.blank = "-";
        SC_EACH (at, &one.merged)
            sc_report_memory_sample(sc_result_row(phases, true), at->step, at->phase, &at->reading, SC_UNIT_BARE_MIB);
    }
    sc_result_limits(result, &(sc_strings){0});
    return SC_OK;
}

static const sc_option table_options[] = {
    {.name = "reports",
     .type = SC_OPTION_STRINGS,
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL | SC_OPTION_PATH,
     .value = "REPORT",
     .help = "The JSON of a memory profile, or its run directory."},
    {.name = "show_phases", .type = SC_OPTION_FLAG, .help = "Also list every phase of every step."},
    {0},
};

const sc_command sc_memory_table_command = {
    .name = "memory table",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Show several memory profiles side by side",
    .description =
        "Shows, for each report, what the first step keeps, the growth since, what the forward pass adds and "
        "the peak. Across ranks it takes the maximum, never the sum.",
    .example = "stepscope memory table before.json after.json --show-phases",
    .options = {table_options},
    .tool_keys = "reports limits",
    .run = run_memory_table,
};
