/* The outermost module call, and compiled graphs. A nested call is only passed on. */
#include "extension/hooks/batch.h"
#include "extension/hooks/hooks.h"

enum { CALLS_SHOWN_PER_FORWARD = 4 };

static PyObject *ddp_reference;
static bool showing_forwards, last_forward_synchronises;
static unsigned calls_shown;

void sc_hooks_show_forwards(bool on) {
    showing_forwards = on;
}

void sc_hooks_watch_ddp(PyObject *reference) {
    Py_XDECREF(ddp_reference);
    ddp_reference = Py_NewRef(reference);
}

bool sc_hooks_last_forward_synchronises(void) {
    return last_forward_synchronises;
}

static void show_input(const sc_intercepted *call, PyObject *module, bool wants_rows, bool shows) {
    PyObject *args = sc_intercepted_args(call, module != NULL), *kwargs = args ? sc_intercepted_kwargs(call) : NULL;
    if (kwargs && wants_rows)
        sc_recorder_input(sc_batch_input_rows(args, kwargs, !module));
    if (kwargs && shows) {
        calls_shown = 0;
        sc_glue_call_session("on_forward", PyTuple_Pack(3, module ? module : Py_None, args, kwargs));
    }
    Py_XDECREF(kwargs);
    Py_XDECREF(args);
}

/* `module` is NULL for a graph. */
static PyObject *time_forward(const sc_intercepted *call, PyObject *module) {
    sc_unseen unseen = sc_unseen_begin();
    bool gradients = sc_py_take_truth(PyObject_CallNoArgs(sc_glue.is_grad_enabled));
    bool training_mode = module ? sc_py_take_truth(sc_py_attribute(module, sc_names.training)) : gradients;
    if (ddp_reference && gradients) { /* DDP decides during forward whether backward will all-reduce */
        PyObject *ddp = PyObject_CallNoArgs(ddp_reference);
        last_forward_synchronises = sc_py_take_truth(sc_py_attribute(ddp, sc_names.require_backward_grad_sync));
        Py_XDECREF(ddp);
    }
    bool wants_rows;
    sc_span span = sc_recorder_begin_forward(module, training_mode, gradients, &wants_rows);
    if (wants_rows || (showing_forwards && span.timed))
        show_input(call, module, wants_rows, showing_forwards && span.timed);
    sc_unseen_end(&unseen);
    PyObject *result = sc_intercepted_pass(call);
    sc_recorder_end_forward(&span);
    return result;
}

static PyObject *call_module(const sc_intercepted *call) {
    if (sc_recorder_would_time(SC_SPAN_FORWARD))
        return time_forward(call, sc_intercepted_argument(call, 0));
    /* Autocast is often switched on just inside the outermost call. */
    if (showing_forwards && sc_recorder_phase() == SC_PHASE_FORWARD && sc_recorder_is_timing() &&
        calls_shown++ < CALLS_SHOWN_PER_FORWARD)
        sc_glue_call_session("on_inner_forward", PyTuple_New(0));
    return sc_intercepted_pass(call);
}

/* A graph that dynamo compiled is a forward pass, if it is not inside one. */
static PyObject *call_graph(const sc_intercepted *call) {
    sc_recorder_tally(SC_TALLY_COMPILED_CALLS, 1);
    return sc_recorder_would_time(SC_SPAN_FORWARD) ? time_forward(call, NULL) : sc_intercepted_pass(call);
}

const sc_role sc_forward_roles[] = {
    {"module", call_module, SC_SPAN_FORWARD},
    {"graph", call_graph, SC_SPAN_FORWARD},
    {0},
};
