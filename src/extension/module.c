/* stepscope._native: the recorder, as the Python glue sees it. python/stepscope/_native/ has the signatures. */
#include "extension/extension.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "extension/device_events.h"
#include "extension/facts.h"
#include "extension/hooks/batch.h"
#include "extension/hooks/hooks.h"
#include "extension/inspection/inspection.h"
#include "extension/sampler.h"
#include "extension/signals.h"
#include "extension/stacks.h"
#include "platform/host_memory.h"

static void on_moment(sc_moment moment, int64_t steps) {
    static const char *const methods[] = {
        [SC_MOMENT_NEW_THREAD] = "on_new_thread",     [SC_MOMENT_EARLY_STEP] = "on_early_step",
        [SC_MOMENT_SYNCHRONISE] = "synchronise",      [SC_MOMENT_HOLD] = "on_hold",
        [SC_MOMENT_WINDOW_START] = "on_window_start", [SC_MOMENT_WINDOW_END] = "on_window_end",
    };
    if (moment == SC_MOMENT_EARLY_STEP)
        sc_sampler_activate();
    sc_glue_call_session(methods[moment], Py_BuildValue("(L)", (long long)steps));
}

static bool trace(int64_t steps_done, int64_t steps_wanted) {
    if (!steps_wanted && !(sc_output_control && sc_output_control->inspects))
        return false;
    sc_glue_call_session("on_traced_step", Py_BuildValue("(LLs)", (long long)steps_done, (long long)steps_wanted,
                                                         sc_output_control ? sc_output_control->captures : ""));
    return sc_glue.is_tracing;
}

static uint32_t current_frame(void) {
    return sc_stacks_current(true);
}

static void without_gil(void (*work)(sc_control *), sc_control *control) {
    PyThreadState *state = PyEval_SaveThread();
    work(control);
    PyEval_RestoreThread(state);
}

static sc_reserves reserves(void) {
    PyObject *answer = sc_glue_ask_method(sc_glue.session, "reserves", PyTuple_New(0));
    long long bytes = 0, workers = 0;
    int lives_on_stock = true;
    if (answer && !PyArg_ParseTuple(answer, "LLp", &bytes, &workers, &lives_on_stock))
        PyErr_Clear();
    Py_XDECREF(answer);
    return (sc_reserves){bytes, workers, lives_on_stock};
}

static void forked(void) {
    sc_signals_forked();
    sc_hooks_abandon_loss();
}

static PyObject *attribute_of_module(const char *module_name, const char *name) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *attribute = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return attribute;
}

SC_BINDING(start) {
    static const sc_language python = {
        on_moment,   trace,    sc_device_events_look, sc_device_events_utilisation, current_frame,
        without_gil, reserves, sc_signals_meter};
    PyObject *path, *about, *session;
    if (!PyArg_ParseTuple(args, "O&O!O", PyUnicode_FSConverter, &path, &PyDict_Type, &about, &session))
        return NULL;
    sc_error err;
    sc_json fact = sc_facts_from("python", about);
    sc_status status = sc_recorder_start(PyBytes_AsString(path), sc_json_write(fact, false), &python, &err);
    sc_arena_free(fact.arena);
    Py_DECREF(path);
    if (status != SC_OK)
        return PyErr_Format(PyExc_RuntimeError, "%s", err.message);
    sc_glue.session = Py_NewRef(session);
    static bool follows_forks;
    follows_forks = follows_forks || pthread_atfork(NULL, NULL, forked) == 0;
    const sc_control *control = sc_output_control;
    PyObject *seed = control->seeded ? PyLong_FromLongLong(control->seed) : Py_NewRef(Py_None);
    return Py_BuildValue("(NNNLs)", seed, PyBool_FromLong(control->sample_stacks), PyBool_FromLong(control->inspects),
                         (long long)control->warmup_steps, control->instrument);
}

SC_BINDING(finish) {
    sc_recorder_finish();
    sc_sampler_stop();
    Py_RETURN_NONE;
}

SC_BINDING(remember_hooks) {
    sc_intercept_remember();
    Py_RETURN_NONE;
}

SC_BINDING(stop) {
    sc_sampler_stop();
    sc_sampler_release();
    sc_recorder_stop();
    sc_intercept_undo();
    sc_hooks_forget_mask_indexing();
    sc_hooks_forget_loaders();
    sc_hooks_forget_rollouts();
    sc_hooks_forget_graphs();
    sc_hooks_watch_ddp(NULL);
    sc_stacks_forget();
    Py_CLEAR(sc_glue.session);
    Py_RETURN_NONE;
}

