#include "extension/extension.h"

struct sc_names sc_names;
struct sc_glue sc_glue;

static void switch_off(void) {
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        PyErr_SetInterrupt(); /* it was meant for the script */
        return;
    }
    sc_py_raised raised = sc_py_put_aside();
    PyErr_NormalizeException(&raised.type, &raised.value, &raised.traceback);
    PyObject *text = raised.value ? PyObject_Repr(raised.value) : NULL;
    const char *why = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    sc_output_fault(why ? why : "an error in its hooks");
    Py_XDECREF(text);
    sc_py_put_back(raised);
    PyErr_Clear();
}

PyObject *sc_glue_ask(PyObject *function, PyObject *args, PyObject *kwargs) {
    if (!args || !function || !sc_output_control) {
        Py_XDECREF(args);
        return NULL;
    }
    sc_py_raised raised = sc_py_put_aside();
    PyObject *switcher = sc_glue.set_eval_frame;
    PyObject *evaluator = switcher ? PyObject_CallFunctionObjArgs(switcher, Py_None, NULL) : NULL;
    PyErr_Clear();
    PyObject *result = PyObject_Call(function, args, kwargs);
    if (!result)
        switch_off();
    Py_DECREF(args);
    if (evaluator) {
        Py_XDECREF(PyObject_CallFunctionObjArgs(switcher, evaluator, NULL));
        Py_DECREF(evaluator);
    }
    sc_py_put_back(raised);
    return result;
}

void sc_glue_call(PyObject *function, PyObject *args, PyObject *kwargs) {
    Py_XDECREF(sc_glue_ask(function, args, kwargs));
}

void sc_glue_call_session(const char *method, PyObject *args) {
    sc_py_raised raised = sc_py_put_aside();
    PyObject *function = PyObject_GetAttrString(sc_glue.session, method);
    sc_glue_call(function, args, NULL);
    Py_XDECREF(function);
    sc_py_put_back(raised);
}

static PyObject *or_clear(PyObject *result) {
    if (!result)
        PyErr_Clear();
    return result;
}

PyObject *sc_py_attribute(PyObject *object, PyObject *name) {
    return object ? or_clear(PyObject_GetAttr(object, name)) : NULL;
}

PyObject *sc_py_call_method(PyObject *object, PyObject *name) {
    return or_clear(PyObject_CallMethodObjArgs(object, name, NULL));
}

bool sc_py_take_truth(PyObject *owned) {
    bool is_true = or_clear(owned) == Py_True;
    Py_XDECREF(owned);
    return is_true;
}

int64_t sc_py_take_int(PyObject *owned) {
    int64_t value = or_clear(owned) && PyLong_Check(owned) ? PyLong_AsLongLong(owned) : -1;
    if (value == -1)
        PyErr_Clear();
    Py_XDECREF(owned);
    return value;
}

bool sc_py_is_tensor(PyObject *object) {
    return sc_glue.tensor_type && PyObject_TypeCheck(object, (PyTypeObject *)sc_glue.tensor_type);
}
