/* Python runs a handler on the main thread, between any two instructions, and has no way to put that off. So each
 * handler is registered inside a guard. While handlers are held, the guard only notes that its handler is due. The
 * release then asks for a pending call, which Python runs as it would a handler. Raising the signal again instead would
 * write to the wake-up descriptor twice. */
#include "extension/signals.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"

static _Thread_local struct {
    int holds;
    bool any_due, is_metered;
    int64_t held_ns; /* while they are held, less the clock's reading then */
} thread;

static PyObject *due[NSIG];

static int run_due(void *unused) {
    (void)unused;
    if (thread.holds) /* the release will ask again */
        return 0;
    thread.any_due = false;
    for (int number = 1; number < NSIG; number++) {
        PyObject *handler = due[number];
        if (!handler)
            continue;
        due[number] = NULL;
        PyObject *frame = (PyObject *)PyEval_GetFrame();
        PyObject *result = PyObject_CallFunction(handler, "iO", number, frame ? frame : Py_None);
        Py_DECREF(handler);
        if (!result) {
            thread.any_due = true; /* others may be */
            Py_AddPendingCall(run_due, NULL);
            return -1;
        }
        Py_DECREF(result);
    }
    return 0;
}

void sc_signals_hold(void) {
    if (!thread.holds++ && thread.is_metered)
        thread.held_ns -= sc_clock_ns();
}

void sc_signals_release(void) {
    if (--thread.holds)
        return;
    if (thread.is_metered)
        thread.held_ns += sc_clock_ns();
    if (thread.any_due)
        Py_AddPendingCall(run_due, NULL); /* if the queue is full, it holds such a call already, or the next will */
}

int64_t sc_signals_meter(bool on) {
    int64_t open_ns = thread.holds ? sc_clock_ns() : 0, held_ns = thread.is_metered ? thread.held_ns + open_ns : 0;
    thread.is_metered = on;
    thread.held_ns = -open_ns;
    return held_ns;
}

void sc_signals_pause_meter(bool is_paused) {
    if (thread.is_metered)
        thread.held_ns += is_paused ? sc_clock_ns() : -sc_clock_ns();
}

static PyObject *call_guarded(PyObject *handler, PyObject *args) {
    long number = thread.holds ? PyLong_AsLong(PyTuple_GetItem(args, 0)) : 0;
    if (number <= 0 || number >= NSIG)
        return PyObject_CallObject(handler, args);
    if (!due[number])
        due[number] = Py_NewRef(handler);
    thread.any_due = true;
    Py_RETURN_NONE;
}

PyObject *sc_signals_guard(PyObject *handler) {
    static PyMethodDef definition = {"handler", call_guarded, METH_VARARGS, NULL};
    return PyCallable_Check(handler) ? PyCFunction_NewEx(&definition, handler, NULL) : Py_NewRef(handler);
}

PyObject *sc_signals_unguard(PyObject *registered) {
    bool is_guard = PyCFunction_CheckExact(registered) && PyCFunction_GetFunction(registered) == call_guarded;
    return Py_NewRef(is_guard ? PyCFunction_GetSelf(registered) : registered);
}

static PyObject *call_shielded(PyObject *function, PyObject *args) {
    sc_signals_hold();
    PyObject *result = PyObject_CallObject(function, args);
    sc_signals_release();
    return result;
}

PyObject *sc_signals_shield(PyObject *function) {
    static PyMethodDef definition = {"shielded", call_shielded, METH_VARARGS, NULL};
    return PyCFunction_NewEx(&definition, function, NULL);
}

void sc_signals_forked(void) {
    memset(due, 0, sizeof due);
    thread.any_due = thread.is_metered = false;
}