/* A library may have put its own action in the place of Python's, which registering a handler would undo. */
SC_BINDING(swap_handler) {
    PyObject *set, *handler;
    int number;
    struct sigaction action;
    if (!PyArg_ParseTuple(args, "OiO", &set, &number, &handler))
        return NULL;
    bool is_known = sigaction(number, NULL, &action) == 0;
    PyObject *earlier = PyObject_CallFunction(set, "iO", number, handler);
    if (is_known)
        sigaction(number, &action, NULL);
    return earlier;
}

SC_BINDING(spare_wakeup_fd) {
    sc_sampler_spare_wakeup_fd();
    Py_RETURN_NONE;
}

SC_BINDING(hook_cost_ns) {
    return PyFloat_FromDouble(sc_recorder_hook_cost_ns());
}

SC_BINDING(metrics) {
    sc_curve_point points[SC_MOST_CURVES];
    size_t count = sc_curves_take(&sc_output_curves, points);
    PyObject *figures = PyDict_New();
    for (size_t i = 0; figures && i < count; i++) {
        PyObject *value = PyFloat_FromDouble(points[i].value);
        if (!value || PyDict_SetItemString(figures, points[i].name, value) != 0)
            Py_CLEAR(figures);
        Py_XDECREF(value);
    }
    return figures;
}

SC_BINDING(fault) {
    const char *why;
    if (!PyArg_ParseTuple(args, "s", &why))
        return NULL;
    sc_output_fault(why);
    Py_RETURN_NONE;
}

SC_BINDING(use_torch) {
    PyObject *tensor_type, *bool_dtype, *float_dtype, *is_grad_enabled, *set_eval_frame, *disable_torch_function,
        *count_modes, *count_nodes, *autograd_task;
    if (!PyArg_ParseTuple(args, "O!OOOOOOOO", &PyType_Type, &tensor_type, &bool_dtype, &float_dtype, &is_grad_enabled,
                          &set_eval_frame, &disable_torch_function, &count_modes, &count_nodes, &autograd_task))
        return NULL;
    sc_glue.tensor_type = Py_NewRef(tensor_type);
    sc_glue.bool_dtype = Py_NewRef(bool_dtype);
    sc_glue.float_dtype = Py_NewRef(float_dtype);
    sc_glue.is_grad_enabled = Py_NewRef(is_grad_enabled);
    sc_glue.set_eval_frame = set_eval_frame == Py_None ? NULL : Py_NewRef(set_eval_frame);
    sc_glue.disable_torch_function = Py_NewRef(disable_torch_function);
    sc_glue.count_dispatch_modes = Py_NewRef(count_modes);
    sc_glue.count_nodes = Py_NewRef(count_nodes);
    sc_glue.autograd_task = Py_NewRef(autograd_task);
    if (!sc_glue.partial_type && !(sc_glue.partial_type = attribute_of_module("functools", "partial")))
        return NULL;
    Py_RETURN_NONE;
}

extern const sc_role sc_divergence_roles[], sc_forks_roles[], sc_rehearsal_roles[];

SC_BINDING(hook) {
    static const sc_role *const families[] = {sc_loader_roles,     sc_forward_roles, sc_training_roles,
                                              sc_device_roles,     sc_signal_roles,  sc_rollout_roles,
                                              sc_graph_roles,      sc_general_roles, sc_divergence_roles,
                                              sc_inspection_roles, sc_forks_roles,   sc_rehearsal_roles};
    PyObject *function, *callback = Py_None;
    const char *name;
    int insist = true;
    if (!PyArg_ParseTuple(args, "Os|Op", &function, &name, &callback, &insist))
        return NULL;
    for (size_t i = 0; i < SC_COUNT(families); i++)
        for (const sc_role *role = families[i]; role->name; role++)
            if (strcmp(role->name, name) == 0)
                return PyBool_FromLong(sc_intercept(function, role, callback == Py_None ? NULL : callback, insist));
    return PyErr_Format(PyExc_ValueError, "no role is named %s", name);
}

SC_BINDING(shielded) {
    return sc_signals_shield(args);
}

SC_BINDING(never_free) {
    Py_INCREF(args);
    Py_RETURN_NONE;
}

SC_BINDING(show_forwards) {
    sc_hooks_show_forwards(args == Py_True);
    Py_RETURN_NONE;
}

