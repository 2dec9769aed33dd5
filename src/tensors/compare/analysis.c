#include <math.h>

#include "tensors/compare/parts.h"
#include "tensors/kernels/describe.h"

enum { ANSWER_SCHEMA = 1, DEFAULT_LIMIT = 20, MAX_WARNINGS = 100, MAX_ROWS_IN_FILES = 10000 };

void sc_tensor_analysis_warn(sc_tensor_analysis *a, const sc_strings *warnings) {
    SC_EACH (warning, warnings)
        if (a->warnings.count <= MAX_WARNINGS)
            sc_strings_add_once(a->arena, &a->warnings,
                                a->warnings.count < MAX_WARNINGS ? *warning : "Any further warnings are left out.");
}

sc_status sc_tensor_analysis_open(sc_tensor_analysis *a, const char *argument, sc_tensor_run *out) {
    sc_status status = sc_tensor_run_open(a->arena, sc_json_get(a->arguments, argument), a->memory, out, a->err);
    if (status == SC_OK)
        sc_tensor_analysis_warn(a, &out->bundle->warnings);
    return status;
}

static sc_status gather_bundles(sc_tensor_analysis *a, yyjson_val *sources, sc_bundle_group *out) {
    if (yyjson_is_str(sources))
        return sc_bundle_group_open(a->arena, yyjson_get_str(sources), out, a->err);
    *out = (sc_bundle_group){0};
    size_t i, n;
    yyjson_val *source;
    yyjson_arr_foreach (sources, i, n, source) {
        sc_bundle **member = SC_PUSH(a->arena, &out->members);
        sc_status status = yyjson_is_str(source)
                               ? sc_bundle_open(a->arena, yyjson_get_str(source), member, a->err)
                               : sc_bundle_read(a->arena, sc_json_get(source, "manifest"),
                                                sc_json_string(source, "folder", NULL), member, a->err);
        if (status != SC_OK)
            return status;
    }
    return sc_bundle_group_check(a->arena, out, a->err);
}

sc_status sc_tensor_analysis_open_group(sc_tensor_analysis *a, const char *argument, sc_tensor_group *out) {
    sc_status status = gather_bundles(a, sc_json_get(a->arguments, argument), &out->bundles);
    if (status != SC_OK)
        return status;
    out->origin = sc_json_string(a->arguments, argument, out->bundles.longest->name);
    out->runs = SC_NEW_ARRAY(a->arena, sc_tensor_run, out->bundles.members.count);
    const char *execution = sc_json_string(out->bundles.longest->manifest, "execution", "");
    for (size_t i = 0; i < out->bundles.members.count; i++) {
        const sc_bundle *member = out->bundles.members.items[i];
        if ((status = sc_tensor_run_from_bundle(a->arena, member, a->memory, &out->runs[i], a->err)) != SC_OK)
            return status;
        if (!sc_equal(sc_json_string(member->manifest, "execution", ""), execution))
            return sc_fail(a->err, SC_ERR_INPUT, "%s does not fit the group: its execution differs from the others'",
                           member->origin);
    }
    sc_tensor_analysis_warn(a, &out->bundles.warnings);
    return SC_OK;
}

static void show_rows(sc_tensor_analysis *a, const char *title, const char *const *headings, size_t columns,
                      const sc_strings *cells, size_t limit, const char *the_rest) {
    const char **kept = SC_NEW_ARRAY(a->arena, const char *, columns);
    size_t rows = cells->count / columns, count = 0;
    if (!rows)
        return;
    for (size_t i = 0; i < columns; i++)
        if (headings[i])
            kept[count++] = headings[i];
    sc_document_heading(a->document, title);
    sc_document_table(a->document, kept, count);
    for (size_t row = 0; row < rows && row < limit; row++) {
        for (size_t i = count = 0; i < columns; i++)
            if (headings[i])
                kept[count++] = cells->items[row * columns + i] ? cells->items[row * columns + i] : "-";
        sc_document_row(a->document, kept);
    }
    if (rows > limit)
        sc_document_paragraph(a->document, sc_format(a->arena, "Not shown: %s. %s",
                                                     sc_tensor_say_count(a->arena, rows - limit, "row"), the_rest));
}

void sc_tensor_show_table(sc_tensor_analysis *a, const char *title, const char *const *headings, size_t columns,
                          const sc_strings *shown, const sc_strings *all) {
    sc_document_show(a->document, SC_SHOW_IN_TERMINAL);
    show_rows(a, title, headings, columns, shown, a->limit, "`--limit` shows more, and the JSON has all.");
    sc_document_show(a->document, SC_SHOW_IN_FILES);
    show_rows(a, title, headings, columns, all, MAX_ROWS_IN_FILES, "The JSON has all.");
    sc_document_show(a->document, SC_SHOW_EVERYWHERE);
}

