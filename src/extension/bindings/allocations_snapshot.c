/* The CPU has no caching allocator, so each allocation is a segment of one block, and a free completes at once. */
#include "extension/bindings/allocations.h"

#include "base/vector.h"
#include "extension/stacks.h"
#include "recorder/allocations/tap.h"

enum { LARGEST_SMALL_BYTES = 1 << 20 };

/* A copy, because building Python objects can free tensors. */
typedef struct {
    sc_allocation *live;
    sc_allocation_event *events;
    size_t live_count, event_count, most_entries;
} table_copy;

static bool copy_table(table_copy *copy) {
    const sc_allocation_table *table = sc_tap_lock();
    copy->live = malloc((table->count + 1) * sizeof *copy->live);
    copy->events = malloc((sc_allocation_history_count(table) + 1) * sizeof *copy->events);
    bool copied = copy->live && copy->events;
    copy->live_count = copied ? sc_allocation_copy_live(table, copy->live) : 0;
    copy->event_count = copied ? sc_allocation_copy_history(table, copy->events) : 0;
    copy->most_entries = table->history_capacity;
    sc_tap_unlock();
    return copied;
}

/* Steals `item`, which may be NULL. */
static bool append(PyObject *list, PyObject *item) {
    bool added = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return added;
}

static PyObject *describe_stack(uint32_t stack) {
    PyObject *frames = PyList_New(0);
    int line;
    for (PyObject *code = sc_stacks_unwind(&stack, &line); frames && code; code = sc_stacks_unwind(&stack, &line))
        if (!append(frames, Py_BuildValue("{sNsisN}", "filename", PyObject_GetAttr(code, sc_names.co_filename), "line",
                                          line, "name", PyObject_GetAttr(code, sc_names.co_name))))
            Py_CLEAR(frames);
    return frames;
}

/* Equal stacks share one list, as they do in PyTorch's snapshots. Borrowed from `known`. */
static PyObject *frames_of(PyObject *known, uint32_t stack) {
    PyObject *key = PyLong_FromUnsignedLong(stack);
    PyObject *frames = key ? PyDict_GetItem(known, key) : NULL;
    if (key && !frames) {
        PyObject *made = describe_stack(stack);
        frames = made && PyDict_SetItem(known, key, made) == 0 ? made : NULL;
        Py_XDECREF(made);
    }
    Py_XDECREF(key);
    return frames;
}

static PyObject *describe_segment(const sc_allocation *allocation, PyObject *known) {
    unsigned long long address = allocation->address;
    long long bytes = allocation->bytes;
    PyObject *frames = frames_of(known, allocation->stack);
    PyObject *block = Py_BuildValue("{sKsLsLsssO}", "address", address, "size", bytes, "requested_size", bytes, "state",
                                    "active_allocated", "frames", frames);
    return Py_BuildValue("{sisKsLsLsLsLsisss(ii)sOsOs[N]}", "device", 0, "address", address, "total_size", bytes,
                         "allocated_size", bytes, "active_size", bytes, "requested_size", bytes, "stream", 0,
                         "segment_type", bytes > LARGEST_SMALL_BYTES ? "large" : "small", "segment_pool_id", 0, 0,
                         "is_expandable", Py_False, "frames", frames, "blocks", block);
}

static PyObject *describe_event(const sc_allocation_event *event, const char *action, PyObject *known) {
    PyObject *entry =
        Py_BuildValue("{sssKsLsisLs(ii)}", "action", action, "addr", (unsigned long long)event->address, "size",
                      (long long)event->bytes, "stream", 0, "time_us", (long long)event->time_us, "pool_id", 0, 0);
    if (!entry || !event->stack)
        return entry;
    PyObject *frames = frames_of(known, event->stack);
    if (!frames || PyDict_SetItemString(entry, "frames", frames) != 0)
        Py_CLEAR(entry);
    return entry;
}

static int by_address(const void *a, const void *b) {
    return SC_ORDER(((const sc_allocation *)a)->address, ((const sc_allocation *)b)->address);
}

static PyObject *describe_segments(const table_copy *copy, PyObject *known) {
    PyObject *segments = PyList_New(0);
    qsort(copy->live, copy->live_count, sizeof *copy->live, by_address);
    for (size_t i = 0; segments && i < copy->live_count; i++)
        if (!append(segments, describe_segment(&copy->live[i], known)))
            Py_CLEAR(segments);
    return segments;
}

/* A free is two entries, so the oldest events may not fit. */
static PyObject *describe_trace(const table_copy *copy, PyObject *known) {
    size_t first = copy->event_count, entries = 0;
    while (first && entries < copy->most_entries)
        entries += 1 + copy->events[--first].is_free;
    PyObject *trace = PyList_New(0);
    for (size_t i = first; trace && i < copy->event_count; i++) {
        const sc_allocation_event *event = &copy->events[i];
        bool is_cut = i == first && entries > copy->most_entries;
        if ((!is_cut && !append(trace, describe_event(event, event->is_free ? "free_requested" : "alloc", known))) ||
            (event->is_free && !append(trace, describe_event(event, "free_completed", known))))
            Py_CLEAR(trace);
    }
    return trace;
}

PyObject *sc_allocations_snapshot(void) {
    table_copy copy;
    PyObject *known = copy_table(&copy) ? PyDict_New() : PyErr_NoMemory();
    PyObject *segments = known ? describe_segments(&copy, known) : NULL;
    PyObject *trace = segments ? describe_trace(&copy, known) : NULL;
    PyObject *snapshot = trace ? Py_BuildValue("{sOs[O]}", "segments", segments, "device_traces", trace) : NULL;
    Py_XDECREF(trace);
    Py_XDECREF(segments);
    Py_XDECREF(known);
    free(copy.live);
    free(copy.events);
    return snapshot;
}
