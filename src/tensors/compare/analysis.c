#include "tensors/compare/analysis.h"

#include <math.h>

#include "tensors/compare/parts.h"
#include "tensors/kernels/describe.h"

static const sc_field request_fields[] = {
    {SC_OBJECT("bundle", sc_tensor_request, bundle, sc_bundle_source_fields)},
    {SC_OBJECT("reference", sc_tensor_request, reference, sc_bundle_source_fields)},
    {SC_OBJECT("candidate", sc_tensor_request, candidate, sc_bundle_source_fields)},
    {SC_OBJECT("group", sc_tensor_request, group, sc_bundle_source_fields)},
    {SC_FIELD(sc_tensor_request, reference_point)},
    {SC_FIELD(sc_tensor_request, candidate_point)},
    {SC_FIELD(sc_tensor_request, point_map)},
    {SC_FIELD(sc_tensor_request, mode), .text = "allclose"},
    {SC_FIELD_AS("rtol", sc_tensor_request, rules.tolerance.rtol)},
    {SC_FIELD_AS("atol", sc_tensor_request, rules.tolerance.atol)},
    {SC_FIELD_AS("equal_nan", sc_tensor_request, rules.tolerance.equal_nan)},
    {SC_FIELD_AS("promote_dtypes", sc_tensor_request, rules.promote_dtypes)},
    {SC_FIELD_AS("ignore_layout", sc_tensor_request, rules.ignore_layout)},
    {SC_FIELD(sc_tensor_request, only_changed)},
    {SC_FIELD(sc_tensor_request, output)},
    {SC_FIELD(sc_tensor_request, limit), SC_OR(20)},
    {0},
};

/* The JSON nests tensors in points and ranks, so those tables are only for people and for CSV. */
static const sc_table tables[] = {
    [SC_POINT_TABLE] = {"points", "Points", .lacks_csv = true},
    [SC_RANK_POINT_TABLE] = {"rank_points", "Points"},
    [SC_TENSOR_TABLE] = {"observations", "Tensors", .lacks_json = true},
    [SC_WORST_TABLE] = {"worst_observation_comparisons", "Worst tensors", .lacks_csv = true},
    [SC_RANK_TABLE] = {"rank_comparisons", .lacks_json = true},
};

static sc_status take_tolerance(sc_tensor_analysis *a, sc_json options, const char *name, double *value) {
    if (*value < 0)
        return sc_fail(a->err, SC_ERR_USAGE, "%s must be a finite number, and not negative", name);
    sc_describe_number(options, name, *value);
    *value = isnan(*value) ? -1 : *value;
    return SC_OK;
}

static sc_status take_rules(sc_tensor_analysis *a) {
    sc_tensor_rules *rules = &a->request.rules;
    rules->tolerance.exact = sc_equal(a->request.mode, "exact");
    if (!rules->tolerance.exact && !sc_equal(a->request.mode, "allclose"))
        return sc_fail(a->err, SC_ERR_USAGE, "mode must be allclose or exact");
    sc_json options = sc_json_add_object(a->result.json, "options");
    sc_json_add_string(options, "mode", a->request.mode);
    sc_status status = take_tolerance(a, options, "rtol", &rules->tolerance.rtol);
    if (status != SC_OK || (status = take_tolerance(a, options, "atol", &rules->tolerance.atol)) != SC_OK)
        return status;
    sc_json_add_bool(options, "equal_nan", rules->tolerance.equal_nan);
    sc_json_add_string(options, "dtype_policy", rules->promote_dtypes ? "promote" : "strict");
    sc_json_add_string(options, "layout_policy", rules->ignore_layout ? "ignore" : "strict");
    sc_json_add_int(options, "limit", a->request.limit);
    return SC_OK;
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
                            const sc_observer *observer, sc_analysis *out, sc_error *err) {
    size_t i = 0;
    while (i < SC_COUNT(analyses) && !sc_equal(analyses[i].name, name))
        i++;
    if (i == SC_COUNT(analyses))
        return sc_fail(err, SC_ERR_USAGE, "there is no analysis named %s", name);
    *out = sc_analysis_start(arena, analyses[i].kind, analyses[i].title, tables, SC_TENSOR_TABLES);
    sc_tensor_analysis a = {arena, memory, observer, err, out, out->result, out->tables.items};
    sc_fields_read(arena, request_fields, arguments, &a.request);
    if (a.request.limit < 1)
        return sc_fail(err, SC_ERR_USAGE, "limit must be at least 1");
    SC_EACH (table, &out->tables) {
        table->limit = (size_t)a.request.limit;
        table->lacks_csv |= !a.request.output && !memory; /* the Python API may be asked for it later */
    }
    sc_status status = sc_starts_with(name, "compare") ? take_rules(&a) : SC_OK;
    if (status == SC_OK && (status = analyses[i].run(&a)) == SC_OK)
        sc_analysis_finish(out);
    return status;
}
