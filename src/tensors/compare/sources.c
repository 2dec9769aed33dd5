/* Opens the runs and groups that a request names. */
#include "tensors/compare/parts.h"

void sc_tensor_run_describe(sc_tensor_analysis *a, const char *key, const sc_tensor_run *run) {
    sc_json about = sc_json_add_object(a->result.json, key);
    sc_bundle_add_json(about, run->bundle);
    sc_json_add_string(about, "execution", run->bundle->execution);
}

sc_status sc_tensor_analysis_open(sc_tensor_analysis *a, const char *key, const sc_bundle_source *source,
                                  sc_tensor_run *out) {
    sc_status status = sc_tensor_run_open(a->arena, source, a->memory, out, a->err);
    if (status != SC_OK)
        return status;
    sc_tensor_run_describe(a, key, out);
    sc_analysis_warn(a->out, &out->bundle->warnings);
    return SC_OK;
}

sc_status sc_tensor_analysis_open_group(sc_tensor_analysis *a, const sc_bundle_source *source, sc_tensor_group *out) {
    sc_status status = sc_bundle_group_open(a->arena, source, &out->bundles, a->err);
    out->runs = SC_NEW_ARRAY(a->arena, sc_tensor_run, out->bundles.members.count);
    for (size_t i = 0; i < out->bundles.members.count && status == SC_OK; i++)
        status = sc_tensor_run_from_bundle(a->arena, out->bundles.members.items[i], a->memory, &out->runs[i], a->err);
    sc_analysis_warn(a->out, &out->bundles.warnings);
    return status;
}
