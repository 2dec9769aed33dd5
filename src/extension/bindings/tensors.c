/* stepscope._native.tensors: bundles and comparisons for stepscope.tensors. Requests and answers are JSON, and the work
 * is done without the GIL. */
#include "extension/bindings/tensors.h"

#include <string.h>

#include "base/text.h"
#include "tensors/compare/analysis.h"
#include "tensors/recording.h"

static const char report_type[] = "stepscope.tensors.report";

PyObject *sc_tensors_failure(const sc_error *err, const char *cause) {
    static const char *const causes[] = {
        [SC_ERR_USAGE] = "usage", [SC_ERR_INPUT] = "input", [SC_ERR_SYSTEM] = "system", [SC_ERR_CANCELLED] = "system"};
    PyObject *message = PyUnicode_DecodeUTF8(err->message, strlen(err->message), "replace");
    return Py_BuildValue("(sN)", cause ? cause : causes[err->status], message);
}

PyObject *sc_tensors_success(PyObject *value) {
    return Py_BuildValue("(ON)", Py_None, value);
}

sc_json sc_tensors_editable(sc_arena *arena, yyjson_val *value) {
    sc_json json = sc_json_new(arena);
    if (yyjson_is_obj(value))
        json.value = yyjson_val_mut_copy(json.doc, value);
    return json;
}

typedef struct {
    sc_arena *arena;
    yyjson_val *request;
    const char *folder; /* the request's, or NULL */
    sc_json answer;
    const char *cause; /* of a failure, where its status does not say enough */
    sc_error err;
} exchange;

static sc_status open_recording(exchange *x) {
    x->answer = sc_tensors_editable(x->arena, sc_json_get(x->request, "manifest"));
    sc_status status = sc_tensor_recording_open(x->answer, x->folder, &x->err);
    x->cause = status == SC_ERR_USAGE ? "exists" : NULL;
    return status;
}

static sc_status finish_recording(exchange *x) {
    x->answer = sc_tensors_editable(x->arena, sc_json_get(x->request, "manifest"));
    return sc_tensor_recording_finish(x->answer, sc_json_int(x->request, "point_count", 0),
                                      sc_json_bool(x->request, "complete", false), x->folder, &x->err);
}

static sc_status load(exchange *x) {
    sc_bundle *bundle;
    sc_tensor_run run;
    sc_status status = sc_bundle_open(x->arena, x->folder ? x->folder : "", &bundle, &x->err);
    if (status != SC_OK || (status = sc_tensor_run_from_bundle(x->arena, bundle, NULL, &run, &x->err)) != SC_OK)
        return status;
    sc_json_add_read(x->answer, "manifest", bundle->manifest);
    sc_json points = sc_json_add_array(x->answer, "points");
    SC_EACH (point, &bundle->points)
        sc_json_add_read(points, NULL, point->record);
    return SC_OK;
}

static sc_status parse(exchange *x, const char *request) {
    sc_status status = sc_json_parse(x->arena, request, strlen(request), "the request", &x->request, &x->err);
    x->folder = status == SC_OK ? sc_json_string(x->request, "folder", NULL) : NULL;
    return status;
}

SC_BINDING(call) {
    const char *name, *request;
    if (!PyArg_ParseTuple(args, "ss", &name, &request))
        return NULL;
    sc_status (*operation)(exchange *) = sc_equal(name, "open")     ? open_recording
                                         : sc_equal(name, "finish") ? finish_recording
                                         : sc_equal(name, "load")   ? load
                                                                    : NULL;
    if (!operation)
        return PyErr_Format(PyExc_ValueError, "there is no operation %s", name);
    PyThreadState *thread = PyEval_SaveThread();
    sc_arena *arena = sc_arena_new();
    exchange x = {arena, .answer = sc_json_new(arena)};
    const char *text = parse(&x, request) == SC_OK && operation(&x) == SC_OK ? sc_json_write(x.answer, false) : NULL;
    PyEval_RestoreThread(thread);
    PyObject *result = text ? sc_tensors_success(PyUnicode_FromString(text)) : sc_tensors_failure(&x.err, x.cause);
    sc_arena_free(arena);
    return result;
}

static sc_status read_into(exchange *x, const char *name, int64_t invocation, const Py_buffer *into) {
    sc_tensor_run run;
    sc_status status = sc_tensor_run_open(x->arena, x->request, NULL, &run, &x->err);
    if (status != SC_OK)
        return status;
    const sc_tensor_observation *found = run.count == 1 ? sc_tensor_point_find(run.points, name, invocation) : NULL;
    if (!found || sc_tensor_bytes(&found->tensor) != (size_t)into->len)
        return sc_fail(&x->err, SC_ERR_INPUT, "the point has no %s of %zd bytes", name, into->len);
    return sc_tensor_point_read(run.points, found, into->buf, &x->err);
}

