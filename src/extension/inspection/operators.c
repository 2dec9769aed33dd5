/* Runs each operator that reaches the dispatch mode, and logs it with its tensors. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "extension/inspection/inspection.h"
#include "extension/inspection/values.h"

enum { TENSORS_IN_A_RECORD = 1024, DEEPEST_LIST = 3 };

/* The members of the tuple that the glue's `describe` gives. */
enum { OPERATOR, KERNEL, NAME, TRAITS, WRITTEN_POSITIONS, WRITTEN_KEYWORDS, READER, MEMBERS };

typedef struct {
    sc_graph_tensor_record *items;
    size_t count, capacity;
    uint64_t digest;
} operands;

static PyObject *ask_glue(const void *method, PyObject *thing) {
    return sc_inspection_ask(method, PyTuple_Pack(1, thing));
}

static PyObject *remembered(const char *method, PyObject *thing) {
    static PyObject *answers;
    return sc_inspection_remember(&answers, thing, ask_glue, method);
}

static uint64_t number_in(PyObject *tuple, Py_ssize_t index) {
    return PyLong_AsUnsignedLongLongMask(PyTuple_GetItem(tuple, index));
}

static void take_shape(PyObject *tensor, sc_graph_tensor_record *record) {
    PyObject *shape = sc_py_attribute(tensor, sc_names.shape);
    Py_ssize_t count = shape && PyTuple_Check(shape) ? PyTuple_Size(shape) : 0;
    Py_ssize_t folded = count > SC_GRAPH_DIMENSIONS ? count - SC_GRAPH_DIMENSIONS : 0;
    record->dimensions = (uint8_t)(count - folded);
    for (Py_ssize_t i = 0; i < count; i++) {
        uint32_t *slot = &record->shape[i > folded ? i - folded : 0];
        double length = (double)sc_py_take_int(Py_NewRef(PyTuple_GetItem(shape, i))) * (i && i <= folded ? *slot : 1);
        *slot = length < 0 ? 0 : length < UINT32_MAX ? (uint32_t)length : UINT32_MAX;
    }
    Py_XDECREF(shape);
}

static void add_tensor(operands *all, PyObject *tensor, uint8_t flags, Py_ssize_t position) {
    if (all->count == all->capacity) {
        void *larger = realloc(all->items, (2 * all->capacity + 8) * sizeof *all->items);
        if (!larger) {
            sc_graph_writer_fail("there was no memory for it");
            return;
        }
        all->items = larger;
        all->capacity = 2 * all->capacity + 8;
    }
    PyObject *dtype = sc_py_attribute(tensor, sc_names.dtype), *about = dtype ? remembered("dtype", dtype) : NULL;
    sc_graph_tensor_record record = {
        .storage = sc_inspection_storage(tensor),
        .dtype = about ? (uint32_t)number_in(about, 0) : 0,
        .offset = (uint32_t)sc_py_take_int(sc_py_call_method(tensor, sc_names.storage_offset)),
        .flags = flags | (sc_py_take_truth(sc_py_attribute(tensor, sc_names.is_cpu)) ? 0 : SC_TENSOR_ON_DEVICE),
        .element_bytes = about ? (uint8_t)number_in(about, 1) : 0,
        .position = (uint8_t)(position < UINT8_MAX ? position : UINT8_MAX),
    };
    take_shape(tensor, &record);
    all->items[all->count++] = record;
    Py_XDECREF(dtype);
}

static void add(operands *all, PyObject *value, uint8_t flags, Py_ssize_t position, int depth) {
    if (sc_py_is_tensor(value)) {
        add_tensor(all, value, flags, position);
    } else if (PyList_Check(value) || PyTuple_Check(value)) {
        for (Py_ssize_t i = 0; depth < DEEPEST_LIST && i < PyObject_Length(value); i++)
            add(all, PyList_Check(value) ? PyList_GetItem(value, i) : PyTuple_GetItem(value, i), flags, position,
                depth + 1);
    } else if (flags & SC_TENSOR_IS_GIVEN) {
        all->digest = (all->digest ^ (uint64_t)PyObject_Hash(value)) * 0x9E3779B97F4A7C15u + (uint64_t)position;
        PyErr_Clear();
    }
}

static void add_arguments(operands *all, PyObject *about, PyObject *args, PyObject *kwargs) {
    uint64_t written = number_in(about, WRITTEN_POSITIONS);
    Py_ssize_t position = 0, at = 0;
    for (; position < PyTuple_Size(args); position++, written >>= 1)
        add(all, PyTuple_GetItem(args, position), SC_TENSOR_IS_GIVEN | (written & 1 ? SC_TENSOR_IS_WRITTEN : 0),
            position, 0);
    for (PyObject *name, *value; kwargs && PyDict_Next(kwargs, &at, &name, &value); position++) {
        bool is_written = PySequence_Contains(PyTuple_GetItem(about, WRITTEN_KEYWORDS), name) == 1;
        add(all, value, SC_TENSOR_IS_GIVEN | (is_written ? SC_TENSOR_IS_WRITTEN : 0), position, 0);
    }
}

/* A few operators need a look at their values: the glue gives a checksum, the share of a loss's ignored rows, or
 * whether both operands are expanded. */
