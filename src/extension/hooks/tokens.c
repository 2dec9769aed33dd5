#include "extension/hooks/tokens.h"

#include <string.h>

/* Without a mask, padding is a run of one value, at least this long, at the same end of half a batch's sequences. */
enum { TELLING_RUN = 4, CANDIDATE_ROWS = 4 };

/* A tensor of integers in two dimensions. Strides are in bytes, and may be negative. */
typedef struct {
    const char *start;
    int64_t rows, width, row_stride, stride;
    size_t bytes;
} grid;

/* 0 unless they are integers of a size that ids or masks have. */
static size_t integer_bytes(PyObject *tensor) {
    static const struct {
        const char *name;
        size_t bytes;
    } known[] = {{"torch.int64", 8}, {"torch.int32", 4}, {"torch.bool", 1}, {"torch.uint8", 1}, {"torch.int8", 1}};
    static PyObject *last_dtype;
    static size_t last_bytes;
    PyObject *dtype = sc_py_attribute(tensor, sc_names.dtype);
    if (dtype != last_dtype) {
        PyObject *text = dtype ? PyObject_Str(dtype) : NULL;
        const char *name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
        last_bytes = 0;
        for (size_t i = 0; name && i < SC_COUNT(known); i++)
            last_bytes = strcmp(name, known[i].name) == 0 ? known[i].bytes : last_bytes;
        PyErr_Clear();
        Py_XDECREF(text);
    }
    Py_XDECREF(last_dtype);
    last_dtype = dtype;
    return last_bytes;
}

static bool open_grid(PyObject *tensor, const int64_t lengths[2], grid *out) {
    *out = (grid){NULL, lengths[0], lengths[1], .bytes = integer_bytes(tensor)};
    if (!out->bytes || Py_TYPE(tensor) != (PyTypeObject *)sc_glue.tensor_type ||
        !sc_py_take_truth(sc_py_attribute(tensor, sc_names.is_cpu)))
        return false;
    int64_t address = sc_py_take_int(sc_py_call_method(tensor, sc_names.data_ptr));
    PyObject *strides = address > 0 ? sc_py_call_method(tensor, sc_names.stride) : NULL;
    if (strides && PyTuple_Check(strides) && PyTuple_Size(strides) == 2) {
        out->row_stride = sc_py_take_int(Py_NewRef(PyTuple_GetItem(strides, 0))) * (int64_t)out->bytes;
        out->stride = sc_py_take_int(Py_NewRef(PyTuple_GetItem(strides, 1))) * (int64_t)out->bytes;
        out->start = out->row_stride >= 0 && out->stride >= 0 ? (const char *)address : NULL;
    }
    Py_XDECREF(strides);
    return out->start;
}

static int64_t value_at(const grid *g, int64_t row, int64_t column) {
    const char *at = g->start + row * g->row_stride + column * g->stride;
    int64_t wide;
    int32_t narrow;
    if (g->bytes == sizeof wide)
        return *(int64_t *)memcpy(&wide, at, sizeof wide);
    return g->bytes == sizeof narrow ? *(int32_t *)memcpy(&narrow, at, sizeof narrow) : *at;
}

/* With a sequence in each row, and its padding at the start. */
static grid turned(grid g, const sc_padding_habit *habit) {
    if (habit->is_time_first)
        g = (grid){g.start, g.width, g.rows, g.stride, g.row_stride, g.bytes};
    if (!habit->is_leading) {
        g.start += (g.width - 1) * g.stride;
        g.stride = -g.stride;
    }
    return g;
}

/* A row that is all one value is made-up input, and no padding. */
static int64_t padding_of(const grid *g, int64_t row, int64_t value) {
    int64_t run = 0;
    while (run < g->width && value_at(g, row, run) == value)
        run++;
    return run < g->width ? run : 0;
}

static bool pads_with(const grid *g, int64_t value) {
    int64_t padded = 0;
    for (int64_t row = 0; row < g->rows && 2 * padded < g->rows; row++)
        padded += padding_of(g, row, value) >= TELLING_RUN;
    return 2 * padded >= g->rows;
}

static void learn_padding(const grid *ids, sc_padding_habit *habit) {
    for (unsigned way = 0; way < 4; way++) {
        sc_padding_habit tried = {true, way & 1, way & 2};
        grid g = turned(*ids, &tried);
        for (int64_t row = 0; row < g.rows && row < CANDIDATE_ROWS; row++) {
            tried.value = value_at(&g, row, 0);
            if (padding_of(&g, row, tried.value) >= TELLING_RUN && pads_with(&g, tried.value)) {
                *habit = tried;
                return;
            }
        }
    }
}

static int64_t unmasked(const grid *mask, int64_t row) {
    int64_t count = 0;
    for (int64_t column = 0; column < mask->width; column++)
        count += value_at(mask, row, column) != 0;
    return count;
}

bool sc_tokens_count(PyObject *ids, PyObject *mask, const int64_t lengths[2], sc_padding_habit *habit,
                     sc_token_count *out) {
    if (!sc_py_is_tensor(ids) || integer_bytes(ids) < sizeof(int32_t))
        return false;
    grid g;
    bool is_read = open_grid(mask ? mask : ids, lengths, &g);
    *out = (sc_token_count){lengths[0], lengths[1], lengths[0] * lengths[1], lengths[1], is_read};
    if (is_read && !mask && !habit->is_known)
        learn_padding(&g, habit);
    if (!is_read || (!mask && !habit->is_known))
        return true;
    g = mask ? g : turned(g, habit);
    *out = (sc_token_count){g.rows, g.width, .is_read = true};
    for (int64_t row = 0; row < g.rows; row++) {
        int64_t real = mask ? unmasked(&g, row) : g.width - padding_of(&g, row, habit->value);
        out->tokens += real;
        out->longest = real > out->longest ? real : out->longest;
    }
    return true;
}
