#include <string.h>

#include "memory/analysis/parts.h"

enum { ANSWER_SCHEMA = 1, MAX_ROWS = 1000000, MAX_FRAME_BYTES = 256 << 20, FRAME_OVERHEAD_BYTES = 200 };

void sc_analysis_warn(sc_analysis *a, const sc_strings *warnings) {
    SC_EACH (warning, warnings)
        sc_strings_add_once(a->arena, &a->warnings, *warning);
}

void sc_analysis_limit(sc_analysis *a, const char *limit) {
    sc_strings_add_once(a->arena, &a->limits, limit);
}

sc_status sc_analysis_open(sc_analysis *a, const char *argument, sc_memory_run *out) {
    sc_status status = sc_memory_run_open(a->arena, sc_json_get(a->arguments, argument), out, a->err);
    if (status != SC_OK)
        return status;
    if (!out->count)
        return sc_fail(a->err, SC_ERR_INPUT, "%s has no points yet", out->bundle->origin);
    sc_json about = sc_json_add_object(a->json, argument);
    sc_json_add_string(about, "source", out->bundle->origin);
    sc_json_add_string(about, "name", out->bundle->name);
    sc_json_add_string(about, "run_id", out->is_pickle ? NULL : out->bundle->run_id);
    sc_json_add_read(about, "rank", sc_json_get(out->bundle->manifest, "rank"));
    sc_json_add_bool(about, "complete", out->bundle->complete);
    sc_analysis_warn(a, &out->bundle->warnings);
    for (size_t i = 0; i < out->count; i++) {
        sc_strings warnings = sc_json_strings(a->arena, out->points[i].record, "warnings");
        sc_analysis_warn(a, &warnings);
    }
    return SC_OK;
}

sc_status sc_analysis_point(sc_analysis *a, const sc_memory_run *run, const char *argument, size_t fallback,
                            size_t *out) {
    const char *label = sc_json_string(a->arguments, argument, NULL);
    *out = fallback;
    if (label)
        return sc_bundle_find(a->arena, run->bundle, label, out, a->err);
    if (fallback != SIZE_MAX)
        return SC_OK;
    char *flag = sc_copy(a->arena, argument);
    for (char *at = flag; *at; at++)
        *at = *at == '_' ? '-' : *at;
    return sc_fail(a->err, SC_ERR_USAGE, "%s has several points; name one with --%s", run->bundle->origin, flag);
}

sc_json sc_analysis_row(sc_analysis *a, const char *table) {
    sc_json rows = {a->arena, a->json.doc, yyjson_mut_obj_get(a->json.value, table)};
    if (!rows.value)
        rows = sc_json_add_array(a->json, table);
    sc_json row = {a->arena, a->json.doc, yyjson_mut_val_mut_copy(a->json.doc, a->tags.value)};
    yyjson_mut_arr_append(rows.value, row.value);
    a->rows++;
    return row;
}

sc_status sc_analysis_check_room(const sc_analysis *a, const sc_memory_run *run, size_t more) {
    if (a->rows + more <= MAX_ROWS)
        return SC_OK;
    return sc_fail(a->err, SC_ERR_INPUT,
                   "%s: the answer would have over a million rows; compare two of its points instead",
                   run->bundle->origin);
}

sc_json sc_analysis_tag(sc_analysis *a, const char *key, const char *value) {
    sc_json before = a->tags;
    a->tags.value = yyjson_mut_val_mut_copy(before.doc, before.value);
    sc_json_add_string(a->tags, key, value);
    return before;
}

