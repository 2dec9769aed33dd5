/* `tensors diverge` in the training process: shows the glue each call that has tensors to observe, and writes what it
 * hands back. The glue runs where dynamo cannot see it, and dynamo never traces any of this, so graphs stay as they
 * were. */
#include "extension/hooks/intercept.h"
#include "extension/stacks.h"
#include "recorder/divergence_writer.h"
#include "recorder/output.h"

static PyObject *observer; /* the glue's object */
static bool wants_only_first_step, has_seen_enough;

/* Modules also run in datasets, again in a checkpointed backward pass, and on fake tensors while compiling. */
static bool is_observing(void) {
    sc_phase phase = sc_recorder_phase();
    return !has_seen_enough && sc_recorder_is_timing() && phase != SC_PHASE_BACKWARD && phase != SC_PHASE_COMPILE &&
           phase != SC_PHASE_DATA;
}

/* The callback is a pair. `before(args, kwargs)` gives a token. Unless that is None, `after(token, result, succeeded)`
 * follows. */
static PyObject *call_between(const sc_intercepted *call) {
    if (!is_observing())
        return sc_intercepted_pass(call);
    PyObject *token =
        sc_glue_ask(PyTuple_GetItem(call->callback, 0),
                    Py_BuildValue("(NN)", sc_intercepted_args(call, 0), sc_intercepted_kwargs(call)), NULL);
    PyObject *result = sc_intercepted_pass(call);
    if (token && token != Py_None) {
        sc_py_raised raised = sc_py_put_aside();
        sc_glue_call(PyTuple_GetItem(call->callback, 1),
                     Py_BuildValue("(OOO)", token, result ? result : Py_None, result ? Py_True : Py_False), NULL);
        sc_py_put_back(raised);
    }
    Py_XDECREF(token);
    return result;
}

const sc_role sc_divergence_roles[] = {{"between", call_between, SC_SPAN_COUNT}, {0}};

static void on_event(sc_event event, sc_span_kind kind, int64_t steps) {
    const char *method = NULL;
    has_seen_enough = wants_only_first_step && steps > 0;
    if (event == SC_EVENT_STEP_ENDED || has_seen_enough)
        sc_observed_next_step();
    else if (event == SC_EVENT_SPAN_BEGINS && kind == SC_SPAN_FORWARD)
        method = "on_forward";
    else if (event == SC_EVENT_SPAN_ENDED && kind == SC_SPAN_BACKWARD)
        method = "on_backward_done";
    else if (event == SC_EVENT_SPAN_ENDED && kind == SC_SPAN_CLOSURE)
        method = "on_closure_done";
    if (method)
        Py_XDECREF(sc_glue_ask_method(observer, method, PyTuple_New(0)));
}

/* Returns false for `compare`, which wants only a sample of the first step, without its update. */
SC_BINDING(start) {
    const sc_control *control = sc_output_control;
    observer = Py_NewRef(args);
    wants_only_first_step = control && control->only_first_step;
    sc_recorder_listen(on_event);
    return PyBool_FromLong(!wants_only_first_step);
}

/* ---- Records ---- */

/* Dimensions past the limit are folded into the last. */
static uint64_t read_shape(PyObject *shape, sc_observed_record *record) {
    uint64_t count = 1;
    for (Py_ssize_t i = 0; i < PyTuple_Size(shape); i++) {
        int64_t length = sc_py_take_int(Py_NewRef(PyTuple_GetItem(shape, i)));
        length = length > 0 ? length : 0;
        count *= (uint64_t)length;
        if (record->dimensions < SC_OBSERVED_MOST_DIMENSIONS)
            record->shape[record->dimensions++] = length;
        else
            record->shape[SC_OBSERVED_MOST_DIMENSIONS - 1] *= length;
    }
    return count;
}

SC_BINDING(write_tensor) {
    sc_observed_record record = {0};
    sc_observed_tensor tensor;
    const char *texts[SC_OBSERVED_TEXTS];
    unsigned long long address, generators[SC_OBSERVED_GENERATORS];
    long long at_ns;
    PyObject *shape;
    if (!PyArg_ParseTuple(args, "(bbssIL)ssKO!dbb(KKK)", &record.kind, &record.flags, &texts[0], &texts[2],
                          &record.frame, &at_ns, &texts[1], &texts[3], &address, &PyTuple_Type, &shape, &tensor.factor,
                          &record.dtype_bits, &record.compute_bits, &generators[0], &generators[1], &generators[2]))
        return NULL;
    if (!sc_dtype_find(texts[3], &tensor.dtype))
        Py_RETURN_FALSE;
    for (size_t i = 0; i < SC_OBSERVED_GENERATORS; i++)
        record.generators[i] = generators[i];
    record.at_ns = at_ns;
    record.frame = sc_stacks_write(record.frame);
    tensor.data = (const void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    tensor.count = read_shape(shape, &record);
    sc_observed_write(&record, &tensor, texts);
    Py_RETURN_TRUE;
}

PyMethodDef sc_divergence_methods[] = {
    SC_METHOD(start, METH_O),
    SC_METHOD(write_tensor, METH_VARARGS),
    {0},
};
