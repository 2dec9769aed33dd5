/* The outermost module call.
 *
 * Module.__call__ runs `self._compiled_call_impl` if that is not None. We make it a descriptor that says None nearly
 * always: to nested calls, which then cost almost nothing, and to any library or compiler that reads it to learn
 * whether a module is compiled. Only when Module.__call__ itself asks, outside any forward pass, does it hand out a
 * timed call. */
#include "extension/batch.h"
#include "extension/hooks.h"

enum { CALLS_SHOWN_PER_FORWARD = 4 };

static PyObject *ddp_reference;
static bool showing_forwards, last_forward_synchronises;
static unsigned calls_shown;

/* __call__ reads the attribute twice, to test it and to call it. The second answer must not be None. */
static _Thread_local const PyObject *promised_to;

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

static sc_span begin_forward(PyObject *module, PyObject *args, PyObject *kwargs) {
    bool gradients = sc_py_take_truth(PyObject_CallNoArgs(sc_glue.is_grad_enabled));
    bool training_mode = module ? sc_py_take_truth(sc_py_attribute(module, sc_names.training)) : gradients;
    if (ddp_reference && gradients) { /* DDP decides during forward whether backward will all-reduce */
        PyObject *ddp = PyObject_CallNoArgs(ddp_reference);
        last_forward_synchronises = sc_py_take_truth(sc_py_attribute(ddp, sc_names.require_backward_grad_sync));
        Py_XDECREF(ddp);
    }
    bool wants_rows;
    sc_span span = sc_recorder_begin_forward(module, training_mode, gradients, &wants_rows);
    if (wants_rows)
        sc_recorder_input(sc_batch_input_rows(args, kwargs, !module));
    if (showing_forwards && span.timed) {
        calls_shown = 0;
        sc_glue_call_session("on_forward",
                             Py_BuildValue("(OOO)", module ? module : Py_None, args, kwargs ? kwargs : Py_None));
    }
    return span;
}

static PyObject *call_module(PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *call = PyObject_GetAttr(self, sc_names._call_impl);
    if (!call)
        return NULL;
    sc_span span = begin_forward(self, args, kwargs);
    PyObject *result = PyObject_Call(call, args, kwargs);
    sc_recorder_end_forward(&span);
    Py_DECREF(call);
    return result;
}

static bool asked_by_module_call(void) {
    static PyObject *known_code;
    PyFrameObject *frame = PyEval_GetFrame();
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    if (code && !known_code) {
        PyObject *name = sc_py_attribute(code, sc_names.co_qualname);
        if (name && PyUnicode_CompareWithASCIIString(name, "Module._wrapped_call_impl") == 0)
            known_code = Py_NewRef(code);
        Py_XDECREF(name);
    }
    Py_XDECREF(code);
    return code && code == known_code;
}

static PyObject *describe(PyObject *self, PyObject *module, PyObject *owner) {
    static PyMethodDef definition = {"forward", (PyCFunction)(void (*)(void))call_module, METH_VARARGS | METH_KEYWORDS};
    (void)self;
    (void)owner;
    bool promised = module && promised_to == module;
    if (promised || (module && sc_recorder_would_time(SC_SPAN_FORWARD) && asked_by_module_call())) {
        promised_to = promised ? NULL : module;
        return PyCFunction_NewEx(&definition, module, NULL);
    }
    /* Autocast is often switched on just inside the outermost call. */
    if (showing_forwards && module && sc_recorder_phase() == SC_PHASE_FORWARD && sc_recorder_is_timing() &&
        calls_shown++ < CALLS_SHOWN_PER_FORWARD)
        sc_glue_call_session("on_inner_forward", PyTuple_New(0));
    Py_RETURN_NONE;
}

PyObject *sc_hooks_forward_descriptor(void) {
    static PyType_Slot slots[] = {{Py_tp_descr_get, describe}, {0}};
    static PyType_Spec spec = {"stepscope._native.ForwardHook", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
    PyObject *type = PyType_FromSpec(&spec), *descriptor = type ? PyObject_CallNoArgs(type) : NULL;
    Py_XDECREF(type);
    return descriptor;
}

PyObject *sc_hooks_call_graph(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    sc_recorder_tally(SC_TALLY_COMPILED_CALLS, 1);
    if (!sc_recorder_would_time(SC_SPAN_FORWARD))
        return sc_wrapper_pass(wrapper, args, kwargs);
    sc_span span = begin_forward(NULL, args, kwargs);
    PyObject *result = sc_wrapper_pass(wrapper, args, kwargs);
    sc_recorder_end_forward(&span);
    return result;
}
