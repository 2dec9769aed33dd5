/* stepscope._native.monitor: the Monitor type. */
#include "extension/bindings/monitor.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* ---- Names ---- */

/* The place of a string, or of an enum member's value, among `names`; -1 with an exception set. */
static int choose(PyObject *given, const char *what, const char *const *names, int count) {
    PyObject *value = PyUnicode_Check(given) ? Py_NewRef(given) : PyObject_GetAttrString(given, "value");
    PyErr_Clear();
    int found = -1;
    for (int i = 0; value && PyUnicode_Check(value) && i < count; i++)
        found = PyUnicode_CompareWithASCIIString(value, names[i]) == 0 ? i : found;
    Py_XDECREF(value);
    if (found >= 0)
        return found;
    sc_arena *arena = sc_arena_new();
    sc_strings known = {(const char **)names, (size_t)count};
    PyErr_Format(PyExc_ValueError, "%R is not a %s; choose from %s", given, what, sc_strings_join(arena, &known, ", "));
    sc_arena_free(arena);
    return -1;
}

static sc_metric *add_metric(sc_py_monitor *monitor, PyObject *name, PyObject *given_category) {
    Py_ssize_t bytes;
    const char *text = PyUnicode_AsUTF8AndSize(name, &bytes);
    if (text && (bytes > SC_MONITOR_NAME_BYTES || strlen(text) != (size_t)bytes))
        PyErr_Format(PyExc_ValueError, "a span's name must have at most %d bytes, and no NUL", SC_MONITOR_NAME_BYTES);
    int category = PyErr_Occurred() ? -1 : choose(given_category, "category", sc_category_names, SC_CATEGORY_COUNT);
    if (category < 0)
        return NULL;
    sc_metric *metric = sc_monitor_metric(&monitor->state, text, (sc_category)category);
    if (!metric)
        return (sc_metric *)PyErr_NoMemory();
    if (monitor->state.metric_count > SC_MONITOR_NAMES)
        return metric;
    PyObject *address = PyLong_FromVoidPtr(metric);
    bool indexed = address && PyDict_SetItem(monitor->index, name, address) == 0;
    Py_XDECREF(address);
    return indexed ? metric : NULL;
}

sc_metric *sc_monitor_metric_named(sc_py_monitor *monitor, PyObject *name, PyObject *category) {
    if (!PyUnicode_CheckExact(name) && !PyUnicode_Check(name))
        return (sc_metric *)PyErr_Format(PyExc_TypeError, "a span's name must be a string, not %R", Py_TYPE(name));
    PyObject *address = PyDict_GetItemWithError(monitor->index, name);
    return address ? PyLong_AsVoidPtr(address) : PyErr_Occurred() ? NULL : add_metric(monitor, name, category);
}

/* ---- Methods ---- */

#define METHOD(name) static PyObject *name(sc_py_monitor *self, PyObject *args __attribute__((unused)))

METHOD(record) {
    PyObject *name, *category;
    double value;
    sc_metric *metric =
        PyArg_ParseTuple(args, "OdO", &name, &value, &category) ? sc_monitor_metric_named(self, name, category) : NULL;
    if (!metric)
        return NULL;
    int64_t now_ns = sc_clock_ns();
    sc_spans_record(&self->state, metric, value, now_ns);
    return sc_monitor_follow_up(self, now_ns) ? Py_NewRef(Py_None) : NULL;
}

METHOD(set_threshold) {
    PyObject *name;
    double value;
    int which = PyArg_ParseTuple(args, "Od", &name, &value)
                    ? choose(name, "threshold", sc_threshold_names, SC_THRESHOLD_COUNT)
                    : -1;
    if (which < 0)
        return NULL;
    if (!(value >= 0))
        return PyErr_Format(PyExc_ValueError, "the threshold %R must be 0 or more", name);
    self->state.thresholds[which] = value;
    self->memory_due_ns = 0;
    Py_RETURN_NONE;
}

METHOD(thresholds) {
    const double *values = self->state.thresholds;
    const char *const *names = sc_threshold_names;
    _Static_assert(SC_THRESHOLD_COUNT == 5, "each is listed here");
    return Py_BuildValue("{sdsdsdsdsd}", names[0], values[0], names[1], values[1], names[2], values[2], names[3],
                         values[3], names[4], values[4]);
}

METHOD(set_callback) {
    PyObject *before = self->on_alert;
    self->on_alert = args == Py_None ? NULL : Py_NewRef(args);
    Py_XDECREF(before);
    Py_RETURN_NONE;
}

