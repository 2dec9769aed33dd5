/* Whose code a file is, for the Python glue. */
#include "extension/extension.h"

#include "base/text.h"
#include "extension/facts.h"
#include "run/origin.h"

static sc_arena *arena;
static sc_libraries libraries;

/* They are read from the JSON that the capture keeps, so that its reader comes to the same answers. */
SC_BINDING(use_libraries) {
    PyObject *described, *torch;
    if (!PyArg_ParseTuple(args, "O!O&", &PyDict_Type, &described, PyUnicode_FSConverter, &torch))
        return NULL;
    sc_arena_free(arena);
    sc_json fact = sc_facts_from("python", described);
    arena = fact.arena;
    libraries = sc_libraries_read(arena, sc_json_freeze(fact), NULL);
    libraries.torch = sc_copy(arena, PyBytes_AsString(torch));
    Py_DECREF(torch);
    Py_RETURN_NONE;
}

/* A name that cannot be encoded reads as empty. */
static const char *bytes_of(PyObject *string, PyObject **holder) {
    *holder = PyUnicode_EncodeFSDefault(string);
    PyErr_Clear();
    return *holder ? PyBytes_AsString(*holder) : "";
}

SC_BINDING(owner) {
    static const char *const names[] = {
        [SC_OWNER_UNKNOWN] = "unknown", [SC_OWNER_USER] = "user",           [SC_OWNER_LIBRARY] = "library",
        [SC_OWNER_STDLIB] = "stdlib",   [SC_OWNER_STEPSCOPE] = "stepscope", [SC_OWNER_COMPILER] = "compiler",
    };
    PyObject *file, *function;
    if (!PyArg_ParseTuple(args, "UU", &file, &function))
        return NULL;
    sc_origin origin = sc_origin_of(&libraries, bytes_of(file, &file), bytes_of(function, &function));
    Py_XDECREF(file);
    Py_XDECREF(function);
    return PyUnicode_FromString(names[origin.owner]);
}

PyMethodDef sc_origin_methods[] = {SC_METHOD(use_libraries, METH_VARARGS), SC_METHOD(owner, METH_VARARGS), {0}};
