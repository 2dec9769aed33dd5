/* stepscope._native.snapshots: writes and reads the bundles of stepscope.memory. It keeps no state. */
#include "extension/bindings/exchange.h"

#include "memory/snapshot/pickle.h"
#include "memory/snapshot/run.h"

static sc_status write_manifest(sc_exchange *x) {
    return sc_bundle_write_manifest(x->source.folder, sc_exchange_editable(x->arena, x->source.manifest), &x->err);
}

static sc_status create(sc_exchange *x) {
    sc_status status = sc_bundle_create(x->arena, x->source.folder, &x->err);
    x->cause = status == SC_ERR_USAGE ? "exists" : NULL;
    return status == SC_OK ? write_manifest(x) : status;
}

static sc_status format(sc_exchange *x) {
    sc_json_add_string(x->answer, "schema", SC_MEMORY_SCHEMA);
    sc_json_add_int(x->answer, "format_version", SC_BUNDLE_FORMAT);
    return SC_OK;
}

static sc_status record(sc_exchange *x) {
    sc_values *values;
    sc_snapshot *snapshot;
    x->answer = sc_exchange_editable(x->arena, sc_json_get(x->request, "record"));
    sc_status status = sc_pickle_parse(x->arena, x->bytes.buf, x->bytes.len, "the snapshot", &values, &x->err);
    if (status != SC_OK || (status = sc_snapshot_read(x->arena, values, "the snapshot", &snapshot, &x->err)) != SC_OK)
        return status;
    return sc_memory_point_record(x->answer, snapshot, x->source.folder, &x->err);
}

static sc_status load(sc_exchange *x) {
    sc_bundle *bundle;
    sc_status status = sc_exchange_load(x, &bundle);
    return status == SC_OK ? sc_memory_run_from_bundle(x->arena, bundle, &(sc_memory_run){0}, &x->err) : status;
}

static sc_status state(sc_exchange *x) {
    sc_memory_run run;
    sc_status status = sc_memory_run_open(x->arena, &x->source, &run, &x->err);
    if (status == SC_OK && run.count != 1)
        return sc_fail(&x->err, SC_ERR_USAGE, "one point was expected");
    if (status != SC_OK || (status = sc_memory_point_load(x->arena, run.points, &x->err)) != SC_OK)
        return status;
    run.points->state->events.count = 0;
    x->answer = sc_snapshot_json(x->arena, run.points->state, false);
    return SC_OK;
}

SC_BINDING(call) {
    static const sc_operation operations[] = {
        {"format", format},
        {"create", create, true},
        {"write_manifest", write_manifest, true},
        {"record", record},
        {"load", load, true},
        {"state", state},
        {0},
    };
    return sc_exchange_run(args, operations);
}

PyMethodDef sc_snapshots_methods[] = {
    SC_METHOD(call, METH_VARARGS),
    {0},
};
