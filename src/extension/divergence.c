/* `tensors diverge` in the training process: shows the glue each call that has tensors to observe, and writes what it
 * hands back. The glue runs where dynamo cannot see it, and dynamo never traces any of this, so graphs stay as they
 * were. */
#include "extension/stacks.h"
#include "extension/wrapper.h"
#include "recorder/divergence_writer.h"

static PyObject *observer, *module_hooks; /* the glue's object, and its (before, after) for a module call */
static PyObject *timing_descriptor;       /* the recorder's own Module._compiled_call_impl */
static _Thread_local const PyObject *promised_to;

/* Modules also run in datasets, again in a checkpointed backward pass, and on fake tensors while compiling. */
static bool is_observing(void) {
    sc_phase phase = sc_recorder_phase();
    return sc_recorder_is_timing() && phase != SC_PHASE_BACKWARD && phase != SC_PHASE_COMPILE && phase != SC_PHASE_DATA;
}

/* `before(subject, args, kwargs)` gives a token. Unless that is None, `after(token, result, succeeded)` follows. */
static PyObject *call_between(PyObject *hooks, PyObject *subject, PyObject *function, PyObject *args,
                              PyObject *kwargs) {
    PyObject *token =
        sc_glue_ask(PyTuple_GetItem(hooks, 0), Py_BuildValue("(OOO)", subject, args, kwargs ? kwargs : Py_None), NULL);
    PyObject *result = PyObject_Call(function, args, kwargs);
    if (token && token != Py_None) {
        sc_py_raised raised = sc_py_put_aside();
        sc_glue_call(PyTuple_GetItem(hooks, 1),
                     Py_BuildValue("(OOO)", token, result ? result : Py_None, result ? Py_True : Py_False), NULL);
        sc_py_put_back(raised);
    }
    Py_XDECREF(token);
    return result;
}

static PyObject *call_wrapped(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    if (!is_observing())
        return sc_wrapper_pass(wrapper, args, kwargs);
    return call_between(wrapper->callback, PyTuple_GetItem(wrapper->callback, 2), wrapper->original, args, kwargs);
}

SC_BINDING(around) {
    static const sc_role role = {"around", call_wrapped, SC_SPAN_COUNT};
    PyObject *original, *before, *after, *subject = Py_None;
    if (!PyArg_ParseTuple(args, "OOO|O", &original, &before, &after, &subject))
        return NULL;
    PyObject *hooks = PyTuple_Pack(3, before, after, subject);
    PyObject *wrapper = hooks ? sc_wrapper_new(original, &role, hooks) : NULL;
    Py_XDECREF(hooks);
    return wrapper;
}

/* ---- Module calls. As in hooks_forward.c, only Module.__call__ itself is ever told anything but None. ---- */

static PyObject *ask_timing_descriptor(PyObject *module) {
    descrgetfunc get = (descrgetfunc)PyType_GetSlot(Py_TYPE(timing_descriptor), Py_tp_descr_get);
    return get(timing_descriptor, module, NULL);
}

static PyObject *call_module(PyObject *module, PyObject *args, PyObject *kwargs) {
    PyObject *call = ask_timing_descriptor(module);
    if (call) { /* it expects to be read twice */
        bool is_timed = call != Py_None;
        Py_DECREF(call);
        call = is_timed ? ask_timing_descriptor(module) : PyObject_GetAttr(module, sc_names._call_impl);
    }
    PyObject *result = call ? call_between(module_hooks, module, call, args, kwargs) : NULL;
    Py_XDECREF(call);
    return result;
}

static bool asked_by_module_call(void) {
    PyFrameObject *frame = PyEval_GetFrame();
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    PyObject *name = sc_py_attribute(code, sc_names.co_qualname);
    bool asked = name && PyUnicode_CompareWithASCIIString(name, "Module._wrapped_call_impl") == 0;
    Py_XDECREF(name);
    Py_XDECREF(code);
    return asked;
}

static PyObject *describe(PyObject *self, PyObject *module, PyObject *owner) {
    static PyMethodDef definition = {"forward", (PyCFunction)(void (*)(void))call_module, METH_VARARGS | METH_KEYWORDS};
    (void)self;
    (void)owner;
    bool promised = module && promised_to == module;
    if (!promised && !(module && is_observing() && asked_by_module_call()))
        return ask_timing_descriptor(module);
    promised_to = promised ? NULL : module;
    return PyCFunction_NewEx(&definition, module, NULL);
}

static void on_event(sc_event event, sc_span_kind kind, int64_t steps) {
    (void)steps;
    const char *method = NULL;
    if (event == SC_EVENT_STEP_ENDED)
        sc_observed_next_step();
    else if (event == SC_EVENT_SPAN_BEGINS && kind == SC_SPAN_FORWARD)
        method = "on_forward";
    else if (event == SC_EVENT_SPAN_ENDED && kind == SC_SPAN_BACKWARD)
        method = "on_backward_done";
    else if (event == SC_EVENT_SPAN_ENDED && kind == SC_SPAN_CLOSURE)
        method = "on_closure_done";
    if (!method)
        return;
    sc_py_raised raised = sc_py_put_aside();
    PyObject *function = PyObject_GetAttrString(observer, method);
    sc_glue_call(function, PyTuple_New(0), NULL);
    Py_XDECREF(function);
    sc_py_put_back(raised);
}

SC_BINDING(start) {
    static PyType_Slot slots[] = {{Py_tp_descr_get, describe}, {0}};
    static PyType_Spec spec = {"stepscope._native.ModuleObserver", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, slots};
    PyObject *glue, *before, *after, *descriptor;
    if (!PyArg_ParseTuple(args, "OOOO", &glue, &before, &after, &descriptor))
        return NULL;
    if (!PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_get))
        return PyErr_Format(PyExc_TypeError, "module calls cannot be observed in this version of PyTorch");
    observer = Py_NewRef(glue);
    timing_descriptor = Py_NewRef(descriptor);
    module_hooks = PyTuple_Pack(2, before, after);
    PyObject *type = module_hooks ? PyType_FromSpec(&spec) : NULL, *made = type ? PyObject_CallNoArgs(type) : NULL;
    Py_XDECREF(type);
    sc_recorder_listen(on_event);
    return made;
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
    SC_METHOD(start, METH_VARARGS),
    SC_METHOD(around, METH_VARARGS),
    SC_METHOD(write_tensor, METH_VARARGS),
    {0},
};
