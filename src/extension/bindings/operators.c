/* stepscope._native.operators: hands profile_model's recording to the rules. */
#include "extension/extension.h"

#include "base/text.h"
#include "report/operators.h"

SC_BINDING(diagnose) {
    const char *text, *folder;
    Py_ssize_t length, folder_length;
    if (!PyArg_ParseTuple(args, "y#y#", &text, &length, &folder, &folder_length))
        return NULL;
    sc_arena *arena = sc_arena_new();
    sc_error err;
    yyjson_val *recording;
    PyObject *answer = NULL;
    if (sc_json_parse(arena, text, (size_t)length, "the recording", &recording, &err) == SC_OK) {
        sc_model_diagnosis diagnosis = sc_operators_diagnose(arena, recording);
        sc_result result = sc_report_operators(&diagnosis, folder);
        const char *summary = sc_document_text(result.document, 0, false);
        answer = Py_BuildValue("ss", sc_json_write(result.json, false), sc_utf8_repair(arena, summary));
    } else {
        PyErr_SetString(PyExc_ValueError, err.message);
    }
    sc_arena_free(arena);
    return answer;
}

PyMethodDef sc_operators_methods[] = {SC_METHOD(diagnose, METH_VARARGS), {0}};
