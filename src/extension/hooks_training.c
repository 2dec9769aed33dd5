/* Backward passes with their losses, optimizers, and GradScaler. */
#include <string.h>

#include "base/clock.h"
#include "extension/hooks.h"

static PyObject *unscaled_loss; /* given to GradScaler.scale, for the backward pass that follows */
static uint64_t optimizer_calls;

void sc_hooks_record_loss(PyObject *loss, uint32_t flags) {
    sc_loss_record record = {.at_ns = sc_clock_ns(), .flags = flags};
    bool on_host = Py_TYPE(loss) == (PyTypeObject *)sc_glue.tensor_type &&
                   sc_py_take_truth(sc_py_attribute(loss, sc_names.is_cpu));
    PyObject *number = on_host ? sc_py_call_method(loss, sc_names.item) : Py_NewRef(loss);
    if (number && (PyFloat_Check(number) || PyLong_Check(number))) {
        record.value = PyFloat_AsDouble(number);
        PyErr_Clear();
        sc_output_write(SC_RECORD_LOSS, &record, sizeof record, NULL, 0);
    } else if (!on_host) {
        sc_glue_call_session("keep_loss", Py_BuildValue("(OLI)", loss, (long long)record.at_ns, flags));
    }
    Py_XDECREF(number);
}

/* `loss / accumulation_steps` is one micro-batch's part of a sum; an undivided loss is one of several to average. */
static bool was_divided(PyObject *loss) {
    PyObject *node = sc_py_attribute(loss, sc_names.grad_fn);
    PyObject *name = node ? PyType_GetName(Py_TYPE(node)) : NULL;
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    bool divided = text && (strncmp(text, "DivBackward", 11) == 0 || strncmp(text, "MulBackward", 11) == 0);
    PyErr_Clear();
    Py_XDECREF(name);
    Py_XDECREF(node);
    return divided;
}

static void record_root(PyObject *roots) {
    PyObject *root = roots && PyTuple_Check(roots) ? sc_argument(roots, 0) : NULL;
    PyObject *loss = unscaled_loss ? unscaled_loss : root;
    if (!loss || !sc_py_is_tensor(loss))
        return;
    uint32_t flags = sc_recorder_is_past_optimizer() ? SC_LOSS_SECONDARY : 0;
    sc_hooks_record_loss(loss, flags | (sc_recorder_backwards() > 1 && was_divided(loss) ? SC_LOSS_SCALED : 0));
}

static PyObject *run_backward(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    bool trains = !kwargs || PyDict_GetItem(kwargs, sc_names.accumulate_grad) != Py_False;
    sc_span span = sc_recorder_begin_backward(trains, sc_hooks_last_forward_synchronises());
    if (span.timed && trains)
        record_root(sc_argument(args, 0));
    if (trains)
        Py_CLEAR(unscaled_loss);
    PyObject *result = sc_wrapper_pass(wrapper, args, kwargs);
    sc_recorder_end_backward(&span, trains && result);
    return result;
}

static PyObject *scale_loss(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    PyObject *loss = sc_argument(args, 1);
    if (loss && sc_py_is_tensor(loss) && sc_recorder_is_timing()) {
        Py_XDECREF(unscaled_loss);
        unscaled_loss = Py_NewRef(loss);
    }
    return sc_wrapper_pass(wrapper, args, kwargs);
}

static const sc_role closure_role = {"closure", sc_wrapper_time, SC_SPAN_CLOSURE};

/* Lightning and L-BFGS run the whole forward and backward pass inside step(), through a closure. */
static PyObject *step_with_timed_closure(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    PyObject *named = kwargs ? PyDict_GetItem(kwargs, sc_names.closure) : NULL;
    PyObject *closure = named ? named : PyTuple_Size(args) == 2 ? sc_argument(args, 1) : NULL;
    if (!closure || !PyCallable_Check(closure))
        return sc_wrapper_pass(wrapper, args, kwargs);
    PyObject *timed = sc_wrapper_new(closure, &closure_role, NULL);
    PyObject *changed = !timed ? NULL : named ? PyDict_Copy(kwargs) : PyTuple_Pack(2, sc_argument(args, 0), timed);
    PyObject *result = NULL;
    if (changed && (!named || PyDict_SetItem(changed, sc_names.closure, timed) == 0))
        result = sc_wrapper_pass(wrapper, named ? args : changed, named ? changed : kwargs);
    Py_XDECREF(changed);
    Py_XDECREF(timed);
    return result;
}

static void end_optimizer(const sc_span *span, PyObject *optimizer, PyObject *result) {
    if (result)
        sc_recorder_end_optimizer(span, optimizer);
    else
        sc_recorder_end(span);
}

static PyObject *step_optimizer(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    PyObject *optimizer = sc_argument(args, 0);
    optimizer_calls++;
    sc_span span = sc_recorder_begin_optimizer(optimizer);
    PyObject *result =
        span.timed ? step_with_timed_closure(wrapper, args, kwargs) : sc_wrapper_pass(wrapper, args, kwargs);
    end_optimizer(&span, optimizer, result);
    return result;
}

/* A step that the scaler skips is still a step. */
static PyObject *step_scaler(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    PyObject *optimizer = sc_argument(args, 1);
    if (!optimizer && kwargs)
        optimizer = PyDict_GetItemString(kwargs, "optimizer");
    uint64_t calls_before = optimizer_calls;
    sc_span span = sc_recorder_begin_optimizer(optimizer);
    PyObject *result = sc_wrapper_pass(wrapper, args, kwargs);
    sc_recorder_tally(SC_TALLY_SKIPPED_STEPS, result && optimizer_calls == calls_before);
    end_optimizer(&span, optimizer, result);
    return result;
}

const sc_role sc_training_roles[] = {
    {"graph", sc_hooks_call_graph, SC_SPAN_FORWARD},
    {"backward", run_backward, SC_SPAN_BACKWARD},
    {"optimizer", step_optimizer, SC_SPAN_OPTIMIZER},
    {"optimizer_work", sc_wrapper_time, SC_SPAN_OPTIMIZER},
    {"scale", scale_loss, SC_SPAN_BACKWARD},
    {"scaler_step", step_scaler, SC_SPAN_OPTIMIZER},
    {0},
};
