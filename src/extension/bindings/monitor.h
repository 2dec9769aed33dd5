/* What the files behind stepscope._native.monitor share. */
#ifndef SC_EXTENSION_BINDINGS_MONITOR_H
#define SC_EXTENSION_BINDINGS_MONITOR_H

#include "extension/extension.h"
#include "recorder/monitor/spans.h"

typedef struct {
    PyObject ob_base;
    PyObject *index;    /* name -> the address of its sc_metric */
    PyObject *started;  /* the spans that start() has opened */
    PyObject *on_alert; /* may be NULL */
    uint64_t next_told; /* the first alert that on_alert has not heard of */
    int64_t memory_due_ns;
    sc_monitor state;
} sc_py_monitor;

/* Set once, by stepscope.monitor as it is imported. */
extern struct sc_monitor_glue {
    PyObject *frameworks; /* the module of that name */
    PyObject *decorate, *running_loop, *current_task;
} sc_monitor_glue;

/* Calls a function of the frameworks module, where dynamo cannot see it. `argument` may be NULL. */
PyObject *sc_monitor_ask(const char *function, PyObject *argument);

/* Functions that return bool give false with an exception set. */
SC_MUST_USE bool sc_monitor_read_memory(sc_figures *out);

/* Reads memory, and checks its alerts. */
SC_MUST_USE bool sc_monitor_look(sc_py_monitor *monitor, sc_figures *out);

/* After a call was counted: looks at memory if that is due, and hands new alerts to the callback. */
SC_MUST_USE bool sc_monitor_follow_up(sc_py_monitor *monitor, int64_t now_ns);

/* Finds or adds. It is valid until Python code next runs, unless a span holds it. NULL with an exception set. */
sc_metric *sc_monitor_metric_named(sc_py_monitor *monitor, PyObject *name, PyObject *category);

/* Methods of the monitor, from monitor_span.c. */
PyObject *sc_monitor_span(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *sc_monitor_start(PyObject *self, PyObject *span);
PyObject *sc_monitor_stop(PyObject *self, PyObject *name);
int sc_monitor_add_span_type(PyObject *part);

/* And from monitor_results.c. */
PyObject *sc_monitor_names(PyObject *self, PyObject *args);
PyObject *sc_monitor_statistics(PyObject *self, PyObject *name);
PyObject *sc_monitor_alerts(PyObject *self, PyObject *args);
PyObject *sc_monitor_report(PyObject *self, PyObject *args);
PyObject *sc_monitor_alert_tuple(const sc_alert *alert);
PyObject *sc_monitor_figures_dict(const sc_figures *figures);

#endif
