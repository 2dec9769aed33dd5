#include "extension/extension.h"

#include "extension/signals.h"

struct sc_names sc_names;
struct sc_glue sc_glue;

/* Making a guard costs more than using it, so the last one is kept for the next. */
static sc_guard spare_guard;

static sc_guard enter_guard(void) {
    sc_guard guard = spare_guard;
    spare_guard = (sc_guard){0};
    if (!guard.enter) {
        PyObject *made = PyObject_CallNoArgs(sc_glue.disable_torch_function);
        guard = (sc_guard){sc_py_attribute(made, sc_names.__enter__), sc_py_attribute(made, sc_names.__exit__)};
        Py_XDECREF(made);
    }
    if (guard.enter && guard.exit) {
        Py_XDECREF(PyObject_CallNoArgs(guard.enter));
        return guard;
    }
    Py_XDECREF(guard.enter);
    Py_XDECREF(guard.exit);
    return (sc_guard){0};
}

static void exit_guard(sc_guard guard) {
    Py_XDECREF(PyObject_CallNoArgs(guard.exit));
    Py_XDECREF(spare_guard.enter);
    Py_XDECREF(spare_guard.exit);
    spare_guard = guard;
}

sc_unseen sc_unseen_begin(void) {
    sc_unseen unseen = {sc_py_put_aside()};
    sc_signals_hold();
    if (sc_glue.set_eval_frame && sc_glue.has_used_dynamo)
        unseen.evaluator = PyObject_CallFunctionObjArgs(sc_glue.set_eval_frame, Py_None, NULL);
    if (sc_glue.disable_torch_function && !PyErr_Occurred())
        unseen.guard = enter_guard();
    PyErr_Clear();
    return unseen;
}

void sc_unseen_end(const sc_unseen *unseen) {
    PyErr_Clear();
    if (unseen->guard.exit)
        exit_guard(unseen->guard);
    if (unseen->evaluator && unseen->evaluator != Py_None)
        Py_XDECREF(PyObject_CallFunctionObjArgs(sc_glue.set_eval_frame, unseen->evaluator, NULL));
    Py_XDECREF(unseen->evaluator);
    sc_signals_release();
    sc_py_put_back(unseen->raised);
}

static void switch_off(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) { /* another thread has thrown it into this one, for the script */
        PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), PyErr_Occurred());
        PyErr_Clear();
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
    sc_unseen unseen = sc_unseen_begin();
    PyObject *result = PyObject_Call(function, args, kwargs);
    if (!result)
        switch_off();
    Py_DECREF(args);
    sc_unseen_end(&unseen);
    return result;
}

void sc_glue_call(PyObject *function, PyObject *args, PyObject *kwargs) {
    Py_XDECREF(sc_glue_ask(function, args, kwargs));
}

PyObject *sc_glue_ask_method(PyObject *object, const char *method, PyObject *args) {
    sc_py_raised raised = sc_py_put_aside();
    PyObject *function = object ? PyObject_GetAttrString(object, method) : NULL;
    PyObject *answer = sc_glue_ask(function, args, NULL);
    Py_XDECREF(function);
    sc_py_put_back(raised);
    return answer;
}

void sc_glue_call_session(const char *method, PyObject *args) {
    Py_XDECREF(sc_glue_ask_method(sc_glue.session, method, args));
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

bool sc_py_has_own_operators(PyObject *type) {
    PyObject *own = sc_py_attribute(type, sc_names.__torch_dispatch__);
    PyObject *none = sc_py_attribute(sc_glue.tensor_type, sc_names.__torch_dispatch__);
    bool has = own && own != none;
    Py_XDECREF(own);
    Py_XDECREF(none);
    return has;
}
