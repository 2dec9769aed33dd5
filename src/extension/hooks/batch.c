#include "extension/hooks/batch.h"

#include <string.h>

#include "base/clock.h"
#include "base/mix.h"

enum { MAX_DEPTH = 4, MAX_ITEMS = 16, MAX_VISITS = 48, MAX_FINGERPRINTS = 4096, WORDS_PER_ROW = 48 };

/* `visit` is given each tensor or array, and each sequence that may hold one item per sample. True ends the walk. */
typedef struct walker {
    bool (*visit)(struct walker *walker, PyObject *item, bool is_sequence);
    unsigned visits;
    bool in_sequence;                                          /* within a sequence that was visited */
    bool (*visit_dict)(struct walker *walker, PyObject *dict); /* may be NULL */
} walker;

static bool walk(walker *w, PyObject *item, int depth);

static bool walk_items(walker *w, PyObject *iterable, int depth) {
    bool done = false;
    if (iterable && PyTuple_CheckExact(iterable)) { /* a call's arguments, on every step */
        for (Py_ssize_t i = 0; !done && i < MAX_ITEMS && i < PyTuple_Size(iterable); i++)
            done = walk(w, PyTuple_GetItem(iterable, i), depth + 1);
        PyErr_Clear();
        return done;
    }
    PyObject *iterator = iterable ? PyObject_GetIter(iterable) : NULL, *item;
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
        return (w->visit_dict && w->visit_dict(w, item)) || walk_owned(w, PyDict_Values(item), depth);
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

/* 0 if that cannot be told. */
static int64_t count_samples(PyObject *batch, sc_batch_habit *habit) {
    size_walker s = {.walker.visit = visit_for_size, .habit = habit};
    walk(&s.walker, batch, 0);
    if (s.usual || s.size)
        return s.usual ? s.usual : s.size;
    int64_t guess = s.of_tensor ? s.of_tensor : s.of_sequence;
    /* Packed sequences and graphs are longer than their batch size. A data set smaller than one batch is shorter. */
    return habit->full_size && (guess > habit->full_size || guess <= 1) ? habit->full_size : guess;
}

/* Finds the main tensor, which is `input_ids` or else the first, and an attention mask. */
typedef struct {
    walker walker;
    bool skip_weights;
    PyObject *main, *mask; /* owned */
    int64_t rank, lengths[2], values;
} main_walker;

int64_t sc_batch_shape(PyObject *item, int64_t lengths[2], int64_t *values) {
    PyObject *shape = sc_py_attribute(item, sc_names.shape);
    int64_t rank = shape && PyTuple_Check(shape) ? PyTuple_Size(shape) : 0;
    lengths[0] = lengths[1] = 0;
    *values = 1;
    for (Py_ssize_t i = 0; i < rank; i++) {
        int64_t length = sc_py_take_int(Py_NewRef(PyTuple_GetItem(shape, i)));
        if (length <= 0 || __builtin_mul_overflow(*values, length, values) || *values > (int64_t)1 << 40)
            rank = 0;
        else if (i < 2)
            lengths[i] = length;
    }
    Py_XDECREF(shape);
    return rank;
}

static bool visit_for_main(walker *w, PyObject *item, bool is_sequence) {
    main_walker *m = (main_walker *)w;
    if (is_sequence || (m->skip_weights && Py_TYPE(item) != (PyTypeObject *)sc_glue.tensor_type))
        return false;
    m->rank = sc_batch_shape(item, m->lengths, &m->values);
    if (!m->rank && !sc_py_is_tensor(item)) { /* a batch of graphs */
        read_lengths(item, false, m->lengths);
        m->rank = m->lengths[0] > 0;
        m->values = m->lengths[0];
    }
    m->main = m->rank ? Py_NewRef(item) : NULL;
    return m->main;
}

static bool visit_dict_for_main(walker *w, PyObject *dict) {
    main_walker *m = (main_walker *)w;
    PyObject *mask = PyDict_GetItem(dict, sc_names.attention_mask), *ids = PyDict_GetItem(dict, sc_names.input_ids);
    if (mask && !m->mask && sc_py_is_tensor(mask))
        m->mask = Py_NewRef(mask);
    return ids && sc_py_is_tensor(ids) && visit_for_main(w, ids, false);
}

/* Lets go of what the walker holds. */
static sc_amount measure_main(main_walker *m, sc_batch_habit *habit, sc_token_count *text) {
    sc_amount amount = {0};
    *text = (sc_token_count){0};
    if (m->main) {
        int64_t lengths[2], values;
        if (m->mask &&
            (sc_batch_shape(m->mask, lengths, &values) != 2 || lengths[0] != m->lengths[0] || values != m->values))
            Py_CLEAR(m->mask);
        bool is_text = m->rank == 2 && sc_tokens_count(m->main, m->mask, m->lengths, &habit->padding, text);
        bool is_sequence = is_text || m->rank == 3;
        amount = (sc_amount){m->lengths[0], is_sequence && !m->mask ? m->lengths[1] : 0, text->tokens,
                             m->lengths[0] * (is_sequence ? m->lengths[1] : 1), m->values};
        amount.flags = m->mask ? 0 : SC_WORK_GUESSED;
        amount.flags |= is_text && !text->is_read && (m->mask || habit->full_size) ? SC_WORK_PADDED : 0;
    }
    Py_XDECREF(m->main);
    Py_XDECREF(m->mask);
    return amount;
}

sc_amount sc_batch_measure(PyObject *batch, sc_batch_habit *habit, sc_token_count *text) {
    main_walker m = {.walker = {.visit = visit_for_main, .visit_dict = visit_dict_for_main}};
    walk(&m.walker, batch, 0);
    sc_amount amount = measure_main(&m, habit, text);
    int64_t samples = count_samples(batch, habit);
    if (habit->full_size || samples != amount.samples) {
        amount.samples = samples;
        amount.second_length = 0;
        amount.flags &= ~(uint32_t)SC_WORK_GUESSED;
    }
    return amount;
}

static bool is_derived(PyObject *tensor) {
    PyObject *node = sc_py_attribute(tensor, sc_names.grad_fn);
    bool has_node = node && node != Py_None;
    Py_XDECREF(node);
    return has_node;
}

sc_amount sc_batch_measure_input(PyObject *args, PyObject *kwargs, bool skip_weights, bool skip_derived) {
    static sc_batch_habit habit;
    main_walker m = {{.visit = visit_for_main, .visit_dict = visit_dict_for_main}, skip_weights};
    bool has_kwargs = kwargs != Py_None;
    if (!(has_kwargs && visit_dict_for_main(&m.walker, kwargs)) && !walk(&m.walker, args, 0) && has_kwargs)
        walk(&m.walker, kwargs, 0);
    if (skip_derived && is_derived(m.main))
        Py_CLEAR(m.main);
    sc_token_count text;
    return measure_main(&m, &habit, &text);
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
        hash = sc_mix(hash, word);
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
