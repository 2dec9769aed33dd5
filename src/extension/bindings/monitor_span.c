/* The object behind `with monitor.measure(...)`, which is the monitor's fast path.
 *
 * A `with` statement binds __enter__ and __exit__, which for ordinary methods makes and frees two objects. Here both
 * bind to the span itself, and calling the span with no argument enters it, with three leaves it, and with one
 * decorates that function. */
#include "extension/bindings/monitor.h"

#include "base/clock.h"
#include "recorder/allocations/tap.h"

typedef struct {
    PyObject ob_base;
    sc_py_monitor *monitor;
    PyObject *name;
    PyObject *wait;    /* NULL for no wait, True for the devices, or what to wait for */
    PyObject *results; /* the list from wait_for(); may be NULL */
    bool tracks_memory;
    double seconds; /* of its last use */
    sc_open_span open;
    sc_figures memory_before;
} span_object;

static PyTypeObject *span_type;

PyObject *sc_monitor_span(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (count != 4)
        return PyErr_Format(PyExc_TypeError, "span() takes a name, a category, track_memory and wait");
    sc_py_monitor *monitor = (sc_py_monitor *)self;
    int tracks_memory = args[2] == Py_False ? 0 : PyObject_IsTrue(args[2]);
    sc_metric *metric = tracks_memory < 0 ? NULL : sc_monitor_metric_named(monitor, args[0], args[1]);
    span_object *span = metric ? PyObject_New(span_object, span_type) : NULL;
    if (!span)
        return NULL;
    span->monitor = (sc_py_monitor *)Py_NewRef(self);
    span->name = Py_NewRef(args[0]);
    span->wait = args[3] == Py_None || args[3] == Py_False ? NULL : Py_NewRef(args[3]);
    span->results = NULL;
    span->tracks_memory = tracks_memory;
    span->seconds = 0;
    span->open.monitor = &monitor->state;
    span->open.metric = metric;
    span->open.link = NULL;
    metric->holders++;
    return (PyObject *)span;
}

static void span_dealloc(PyObject *self) {
    span_object *span = (span_object *)self;
    if (span->open.link)
        sc_spans_abandon(&span->open, sc_clock_ns());
    span->open.metric->holders--;
    Py_XDECREF(span->results);
    Py_XDECREF(span->wait);
    Py_DECREF(span->name);
    Py_DECREF(span->monitor);
    PyObject_Free(self);
    Py_DECREF(span_type);
}

/* The running asyncio task, or else the thread. 0 with an exception set. */
static uintptr_t current_owner(void) {
    PyObject *loop = PyObject_CallNoArgs(sc_monitor_glue.running_loop), *task = loop;
    if (loop && loop != Py_None) {
        task = PyObject_CallFunctionObjArgs(sc_monitor_glue.current_task, loop, NULL);
        Py_DECREF(loop);
    }
    uintptr_t owner = task == Py_None ? (uintptr_t)pthread_self() : (uintptr_t)task;
    Py_XDECREF(task);
    return owner;
}

static bool ask_to(const char *function, PyObject *argument) {
    PyObject *result = sc_monitor_ask(function, argument);
    Py_XDECREF(result);
    return result;
}

/* PyTorch keeps no figure for CPU tensors. Where the tap cannot count them either, the figure is absent. */
static void count_cpu_tensors(void) {
    static bool tried;
    if (tried || !PyDict_GetItemString(PyImport_GetModuleDict(), "torch._C"))
        return;
    tried = true;
    sc_tap_install("libc10.so");
}

static PyObject *enter(span_object *span) {
    if (span->tracks_memory)
        count_cpu_tensors();
    uintptr_t owner = current_owner();
    if (!owner || (span->wait == Py_True && !ask_to("synchronise", NULL)) || /* earlier work is not this span's */
        (span->tracks_memory && !sc_monitor_read_memory(&span->memory_before)))
        return NULL;
    if (span->open.link)
        return PyErr_Format(PyExc_RuntimeError, "the span %R is already open; ask for a new one for each block",
                            span->name);
    sc_spans_open(&span->open, owner, sc_clock_ns());
    return Py_NewRef((PyObject *)span);
}

static bool wait_for_work(span_object *span, bool has_raised) {
    PyObject *results = span->results;
    span->results = NULL;
    bool ok = has_raised || ((!results || ask_to("wait_for", results)) &&
                             (!span->wait || (span->wait == Py_True ? ask_to("synchronise", NULL)
                                                                    : ask_to("wait_for_target", span->wait))));
    Py_XDECREF(results);
    return ok;
}

static bool note_memory(span_object *span) {
    sc_figures after;
    if (!sc_monitor_look(span->monitor, &after))
        return false;
    for (int i = 0; i < SC_FIGURE_COUNT; i++) /* a framework that started inside the span held nothing before */
        span->open.metric->memory_change.mib[i] = after.mib[i] - fmax(0, span->memory_before.mib[i]);
    return true;
}

/* The call is counted even if the wait fails. */
static bool leave(span_object *span, bool has_raised) {
    bool waited = (!span->wait && !span->results) || wait_for_work(span, has_raised);
    if (!span->open.link)
        return waited;
    int64_t now_ns = sc_clock_ns();
    span->seconds = sc_spans_close(&span->open, now_ns);
    return waited && (!span->tracks_memory || note_memory(span)) && sc_monitor_follow_up(span->monitor, now_ns);
}

