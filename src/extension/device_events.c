#include "extension/device_events.h"

#include "extension/signals.h"

static PyObject *events;

void sc_device_events_use(PyObject *device_events, bool reading_waits) {
    events = Py_NewRef(device_events); /* an earlier one is a parent process's, and must not be freed here */
    sc_recorder_time_device(reading_waits);
}

int sc_device_events_look(bool records, bool follows, bool reads, double *elapsed_ms, size_t most) {
    if (sc_recorder_is_capturing())
        return -1;
    PyObject *const truths[] = {Py_False, Py_True};
    sc_signals_pause_meter(true);
    PyObject *list =
        sc_glue_ask_method(events, "look", PyTuple_Pack(3, truths[records], truths[follows], truths[reads]));
    sc_signals_pause_meter(false);
    int count = list && PyList_Check(list) && (size_t)PyList_Size(list) <= most ? (int)PyList_Size(list) : -1;
    for (int i = 0; i < count; i++)
        elapsed_ms[i] = PyFloat_AsDouble(PyList_GetItem(list, i));
    Py_XDECREF(list);
    return count;
}

double sc_device_events_utilisation(void) {
    PyObject *share = sc_glue_ask_method(events, "utilisation", PyTuple_New(0));
    double value = share && PyFloat_Check(share) ? PyFloat_AsDouble(share) : -1;
    Py_XDECREF(share);
    return value;
}
