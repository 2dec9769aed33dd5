/* stepscope._native.tensors: writes and reads the bundles of stepscope.tensors. */
#include "extension/bindings/exchange.h"

#include "tensors/recording.h"
#include "tensors/run.h"
#include "tensors/stream.h"

static sc_status open_recording(sc_exchange *x) {
    x->answer = sc_exchange_editable(x->arena, x->source.manifest);
    sc_status status = sc_tensor_recording_open(x->answer, x->source.folder, &x->err);
    x->cause = status == SC_ERR_USAGE ? "exists" : NULL;
    return status;
}

static sc_status finish_recording(sc_exchange *x) {
    x->answer = sc_exchange_editable(x->arena, x->source.manifest);
    return sc_tensor_recording_finish(x->answer, sc_json_int(x->request, "point_count", 0),
                                      sc_json_bool(x->request, "complete", false), x->source.folder, &x->err);
}

static sc_status load(sc_exchange *x) {
    sc_bundle *bundle;
    sc_status status = sc_exchange_load(x, &bundle);
    return status == SC_OK ? sc_tensor_run_from_bundle(x->arena, bundle, NULL, &(sc_tensor_run){0}, &x->err) : status;
}

static sc_status read_payload(sc_exchange *x) {
    sc_tensor_run run;
    sc_status status = sc_tensor_run_open(x->arena, &x->source, NULL, &run, &x->err);
    if (status != SC_OK)
        return status;
    const char *name = sc_json_string(x->request, "name", "");
    int64_t invocation = sc_json_int(x->request, "invocation_index", 0);
    const sc_tensor_observation *found = run.count == 1 ? sc_tensor_point_find(run.points, name, invocation) : NULL;
    if (!found || x->bytes.readonly || sc_tensor_bytes(&found->tensor) != (size_t)x->bytes.len)
        return sc_fail(&x->err, SC_ERR_INPUT, "the point has no %s of %zd bytes", name, x->bytes.len);
    return sc_tensor_point_read(run.points, found, x->bytes.buf, &x->err);
}

SC_BINDING(call) {
    static const sc_operation operations[] = {
        {"open", open_recording}, {"finish", finish_recording}, {"load", load, true}, {"read", read_payload}, {0},
    };
    return sc_exchange_run(args, operations);
}

PyMethodDef sc_tensors_methods[] = {
    SC_METHOD(call, METH_VARARGS),
    {0},
};