SC_BINDING(expect_period) {
    sc_control *control = sc_output_control;
    if (control)
        sc_control_add_period(control, sc_py_take_int(Py_NewRef(args)));
    Py_RETURN_NONE;
}

SC_BINDING(set_tracing) {
    sc_glue.is_tracing = args == Py_True;
    Py_RETURN_NONE;
}

SC_BINDING(watch_ddp) {
    sc_hooks_watch_ddp(args);
    Py_RETURN_NONE;
}

SC_BINDING(watch_mask_indexing) {
    return PyBool_FromLong(sc_hooks_watch_mask_indexing());
}

SC_BINDING(expect_optimizer) {
    sc_recorder_expect_optimizer(true);
    Py_RETURN_NONE;
}

SC_BINDING(add_loader) {
    return PyLong_FromLong(sc_hooks_add_loader(sc_py_take_int(Py_NewRef(args))));
}

SC_BINDING(add_iterator) {
    PyObject *iterator;
    long long loader;
    if (!PyArg_ParseTuple(args, "OL", &iterator, &loader))
        return NULL;
    sc_hooks_add_iterator(iterator, loader);
    Py_RETURN_NONE;
}

SC_BINDING(loader_of) {
    return PyLong_FromLong(sc_hooks_loader_of(args));
}

SC_BINDING(on_collection) {
    PyObject *stage = PyTuple_Size(args) ? PyTuple_GetItem(args, 0) : NULL;
    sc_hooks_on_collection(stage && PyUnicode_Check(stage) && PyUnicode_CompareWithASCIIString(stage, "start") == 0);
    Py_RETURN_NONE;
}

SC_BINDING(sampler_handler) {
    return sc_sampler_handler();
}

SC_BINDING(prepare_sampler) {
    sc_sampler_prepare();
    Py_RETURN_NONE;
}

SC_BINDING(heap_bytes) {
    return PyLong_FromLongLong(sc_host_heap_bytes());
}

SC_BINDING(stack) {
    return PyLong_FromUnsignedLong(sc_stacks_identify(PyEval_GetFrame()));
}

SC_BINDING(phase) {
    return PyUnicode_FromString(sc_phase_name(sc_recorder_phase()));
}

SC_BINDING(batch_tensors) {
    return sc_batch_tensors(args);
}

SC_BINDING(write_fact) {
    const char *topic;
    PyObject *data;
    unsigned frame;
    long long at_ns;
    if (!PyArg_ParseTuple(args, "sO!IL", &topic, &PyDict_Type, &data, &frame, &at_ns))
        return NULL;
    sc_output_fact(sc_facts_from(topic, data), sc_stacks_write(frame), at_ns);
    Py_RETURN_NONE;
}

SC_BINDING(write_loss) {
    long long at_ns;
    sc_loss_record record = {0};
    if (!PyArg_ParseTuple(args, "dLI", &record.value, &at_ns, &record.flags))
        return NULL;
    record.at_ns = at_ns;
    sc_output_write(SC_RECORD_LOSS, &record, sizeof record, NULL, 0);
    Py_RETURN_NONE;
}

SC_BINDING(mark) {
    long long samples;
    PyObject *loss;
    if (!PyArg_ParseTuple(args, "LO", &samples, &loss))
        return NULL;
    if (loss != Py_None && sc_recorder_takes_steps())
        sc_hooks_record_loss(loss, SC_LOSS_MARKER);
    sc_recorder_mark(samples);
    Py_RETURN_NONE;
}

SC_BINDING(set_job) {
    unsigned local_ranks, world_size;
    if (!PyArg_ParseTuple(args, "II", &local_ranks, &world_size))
        return NULL;
    sc_recorder_set_job(local_ranks, world_size);
    Py_RETURN_NONE;
}

SC_BINDING(set_device_memory) {
    long long reserved_bytes, free_bytes;
    if (!PyArg_ParseTuple(args, "LL", &reserved_bytes, &free_bytes))
        return NULL;
    sc_recorder_set_device_memory(reserved_bytes, free_bytes);
    Py_RETURN_NONE;
}

