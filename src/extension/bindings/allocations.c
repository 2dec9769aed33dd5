/* stepscope._native.allocations: exact CPU tensor memory. It works with or without the launcher. */
#include "extension/bindings/allocations.h"

#include "extension/stacks.h"
#include "recorder/allocations/sites.h"
#include "recorder/allocations/tap.h"

enum { KNOWN_BYTES = 67, MOST_HISTORY_ENTRIES = 1 << 24 };

static bool installed;

bool sc_allocations_are_exact(void) {
    return installed;
}

/* An operator has usually let go of the GIL by the time it allocates. Taking it back here is what PyTorch's own memory
 * history does. Threads that Python does not know have no stack. */
static uint32_t current_stack(void) {
    if (!sc_allocations_may_take_gil())
        return 0;
    PyGILState_STATE gil = PyGILState_Ensure();
    uint32_t stack = sc_stacks_current(false);
    PyGILState_Release(gil);
    return stack;
}

static int64_t tracked_bytes(int64_t address) {
    const sc_allocation *found = sc_allocation_find(sc_tap_lock(), (uintptr_t)address);
    int64_t bytes = found ? found->bytes : 0;
    sc_tap_unlock();
    return bytes;
}

/* Whether the tap sees a storage of a known size come and go. */
static bool sees_storage(PyObject *torch) {
    PyObject *storage = PyObject_CallMethod(torch, "UntypedStorage", "i", KNOWN_BYTES);
    int64_t address = storage ? sc_py_take_int(sc_py_call_method(storage, sc_names.data_ptr)) : -1;
    bool came = tracked_bytes(address) == KNOWN_BYTES;
    Py_XDECREF(storage);
    PyErr_Clear();
    return came && tracked_bytes(address) != KNOWN_BYTES;
}

static const char *install_tap(void) {
    if (installed)
        return NULL;
    PyObject *torch = PyImport_ImportModule("torch");
    PyErr_Clear();
    const char *why_not = torch ? sc_tap_install("libc10.so") : "PyTorch cannot be imported";
    if (!why_not && !sees_storage(torch))
        why_not = "this build of PyTorch has an allocator of its own";
    Py_XDECREF(torch);
    installed = !why_not;
    sc_allocation_clear(sc_tap_lock()); /* the test is no part of the peak */
    sc_tap_unlock();
    return why_not;
}

SC_BINDING(start) {
    int stacks;
    Py_ssize_t entries;
    if (!PyArg_ParseTuple(args, "pn", &stacks, &entries))
        return NULL;
    if (entries < 0)
        return PyErr_Format(PyExc_ValueError, "history_entries is %zd, and cannot be negative", entries);
    const char *why_not = install_tap();
    if (why_not)
        return PyUnicode_FromString(why_not);
    sc_tap_take_stacks(stacks ? current_stack : NULL);
    bool kept =
        sc_allocation_keep_history(sc_tap_lock(), entries < MOST_HISTORY_ENTRIES ? entries : MOST_HISTORY_ENTRIES);
    sc_tap_unlock();
    return kept ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

SC_BINDING(snapshot) {
    return sc_allocations_snapshot();
}

SC_BINDING(counters) {
    const sc_allocation_table *table = sc_tap_lock();
    long long live_bytes = table->live_bytes, peak_bytes = table->peak_bytes;
    sc_tap_unlock();
    return Py_BuildValue("(LL)", live_bytes, peak_bytes);
}

SC_BINDING(count_events) {
    unsigned long long events = sc_tap_lock()->events;
    sc_tap_unlock();
    return PyLong_FromUnsignedLongLong(events);
}

SC_BINDING(events) {
    const sc_allocation_table *table = sc_tap_lock();
    sc_allocation_event *kept = malloc((sc_allocation_history_count(table) + 1) * sizeof *kept);
    size_t count = kept ? sc_allocation_copy_history(table, kept) : 0;
    sc_tap_unlock();
    PyObject *list = kept ? PyList_New((Py_ssize_t)count) : PyErr_NoMemory();
    for (size_t i = 0; list && i < count; i++) {
        long long bytes = kept[i].is_free ? -kept[i].bytes : kept[i].bytes;
        PyObject *event = Py_BuildValue("(KL)", (unsigned long long)kept[i].address, bytes);
        if (!event || PyList_SetItem(list, (Py_ssize_t)i, event) != 0)
            Py_CLEAR(list);
    }
    free(kept);
    return list;
}

SC_BINDING(profile) {
    sc_allocations_profile(args);
    Py_RETURN_NONE;
}

SC_BINDING(label) {
    const char *name;
    PyObject *addresses;
    if (!PyArg_ParseTuple(args, "sO!", &name, &PyList_Type, &addresses))
        return NULL;
    sc_part part = sc_part_named(name);
    if (part == SC_PART_COUNT)
        return PyErr_Format(PyExc_ValueError, "no part of memory is named %s", name);
    for (Py_ssize_t i = 0; i < PyList_Size(addresses); i++) {
        uintptr_t address = (uintptr_t)sc_py_take_int(Py_NewRef(PyList_GetItem(addresses, i)));
        sc_allocation *found = sc_allocation_find(sc_tap_lock(), address);
        if (found)
            found->tag = part;
        sc_tap_unlock();
    }
    Py_RETURN_NONE;
}

SC_BINDING(origin) {
    uintptr_t address = (uintptr_t)sc_py_take_int(Py_NewRef(args));
    const sc_allocation *found = sc_allocation_find(sc_tap_lock(), address);
    sc_allocation made = found ? *found : (sc_allocation){0};
    sc_tap_unlock();
    return Py_BuildValue("(IL)", sc_stacks_write(made.stack), (long long)made.bytes);
}

SC_BINDING(batch) {
    sc_allocations_batch((unsigned)sc_py_take_int(Py_NewRef(args)));
    Py_RETURN_NONE;
}

#ifdef __GLIBC__
static void exit_now(int status, void *unused) {
    (void)unused;
    fflush(NULL);
    _exit(status);
}
#endif

SC_BINDING(exit_without_destructors) {
#ifdef __GLIBC__
    on_exit(exit_now, NULL);
#endif
    Py_RETURN_NONE;
}

PyMethodDef sc_allocations_methods[] = {
    SC_METHOD(start, METH_VARARGS),
    SC_METHOD(snapshot, METH_NOARGS),
    SC_METHOD(count_events, METH_NOARGS),
    SC_METHOD(events, METH_NOARGS),
    SC_METHOD(counters, METH_NOARGS),
    SC_METHOD(profile, METH_O),
    SC_METHOD(label, METH_VARARGS),
    SC_METHOD(origin, METH_O),
    SC_METHOD(batch, METH_O),
    SC_METHOD(exit_without_destructors, METH_NOARGS),
    {0},
};
