#include "extension/bindings/exchange.h"

#include <string.h>

#include "base/text.h"

PyObject *sc_exchange_failure(const sc_error *err, const char *cause) {
    static const char *const causes[] = {
        [SC_ERR_USAGE] = "usage", [SC_ERR_INPUT] = "input", [SC_ERR_SYSTEM] = "system", [SC_ERR_CANCELLED] = "system"};
    PyObject *message = PyUnicode_DecodeUTF8(err->message, strlen(err->message), "replace");
    return Py_BuildValue("(sN)", cause ? cause : causes[err->status], message);
}

PyObject *sc_exchange_success(PyObject *value) {
    return Py_BuildValue("(ON)", Py_None, value);
}

sc_json sc_exchange_editable(sc_arena *arena, yyjson_val *value) {
    sc_json json = sc_json_new(arena);
    if (yyjson_is_obj(value))
        json.value = yyjson_val_mut_copy(json.doc, value);
    return json;
}

sc_status sc_exchange_load(sc_exchange *x, sc_bundle **out) {
    sc_status status = sc_bundle_open(x->arena, &(sc_bundle_source){x->source.folder}, out, &x->err);
    if (status != SC_OK)
        return status;
    sc_json_add_read(x->answer, "manifest", (*out)->manifest);
    sc_json points = sc_json_add_array(x->answer, "points");
    SC_EACH (point, &(*out)->points)
        sc_json_add_read(points, NULL, point->record);
    return SC_OK;
}

static sc_status dispatch(sc_exchange *x, const char *name, const char *request, const sc_operation *operations) {
    sc_status status = sc_json_parse(x->arena, request, strlen(request), "the request", &x->request, &x->err);
    if (status != SC_OK)
        return status;
    sc_fields_read(x->arena, sc_bundle_source_fields, x->request, &x->source);
    for (const sc_operation *each = operations; each->name; each++)
        if (sc_equal(each->name, name) && (x->source.folder || !each->needs_folder))
            return each->run(x);
    return sc_fail(&x->err, SC_ERR_USAGE, "there is no operation %s, or it needs a folder", name);
}

PyObject *sc_exchange_run(PyObject *args, const sc_operation *operations) {
    const char *name, *request;
    sc_exchange x = {0};
    if (!PyArg_ParseTuple(args, "ss|y*", &name, &request, &x.bytes))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    x.arena = sc_arena_new();
    x.answer = sc_json_new(x.arena);
    const char *text = dispatch(&x, name, request, operations) == SC_OK ? sc_json_write(x.answer, false) : NULL;
    PyEval_RestoreThread(thread);
    PyObject *result = text ? sc_exchange_success(PyUnicode_FromString(text)) : sc_exchange_failure(&x.err, x.cause);
    sc_arena_free(x.arena);
    PyBuffer_Release(&x.bytes);
    return result;
}
