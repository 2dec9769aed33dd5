/* stepscope._native.analyses: the analyses of stepscope.memory and stepscope.tensors. A report keeps its arena, so that
 * showing or writing it analyses nothing again. */
#include "extension/bindings/exchange.h"

#include <string.h>

#include "base/text.h"
#include "memory/analysis/analysis.h"
#include "tensors/compare/analysis.h"

static const char report_type[] = "stepscope.report";

static void free_report(PyObject *capsule) {
    sc_analysis *report = PyCapsule_GetPointer(capsule, report_type);
    sc_arena_free(report->result.json.arena);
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
    const char *family, *name, *request;
    PyObject *held;
    if (!PyArg_ParseTuple(args, "sssO!", &family, &name, &request, &PyTuple_Type, &held))
        return NULL;
    sc_arena *arena = sc_arena_new();
    sc_tensor_memory memory = {0};
    PyObject *capsule = NULL, *failure = NULL;
    if (list_held(arena, held, &memory)) {
        sc_analysis *report = SC_NEW(arena, sc_analysis);
        yyjson_val *arguments;
        sc_error err;
        PyThreadState *thread = PyEval_SaveThread();
        sc_status status = sc_json_parse(arena, request, strlen(request), "the request", &arguments, &err);
        if (status == SC_OK)
            status = sc_equal(family, "memory")
                         ? sc_memory_analyse(arena, name, arguments, report, &err)
                         : sc_tensor_analyse(arena, name, arguments, &memory, NULL, report, &err);
        PyEval_RestoreThread(thread);
        capsule = status == SC_OK ? PyCapsule_New(report, report_type, free_report) : NULL;
        failure = status == SC_OK ? NULL : sc_exchange_failure(&err, report->missing);
    }
    if (capsule)
        return sc_exchange_success(capsule);
    sc_arena_free(arena);
    return failure;
}

/* These two keep the GIL, which guards the report's arena. */

SC_BINDING(render) {
    PyObject *capsule;
    const char *form;
    const sc_analysis *report;
    if (!PyArg_ParseTuple(args, "Os", &capsule, &form) || !(report = PyCapsule_GetPointer(capsule, report_type)))
        return NULL;
    const char *text = sc_equal(form, "json")   ? sc_json_write(report->result.json, false)
                       : sc_equal(form, "html") ? sc_document_html(report->result.document)
                                                : sc_document_text(report->result.document, 0, false);
    return PyUnicode_DecodeUTF8(text, strlen(text), "replace");
}

SC_BINDING(write_report) {
    PyObject *capsule;
    const char *folder;
    int overwrite;
    const sc_analysis *report;
    if (!PyArg_ParseTuple(args, "Osp", &capsule, &folder, &overwrite) ||
        !(report = PyCapsule_GetPointer(capsule, report_type)))
        return NULL;
    sc_strings written = {0};
    sc_error err;
    sc_status status = sc_analysis_write(report, folder, overwrite, &written, &err);
    if (status != SC_OK)
        return sc_exchange_failure(&err, status == SC_ERR_USAGE ? "exists" : NULL);
    sc_json answer = sc_json_new(report->result.json.arena);
    sc_json_add_strings(answer, "written", &written);
    return sc_exchange_success(PyUnicode_FromString(sc_json_write(answer, false)));
}

PyMethodDef sc_analyses_methods[] = {
    SC_METHOD(analyse, METH_VARARGS),
    SC_METHOD(render, METH_VARARGS),
    SC_METHOD(write_report, METH_VARARGS),
    {0},
};
