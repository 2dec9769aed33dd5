/* The outermost module call, and compiled graphs. A nested call is not timed. */
#include "extension/hooks/batch.h"
#include "extension/hooks/hooks.h"

enum { CALLS_SHOWN_PER_FORWARD = 4 };

static PyObject *ddp_reference;
static bool showing_forwards, has_made_several_passes, last_forward_synchronises;
static unsigned calls_shown;

void sc_hooks_show_forwards(bool on) {
    showing_forwards = on;
}

void sc_hooks_watch_ddp(PyObject *reference) {
    Py_XDECREF(ddp_reference);
    ddp_reference = Py_XNewRef(reference);
    last_forward_synchronises = last_forward_synchronises && reference;
}

bool sc_hooks_last_forward_synchronises(void) {
    return last_forward_synchronises;
}

/* Autograd's nodes only tell several passes apart, so they are counted once a script has shown that it makes several.
 * The pass before the first second one is then taken to have made all earlier nodes. */
static int64_t count_nodes(void) {
    return showing_forwards || has_made_several_passes ? sc_py_take_int(PyObject_CallNoArgs(sc_glue.count_nodes)) : 0;
}

static void begin_pass(sc_pass *pass) {
    sc_passes *passes = sc_recorder_passes();
    bool is_first_second = pass->input.samples && passes->count && !has_made_several_passes;
    has_made_several_passes |= is_first_second;
    pass->first_node = count_nodes();
    if (is_first_second && !passes->items[passes->count - 1].end_node)
        sc_passes_end(passes, pass->first_node);
}

static void show_input(const sc_intercepted *call, PyObject *module, sc_pass *pass, bool shows) {
    PyObject *args = sc_intercepted_args(call, module != NULL), *kwargs = args ? sc_intercepted_kwargs(call) : NULL;
    if (kwargs && pass) {
        pass->input = sc_batch_measure_input(args, kwargs, !module, sc_recorder_passes()->count);
        begin_pass(pass);
    }
    if (kwargs && shows) {
        calls_shown = 0;
        sc_glue_call_session("on_forward", PyTuple_Pack(3, module ? module : Py_None, args, kwargs));
    }
    Py_XDECREF(kwargs);
    Py_XDECREF(args);
}

/* A recurrent or attention module knows which of its input's dimensions is the batch. Its own dictionary is asked,
 * since a missing attribute would run `__getattr__`. */
static void show_layout(const sc_intercepted *call) {
    PyObject *module = sc_intercepted_argument(call, 0), *input = sc_intercepted_argument(call, 1);
    input = input ? input : sc_intercepted_keyword(call, sc_names.query);
    if (!module || !input || !sc_py_is_tensor(input))
        return;
    PyObject *fields = PyObject_GenericGetDict(module, NULL);
    PyObject *batch_first = fields ? PyDict_GetItem(fields, sc_names.batch_first) : NULL;
    PyErr_Clear();
    if (batch_first && PyBool_Check(batch_first)) {
        sc_unseen unseen = sc_unseen_begin();
        int64_t lengths[2], values;
        if (sc_batch_shape(input, lengths, &values) == 3)
            sc_recorder_sequences(lengths[batch_first != Py_True], lengths[batch_first == Py_True]);
        sc_unseen_end(&unseen);
    }
    Py_XDECREF(fields);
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
    bool wants_input;
    sc_pass pass = {module};
    sc_span span = sc_recorder_begin_forward(module, training_mode, gradients, &wants_input);
    bool shows = showing_forwards && span.timed;
    if (wants_input || shows)
        show_input(call, module, wants_input ? &pass : NULL, shows);
    sc_unseen_end(&unseen);
    if (pass.input.samples)
        sc_passes_add(sc_recorder_passes(), &pass);
    if (shows && module)
        show_layout(call);
    PyObject *result = sc_intercepted_pass(call);
    if (pass.input.samples && result)
        sc_passes_end(sc_recorder_passes(), count_nodes());
    sc_recorder_end_forward(&span);
    return result;
}

static PyObject *call_module(const sc_intercepted *call) {
    if (sc_recorder_would_time(SC_SPAN_FORWARD))
        return time_forward(call, sc_intercepted_argument(call, 0));
    if (showing_forwards && sc_recorder_phase() == SC_PHASE_FORWARD && sc_recorder_is_timing()) {
        show_layout(call);
        if (calls_shown++ < CALLS_SHOWN_PER_FORWARD) /* autocast is often switched on just inside the outermost call */
            sc_glue_call_session("on_inner_forward", PyTuple_New(0));
    }
    PyObject *result = sc_intercepted_pass(call);
    sc_recorder_end_inner_call();
    return result;
}

PyObject *sc_hooks_time_graph(const sc_intercepted *call) {
    return sc_recorder_would_time(SC_SPAN_FORWARD) ? time_forward(call, NULL) : sc_intercepted_pass(call);
}

/* One that dynamo compiled. */
static PyObject *call_graph(const sc_intercepted *call) {
    sc_recorder_tally(SC_TALLY_COMPILED_CALLS, 1);
    return sc_hooks_time_graph(call);
}

const sc_role sc_forward_roles[] = {
    {"module", call_module, SC_SPAN_FORWARD},
    {"graph", call_graph, SC_SPAN_FORWARD},
    {0},
};
