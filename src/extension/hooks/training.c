/* Backward passes with their losses, optimizers, and GradScaler. */
#include <string.h>

#include "base/clock.h"
#include "extension/hooks/hooks.h"
#include "extension/hooks/scalar.h"

enum { NODES_FOR_LOSS = 64, NODES_PER_PASS = 32 };

static PyObject *unscaled_loss; /* given to GradScaler.scale, for the backward pass that follows */
static uint64_t optimizer_calls;

/* Whether `loss.item()` neither waits for a device nor runs anyone's Python code. */
static bool is_plain_host_tensor(PyObject *loss) {
    return Py_TYPE(loss) == (PyTypeObject *)sc_glue.tensor_type &&
           sc_py_take_truth(sc_py_attribute(loss, sc_names.is_cpu)) &&
           sc_py_take_int(PyObject_CallNoArgs(sc_glue.count_dispatch_modes)) == 0;
}

static void record_loss(PyObject *loss, uint32_t flags) {
    sc_loss_record record = {.at_ns = sc_clock_ns(), .flags = flags};
    if (sc_scalar_read(loss, &record.value)) {
        sc_output_write(SC_RECORD_LOSS, &record, sizeof record, NULL, 0);
        return;
    }
    bool on_host = is_plain_host_tensor(loss);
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

void sc_hooks_record_loss(PyObject *loss, uint32_t flags) {
    sc_unseen unseen = sc_unseen_begin();
    record_loss(loss, flags);
    sc_unseen_end(&unseen);
}

void sc_hooks_abandon_loss(void) {
    unscaled_loss = NULL;
    sc_hooks_abandon_graphs();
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
    PyObject *root = roots && PyTuple_Check(roots) && PyTuple_Size(roots) ? PyTuple_GetItem(roots, 0) : NULL;
    PyObject *loss = unscaled_loss ? unscaled_loss : root;
    if (!loss || !sc_py_is_tensor(loss) || sc_glue.is_tracing)
        return;
    uint32_t flags = sc_recorder_is_past_optimizer() ? SC_LOSS_SECONDARY : 0;
    sc_unseen unseen = sc_unseen_begin();
    if (sc_recorder_is_capturing_here())
        sc_hooks_capture_loss(loss, was_divided(loss));
    else
        record_loss(loss, flags | (sc_recorder_backwards() > 1 && was_divided(loss) ? SC_LOSS_SCALED : 0));
    sc_unseen_end(&unseen);
}

/* Adds the nodes that `node` leads to, and that have not been seen, to the queue. */
static void queue_next(PyObject *node, PyObject *queue, PyObject *seen) {
    PyObject *edges = sc_py_attribute(node, sc_names.next_functions);
    for (Py_ssize_t i = 0; edges && PyTuple_Check(edges) && i < PyTuple_Size(edges); i++) {
        PyObject *next = PyTuple_GetItem(PyTuple_GetItem(edges, i), 0);
        if (next && next != Py_None && PySet_Contains(seen, next) == 0 && PySet_Add(seen, next) == 0)
            PyList_Append(queue, next);
        PyErr_Clear();
    }
    Py_XDECREF(edges);
}

/* Of several forward passes, some may have only chosen an action. The graph shows which lead to the loss. It is walked
 * breadth first, and only so far, since a pass's last nodes lie near the loss however deep the model is. */
static void find_used_passes(PyObject *roots) {
    sc_passes *passes = sc_recorder_passes();
    if (passes->count < 2 || !roots || !PyTuple_Check(roots))
        return;
    sc_unseen unseen = sc_unseen_begin();
    PyObject *queue = PyList_New(0), *seen = PySet_New(NULL);
    for (Py_ssize_t i = 0; queue && seen && i < PyTuple_Size(roots); i++) {
        PyObject *node = sc_py_attribute(PyTuple_GetItem(roots, i), sc_names.grad_fn);
        if (node)
            PyList_Append(queue, node);
        Py_XDECREF(node);
    }
    Py_ssize_t most = NODES_FOR_LOSS + NODES_PER_PASS * (Py_ssize_t)passes->count;
    for (Py_ssize_t i = 0; queue && i < PyList_Size(queue) && i < most; i++) {
        PyObject *node = PyList_GetItem(queue, i);
        if (!sc_passes_reach(passes, sc_py_take_int(sc_py_call_method(node, sc_names._sequence_nr))))
            break;
        queue_next(node, queue, seen);
    }
    Py_XDECREF(seen);
    Py_XDECREF(queue);
    sc_unseen_end(&unseen);
}

/* A method of autograd's engine. */
static PyObject *run_backward(const sc_intercepted *call) {
    bool trains = sc_intercepted_keyword(call, sc_names.accumulate_grad) != Py_False;
    if (trains && sc_recorder_would_time(SC_SPAN_BACKWARD))
        find_used_passes(sc_intercepted_argument(call, 1));
    sc_span span = sc_recorder_begin_backward(trains, sc_hooks_last_forward_synchronises());
    if (span.timed && trains) {
        record_root(sc_intercepted_argument(call, 1));
        sc_hooks_rollout_is_used();
    }
    if (trains)
        Py_CLEAR(unscaled_loss);
    PyObject *result = sc_intercepted_pass(call);
    sc_recorder_end_backward(&span, trains && result);
    return result;
}

static PyObject *scale_loss(const sc_intercepted *call) {
    PyObject *loss = sc_intercepted_argument(call, 1);
    if (loss && sc_py_is_tensor(loss) && sc_recorder_is_timing()) {
        Py_XDECREF(unscaled_loss);
        unscaled_loss = Py_NewRef(loss);
    }
    return sc_intercepted_pass(call);
}

static const sc_role closure_role = {"closure", sc_intercepted_time, SC_SPAN_CLOSURE};

/* Lightning and L-BFGS run the whole forward and backward pass inside step(), through a closure. */
static PyObject *step_with_timed_closure(const sc_intercepted *call) {
    PyObject *closure = sc_intercepted_keyword(call, sc_names.closure);
    closure = closure ? closure : sc_intercepted_argument(call, 1);
    return closure && PyCallable_Check(closure) ? sc_intercept_during(call, closure, &closure_role)
                                                : sc_intercepted_pass(call);
}

/* A device's backward hooks run on autograd's thread. A thread that trains on its own is in no task of autograd's. */
static sc_span begin_optimizer(PyObject *optimizer) {
    bool is_hooked = sc_recorder_is_in_backward() &&
                     (sc_recorder_is_timing() || sc_py_take_int(PyObject_CallNoArgs(sc_glue.autograd_task)) >= 0);
    return is_hooked ? sc_recorder_begin_hooked_optimizer() : sc_recorder_begin_optimizer(optimizer);
}

static void end_optimizer(const sc_span *span, PyObject *optimizer, PyObject *result) {
    if (result)
        sc_recorder_end_optimizer(span, optimizer);
    else
        sc_recorder_end(span);
}

static PyObject *step_optimizer(const sc_intercepted *call) {
    PyObject *optimizer = sc_intercepted_argument(call, 0);
    optimizer_calls++;
    sc_recorder_set_in_scaler(false);
    sc_span span = begin_optimizer(optimizer);
    PyObject *result = span.timed ? step_with_timed_closure(call) : sc_intercepted_pass(call);
    end_optimizer(&span, optimizer, result);
    return result;
}

/* A step that the scaler skips is still a step. */
static PyObject *step_scaler(const sc_intercepted *call) {
    PyObject *optimizer = sc_intercepted_argument(call, 1);
    optimizer = optimizer ? optimizer : sc_intercepted_keyword(call, sc_names.optimizer);
    uint64_t calls_before = optimizer_calls;
    sc_span span = begin_optimizer(optimizer);
    sc_recorder_set_in_scaler(span.timed);
    PyObject *result = sc_intercepted_pass(call);
    sc_recorder_set_in_scaler(false);
    sc_recorder_tally(SC_TALLY_SKIPPED_STEPS, result && optimizer_calls == calls_before);
    end_optimizer(&span, optimizer, result);
    return result;
}

const sc_role sc_training_roles[] = {
    {"backward", run_backward, SC_SPAN_BACKWARD},
    {"optimizer", step_optimizer, SC_SPAN_OPTIMIZER},
    {"optimizer_work", sc_intercepted_time, SC_SPAN_OPTIMIZER},
    {"scale", scale_loss, SC_SPAN_BACKWARD},
    {"scaler_step", step_scaler, SC_SPAN_OPTIMIZER},
    {0},
};
