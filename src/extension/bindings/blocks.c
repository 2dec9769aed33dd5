/* stepscope._native.blocks: the run directory and the report of `with stepscope.profile()`. */
#include "extension/extension.h"

#include <string.h>

#include "base/text.h"
#include "evidence/load.h"
#include "launch/record/hosted.h"
#include "report/files.h"
#include "report/record.h"

static const char block_type[] = "stepscope.block";

static PyObject *fail(sc_arena *arena, const sc_error *err) {
    sc_arena_free(arena);
    return PyErr_Format(PyExc_OSError, "%s", err->message);
}

SC_BINDING(begin) {
    const char *out, *label;
    int sample_stacks;
    if (!PyArg_ParseTuple(args, "yzp", &out, &label, &sample_stacks))
        return NULL;
    sc_arena *arena = sc_arena_new();
    sc_launch *launch;
    sc_error err;
    if (sc_hosted_begin(arena, out, label, sample_stacks, &launch, &err) != SC_OK)
        return fail(arena, &err);
    return Py_BuildValue("(Ny)", PyCapsule_New(launch, block_type, NULL), sc_launch_control_path(launch));
}

static PyObject *text_of(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static sc_status report(sc_launch *launch, sc_result *result, sc_error *err) {
    sc_evidence *evidence;
    sc_status status = sc_hosted_end(launch, err);
    if (status != SC_OK || (status = sc_evidence_load(launch->arena, launch->spec.folder, &evidence, err)) != SC_OK)
        return status;
    *result = sc_report_record(sc_diagnose(evidence));
    sc_error why; /* the answer is not lost to a full disk */
    if (sc_report_write_files(*result, launch->spec.folder, &why) != SC_OK)
        sc_result_text(*result, "report_error", "not saved", sc_copy(launch->arena, why.message));
    return SC_OK;
}

SC_BINDING(end) {
    sc_launch *launch = PyCapsule_GetPointer(args, block_type);
    if (!launch || PyCapsule_SetName(args, "stepscope.ended_block") != 0)
        return NULL;
    sc_result result;
    sc_error err;
    PyThreadState *thread = PyEval_SaveThread();
    sc_status status = report(launch, &result, &err);
    PyEval_RestoreThread(thread);
    if (status != SC_OK)
        return fail(launch->arena, &err);
    PyObject *forms = Py_BuildValue("(NNN)", text_of(sc_json_write(result.json, false)),
                                    text_of(sc_document_text(result.document, 0, false)),
                                    text_of(sc_document_html_framed(result.document)));
    sc_arena_free(launch->arena);
    return forms;
}

PyMethodDef sc_blocks_methods[] = {SC_METHOD(begin, METH_VARARGS), SC_METHOD(end, METH_O), {0}};
