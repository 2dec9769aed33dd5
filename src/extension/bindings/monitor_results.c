/* A monitor's state as Python values. Making one may run a finaliser that resets the monitor, so each function copies
 * what it needs before it makes the first. */
#include "extension/bindings/monitor.h"

#include "base/clock.h"
#include "base/text.h"
#include "recorder/monitor/report.h"

static PyObject *list_of(const sc_strings *strings) {
    PyObject *list = PyList_New((Py_ssize_t)strings->count);
    for (size_t i = 0; list && i < strings->count; i++) {
        PyObject *item = PyUnicode_FromString(strings->items[i]);
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *sc_monitor_figures_dict(const sc_figures *figures) {
    PyObject *dict = PyDict_New();
    for (int i = 0; dict && i < SC_FIGURE_COUNT; i++) {
        if (isnan(figures->mib[i]))
            continue;
        PyObject *value = PyFloat_FromDouble(figures->mib[i]);
        if (!value || PyDict_SetItemString(dict, sc_figure_names[i], value) != 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

PyObject *sc_monitor_names(PyObject *self, PyObject *args) {
    const sc_monitor *monitor = &((sc_py_monitor *)self)->state;
    double least_ms = NAN;
    if (!PyArg_ParseTuple(args, "|d", &least_ms))
        return NULL;
    sc_arena *arena = sc_arena_new();
    sc_metrics chosen = sc_monitor_bottlenecks(arena, monitor, least_ms);
    for (size_t i = 0; !Py_SIZE(args) && i < monitor->metric_count; i++)
        if (monitor->metrics[i]->times.count || monitor->metrics[i]->non_finite)
            *SC_PUSH(arena, &chosen) = monitor->metrics[i];
    sc_strings names = {0};
    SC_EACH (metric, &chosen)
        *SC_PUSH(arena, &names) = sc_copy(arena, (*metric)->name);
    PyObject *list = list_of(&names);
    sc_arena_free(arena);
    return list;
}

static PyObject *recent_times(const sc_metric *metric) {
    PyObject *list = PyList_New((Py_ssize_t)sc_metric_recent_count(metric));
    for (size_t i = 0; list && i < sc_metric_recent_count(metric); i++) {
        PyObject *item = PyFloat_FromDouble(sc_metric_recent_s(metric, i));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *sc_monitor_statistics(PyObject *self, PyObject *name) {
    sc_py_monitor *monitor = (sc_py_monitor *)self;
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    if (!text)
        return NULL;
    const sc_metric *found = sc_monitor_find(&monitor->state, text);
    sc_metric m = found ? *found : (sc_metric){.category = SC_CATEGORY_OVERALL, .memory_change = sc_figures_none()};
    double p50 = sc_running_quantile(&m.times, 0.5), p90 = sc_running_quantile(&m.times, 0.9),
           p95 = sc_running_quantile(&m.times, 0.95), p99 = sc_running_quantile(&m.times, 0.99),
           recent_s = sc_metric_recent_mean_s(&m);
    /* clang-format off */
    return Py_BuildValue("{ss sL sL sd sd sd sd sd sd sd sd sd sd sd sN sN}",
                         "category", sc_category_names[m.category],
                         "call_count", (long long)m.times.count, "non_finite_count", (long long)m.non_finite,
                         "total_time", m.total_s, "self_time", m.self_s, "avg_time", sc_running_mean(&m.times),
                         "min_time", m.times.min, "max_time", m.times.max,
                         "p50_time", p50, "p90_time", p90, "p95_time", p95, "p99_time", p99,
                         "recent_avg_time", recent_s, "calls_per_second", recent_s > 0 ? 1 / recent_s : 0,
                         "recent_times", recent_times(&m), "memory_usage", sc_monitor_figures_dict(&m.memory_change));
    /* clang-format on */
}

PyObject *sc_monitor_alert_tuple(const sc_alert *alert) {
    sc_alert copy = *alert;
    PyObject *message = PyUnicode_FromString(copy.message), *metric = PyUnicode_FromString(copy.metric);
    return Py_BuildValue("(sNNddd)", sc_alert_names[copy.type], message, metric, copy.value, copy.threshold,
                         copy.unix_s);
}

PyObject *sc_monitor_alerts(PyObject *self, PyObject *args) {
    (void)args;
    const sc_monitor *monitor = &((sc_py_monitor *)self)->state;
    PyObject *list = PyList_New(0);
    for (uint64_t serial = monitor->first_alert; list && serial >= monitor->first_alert && serial < monitor->next_alert;
         serial++) {
        PyObject *alert = sc_monitor_alert_tuple(&monitor->alerts[serial % SC_MONITOR_ALERTS]);
        if (!alert || PyList_Append(list, alert) != 0)
            Py_CLEAR(list);
        Py_XDECREF(alert);
    }
    return list;
}

static PyObject *render(const sc_monitor_view *view, const char *kind, Py_ssize_t option, int columns) {
    if (sc_equal(kind, "json"))
        return PyUnicode_FromString(sc_json_write(sc_monitor_summary(view, false).json, false));
    if (sc_equal(kind, "advice")) {
        sc_strings advice = sc_monitor_advice(view);
        return list_of(&advice);
    }
    sc_document *document = sc_equal(kind, "summary") ? sc_monitor_summary(view, option).document
                            : sc_equal(kind, "timer")
                                ? sc_monitor_timer_document(view)
                                : sc_monitor_bottlenecks_document(view, option > 0 ? (size_t)option : 0);
    return PyUnicode_FromString(sc_document_text(document, columns, false));
}

PyObject *sc_monitor_report(PyObject *self, PyObject *args) {
    sc_py_monitor *monitor = (sc_py_monitor *)self;
    const char *kind;
    PyObject *compiled;
    Py_ssize_t option = 0;
    int columns = 0;
    sc_monitor_view view = {.monitor = &monitor->state, .memory = sc_figures_none()};
    if (!PyArg_ParseTuple(args, "sO!|ni", &kind, &PyList_Type, &compiled, &option, &columns))
        return NULL;
    if (monitor->state.raises_alerts &&
        (!sc_monitor_look(monitor, &view.memory) || !sc_monitor_follow_up(monitor, sc_clock_ns())))
        return NULL;
    view.arena = sc_arena_new();
    view.now_ns = sc_clock_ns();
    for (Py_ssize_t i = 0; i < PyList_Size(compiled); i++) {
        const char *name = PyUnicode_AsUTF8AndSize(PyList_GetItem(compiled, i), NULL);
        if (name)
            *SC_PUSH(view.arena, &view.compiled) = name;
        PyErr_Clear();
    }
    PyObject *result = render(&view, kind, option, columns);
    sc_arena_free(view.arena);
    return result;
}
