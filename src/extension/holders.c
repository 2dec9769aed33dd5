/* A holder's stack can be read only once it has let go. If it was made to, it is still on the line that kept the GIL.
 * If it has gone to sleep instead, its work came before that line, and the record says so. */
#include "extension/holders.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "extension/gil.h"
#include "extension/stacks.h"

enum { MOST_TALLIES = 64 };

typedef struct {
    PyThreadState *holder;
    sc_phase phase;
    unsigned held, blocking;
} holder_tally;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static holder_tally tallies[MOST_TALLIES];
static atomic_size_t count;

void sc_holders_reset(void) {
    pthread_mutex_init(&lock, NULL);
    count = 0;
}

void sc_holders_count(PyThreadState *holder, sc_phase phase, unsigned ticks, bool blocks) {
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < count && (tallies[at].holder != holder || tallies[at].phase != phase))
        at++;
    if (at == count && at < MOST_TALLIES)
        tallies[count++] = (holder_tally){holder, phase};
    if (at < count) {
        tallies[at].held += ticks;
        tallies[at].blocking += blocks ? ticks : 0;
    }
    pthread_mutex_unlock(&lock);
}

static PyObject *item_of(PyObject *dict, const char *key) {
    return dict && PyDict_Check(dict) ? PyDict_GetItemString(dict, key) : NULL;
}

/* Only dictionaries are read, since an attribute of a subclass of Thread could run the script's code. */
static bool copy_python_name(unsigned long id, char *name, size_t capacity) {
    PyObject *module = item_of(PyImport_GetModuleDict(), "threading");
    PyObject *threads = module && PyModule_Check(module) ? item_of(PyModule_GetDict(module), "_active") : NULL;
    PyObject *key = PyLong_FromUnsignedLong(id);
    PyObject *thread = key && threads && PyDict_Check(threads) ? PyDict_GetItem(threads, key) : NULL;
    PyObject *members = thread ? PyObject_GenericGetDict(thread, NULL) : NULL;
    PyObject *string = item_of(members, "_name");
    const char *text = string && PyUnicode_Check(string) ? PyUnicode_AsUTF8AndSize(string, NULL) : NULL;
    bool is_named = text && strncmp(text, "Dummy-", strlen("Dummy-")) != 0;
    if (is_named)
        snprintf(name, capacity, "%s", text);
    Py_XDECREF(members);
    Py_XDECREF(key);
    PyErr_Clear();
    return is_named;
}

static void describe(PyThreadState *holder, sc_holder_record *record) {
    sc_gil_ids ids;
    if (!sc_gil_identify(holder, &ids))
        return;
    record->flags = sc_gil_wait_of(ids.system) == SC_GIL_NOT_AWAITED ? SC_HOLDER_ASLEEP : 0;
    if (!copy_python_name(ids.python, record->name, sizeof record->name))
        sc_thread_read_name(ids.system, record->name, sizeof record->name);
    PyFrameObject *frame = PyThreadState_GetFrame(holder);
    record->frame = sc_stacks_write(sc_stacks_identify(frame));
    Py_XDECREF((PyObject *)frame);
}

void sc_holders_write(void) {
    if (!count || pthread_mutex_trylock(&lock) != 0)
        return;
    holder_tally taken[MOST_TALLIES];
    size_t taken_count = atomic_exchange(&count, 0);
    memcpy(taken, tallies, taken_count * sizeof *taken);
    pthread_mutex_unlock(&lock);
    for (const holder_tally *tally = taken; tally < taken + taken_count; tally++) {
        sc_holder_record record = {sc_clock_ns(), .phase = tally->phase, .held_ticks = tally->held,
                                   .blocking_ticks = tally->blocking};
        describe(tally->holder, &record);
        sc_output_write(SC_RECORD_HOLDER, &record, sizeof record, NULL, 0);
    }
}
