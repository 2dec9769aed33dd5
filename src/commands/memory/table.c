/* memory table. A job needs what its fullest rank needs, so every figure is the maximum over ranks. */
#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "commands/command.h"
#include "commands/options.h"
#include "evidence/memory/load.h"
#include "run/manifest.h"

static const char *const counters[] = {"allocated_mib", "reserved_mib", "peak_allocated_mib", "device_used_mib"};

typedef struct {
    int64_t step;
    const char *phase;
    double mib[SC_COUNT(counters)];
    size_t order; /* in the file */
} sample;

typedef struct {
    const char *path, *name, *preset;
    double batch_size, indicators[SC_INDICATOR_COUNT];
    size_t ranks;
    SC_VECTOR(sample) samples;
} report;

static int by_step(const void *a, const void *b) {
    const sample *left = a, *right = b;
    return left->step != right->step ? SC_ORDER(left->step, right->step) : SC_ORDER(left->order, right->order);
}

static void add_samples(sc_arena *arena, report *loaded, yyjson_val *samples) {
    yyjson_val *json;
    size_t i, n;
    yyjson_arr_foreach (samples, i, n, json) {
        sample read = {sc_json_int(json, "step", 0), sc_json_string(json, "phase", "?"), {0}, loaded->samples.count};
        for (size_t k = 0; k < SC_COUNT(counters); k++)
            read.mib[k] = sc_json_number(json, counters[k], NAN);
        *SC_PUSH(arena, &loaded->samples) = read;
    }
}

static void merge_ranks(report *loaded) {
    SC_SORT(&loaded->samples, by_step);
    sample *items = loaded->samples.items;
    size_t kept = 0;
    for (size_t i = 0; i < loaded->samples.count; i++) {
        sample *same = NULL;
        for (size_t j = kept; j && items[j - 1].step == items[i].step && !same; j--)
            same = sc_equal(items[j - 1].phase, items[i].phase) ? &items[j - 1] : NULL;
        for (size_t k = 0; same && k < SC_COUNT(counters); k++)
            same->mib[k] = fmax(same->mib[k], items[i].mib[k]);
        if (!same)
            items[kept++] = items[i];
    }
    loaded->samples.count = kept;
}

static sc_status load_report(sc_arena *arena, const char *path, report *out, sc_error *err) {
    path = sc_file_is_folder(path) ? sc_path_join(arena, path, "report.json") : path;
    yyjson_val *json, *rank;
    sc_status status = sc_json_load(arena, path, &json, err);
    if (status != SC_OK)
        return status;
    yyjson_val *ranks = sc_json_get(json, "rank_reports");
    if (!yyjson_arr_size(ranks))
        return sc_fail(err, SC_ERR_INPUT, "%s has no `rank_reports`; give the report of a `memory profile` run", path);
    *out = (report){path,
                    sc_json_string(json, "case", sc_path_name(path)),
                    sc_json_string(json, "preset", NULL),
                    sc_json_number(json, "batch_size_per_device", NAN),
                    {NAN, NAN, NAN, NAN},
                    yyjson_arr_size(ranks)};
    size_t i, n;
    yyjson_arr_foreach (ranks, i, n, rank) {
        yyjson_val *indicators = sc_json_get(rank, "indicators");
        if (!yyjson_is_obj(indicators))
            return sc_fail(err, SC_ERR_INPUT, "%s: entry %zu of `rank_reports` has no `indicators`", path, i);
        for (sc_memory_indicator k = 0; k < SC_INDICATOR_COUNT; k++)
            out->indicators[k] =
                fmax(out->indicators[k], sc_json_number(indicators, sc_memory_indicator_names[k], NAN));
        add_samples(arena, out, sc_json_get(rank, "samples"));
    }
    merge_ranks(out);
    return SC_OK;
}

static const char *say_mib(sc_arena *arena, double mib) {
    return isfinite(mib) ? sc_format(arena, "%.1f", fabs(mib) < 0.05 ? 0 : mib) : "-";
}