SC_BINDING(time_device) {
    PyObject *events;
    int reading_waits;
    if (!PyArg_ParseTuple(args, "Op", &events, &reading_waits))
        return NULL;
    sc_device_events_use(events, reading_waits);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    SC_METHOD(start, METH_VARARGS),
    SC_METHOD(finish, METH_NOARGS),
    SC_METHOD(remember_hooks, METH_NOARGS),
    SC_METHOD(stop, METH_NOARGS),
    SC_METHOD(swap_handler, METH_VARARGS),
    SC_METHOD(spare_wakeup_fd, METH_NOARGS),
    SC_METHOD(hook_cost_ns, METH_NOARGS),
    SC_METHOD(metrics, METH_NOARGS),
    SC_METHOD(fault, METH_VARARGS),
    SC_METHOD(use_torch, METH_VARARGS),
    SC_METHOD(hook, METH_VARARGS),
    SC_METHOD(shielded, METH_O),
    SC_METHOD(never_free, METH_O),
    SC_METHOD(show_forwards, METH_O),
    SC_METHOD(expect_period, METH_O),
    SC_METHOD(set_tracing, METH_O),
    SC_METHOD(watch_ddp, METH_O),
    SC_METHOD(watch_mask_indexing, METH_NOARGS),
    SC_METHOD(expect_optimizer, METH_NOARGS),
    SC_METHOD(add_loader, METH_O),
    SC_METHOD(add_iterator, METH_VARARGS),
    SC_METHOD(loader_of, METH_O),
    SC_METHOD(on_collection, METH_VARARGS),
    SC_METHOD(prepare_sampler, METH_NOARGS),
    SC_METHOD(sampler_handler, METH_NOARGS),
    SC_METHOD(heap_bytes, METH_NOARGS),
    SC_METHOD(stack, METH_NOARGS),
    SC_METHOD(phase, METH_NOARGS),
    SC_METHOD(batch_tensors, METH_O),
    SC_METHOD(write_fact, METH_VARARGS),
    SC_METHOD(write_loss, METH_VARARGS),
    SC_METHOD(mark, METH_VARARGS),
    SC_METHOD(set_job, METH_VARARGS),
    SC_METHOD(set_device_memory, METH_VARARGS),
    SC_METHOD(time_device, METH_VARARGS),
    {0},
};

/* Each part is an attribute of the module, defined in the file of the same name. */
extern PyMethodDef sc_allocations_methods[], sc_snapshots_methods[], sc_operators_methods[], sc_tensors_methods[],
    sc_probes_methods[], sc_divergence_methods[], sc_monitor_methods[], sc_origin_methods[], sc_analyses_methods[],
    sc_graph_methods[], sc_forks_methods[], sc_rehearsal_methods[], sc_blocks_methods[];
int sc_monitor_add_types(PyObject *part);

static const struct {
    const char *name;
    PyMethodDef *methods;
    int (*add_types)(PyObject *part); /* may be NULL; returns 0, or -1 with an exception */
} parts[] = {
    {"allocations", sc_allocations_methods},
    {"origin", sc_origin_methods},
    {"snapshots", sc_snapshots_methods},
    {"operators", sc_operators_methods},
    {"tensors", sc_tensors_methods},
    {"probes", sc_probes_methods},
    {"divergence", sc_divergence_methods},
    {"monitor", sc_monitor_methods, sc_monitor_add_types},
    {"analyses", sc_analyses_methods},
    {"graph", sc_graph_methods},
    {"forks", sc_forks_methods},
    {"rehearsal", sc_rehearsal_methods},
    {"blocks", sc_blocks_methods},
};

static PyObject *with_parts(PyObject *module) {
    for (size_t i = 0; module && i < SC_COUNT(parts); i++) {
        PyObject *part = PyModule_New(parts[i].name);
        if (!part || PyModule_AddFunctions(part, parts[i].methods) != 0 ||
            (parts[i].add_types && parts[i].add_types(part) != 0) ||
            PyModule_AddObjectRef(module, parts[i].name, part) != 0)
            Py_CLEAR(module);
        Py_XDECREF(part);
    }
    return module;
}

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "stepscope._native", .m_size = -1,
                                     .m_methods = methods};
    bool named = true;
#define INTERN(name) named = named && (sc_names.name = PyUnicode_InternFromString(#name));
    SC_NAMES(INTERN)
    PyObject *function_type = named ? attribute_of_module("types", "FunctionType") : NULL;
    sc_glue.method_type = function_type ? attribute_of_module("types", "MethodType") : NULL;
    bool is_ready = sc_glue.method_type && sc_entry_init(function_type) == 0;
    Py_XDECREF(function_type);
    return is_ready ? with_parts(PyModule_Create(&definition)) : NULL;
}
