#include "extension/hooks/batch.h"

#include <string.h>

#include "base/clock.h"

enum { MAX_DEPTH = 4, MAX_ITEMS = 16, MAX_VISITS = 48, MAX_FINGERPRINTS = 4096, WORDS_PER_ROW = 48 };

/* `visit` is given each tensor or array, and each sequence that may hold one item per sample. True ends the walk. */
typedef struct walker {
    bool (*visit)(struct walker *walker, PyObject *item, bool is_sequence);
    unsigned visits;
    bool in_sequence; /* within a sequence that was visited */
} walker;

static bool walk(walker *w, PyObject *item, int depth);

static bool walk_items(walker *w, PyObject *iterable, int depth) {
    PyObject *iterator = iterable ? PyObject_GetIter(iterable) : NULL, *item;
    bool done = false;
    for (int n = 0; iterator && !done && n < MAX_ITEMS && (item = PyIter_Next(iterator)); n++) {
        done = walk(w, item, depth + 1);
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    PyErr_Clear();
    return done;
}

static bool walk_owned(walker *w, PyObject *iterable, int depth) {
    bool done = walk_items(w, iterable, depth);
    Py_XDECREF(iterable);
    return done;
}

static bool walk_sequence(walker *w, PyObject *sequence, int depth) {
    if (!depth) /* the batch's fields */
        return walk_items(w, sequence, depth);
    bool was_in_sequence = w->in_sequence;
    bool done = w->visit(w, sequence, true);
    w->in_sequence = true;
    done = done || walk_items(w, sequence, depth);
    w->in_sequence = was_in_sequence;
    return done;
}

/* The fields of a dataclass or another plain object, whether in its __dict__ or in slots. */
static PyObject *fields_of(PyObject *object) {
    PyObject *dict = PyObject_GetAttrString(object, "__dict__");
    if (dict) {
        PyObject *values = PyDict_Check(dict) ? PyDict_Values(dict) : NULL;
        Py_DECREF(dict);
        return values;
    }
    PyErr_Clear();
    PyObject *slots = PyObject_GetAttrString(object, "__slots__");
    PyObject *values = slots && PyTuple_Check(slots) ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; values && i < PyTuple_Size(slots); i++) {
        PyObject *value = sc_py_attribute(object, PyTuple_GetItem(slots, i));
        if (value)
            PyList_Append(values, value);
        Py_XDECREF(value);
    }
    Py_XDECREF(slots);
    PyErr_Clear();
    return values;
}

static bool type_has(PyObject *object, PyObject *name) {
    return PyObject_HasAttr((PyObject *)Py_TYPE(object), name);
}

static bool walk(walker *w, PyObject *item, int depth) {
    if (++w->visits > MAX_VISITS)
        return true;
    if (sc_py_is_tensor(item))
        return w->visit(w, item, false);
    if (depth > MAX_DEPTH || item == Py_None || PyUnicode_Check(item) || PyBytes_Check(item) || PyLong_Check(item) ||
        PyFloat_Check(item) || PyType_Check(item) || PyModule_Check(item))
        return false;
    if (PyList_Check(item) || PyTuple_Check(item))
        return walk_sequence(w, item, depth);
    if (PyDict_Check(item))
        return walk_owned(w, PyDict_Values(item), depth);
    if (type_has(item, sc_names.num_graphs) || type_has(item, sc_names.shape))
        return w->visit(w, item, false);
    /* Another kind of mapping, such as a UserDict, keeps its items in a field. */
    return walk_owned(w, fields_of(item), depth);
}

/* The first two dimensions, or -1. A batch of graphs is as long as its number of graphs. */
static void read_lengths(PyObject *item, bool is_sequence, int64_t lengths[2]) {
    lengths[0] = lengths[1] = -1;
    if (is_sequence) {
        lengths[0] = PySequence_Size(item);
        return;
    }
    PyObject *shape = sc_py_attribute(item, sc_names.shape);
    if (!shape)
        lengths[0] = sc_py_take_int(sc_py_attribute(item, sc_names.num_graphs));
    for (Py_ssize_t i = 0; shape && PyTuple_Check(shape) && i < 2 && i < PyTuple_Size(shape); i++)
        lengths[i] = sc_py_take_int(Py_NewRef(PyTuple_GetItem(shape, i)));
    Py_XDECREF(shape);
}

/* A loader that knows its batch size shows where a batch keeps it: the first dimension, the second for time-first
 * tensors, or the length of a list. That place then gives the size of a last, short batch. */
typedef struct {
    walker walker;
    sc_batch_habit *habit;
    unsigned seen;
    int64_t size, usual, of_tensor, of_sequence;
} size_walker;

