/* The monitor's dealings with its Python glue: memory figures, the user's callback, and events of the process. */
#include "extension/bindings/monitor.h"

#include "base/clock.h"
#include "extension/signals.h"
#include "platform/host_memory.h"
#include "recorder/monitor/alerts.h"
#include "recorder/monitor/output.h"

/* Unasked readings of memory take at most about this part of the time, as when JAX holds many thousands of arrays. */
enum { READING_COST_PARTS = 500 };
static const int64_t LONGEST_READING_PAUSE_NS = 10000000000;
static const double MIB = 1024 * 1024;

struct sc_monitor_glue sc_monitor_glue;

/* torch's set_eval_frame, or NULL while dynamo has not been imported. */
static PyObject *frame_switch(void) {
    static PyObject *function;
    PyObject *module = function ? NULL : PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C._dynamo.eval_frame");
    if (module && !(function = PyObject_GetAttrString(module, "set_eval_frame")))
        PyErr_Clear();
    return function;
}

/* Code that a compiled function leaves to the interpreter has each Python function that it calls compiled in turn. */
static PyObject *call_uncompiled(PyObject *function, PyObject *argument) {
    PyObject *switcher = frame_switch();
    PyObject *evaluator = switcher ? PyObject_CallFunctionObjArgs(switcher, Py_None, NULL) : NULL;
    PyErr_Clear();
    PyObject *result = PyObject_CallFunctionObjArgs(function, argument, NULL);
    sc_py_raised raised = sc_py_put_aside();
    if (evaluator && evaluator != Py_None)
        Py_XDECREF(PyObject_CallFunctionObjArgs(switcher, evaluator, NULL));
    Py_XDECREF(evaluator);
    sc_py_put_back(raised);
    return result;
}

PyObject *sc_monitor_ask(const char *function, PyObject *argument) {
    PyObject *callable = PyObject_GetAttrString(sc_monitor_glue.frameworks, function);
    PyObject *result = callable ? call_uncompiled(callable, argument) : NULL;
    Py_XDECREF(callable);
    return result;
}

bool sc_monitor_read_memory(sc_figures *out) {
    sc_signals_hold(); /* the glue suppresses a framework's errors */
    PyObject *bytes = sc_monitor_ask("memory_bytes", NULL);
    sc_signals_release();
    *out = sc_figures_none();
    for (int i = 0; bytes && i < SC_FIGURE_COUNT; i++) {
        int64_t figure = sc_py_take_int(Py_XNewRef(PyDict_GetItemString(bytes, sc_figure_names[i])));
        out->mib[i] = figure < 0 ? NAN : (double)figure / MIB;
    }
    sc_own_memory own = sc_own_memory_read();
    out->mib[SC_FIGURE_RESIDENT] = own.resident_bytes / MIB;
    out->mib[SC_FIGURE_VIRTUAL] = own.virtual_bytes / MIB;
    Py_XDECREF(bytes);
    return bytes;
}

bool sc_monitor_look(sc_py_monitor *monitor, sc_figures *out) {
    int64_t began_ns = sc_clock_ns(), began_cpu_ns = sc_clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    monitor->memory_due_ns = began_ns + SC_MONITOR_READING_NS; /* other threads run meanwhile */
    if (!sc_monitor_read_memory(out))
        return false;
    int64_t pause_ns = READING_COST_PARTS * (sc_clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns),
            now_ns = sc_clock_ns();
    pause_ns = pause_ns < SC_MONITOR_READING_NS ? SC_MONITOR_READING_NS : pause_ns;
    monitor->memory_due_ns = now_ns + (pause_ns < LONGEST_READING_PAUSE_NS ? pause_ns : LONGEST_READING_PAUSE_NS);
    sc_alerts_check_memory(&monitor->state, out, now_ns);
    return true;
}

/* The callback may use the monitor, and other threads run meanwhile, so each alert is claimed before it is told. */
static bool tell_alerts(sc_py_monitor *monitor) {
    const sc_monitor *state = &monitor->state;
    for (;;) {
        if (!monitor->on_alert || monitor->next_told < state->first_alert)
            monitor->next_told = monitor->on_alert ? state->first_alert : state->next_alert;
        if (monitor->next_told == state->next_alert)
            return true;
        PyObject *callback = Py_NewRef(monitor->on_alert);
        PyObject *alert = sc_monitor_alert_tuple(&state->alerts[monitor->next_told++ % SC_MONITOR_ALERTS]);
        PyObject *result = alert ? call_uncompiled(callback, alert) : NULL;
        bool ok = result || PyErr_ExceptionMatches(PyExc_Exception); /* sys.exit() and Ctrl-C go through */
        if (ok && !result)
            PyErr_WriteUnraisable(callback);
        Py_XDECREF(result);
        Py_XDECREF(alert);
        Py_DECREF(callback);
        if (!ok)
            return false;
    }
}

bool sc_monitor_follow_up(sc_py_monitor *monitor, int64_t now_ns) {
    sc_figures figures;
    if (now_ns >= monitor->memory_due_ns && monitor->state.raises_alerts && !sc_monitor_look(monitor, &figures))
        return false;
    return monitor->next_told == monitor->state.next_alert || tell_alerts(monitor);
}

/* ---- The part's functions ---- */

SC_BINDING(use_glue) {
    PyObject *frameworks, *decorate, *running_loop, *current_task;
    if (!PyArg_ParseTuple(args, "OOOO", &frameworks, &decorate, &running_loop, &current_task))
        return NULL;
    sc_monitor_glue = (struct sc_monitor_glue){Py_NewRef(frameworks), Py_NewRef(decorate), Py_NewRef(running_loop),
                                               Py_NewRef(current_task)};
    Py_RETURN_NONE;
}

SC_BINDING(memory) {
    sc_figures figures;
    return sc_monitor_read_memory(&figures) ? sc_monitor_figures_dict(&figures) : NULL;
}

SC_BINDING(cross_window) {
    sc_spans_cross_window(args == Py_True, sc_clock_ns());
    Py_RETURN_NONE;
}

SC_BINDING(publish) {
    sc_publish_totals(sc_clock_ns());
    Py_RETURN_NONE;
}

SC_BINDING(forked) {
    sc_spans_forked(sc_clock_ns());
    Py_RETURN_NONE;
}

PyMethodDef sc_monitor_methods[] = {
    SC_METHOD(use_glue, METH_VARARGS), SC_METHOD(memory, METH_NOARGS), SC_METHOD(cross_window, METH_O),
    SC_METHOD(publish, METH_NOARGS),   SC_METHOD(forked, METH_NOARGS), {0},
};