METHOD(clear_alerts) {
    double age_s;
    if (!PyArg_ParseTuple(args, "d", &age_s))
        return NULL;
    sc_monitor_clear_alerts(&self->state, sc_clock_ns() - sc_nanoseconds(fmax(0, age_s)));
    Py_RETURN_NONE;
}

METHOD(reset) {
    const char *name;
    if (!PyArg_ParseTuple(args, "z", &name))
        return NULL;
    if (name) {
        sc_monitor_forget(&self->state, name);
        Py_RETURN_NONE;
    }
    PyDict_Clear(self->index);
    sc_monitor_reset(&self->state, sc_clock_ns());
    self->memory_due_ns = 0;
    Py_RETURN_NONE;
}

METHOD(look) {
    sc_figures figures;
    return sc_monitor_look(self, &figures) && sc_monitor_follow_up(self, 0) ? sc_monitor_figures_dict(&figures) : NULL;
}

METHOD(peaks) {
    return sc_monitor_figures_dict(&self->state.peaks);
}

METHOD(reset_peaks) {
    self->state.peaks = sc_figures_none();
    Py_RETURN_NONE;
}

/* ---- The type ---- */

static PyObject *monitor_new(PyTypeObject *type, PyObject *args, PyObject *kwargs) {
    (void)kwargs;
    int raises_alerts, is_published;
    if (!sc_monitor_glue.frameworks)
        return PyErr_Format(PyExc_RuntimeError, "import stepscope.monitor first");
    sc_py_monitor *monitor = PyArg_ParseTuple(args, "pp", &raises_alerts, &is_published)
                                 ? (sc_py_monitor *)PyType_GenericAlloc(type, 0)
                                 : NULL;
    if (!monitor)
        return NULL;
    sc_monitor_init(&monitor->state, raises_alerts, is_published, sc_clock_ns());
    if (!(monitor->index = PyDict_New()) || !(monitor->started = PyList_New(0)))
        Py_CLEAR(monitor);
    return (PyObject *)monitor;
}

static int monitor_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((sc_py_monitor *)self)->on_alert);
    return 0;
}

static int monitor_clear(PyObject *self) {
    Py_CLEAR(((sc_py_monitor *)self)->on_alert);
    return 0;
}

static void monitor_dealloc(PyObject *self) {
    sc_py_monitor *monitor = (sc_py_monitor *)self;
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    monitor_clear(self);
    Py_XDECREF(monitor->index);
    Py_XDECREF(monitor->started);
    sc_monitor_release(&monitor->state);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

METHOD(drop_started) {
    return PyList_SetSlice(self->started, 0, PY_SSIZE_T_MAX, NULL) == 0 ? Py_NewRef(Py_None) : NULL;
}

#define LISTED(name, function, flags) {name, (PyCFunction)(void (*)(void))(function), flags, NULL}

int sc_monitor_add_types(PyObject *part) {
    static PyMethodDef methods[] = {
        LISTED("span", sc_monitor_span, METH_FASTCALL),
        LISTED("start", sc_monitor_start, METH_O),
        LISTED("stop", sc_monitor_stop, METH_O),
        LISTED("drop_started", drop_started, METH_NOARGS),
        LISTED("record", record, METH_VARARGS),
        LISTED("names", sc_monitor_names, METH_VARARGS),
        LISTED("statistics", sc_monitor_statistics, METH_O),
        LISTED("alerts", sc_monitor_alerts, METH_NOARGS),
        LISTED("report", sc_monitor_report, METH_VARARGS),
        LISTED("thresholds", thresholds, METH_NOARGS),
        LISTED("set_threshold", set_threshold, METH_VARARGS),
        LISTED("set_callback", set_callback, METH_O),
        LISTED("clear_alerts", clear_alerts, METH_VARARGS),
        LISTED("reset", reset, METH_VARARGS),
        LISTED("look", look, METH_NOARGS),
        LISTED("peaks", peaks, METH_NOARGS),
        LISTED("reset_peaks", reset_peaks, METH_NOARGS),
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, monitor_new},     {Py_tp_dealloc, monitor_dealloc}, {Py_tp_traverse, monitor_traverse},
        {Py_tp_clear, monitor_clear}, {Py_tp_methods, methods},         {0},
    };
    static PyType_Spec spec = {"stepscope._native.monitor.Monitor", sizeof(sc_py_monitor), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE, slots};
    PyObject *type = PyType_FromSpec(&spec);
    int status = type ? PyModule_AddObjectRef(part, "Monitor", type) : -1;
    Py_XDECREF(type);
    return status == 0 ? sc_monitor_add_span_type(part) : -1;
}