static bool visit_for_size(walker *w, PyObject *item, bool is_sequence) {
    size_walker *s = (size_walker *)w;
    int64_t lengths[2];
    read_lengths(item, is_sequence, lengths);
    int64_t *guess = is_sequence ? &s->of_sequence : &s->of_tensor;
    if (!*guess && lengths[0] > 0 && !w->in_sequence)
        *guess = lengths[0];
    if (!s->habit->full_size)
        return s->of_tensor;
    for (int axis = 0; axis < 2; axis++) {
        bool is_usual_place = ++s->seen == s->habit->size_at;
        if (is_usual_place && lengths[axis] > 0 && lengths[axis] <= s->habit->full_size)
            s->usual = lengths[axis];
        if (lengths[axis] == s->habit->full_size && !s->size) {
            s->size = lengths[axis];
            s->habit->size_at = s->habit->size_at ? s->habit->size_at : s->seen;
        }
    }
    return s->usual || (s->size && s->seen >= s->habit->size_at);
}

int64_t sc_batch_size(PyObject *batch, sc_batch_habit *habit) {
    size_walker s = {.walker.visit = visit_for_size, .habit = habit};
    walk(&s.walker, batch, 0);
    if (s.usual || s.size)
        return s.usual ? s.usual : s.size;
    int64_t guess = s.of_tensor ? s.of_tensor : s.of_sequence;
    /* Packed sequences and graphs are longer than their batch size. A data set smaller than one batch is shorter. */
    return habit->full_size && (guess > habit->full_size || guess <= 1) ? habit->full_size : guess;
}

typedef struct {
    walker walker;
    bool skip_weights;
    int64_t rows;
} rows_walker;

static bool visit_for_rows(walker *w, PyObject *item, bool is_sequence) {
    rows_walker *r = (rows_walker *)w;
    if (is_sequence || (r->skip_weights && Py_TYPE(item) != (PyTypeObject *)sc_glue.tensor_type))
        return false;
    int64_t lengths[2];
    read_lengths(item, false, lengths);
    r->rows = lengths[0] > 0 ? lengths[0] : 0;
    return r->rows;
}

int64_t sc_batch_input_rows(PyObject *args, PyObject *kwargs, bool skip_weights) {
    rows_walker r = {.walker.visit = visit_for_rows, .skip_weights = skip_weights};
    if (!walk(&r.walker, args, 0) && kwargs != Py_None)
        walk(&r.walker, kwargs, 0);
    return r.rows;
}

typedef struct {
    walker walker;
    PyObject *list;
} list_walker;

static bool visit_for_list(walker *w, PyObject *item, bool is_sequence) {
    return !is_sequence && sc_py_is_tensor(item) && PyList_Append(((list_walker *)w)->list, item) != 0;
}

PyObject *sc_batch_tensors(PyObject *batch) {
    list_walker l = {.walker.visit = visit_for_list, .list = PyList_New(0)};
    if (l.list)
        walk(&l.walker, batch, 0);
    return l.list;
}

typedef struct {
    walker walker;
    int64_t samples;
    size_t rows;
    bool any;
    uint64_t hashes[MAX_FINGERPRINTS];
} hash_walker;

/* Words from all along the row, since rows often begin and end alike: a prompt, padding, a black border. */
static uint64_t hash_row(uint64_t hash, const char *row, size_t bytes) {
    size_t stride = bytes / 8 / WORDS_PER_ROW ? (bytes / 8 / WORDS_PER_ROW) | 1 : 1;
    for (size_t at = 0; at < bytes; at += 8 * stride) {
        uint64_t word = 0;
        memcpy(&word, row + at, bytes - at < 8 ? bytes - at : 8);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash ^= hash >> 29;
    }
    return hash;
}

static bool visit_for_hashes(walker *w, PyObject *item, bool is_sequence) {
    hash_walker *h = (hash_walker *)w;
    if (is_sequence || Py_TYPE(item) != (PyTypeObject *)sc_glue.tensor_type)
        return false;
    int64_t lengths[2];
    read_lengths(item, false, lengths);
    if (lengths[0] != h->samples || !sc_py_take_truth(sc_py_attribute(item, sc_names.is_cpu)) ||
        !sc_py_take_truth(sc_py_call_method(item, sc_names.is_contiguous)))
        return false;
    int64_t address = sc_py_take_int(sc_py_call_method(item, sc_names.data_ptr));
    int64_t row_bytes = sc_py_take_int(sc_py_attribute(item, sc_names.nbytes)) / h->samples;
    if (address <= 0 || row_bytes <= 0)
        return false;
    for (size_t row = 0; row < h->rows; row++)
        h->hashes[row] = hash_row(h->hashes[row], (const char *)address + row * row_bytes, (size_t)row_bytes);
    h->any = true;
    return false;
}

void sc_batch_write_fingerprints(PyObject *batch, int64_t samples) {
    hash_walker h;
    h.walker = (walker){.visit = visit_for_hashes};
    h.samples = samples;
    h.rows = samples < MAX_FINGERPRINTS ? (size_t)samples : MAX_FINGERPRINTS;
    h.any = false;
    memset(h.hashes, 0, h.rows * sizeof *h.hashes);
    walk(&h.walker, batch, 0);
    sc_fingerprints_record record = {sc_clock_ns()};
    if (h.any)
        sc_output_write(SC_RECORD_FINGERPRINTS, &record, sizeof record, h.hashes, h.rows * sizeof *h.hashes);
}
