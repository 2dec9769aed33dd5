/* Calls that are only timed, calls that are only reported to the glue, and the garbage collector. */
#include "extension/hooks/hooks.h"

/* The callback gets the result, and then the call's own arguments. */
static PyObject *observe(const sc_intercepted *call) {
    PyObject *result = sc_intercepted_pass(call);
    if (result && sc_output_control)
        sc_glue_call(call->callback,
                     Py_BuildValue("(ONN)", result, sc_intercepted_args(call, 0), sc_intercepted_kwargs(call)), NULL);
    return result;
}

/* The same, with the callback in a list, for as long as the glue leaves it there. */
static PyObject *observe_while(const sc_intercepted *call) {
    if (!PyList_Size(call->callback))
        return sc_intercepted_pass(call);
    sc_intercepted observed = *call;
    observed.callback = Py_NewRef(PyList_GetItem(call->callback, 0));
    PyObject *result = observe(&observed);
    Py_DECREF(observed.callback);
    return result;
}

/* A new tuple of the call's arguments and its keywords, or NULL. */
static PyObject *arguments_of(const sc_intercepted *call) {
    sc_py_raised raised = sc_py_put_aside();
    PyObject *both = Py_BuildValue("(NN)", sc_intercepted_args(call, 0), sc_intercepted_kwargs(call));
    sc_py_put_back(raised);
    return both;
}

/* The callback is a pair. The first gets the call's arguments beforehand. Unless it answers None, the second gets that
 * answer afterwards, with the arguments again if the call has raised, and otherwise None. */
static PyObject *surround(const sc_intercepted *call) {
    PyObject *answer = sc_glue_ask(PyTuple_GetItem(call->callback, 0), arguments_of(call), NULL);
    PyObject *result = sc_intercepted_pass(call);
    if (answer && answer != Py_None) {
        sc_py_raised raised = sc_py_put_aside();
        sc_glue_call(PyTuple_GetItem(call->callback, 1),
                     Py_BuildValue("(ON)", answer, result ? Py_NewRef(Py_None) : arguments_of(call)), NULL);
        sc_py_put_back(raised);
    }
    Py_XDECREF(answer);
    return result;
}

/* The callback is told when dynamo starts on a frame, and when it is done. */
static PyObject *compile_frame(const sc_intercepted *call) {
    PyObject *code = sc_intercepted_argument(call, 0);
    sc_span span = sc_recorder_begin(SC_SPAN_COMPILE);
    sc_glue_call(call->callback, PyTuple_Pack(2, Py_True, Py_None), NULL);
    PyObject *result = sc_intercepted_pass(call);
    sc_glue_call(call->callback, PyTuple_Pack(2, Py_False, code ? code : Py_None), NULL);
    sc_recorder_end(&span);
    return result;
}

static PyObject *switch_evaluator(const sc_intercepted *call) {
    PyObject *result = sc_intercepted_pass(call);
    /* Every optimizer's step switches it off and back, which is from None to None unless something is compiled. */
    sc_glue.has_used_dynamo |= result != Py_None || sc_intercepted_argument(call, 0) != Py_None;
    if (sc_glue.has_used_dynamo)
        sc_entry_follow_evaluator();
    return result;
}

/* Python's `tempfile` makes a file or folder. */
static PyObject *make_temporary(const sc_intercepted *call) {
    if (sc_output_overlay)
        sc_output_overlay->expect_temporary(true);
    PyObject *result = sc_intercepted_pass(call);
    if (sc_output_overlay)
        sc_output_overlay->expect_temporary(false);
    return result;
}

/* The hook is on a method of every text file. The callback is a tuple of the ids of the standard streams. */
static bool is_timed_stream(const sc_intercepted *call) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(call->callback); i++)
        if (PyLong_AsVoidPtr(PyTuple_GetItem(call->callback, i)) == sc_intercepted_argument(call, 0))
            return sc_recorder_would_time(SC_SPAN_LOG);
    return false;
}

static PyObject *write_text(const sc_intercepted *call) {
    if (!is_timed_stream(call))
        return sc_intercepted_pass(call);
    PyObject *text = sc_intercepted_argument(call, 1);
    if (text && PyUnicode_Check(text) && PyUnicode_FindChar(text, '\n', 0, PY_SSIZE_T_MAX, 1) >= 0)
        sc_recorder_tally(SC_TALLY_LOG_LINES, 1);
    return sc_intercepted_time(call);
}

static PyObject *flush_text(const sc_intercepted *call) {
    return is_timed_stream(call) ? sc_intercepted_time(call) : sc_intercepted_pass(call);
}

static PyObject *write_entry(const sc_intercepted *call) {
    sc_recorder_tally(SC_TALLY_LOG_LINES, sc_recorder_would_time(SC_SPAN_LOG));
    return sc_intercepted_time(call);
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
    {"observe_while", observe_while, SC_SPAN_COUNT},
    {"surround", surround, SC_SPAN_COUNT},
    {"compile", compile_frame, SC_SPAN_COMPILE},
    {"evaluator", switch_evaluator, SC_SPAN_COUNT},
    {"temporary", make_temporary, SC_SPAN_COUNT},
    {"write", write_text, SC_SPAN_LOG},
    {"flush", flush_text, SC_SPAN_LOG},
    {"log_entry", write_entry, SC_SPAN_LOG},
    {"log", sc_intercepted_time, SC_SPAN_LOG},
    {"save", sc_intercepted_time, SC_SPAN_SAVE},
    {"evaluation", sc_intercepted_time, SC_SPAN_EVALUATION},
    {"collective", sc_intercepted_time, SC_SPAN_COLLECTIVE},
    {"forced_gc", sc_intercepted_time, SC_SPAN_FORCED_GC},
    {"empty_cache", sc_intercepted_time, SC_SPAN_EMPTY_CACHE},
    {0},
};
