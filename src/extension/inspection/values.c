/* Such values are often harmless: a mask is -inf, and `where` discards the NaN of its other branch. So nothing is
 * reported here. A storage that holds one is labelled with its origin, the label passes to whatever is computed from
 * it, and the glue asks for it only when the value has reached a loss or an update. */
#include "extension/inspection/values.h"

#include <math.h>
#include <stdio.h>

#include "extension/inspection/inspection.h"
#include "extension/stacks.h"
#include "recorder/rehearsal.h"

enum { NODES = 1 << 18, DEEPEST_LIST = 2 };

/* As in _recorder/rehearsal/operators.py. */
enum { IS_VIEW = 1, IS_UNSET = 2, WRITES_FIRST = 4, IS_LOSS = 8, COMPARES = 16 };

typedef enum { FINITE, INFINITE, NOT_A_NUMBER } finiteness;

typedef struct {
    uint32_t frame, step;
    uint16_t flags;
    bool is_meant;
    char operator[64], node[64];
} origin;

struct sc_values sc_values;

/* The line that made each of the latest autograd nodes. */
static struct {
    uint32_t number, frame;
} nodes[NODES];

static void note_nodes(void) {
    static _Thread_local int64_t known;
    int64_t next = sc_py_take_int(PyObject_CallNoArgs(sc_glue.count_nodes));
    uint32_t frame = next > known ? sc_stacks_current(false) : 0;
    for (known = next - known > NODES ? next - NODES : known; known < next; known++) {
        nodes[known % NODES].number = (uint32_t)known;
        nodes[known % NODES].frame = frame;
    }
}

static bool any_is(PyObject *tensor, const char *test) {
    PyObject *mask = PyObject_CallMethod(tensor, test, NULL);
    PyObject *any = mask ? PyObject_CallMethod(mask, "any", NULL) : NULL;
    bool is_so = any && PyObject_IsTrue(any) == 1;
    PyErr_Clear();
    Py_XDECREF(any);
    Py_XDECREF(mask);
    return is_so;
}

static double sum_of(PyObject *tensor) {
    static PyObject *no_arguments, *in_float32;
    no_arguments = no_arguments ? no_arguments : PyTuple_New(0);
    in_float32 = in_float32 ? in_float32 : Py_BuildValue("{sO}", "dtype", sc_values.float32);
    PyObject *method = no_arguments && in_float32 ? sc_py_attribute(tensor, sc_names.sum) : NULL;
    PyObject *sum = method ? PyObject_Call(method, no_arguments, in_float32) : NULL;
    PyObject *number = sum ? sc_py_call_method(sum, sc_names.item) : NULL;
    double value = number && PyFloat_Check(number) ? PyFloat_AsDouble(number) : 0;
    PyErr_Clear();
    Py_XDECREF(number);
    Py_XDECREF(sum);
    Py_XDECREF(method);
    return value;
}

/* One that cannot be read counts as finite. */
static finiteness finiteness_of(PyObject *value) {
    if (!sc_py_is_tensor(value) || sc_py_has_own_operators((PyObject *)Py_TYPE(value)) ||
        !sc_py_take_truth(sc_py_call_method(value, sc_names.is_floating_point)) || isfinite(sum_of(value)))
        return FINITE;
    return any_is(value, "isnan") ? NOT_A_NUMBER : any_is(value, "isinf") ? INFINITE : FINITE;
}

/* A storage's Python object lives as long as the storage does. */
static bool read_label(PyObject *tensor, origin *out) {
    PyObject *storage = sc_py_call_method(tensor, sc_names.untyped_storage);
    PyObject *label = sc_py_attribute(storage, sc_names._stepscope_origin);
    bool is_there = label && PyBytes_Check(label) && PyBytes_Size(label) == sizeof *out;
    if (is_there)
        memcpy(out, PyBytes_AsString(label), sizeof *out);
    Py_XDECREF(label);
    Py_XDECREF(storage);
    return is_there;
}

static void write_label(PyObject *tensor, const origin *from) {
    PyObject *storage = sc_py_call_method(tensor, sc_names.untyped_storage);
    PyObject *label = storage ? PyBytes_FromStringAndSize((const char *)from, sizeof *from) : NULL;
    if (label)
        PyObject_SetAttr(storage, sc_names._stepscope_origin, label);
    PyErr_Clear();
    Py_XDECREF(label);
    Py_XDECREF(storage);
}

static void copy_text(char to[64], PyObject *text) {
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    snprintf(to, 64, "%s", bytes ? bytes : "");
    PyErr_Clear();
}