static void add_summary(sc_document *document, sc_json json, const report *one) {
    sc_arena *arena = json.arena;
    const char *cells[4 + SC_INDICATOR_COUNT] = {
        one->name, one->preset ? one->preset : "-",
        isfinite(one->batch_size) ? sc_say_number(arena, one->batch_size) : "-", sc_format(arena, "%zu", one->ranks)};
    sc_json_add_string(json, "file", one->path);
    sc_json_add_string(json, "case", one->name);
    sc_json_add_string(json, "preset", one->preset);
    sc_json_add_number(json, "batch_size_per_device", one->batch_size);
    sc_json_add_int(json, "ranks", (int64_t)one->ranks);
    sc_json indicators = sc_json_add_object(json, "indicators");
    for (sc_memory_indicator k = 0; k < SC_INDICATOR_COUNT; k++) {
        sc_json_add_number(indicators, sc_memory_indicator_names[k], one->indicators[k]);
        cells[4 + k] = say_mib(arena, one->indicators[k]);
    }
    sc_document_row(document, cells);
}

static void add_phases(sc_document *document, sc_json to, const report *one) {
    const char *cells[2 + SC_COUNT(counters)] = {">Step", "Phase", ">Allocated", ">Reserved", ">Peak", ">Device"};
    sc_document_heading(document, one->name);
    sc_document_table(document, cells, SC_COUNT(cells));
    sc_json list = sc_json_add_array(to, "samples");
    SC_EACH (at, &one->samples) {
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_int(json, "step", at->step);
        sc_json_add_string(json, "phase", at->phase);
        cells[0] = sc_format(to.arena, "%lld", (long long)at->step);
        cells[1] = at->phase;
        for (size_t k = 0; k < SC_COUNT(counters); k++) {
            sc_json_add_number(json, counters[k], at->mib[k]);
            cells[2 + k] = say_mib(to.arena, at->mib[k]);
        }
        sc_document_row(document, cells);
    }
}

static sc_status run_memory_table(const sc_call *call, sc_answer *answer, sc_error *err) {
    static const char *const headings[] = {"Case",        "Preset",  ">Batch",   ">Ranks",
                                           ">First step", ">Growth", ">Forward", ">Peak"};
    sc_arena *arena = call->arena;
    sc_strings paths = sc_json_strings(arena, call->arguments, "reports");
    report *reports = SC_NEW_ARRAY(arena, report, paths.count);
    for (size_t i = 0; i < paths.count; i++) {
        const char *cwd = sc_json_string(call->arguments, "cwd", "."), *path = paths.items[i];
        sc_status status =
            load_report(arena, call->from_tool ? sc_path_join(arena, cwd, path) : path, &reports[i], err);
        if (status != SC_OK)
            return status;
    }
    answer->json = sc_json_new(arena);
    sc_json_add_string(answer->json, "kind", "memory-table");
    sc_json_add_int(answer->json, "schema", SC_ANSWER_SCHEMA);
    sc_json list = sc_json_add_array(answer->json, "reports"), *rows = SC_NEW_ARRAY(arena, sc_json, paths.count);
    sc_json_add_array(answer->json, "limits");
    answer->document = sc_document_new(arena, "stepscope memory table", NULL);
    sc_document_paragraph(answer->document, "In MiB; each figure is the largest of any rank.");
    sc_document_table(answer->document, headings, SC_COUNT(headings));
    for (size_t i = 0; i < paths.count; i++) {
        rows[i] = sc_json_add_object(list, NULL);
        add_summary(answer->document, rows[i], &reports[i]);
    }
    for (size_t i = 0; sc_json_bool(call->arguments, "show_phases", false) && i < paths.count; i++)
        add_phases(answer->document, rows[i], &reports[i]);
    return SC_OK;
}

static const sc_option table_options[] = {
    {.name = "reports",
     .type = SC_OPTION_STRINGS,
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL,
     .value = "REPORT",
     .help = "The JSON of a memory profile, or its run directory."},
    {.name = "show_phases", .type = SC_OPTION_FLAG, .help = "Also list every phase of every step."},
    SC_TOOL_CWD_OPTION,
    {0},
};

const sc_command sc_memory_table_command = {
    .name = "memory table",
    .summary = "Set several memory profiles side by side",
    .description =
        "Shows, for each report, what the first step keeps, the growth since, what the forward pass adds and "
        "the peak. Across ranks it takes the maximum, never the sum.",
    .example = "stepscope memory table before.json after.json --show-phases",
    .options = {table_options},
    .is_tool = true,
    .tool_keys = "reports limits",
    .run = run_memory_table,
};