void sc_analysis_add_stack(sc_analysis *a, sc_json row, const sc_call_stack *stack) {
    sc_json_add_string(row, "where", sc_call_stack_label(a->arena, stack, sc_json_int(a->arguments, "stack_depth", 2)));
    sc_json_add_string(row, "stack_id", stack ? sc_format(a->arena, "%016llx", (unsigned long long)stack->id) : NULL);
    /* A snapshot shares its frames, and the answer cannot. */
    for (size_t i = 0; stack && i < stack->count && a->frame_bytes <= MAX_FRAME_BYTES; i++)
        a->frame_bytes += strlen(stack->frames[i]->file) + strlen(stack->frames[i]->function) + FRAME_OVERHEAD_BYTES;
    bool is_full = a->frame_bytes > MAX_FRAME_BYTES;
    if (is_full)
        sc_analysis_limit(a, "The stacks take over 256 MiB, so later rows have `where` but no `stack_frames`.");
    sc_call_stack_add_json(row, "stack_frames", is_full ? NULL : stack);
}

const char *sc_say_change(sc_arena *arena, int64_t bytes) {
    return sc_format(arena, "%s%s", bytes < 0 ? "-" : "+",
                     sc_say_bytes(arena, bytes < 0 ? -(double)bytes : (double)bytes));
}

static const struct {
    const char *name, *kind, *title;
    sc_status (*run)(sc_analysis *);
    const char *tables; /* present even when empty */
} analyses[] = {
    {"summary", "memory_summary", "Memory summary", sc_analyse_summary,
     "devices pools observations allocation_stacks peak_stacks"},
    {"timeline", "memory_timeline", "Memory timeline", sc_analyse_timeline,
     "devices pools observations allocation_stack_comparisons events cohorts"},
    {"allocation-lifetimes", "memory_allocation_lifetimes", "Allocation lifetimes", sc_analyse_lifetimes,
     "cohorts cohort_points size_histograms size_outcomes birth_stacks free_request_stacks free_completion_stacks"},
    {"compare-points", "memory_compare_points", "Memory at two points", sc_analyse_points,
     "devices pools observations allocation_stack_comparisons events cohorts"},
    {"compare-phases", "memory_compare_phases", "Memory across a phase", sc_analyse_phases,
     "device_decomposition pool_decomposition"},
    {"group-summary", "memory_group_summary", "Memory by rank", sc_analyse_group,
     "rank_points rank_devices point_aggregates"},
    {"compare-run-group-phases", "memory_compare_run_group_phases", "Memory across a phase, by rank",
     sc_analyse_group_phases, "rank_device_decomposition rank_pool_decomposition"},
};

static void finish(sc_analysis *a, const char *tables) {
    sc_strings names = sc_split(a->arena, tables, ' ');
    SC_EACH (name, &names)
        if (!yyjson_mut_obj_get(a->json.value, *name))
            sc_json_add_array(a->json, *name);
    sc_json_add_strings(a->json, "warnings", &a->warnings);
    sc_json_add_strings(a->json, "limits", &a->limits);
    sc_analysis_show_tables(a);
    if (a->warnings.count || a->limits.count) {
        sc_document_show(a->document, SC_SHOW_IN_FILES);
        sc_document_heading(a->document, "Warnings and limits");
        sc_document_show(a->document, SC_SHOW_EVERYWHERE);
    }
    sc_document_list(a->document, "Warning", &a->warnings);
    sc_document_list(a->document, "Limit", &a->limits);
}

sc_status sc_analysis_run(sc_arena *arena, const char *name, yyjson_val *arguments, sc_analysis *out, sc_error *err) {
    *out = (sc_analysis){arena, arguments, sc_json_new(arena), sc_json_new(arena), .err = err};
    for (size_t i = 0; i < SC_COUNT(analyses); i++) {
        if (!sc_equal(analyses[i].name, name))
            continue;
        out->document = sc_document_new(arena, analyses[i].title, NULL);
        sc_json_add_string(out->json, "kind", analyses[i].kind);
        sc_json_add_int(out->json, "schema", ANSWER_SCHEMA);
        sc_status status = analyses[i].run(out);
        if (status == SC_OK)
            finish(out, analyses[i].tables);
        return status;
    }
    return sc_fail(err, SC_ERR_USAGE, "there is no analysis named %s", name);
}