static origin origin_here(PyObject *name, finiteness made) {
    origin here = {sc_stacks_current(false), sc_rehearsal_step(), made == NOT_A_NUMBER ? SC_ACT_IS_NAN : 0};
    copy_text(here.operator, name);
    PyObject *node = PyObject_CallNoArgs(sc_values.running_node);
    PyErr_Clear();
    if (node && node != Py_None) {
        PyObject *kind = PyType_GetName(Py_TYPE(node));
        copy_text(here.node, kind);
        Py_XDECREF(kind);
        int64_t number = sc_py_take_int(sc_py_call_method(node, sc_names._sequence_nr));
        if (number >= 0 && nodes[number % NODES].number == (uint32_t)number && nodes[number % NODES].frame)
            here.frame = nodes[number % NODES].frame;
        here.flags |= SC_ACT_IN_BACKWARD;
    }
    Py_XDECREF(node);
    return here;
}

/* What an operator was given that was not finite either. */
typedef struct {
    PyObject *result;
    finiteness worst; /* of those with an origin that was not meant */
    origin inherited;
    bool has_meant, has_unknown_nan;
} inputs;

static void look_at_input(inputs *given, PyObject *value, int depth) {
    origin label;
    if (PyFloat_Check(value))
        given->has_meant |= !isfinite(PyFloat_AsDouble(value));
    for (Py_ssize_t i = 0;
         depth < DEEPEST_LIST && (PyList_Check(value) || PyTuple_Check(value)) && i < PyObject_Length(value); i++)
        look_at_input(given, PyList_Check(value) ? PyList_GetItem(value, i) : PyTuple_GetItem(value, i), depth + 1);
    finiteness own = finiteness_of(value);
    if (own == FINITE)
        return;
    if (!read_label(value, &label)) { /* one that was written to shows the result, and not what was given */
        given->has_unknown_nan |= own == NOT_A_NUMBER && value != given->result;
        given->has_meant |= own == INFINITE && value != given->result;
    } else if (label.is_meant) {
        given->has_meant = true;
    } else if (own > given->worst && (value != given->result || !given->worst)) {
        given->worst = value == given->result ? INFINITE : own;
        given->inherited = label;
    }
}

static void explain(PyObject *about, PyObject *args, PyObject *kwargs, PyObject *result, finiteness made) {
    inputs given = {result};
    look_at_input(&given, args, 0);
    Py_ssize_t at = 0;
    for (PyObject *name, *value; kwargs && PyDict_Next(kwargs, &at, &name, &value);)
        look_at_input(&given, value, 1);
    origin found = given.worst ? given.inherited : origin_here(PyTuple_GetItem(about, 0), made);
    if (!given.worst) {
        found.is_meant = made == INFINITE && given.has_meant;
        found.flags |= given.has_unknown_nan ? SC_ACT_WAS_GIVEN : given.has_meant ? SC_ACT_FROM_MASK : 0;
        sc_values.has_origin |= !found.is_meant;
    }
    write_label(result, &found);
}

static void scan(PyObject *about, PyObject *args, PyObject *kwargs, PyObject *result) {
    for (Py_ssize_t i = 0; (PyList_Check(result) || PyTuple_Check(result)) && i < PyObject_Length(result); i++)
        scan(about, args, kwargs, PyList_Check(result) ? PyList_GetItem(result, i) : PyTuple_GetItem(result, i));
    finiteness made = finiteness_of(result);
    if (made != FINITE)
        explain(about, args, kwargs, result, made);
}

static PyObject *describe(const void *unused, PyObject *function) {
    (void)unused;
    return PyObject_CallFunctionObjArgs(sc_values.describe, function, NULL);
}

void sc_values_watch(PyObject *function, PyObject *args, PyObject *kwargs, PyObject *result) {
    static PyObject *descriptions;
    if (sc_values.is_paused || sc_recorder_is_capturing())
        return;
    PyObject *about = sc_inspection_remember(&descriptions, function, describe, NULL);
    if (!about || about == Py_None)
        return;
    long traits = PyLong_AsLong(PyTuple_GetItem(about, 1));
    bool scores = (traits & IS_LOSS) || ((traits & COMPARES) && !sc_values.in_module);
    sc_values.use_flags |= (sc_values.in_module ? 0 : SC_ACT_IS_USED) | (scores ? SC_ACT_IS_SCORED : 0);
    if ((traits & (IS_VIEW | IS_UNSET)) || !sc_rehearsal_scans())
        return;
    note_nodes();
    scan(about, args, kwargs, result == Py_None && (traits & WRITES_FIRST) ? PyTuple_GetItem(args, 0) : result);
}

bool sc_values_trace(PyObject *tensor) {
    origin label;
    if (finiteness_of(tensor) == FINITE)
        return false;
    if (read_label(tensor, &label)) {
        char texts[sizeof label.operator + sizeof label.node];
        int bytes = snprintf(texts, sizeof texts, "%s%c%s", label.operator, 0, label.node) + 1;
        sc_act_record act = {
            .kind = SC_ACT_ORIGIN, .flags = label.flags, .frame = sc_stacks_write(label.frame), .other = label.step};
        sc_rehearsal_write(&act, texts, (size_t)bytes, 1);
    }
    return true;
}