static PyObject *span_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    span_object *span = (span_object *)self;
    Py_ssize_t count = kwargs && PyDict_Size(kwargs) ? -1 : Py_SIZE(args);
    if (count == 0)
        return enter(span);
    if (count == 3)
        return leave(span, PyTuple_GetItem(args, 0) != Py_None) ? Py_NewRef(Py_False) : NULL;
    if (count != 1)
        return PyErr_Format(PyExc_TypeError, "use a span in a `with` statement, or to decorate one function");
    return PyObject_CallFunction(sc_monitor_glue.decorate, "OOOsOO", PyTuple_GetItem(args, 0), span->monitor,
                                 span->name, sc_category_names[span->open.metric->category],
                                 span->tracks_memory ? Py_True : Py_False, span->wait ? span->wait : Py_None);
}

static PyObject *span_wait_for(PyObject *self, PyObject *result) {
    span_object *span = (span_object *)self;
    if (!span->open.link)
        return PyErr_Format(PyExc_RuntimeError, "the span %R is not open; call wait_for() inside its block",
                            span->name);
    if ((!span->results && !(span->results = PyList_New(0))) || PyList_Append(span->results, result) != 0)
        return NULL;
    return Py_NewRef(result);
}

static PyObject *span_seconds(PyObject *self, void *unused) {
    (void)unused;
    span_object *span = (span_object *)self;
    return PyFloat_FromDouble(span->open.link ? sc_seconds(sc_clock_ns() - span->open.start_ns) : span->seconds);
}

/* ---- Timers, which are started and stopped by name ---- */

enum { MOST_STARTED = 4096 };

PyObject *sc_monitor_start(PyObject *self, PyObject *span) {
    PyObject *started = ((sc_py_monitor *)self)->started;
    if (Py_TYPE(span) != span_type)
        return PyErr_Format(PyExc_TypeError, "start() takes a span");
    if (PyList_Size(started) == MOST_STARTED && PyList_SetSlice(started, 0, 1, NULL) != 0)
        return NULL;
    PyObject *entered = enter((span_object *)span);
    Py_XDECREF(entered);
    return entered && PyList_Append(started, span) == 0 ? Py_NewRef(Py_None) : NULL;
}

/* The caller's own latest start of that name, or else anyone's. */
PyObject *sc_monitor_stop(PyObject *self, PyObject *name) {
    PyObject *started = ((sc_py_monitor *)self)->started;
    uintptr_t owner = current_owner();
    if (!owner)
        return NULL;
    Py_ssize_t found = -1;
    for (Py_ssize_t i = PyUnicode_Check(name) ? PyList_Size(started) : 0; i--;) {
        span_object *span = (span_object *)PyList_GetItem(started, i);
        if (PyUnicode_Compare(span->name, name) != 0)
            continue;
        found = found < 0 || span->open.owner == owner ? i : found;
        if (span->open.owner == owner)
            break;
    }
    if (found < 0)
        return PyErr_Format(PyExc_RuntimeError, "timer %R was not started", name);
    span_object *span = (span_object *)Py_NewRef(PyList_GetItem(started, found));
    bool ok = PyList_SetSlice(started, found, found + 1, NULL) == 0 && leave(span, false);
    double seconds = span->seconds;
    Py_DECREF(span);
    return ok ? PyFloat_FromDouble(seconds) : NULL;
}

/* ---- The types ---- */

static PyObject *edge_bind(PyObject *self, PyObject *instance, PyObject *owner) {
    (void)owner;
    return Py_NewRef(instance && instance != Py_None ? instance : self);
}

/* As in contextlib.ExitStack, which calls type(span).__enter__(span). */
static PyObject *edge_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    (void)self;
    PyObject *span = PyTuple_GetItem(args, 0), *rest = span ? PyTuple_GetSlice(args, 1, Py_SIZE(args)) : NULL;
    PyObject *result = rest ? PyObject_Call(span, rest, kwargs) : NULL;
    Py_XDECREF(rest);
    return result;
}

int sc_monitor_add_span_type(PyObject *part) {
    static PyMethodDef methods[] = {
        {"wait_for", span_wait_for, METH_O, "Return the argument, and wait for its lazy work before the span ends."},
        {0}};
    static PyGetSetDef attributes[] = {{"seconds", span_seconds, NULL, "So far, or in all once it has ended."}, {0}};
    static PyType_Slot span_slots[] = {{Py_tp_call, span_call},
                                       {Py_tp_dealloc, span_dealloc},
                                       {Py_tp_methods, methods},
                                       {Py_tp_getset, attributes},
                                       {0}};
    static PyType_Slot edge_slots[] = {{Py_tp_descr_get, edge_bind}, {Py_tp_call, edge_call}, {0}};
    static PyType_Spec span_spec = {"stepscope.monitor.Span", sizeof(span_object), 0,
                                    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, span_slots};
    static PyType_Spec edge_spec = {"stepscope.monitor.SpanEdge", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT, edge_slots};
    PyObject *type = PyType_FromSpec(&span_spec), *edge_type = type ? PyType_FromSpec(&edge_spec) : NULL;
    PyObject *edge = edge_type ? PyObject_CallNoArgs(edge_type) : NULL;
    bool ok = edge && PyObject_SetAttrString(type, "__enter__", edge) == 0 &&
              PyObject_SetAttrString(type, "__exit__", edge) == 0 && PyModule_AddObjectRef(part, "Span", type) == 0;
    span_type = (PyTypeObject *)type;
    Py_XDECREF(edge);
    Py_XDECREF(edge_type);
    return ok ? 0 : -1;
}