SC_BINDING(read_payload) {
    const char *source, *name;
    long long invocation;
    Py_buffer into;
    if (!PyArg_ParseTuple(args, "ssLw*", &source, &name, &invocation, &into))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    exchange x = {sc_arena_new()};
    bool done = parse(&x, source) == SC_OK && read_into(&x, name, invocation, &into) == SC_OK;
    sc_arena_free(x.arena);
    PyEval_RestoreThread(thread);
    PyBuffer_Release(&into);
    return done ? sc_tensors_success(Py_NewRef(Py_None)) : sc_tensors_failure(&x.err, NULL);
}

/* A report keeps its arena, so that showing or writing it compares nothing again. */
static void free_report(PyObject *capsule) {
    sc_tensor_report *report = PyCapsule_GetPointer(capsule, report_type);
    sc_arena_free(report->json.arena);
}

/* Borrows from `held`, a tuple of (sha256, bytes). */
static bool list_held(sc_arena *arena, PyObject *held, sc_tensor_memory *out) {
    for (Py_ssize_t i = 0, length; i < PyTuple_Size(held); i++) {
        sc_tensor_held *each = SC_PUSH(arena, out);
        if (!PyArg_Parse(PyTuple_GetItem(held, i), "(sy#)", &each->sha256, &each->data, &length))
            return false;
        each->bytes = length;
    }
    sc_tensor_memory_sort(out);
    return true;
}

SC_BINDING(analyse) {
    const char *name, *request;
    PyObject *held;
    if (!PyArg_ParseTuple(args, "ssO!", &name, &request, &PyTuple_Type, &held))
        return NULL;
    exchange x = {sc_arena_new()};
    sc_tensor_memory memory = {0};
    PyObject *capsule = NULL, *failure = NULL;
    if (list_held(x.arena, held, &memory)) {
        sc_tensor_report *report = SC_NEW(x.arena, sc_tensor_report);
        PyThreadState *thread = PyEval_SaveThread();
        bool done = parse(&x, request) == SC_OK && sc_tensor_analyse(x.arena, sc_copy(x.arena, name), x.request,
                                                                     &memory, NULL, report, &x.err) == SC_OK;
        PyEval_RestoreThread(thread);
        capsule = done ? PyCapsule_New(report, report_type, free_report) : NULL;
        failure = done ? NULL : sc_tensors_failure(&x.err, NULL);
    }
    if (capsule)
        return sc_tensors_success(capsule);
    sc_arena_free(x.arena);
    return failure;
}

/* These two keep the GIL, which guards the report's arena. */

SC_BINDING(render) {
    PyObject *capsule;
    const char *form;
    const sc_tensor_report *report;
    if (!PyArg_ParseTuple(args, "Os", &capsule, &form) || !(report = PyCapsule_GetPointer(capsule, report_type)))
        return NULL;
    const char *text = sc_equal(form, "json")   ? sc_json_write(report->json, false)
                       : sc_equal(form, "html") ? sc_document_html(report->document)
                                                : sc_document_text(report->document, 0, false);
    return PyUnicode_DecodeUTF8(text, strlen(text), "replace");
}

SC_BINDING(write_report) {
    PyObject *capsule;
    const char *folder;
    int overwrite;
    const sc_tensor_report *report;
    if (!PyArg_ParseTuple(args, "Osp", &capsule, &folder, &overwrite) ||
        !(report = PyCapsule_GetPointer(capsule, report_type)))
        return NULL;
    sc_strings written = {0};
    sc_error err;
    sc_status status = sc_tensor_report_write(report, folder, overwrite, &written, &err);
    if (status != SC_OK)
        return sc_tensors_failure(&err, status == SC_ERR_USAGE ? "exists" : NULL);
    sc_json answer = sc_json_new(report->json.arena);
    sc_json_add_strings(answer, "written", &written);
    return sc_tensors_success(PyUnicode_FromString(sc_json_write(answer, false)));
}

PyMethodDef sc_tensors_methods[] = {
    SC_METHOD(call, METH_VARARGS),   SC_METHOD(read_payload, METH_VARARGS), SC_METHOD(analyse, METH_VARARGS),
    SC_METHOD(render, METH_VARARGS), SC_METHOD(write_report, METH_VARARGS), {0},
};