static void read_values(sc_graph_event_record *event, PyObject *reader, PyObject *args) {
    PyObject *value = reader == Py_None || sc_recorder_is_capturing() ? NULL : PyObject_CallObject(reader, args);
    if (value && PyFloat_Check(value))
        event->ignored_share = (float)PyFloat_AsDouble(value);
    event->flags |= value == Py_True ? SC_GRAPH_EXPANDS_BOTH : 0;
    if (value && PyLong_CheckExact(value)) {
        event->digest ^= PyLong_AsUnsignedLongLongMask(value);
        event->flags |= SC_GRAPH_HAS_CHECKSUM;
    }
    Py_XDECREF(value);
    PyErr_Clear();
}

static void log_operator(sc_graph_event_record *event, PyObject *about, PyObject *args, PyObject *kwargs,
                         PyObject *result) {
    operands all = {0};
    event->subject = (uint32_t)number_in(about, NAME);
    sc_inspection_locate(event);
    if (!(number_in(about, TRAITS) & SC_TRAIT_VIEW) || event->accumulates) {
        add_arguments(&all, about, args, kwargs);
        for (Py_ssize_t i = 0; i < (PyTuple_Check(result) ? PyTuple_Size(result) : 1); i++)
            add(&all, PyTuple_Check(result) ? PyTuple_GetItem(result, i) : result, SC_TENSOR_IS_RETURNED, i, 0);
        event->digest = all.digest;
        for (Py_ssize_t i = 0; i < PyTuple_Size(args) && i < 32; i++)
            event->truths |= (uint32_t)(PyTuple_GetItem(args, i) == Py_True) << i;
        read_values(event, PyTuple_GetItem(about, READER), args);
    }
    sc_graph_write(SC_GRAPH_EVENT, event, sizeof *event, NULL, 0);
    for (size_t at = 0; at < all.count; at += TENSORS_IN_A_RECORD) {
        size_t count = all.count - at < TENSORS_IN_A_RECORD ? all.count - at : TENSORS_IN_A_RECORD;
        sc_graph_write(SC_GRAPH_TENSORS, all.items + at, count * sizeof *all.items, NULL, 0);
    }
    free(all.items);
}

static PyObject *run(sc_graph_event_record *event, PyObject *function, PyObject *args, PyObject *kwargs) {
    PyObject *about = remembered("describe", function);
    if (!about || !PyTuple_Check(about) || PyTuple_Size(about) != MEMBERS) /* it is not worth logging */
        return PyObject_Call(function, args, kwargs);
    bool launches = !(number_in(about, TRAITS) & SC_TRAIT_VIEW);
    if (launches)
        sc_inspection_mark(event);
    int64_t began_ns = sc_clock_ns();
    PyObject *result = PyObject_Call(PyTuple_GetItem(about, KERNEL), args, kwargs);
    event->ns = sc_clock_ns() - began_ns;
    sc_py_raised raised = sc_py_put_aside();
    if (launches)
        sc_inspection_mark(event);
    log_operator(event, about, args, kwargs, result ? result : Py_None);
    sc_py_put_back(raised);
    return result;
}

/* These belong to a mode that traces, as DTensor's does to find a result's shape. That mode lies below ours. */
static bool is_traced(PyObject *type) {
    PyObject *name = PyType_GetName((PyTypeObject *)type);
    bool is_so = name && (PyUnicode_CompareWithASCIIString(name, "FakeTensor") == 0 ||
                          PyUnicode_CompareWithASCIIString(name, "FunctionalTensor") == 0);
    Py_XDECREF(name);
    return is_so;
}

/* A subclass with operators of its own, such as DTensor, is let go first. What it runs then comes here. */
static PyObject *dispatch(PyObject *function, PyObject *types, PyObject *args, PyObject *kwargs) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(types); i++) {
        PyObject *type = PyTuple_GetItem(types, i);
        if (sc_py_has_own_operators(type))
            return is_traced(type) ? PyObject_Call(function, args, kwargs) : Py_NewRef(Py_NotImplemented);
    }
    bool was_busy = sc_inspection_is_busy, is_on = sc_inspection_is_on();
    sc_graph_event_record event = {.kind = SC_GRAPH_OPERATOR};
    sc_graph_clock_pause(&event);
    sc_inspection_is_busy = true;
    sc_unseen unseen = sc_unseen_begin();
    PyObject *result = is_on ? run(&event, function, args, kwargs) : PyObject_Call(function, args, kwargs);
    if (result && sc_values.describe && !was_busy)
        sc_values_watch(function, args, kwargs, result);
    unseen.raised = sc_py_put_aside();
    sc_unseen_end(&unseen);
    sc_inspection_is_busy = was_busy;
    sc_graph_clock_resume();
    return result;
}

/* A higher-order operator, such as `cond`, passes lists. */
PyObject *sc_inspection_dispatch(PyObject *module, PyObject *all) {
    (void)module;
    PyObject *mode, *function, *given_types, *given_args, *kwargs = Py_None;
    if (!PyArg_ParseTuple(all, "OOOO|O", &mode, &function, &given_types, &given_args, &kwargs))
        return NULL;
    PyObject *types = PySequence_Tuple(given_types), *args = types ? PySequence_Tuple(given_args) : NULL;
    PyObject *result = args ? dispatch(function, types, args, PyDict_Check(kwargs) ? kwargs : NULL) : NULL;
    Py_XDECREF(args);
    Py_XDECREF(types);
    return result;
}
