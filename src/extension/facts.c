#include "extension/facts.h"

#include "base/json.h"
#include "base/text.h"

enum { MAX_DEPTH = 8, MAX_STRING_CHARACTERS = 4096 };

static const char *text_of(sc_arena *arena, PyObject *value) {
    PyObject *string = PyObject_Str(value);
    PyObject *bytes = string ? PyUnicode_AsEncodedString(string, "utf-8", "replace") : NULL;
    const char *text = bytes ? sc_shorten(arena, sc_copy(arena, PyBytes_AsString(bytes)), MAX_STRING_CHARACTERS) : "";
    Py_XDECREF(bytes);
    Py_XDECREF(string);
    PyErr_Clear();
    return text;
}

static void add_value(sc_json to, const char *key, PyObject *value, int depth);

static void add_members(sc_json to, PyObject *dict, int depth) {
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);)
        add_value(to, text_of(to.arena, key), value, depth + 1);
}

static void add_value(sc_json to, const char *key, PyObject *value, int depth) {
    if (value == Py_None || depth > MAX_DEPTH) {
        sc_json_add_null(to, key);
    } else if (PyBool_Check(value)) {
        sc_json_add_bool(to, key, value == Py_True);
    } else if (PyLong_Check(value)) {
        sc_json_add_int(to, key, sc_py_take_int(Py_NewRef(value)));
    } else if (PyFloat_Check(value)) {
        sc_json_add_number(to, key, PyFloat_AsDouble(value));
    } else if (PyDict_Check(value)) {
        add_members(sc_json_add_object(to, key), value, depth);
    } else if (PyList_Check(value) || PyTuple_Check(value)) {
        sc_json array = sc_json_add_array(to, key);
        for (Py_ssize_t i = 0; i < PySequence_Size(value); i++)
            add_value(array, NULL, PyList_Check(value) ? PyList_GetItem(value, i) : PyTuple_GetItem(value, i),
                      depth + 1);
    } else {
        sc_json_add_string(to, key, text_of(to.arena, value));
    }
}

sc_json sc_facts_from(const char *topic, PyObject *data) {
    sc_json fact = sc_output_new_fact(topic);
    add_members(fact, data, 0);
    return fact;
}
