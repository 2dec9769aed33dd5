/* Calls that are only timed, calls that are only reported to the glue, and the garbage collector. */
#include "extension/hooks.h"

/* The callback gets the result, and then the call's own arguments. */
static PyObject *observe(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    PyObject *result = sc_wrapper_pass(wrapper, args, kwargs);
    if (result)
        sc_glue_call(wrapper->callback, Py_BuildValue("(OOO)", result, args, kwargs ? kwargs : Py_None), NULL);
    return result;
}

/* The callback is told when dynamo starts on a frame, and when it is done. */
static PyObject *compile_frame(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    sc_span span = sc_recorder_begin(SC_SPAN_COMPILE);
    sc_glue_call(wrapper->callback, Py_BuildValue("(OO)", Py_True, args), NULL);
    PyObject *result = sc_wrapper_pass(wrapper, args, kwargs);
    sc_glue_call(wrapper->callback, Py_BuildValue("(OO)", Py_False, args), NULL);
    sc_recorder_end(&span);
    return result;
}

static PyObject *write_text(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    PyObject *text = sc_argument(args, 0);
    if (text && PyUnicode_Check(text) && PyUnicode_FindChar(text, '\n', 0, PY_SSIZE_T_MAX, 1) >= 0 &&
        sc_recorder_would_time(SC_SPAN_LOG))
        sc_recorder_tally(SC_TALLY_LOG_LINES, 1);
    return sc_wrapper_time(wrapper, args, kwargs);
}

static PyObject *write_entry(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    sc_recorder_tally(SC_TALLY_LOG_LINES, sc_recorder_would_time(SC_SPAN_LOG));
    return sc_wrapper_time(wrapper, args, kwargs);
}

void sc_hooks_on_collection(bool starting) {
    static sc_span span; /* collections never nest */
    if (starting) {
        span = sc_recorder_begin(SC_SPAN_GC);
    } else {
        sc_recorder_end(&span);
        span.timed = false;
    }
}

const sc_role sc_general_roles[] = {
    {"observe", observe, SC_SPAN_COUNT},
    {"compile", compile_frame, SC_SPAN_COMPILE},
    {"write", write_text, SC_SPAN_LOG},
    {"log_entry", write_entry, SC_SPAN_LOG},
    {"log", sc_wrapper_time, SC_SPAN_LOG},
    {"save", sc_wrapper_time, SC_SPAN_SAVE},
    {"evaluation", sc_wrapper_time, SC_SPAN_EVALUATION},
    {"collective", sc_wrapper_time, SC_SPAN_COLLECTIVE},
    {"forced_gc", sc_wrapper_time, SC_SPAN_FORCED_GC},
    {"empty_cache", sc_wrapper_time, SC_SPAN_EMPTY_CACHE},
    {0},
};