static sc_status read_tolerance(sc_tensor_analysis *a, sc_json options, const char *name, double *out) {
    yyjson_val *given = sc_json_get(a->arguments, name);
    *out = sc_json_number(a->arguments, name, -1);
    if (given && !yyjson_is_null(given) && !(*out >= 0 && isfinite(*out)))
        return sc_fail(a->err, SC_ERR_USAGE, "%s must be a finite number, and not negative", name);
    sc_describe_number(options, name, *out < 0 ? NAN : *out);
    return SC_OK;
}

static sc_status read_rules(sc_tensor_analysis *a) {
    const char *mode = sc_json_string(a->arguments, "mode", "allclose");
    if (!sc_equal(mode, "allclose") && !sc_equal(mode, "exact"))
        return sc_fail(a->err, SC_ERR_USAGE, "mode must be allclose or exact");
    a->rules = (sc_tensor_rules){
        {.equal_nan = sc_json_bool(a->arguments, "equal_nan", false), .exact = sc_equal(mode, "exact")},
        .promote_dtypes = sc_json_bool(a->arguments, "promote_dtypes", false),
        .ignore_layout = sc_json_bool(a->arguments, "ignore_layout", false),
    };
    sc_json options = sc_json_add_object(a->json, "options");
    sc_json_add_string(options, "mode", mode);
    sc_status status = read_tolerance(a, options, "rtol", &a->rules.tolerance.rtol);
    if (status != SC_OK || (status = read_tolerance(a, options, "atol", &a->rules.tolerance.atol)) != SC_OK)
        return status;
    sc_json_add_bool(options, "equal_nan", a->rules.tolerance.equal_nan);
    sc_json_add_string(options, "dtype_policy", a->rules.promote_dtypes ? "promote" : "strict");
    sc_json_add_string(options, "layout_policy", a->rules.ignore_layout ? "ignore" : "strict");
    sc_json_add_int(options, "limit", (int64_t)a->limit);
    return SC_OK;
}

static void finish(sc_tensor_analysis *a) {
    sc_json_add_strings(a->json, "warnings", &a->warnings);
    sc_json_add_strings(a->json, "limits", &a->limits);
    if (a->warnings.count || a->limits.count) {
        sc_document_show(a->document, SC_SHOW_IN_FILES);
        sc_document_heading(a->document, "Warnings and limits");
        sc_document_show(a->document, SC_SHOW_EVERYWHERE);
    }
    sc_document_list(a->document, "Warning", &a->warnings);
    sc_document_list(a->document, "Limit", &a->limits);
}

static const struct {
    const char *name, *kind, *title;
    sc_status (*run)(sc_tensor_analysis *);
} analyses[] = {
    {"summary", "tensors_summary", "Tensor summary", sc_tensor_analyse_summary},
    {"compare-points", "tensors_compare_points", "Tensors at two points", sc_tensor_analyse_points},
    {"compare-point-series", "tensors_compare_point_series", "Tensors against one point", sc_tensor_analyse_series},
    {"compare-runs", "tensors_compare_runs", "Tensors in two runs", sc_tensor_analyse_runs},
    {"group-summary", "tensors_group_summary", "Tensors by rank", sc_tensor_analyse_group},
    {"compare-run-groups", "tensors_compare_run_groups", "Tensors in two jobs, by rank", sc_tensor_analyse_groups},
};

sc_status sc_tensor_analyse(sc_arena *arena, const char *name, yyjson_val *arguments, const sc_tensor_memory *memory,
                            const sc_observer *observer, sc_tensor_report *out, sc_error *err) {
    size_t i = 0;
    while (i < SC_COUNT(analyses) && !sc_equal(analyses[i].name, name))
        i++;
    if (i == SC_COUNT(analyses))
        return sc_fail(err, SC_ERR_USAGE, "there is no analysis named %s", name);
    int64_t limit = sc_json_int(arguments, "limit", DEFAULT_LIMIT);
    if (limit < 1)
        return sc_fail(err, SC_ERR_USAGE, "limit must be at least 1");
    sc_tensor_analysis a = {arena,
                            arguments,
                            memory,
                            observer,
                            err,
                            .limit = (size_t)limit,
                            .json = sc_json_new(arena),
                            .document = sc_document_new(arena, analyses[i].title, NULL)};
    sc_json_add_string(a.json, "kind", analyses[i].kind);
    sc_json_add_int(a.json, "schema", ANSWER_SCHEMA);
    sc_status status = sc_starts_with(name, "compare") ? read_rules(&a) : SC_OK;
    if (status != SC_OK || (status = analyses[i].run(&a)) != SC_OK)
        return status;
    finish(&a);
    sc_agreement agreement = sc_tensor_outcome_of((sc_tensor_steps){a.steps.items, a.steps.count}).status;
    *out = (sc_tensor_report){a.json, a.document, agreement == SC_TENSORS_MATCH};
    return SC_OK;
}
