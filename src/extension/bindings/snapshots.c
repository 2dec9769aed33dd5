/* stepscope._native.snapshots: allocator analysis for stepscope.memory. It keeps no state: requests and answers are
 * JSON, and the work is done without the GIL. */
#include "extension/extension.h"

#include <string.h>

#include "base/text.h"
#include "memory/analysis/analysis.h"
#include "memory/snapshot/pickle.h"
#include "memory/snapshot/run.h"

typedef struct {
    sc_arena *arena;
    yyjson_val *request;
    const char *folder; /* the request's, or NULL */
    sc_bytes pickle;
    sc_json answer;
    const char *cause; /* of a failure, where its status does not say enough */
    sc_error err;
} exchange;

static sc_json copy_of(const exchange *x, const char *key) {
    sc_json json = sc_json_new(x->arena);
    json.value = yyjson_val_mut_copy(json.doc, sc_json_get(x->request, key));
    return json;
}

static sc_status write_manifest(exchange *x) {
    return sc_bundle_write_manifest(x->folder, copy_of(x, "manifest"), &x->err);
}

static sc_status create(exchange *x) {
    sc_status status = sc_bundle_create(x->arena, x->folder, &x->err);
    x->cause = status == SC_ERR_USAGE ? "exists" : NULL;
    return status == SC_OK ? write_manifest(x) : status;
}

static sc_status format(exchange *x) {
    sc_json_add_string(x->answer, "schema", SC_MEMORY_SCHEMA);
    sc_json_add_int(x->answer, "format_version", SC_BUNDLE_FORMAT);
    return SC_OK;
}

static sc_status record(exchange *x) {
    sc_values *values;
    sc_snapshot *snapshot;
    x->answer = copy_of(x, "record");
    sc_status status = sc_pickle_parse(x->arena, x->pickle.bytes, x->pickle.length, "the snapshot", &values, &x->err);
    if (status != SC_OK || (status = sc_snapshot_read(x->arena, values, "the snapshot", &snapshot, &x->err)) != SC_OK)
        return status;
    return sc_memory_point_record(x->answer, snapshot, x->folder, &x->err);
}

static sc_status load(exchange *x) {
    sc_bundle *bundle;
    sc_memory_run run;
    sc_status status = sc_bundle_open(x->arena, x->folder, &bundle, &x->err);
    if (status != SC_OK || (status = sc_memory_run_from_bundle(x->arena, bundle, &run, &x->err)) != SC_OK)
        return status;
    sc_json_add_read(x->answer, "manifest", bundle->manifest);
    sc_json points = sc_json_add_array(x->answer, "points");
    SC_EACH (point, &bundle->points)
        sc_json_add_read(points, NULL, point->record);
    return SC_OK;
}

static sc_status open_point(exchange *x, sc_memory_point **out) {
    sc_memory_run run;
    sc_status status = sc_memory_run_open(x->arena, x->request, &run, &x->err);
    if (status != SC_OK)
        return status;
    *out = run.points;
    return run.count == 1 ? SC_OK : sc_fail(&x->err, SC_ERR_USAGE, "one point was expected");
}

static sc_status state(exchange *x) {
    sc_memory_point *point;
    sc_status status = open_point(x, &point);
    if (status != SC_OK || (status = sc_memory_point_load(x->arena, point, &x->err)) != SC_OK)
        return status;
    point->state->events.count = 0;
    x->answer = sc_snapshot_json(x->arena, point->state, false);
    return SC_OK;
}

static sc_status analyse(exchange *x) {
    sc_analysis analysis;
    sc_status status =
        sc_analysis_run(x->arena, sc_json_string(x->request, "name", ""), x->request, &analysis, &x->err);
    x->cause = analysis.missing;
    if (status != SC_OK)
        return status;
    const char *form = sc_json_string(x->request, "form", "json");
    if (x->folder) {
        sc_strings written = {0};
        status =
            sc_analysis_write(&analysis, x->folder, sc_json_bool(x->request, "overwrite", false), &written, &x->err);
        x->cause = status == SC_ERR_USAGE ? "exists" : NULL;
        sc_json_add_strings(x->answer, "written", &written);
    } else if (sc_equal(form, "json")) {
        x->answer = analysis.json;
    } else {
        sc_json_add_string(x->answer, form,
                           sc_equal(form, "html") ? sc_document_html(analysis.document)
                                                  : sc_document_text(analysis.document, 0, false));
    }
    return status;
}

static sc_status dispatch(exchange *x, const char *name, const char *request) {
    static const struct {
        const char *name;
        sc_status (*run)(exchange *);
        bool needs_folder;
    } operations[] = {
        {"format", format},   {"create", create, true}, {"write_manifest", write_manifest, true},
        {"record", record},   {"load", load, true},     {"state", state},
        {"analyse", analyse},
    };
    sc_status status = sc_json_parse(x->arena, request, strlen(request), "the request", &x->request, &x->err);
    if (status != SC_OK)
        return status;
    x->folder = sc_json_string(x->request, "folder", NULL);
    for (size_t i = 0; i < SC_COUNT(operations); i++)
        if (sc_equal(operations[i].name, name) && (x->folder || !operations[i].needs_folder))
            return operations[i].run(x);
    return sc_fail(&x->err, SC_ERR_USAGE, "there is no operation %s, or it needs a folder", name);
}

SC_BINDING(call) {
    static const char *const causes[] = {
        [SC_ERR_USAGE] = "usage", [SC_ERR_INPUT] = "input", [SC_ERR_SYSTEM] = "system", [SC_ERR_CANCELLED] = "system"};
    const char *name, *request, *pickle;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "ssy#", &name, &request, &pickle, &length))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    sc_arena *arena = sc_arena_new();
    exchange x = {arena, .pickle = {pickle, length}, .answer = sc_json_new(arena)};
    sc_status status = dispatch(&x, name, request);
    const char *text = status == SC_OK ? sc_json_write(x.answer, false) : sc_utf8_repair(arena, x.err.message);
    PyEval_RestoreThread(thread);
    PyObject *result = Py_BuildValue("(zs)", status != SC_OK && x.cause ? x.cause : causes[status], text);
    sc_arena_free(arena);
    return result;
}

PyMethodDef sc_snapshots_methods[] = {
    SC_METHOD(call, METH_VARARGS),
    {0},
};
