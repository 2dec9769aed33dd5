/* stepscope._native.probes: the staging of recorder/probes/probe.h, for stepscope.tensors.
 *
 * Copies and calls to CUDA are made without the GIL, so Python holds a lock over each call on a probe. */
#include "extension/bindings/exchange.h"

#include <string.h>
#include <unistd.h>

#include "recorder/probes/pinned.h"
#include "recorder/probes/probe.h"
#include "tensors/recording.h"

static const char open_type[] = "stepscope.tensors.probe", closed_type[] = "stepscope.tensors.closed_probe";

/* The converters below are for "O&". */

static int to_probe(PyObject *capsule, sc_probe **out) {
    return (*out = PyCapsule_GetPointer(capsule, open_type)) != NULL;
}

typedef struct {
    int64_t values[SC_TENSOR_MAX_DIMENSIONS];
    size_t count;
} dimensions;

static int to_dimensions(PyObject *tuple, dimensions *out) {
    Py_ssize_t count = PyTuple_Size(tuple);
    if (count > SC_TENSOR_MAX_DIMENSIONS)
        PyErr_Format(PyExc_ValueError, "a tensor may have at most %d dimensions", SC_TENSOR_MAX_DIMENSIONS);
    for (out->count = 0; !PyErr_Occurred() && (Py_ssize_t)out->count < count; out->count++)
        out->values[out->count] = PyLong_AsLongLong(PyTuple_GetItem(tuple, out->count));
    return !PyErr_Occurred();
}

typedef struct {
    sc_tensor tensor;
    dimensions shape;
} view;

/* From (dtype, shape, address). */
static int to_view(PyObject *tuple, view *out) {
    const char *dtype;
    unsigned long long address;
    if (!PyArg_Parse(tuple, "(sO&K)", &dtype, to_dimensions, &out->shape, &address))
        return false;
    out->tensor = (sc_tensor){.dimensions = out->shape.count, out->shape.values, (const void *)(uintptr_t)address};
    if (!sc_dtype_find(dtype, &out->tensor.dtype) || !sc_tensor_is_valid(&out->tensor))
        PyErr_Format(PyExc_ValueError, "a tensor of %s and this shape is not supported", dtype);
    return !PyErr_Occurred();
}

static bool read_print(PyObject *tuple, sc_probe_print *out) {
    Py_ssize_t max_items;
    long long every;
    int summary;
    if (!PyArg_Parse(tuple, "(nLp)", &max_items, &every, &summary))
        return false;
    *out = (sc_probe_print){max_items, every > 1 ? every : 1, summary, STDERR_FILENO};
    return true;
}

static bool read_check(sc_arena *arena, PyObject *tuple, sc_probe_check *out) {
    PyObject *entries;
    int equal_nan, allow_infinity;
    if (!PyArg_Parse(tuple, "(Oddpp)", &entries, &out->tolerance.rtol, &out->tolerance.atol, &equal_nan,
                     &allow_infinity))
        return false;
    Py_ssize_t count = entries == Py_None ? 0 : PyList_Size(entries);
    if (count < 0)
        return false;
    sc_probe_expected *expected = SC_NEW_ARRAY(arena, sc_probe_expected, count);
    for (Py_ssize_t i = 0, index; i < count; i++) {
        view *values = SC_NEW(arena, view);
        if (!PyArg_Parse(PyList_GetItem(entries, i), "(znO&)", &expected[i].name, &index, to_view, values))
            return false;
        expected[i].index = index;
        expected[i].values = values->tensor;
    }
    out->finite = entries == Py_None;
    out->allow_infinity = allow_infinity;
    out->expected = expected;
    out->expected_count = count;
    out->tolerance.equal_nan = equal_nan;
    return true;
}

static void release_probe(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, open_type))
        sc_probe_release(PyCapsule_GetPointer(capsule, open_type));
}

static PyObject *create_in(sc_arena *arena, const char *name, bool every_call, PyObject *prints, PyObject *checks) {
    Py_ssize_t print_count = PyList_Size(prints), check_count = PyList_Size(checks);
    sc_probe_print *printing = SC_NEW_ARRAY(arena, sc_probe_print, print_count);
    sc_probe_check *checking = SC_NEW_ARRAY(arena, sc_probe_check, check_count);
    for (Py_ssize_t i = 0; i < print_count; i++)
        if (!read_print(PyList_GetItem(prints, i), &printing[i]))
            return NULL;
    for (Py_ssize_t i = 0; i < check_count; i++)
        if (!read_check(arena, PyList_GetItem(checks, i), &checking[i]))
            return NULL;
    sc_probe_actions *actions;
    sc_probe *probe;
    sc_error err;
    if (sc_probe_actions_new(&actions, name, printing, print_count, checking, check_count, &err) != SC_OK ||
        sc_probe_new(&probe, every_call ? SC_PROBE_EVERY_CALL : SC_PROBE_NEWEST, actions, &err) != SC_OK)
        return PyErr_Format(PyExc_MemoryError, "%s", err.message);
    PyObject *capsule = PyCapsule_New(probe, open_type, release_probe);
    if (!capsule)
        sc_probe_close(probe);
    return capsule;
}

SC_BINDING(create) {
    const char *name;
    int every_call;
    PyObject *prints, *checks;
    if (!PyArg_ParseTuple(args, "spO!O!", &name, &every_call, &PyList_Type, &prints, &PyList_Type, &checks))
        return NULL;
    sc_arena *arena = sc_arena_new();
    PyObject *capsule = create_in(arena, name, every_call, prints, checks);
    sc_arena_free(arena);
    return capsule;
}

SC_BINDING(close_probe) {
    sc_probe *probe;
    if (!to_probe(args, &probe) || PyCapsule_SetName(args, closed_type) != 0)
        return NULL;
    sc_probe_close(probe);
    Py_RETURN_NONE;
}

SC_BINDING(sweep) {
    PyThreadState *thread = PyEval_SaveThread();
    sc_pinned_sweep();
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

SC_BINDING(item_bytes) {
    const char *name;
    sc_dtype dtype;
    if (!PyArg_Parse(args, "s", &name))
        return NULL;
    return PyLong_FromSize_t(sc_dtype_find(name, &dtype) ? sc_dtypes[dtype].bytes : 0);
}

SC_BINDING(is_capturing) {
    int device;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "iK", &device, &stream))
        return NULL;
    bool capturing;
    sc_error err;
    PyThreadState *thread = PyEval_SaveThread();
    sc_status status = sc_probe_is_capturing(device, (sc_cuda_stream)(uintptr_t)stream, &capturing, &err);
    PyEval_RestoreThread(thread);
    return status == SC_OK ? sc_exchange_success(PyBool_FromLong(capturing)) : sc_exchange_failure(&err, "driver");
}

SC_BINDING(observe) {
    sc_probe *probe;
    sc_probe_tensor tensor;
    view values;
    dimensions strides;
    int summary_only, device;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "O&sO&O&spiK", to_probe, &probe, &tensor.name, to_view, &values, to_dimensions,
                          &strides, &tensor.device, &summary_only, &device, &stream))
        return NULL;
    if (strides.count != values.shape.count)
        return PyErr_Format(PyExc_ValueError, "the shape and the strides differ in length");
    tensor.values = values.tensor;
    tensor.strides = strides.values;
    tensor.summary_only = summary_only;
    sc_probe_source source = {device, (sc_cuda_stream)(uintptr_t)stream};
    sc_error err;
    PyThreadState *thread = PyEval_SaveThread();
    sc_status status = sc_probe_observe(probe, &tensor, source, &err);
    PyEval_RestoreThread(thread);
    if (status != SC_OK)
        return sc_exchange_failure(&err, status == SC_ERR_USAGE ? "refused" : "staging");
    return sc_exchange_success(Py_NewRef(Py_None));
}

SC_BINDING(restart) {
    sc_probe *probe;
    if (!to_probe(args, &probe))
        return NULL;
    sc_probe_restart(probe);
    Py_RETURN_NONE;
}

SC_BINDING(replays) {
    sc_probe *probe;
    if (!to_probe(args, &probe))
        return NULL;
    return sc_probe_was_captured(probe) ? PyLong_FromLongLong(sc_probe_replays(probe)) : Py_NewRef(Py_None);
}

SC_BINDING(first_failure) {
    sc_probe *probe;
    if (!to_probe(args, &probe))
        return NULL;
    const sc_probe_failure *failure = sc_probe_first_failure(probe);
    if (!failure)
        Py_RETURN_NONE;
    return Py_BuildValue("(NLnsn)", PyUnicode_DecodeUTF8(failure->message, strlen(failure->message), "replace"),
                         (long long)failure->replay, (Py_ssize_t)failure->order, failure->name,
                         (Py_ssize_t)failure->invocation);
}

typedef struct {
    sc_json record;
    sc_tensor_input *inputs;
    size_t count;
    PyObject *copies; /* a list, of bytes or None; NULL where they go to a folder */
} point;

/* The digests are taken from the copies, so the two agree even if a replay is under way. */
static bool gather(point *to, const sc_probe_reading *readings) {
    sc_json overwrites = {0};
    for (size_t i = 0; i < to->count; i++) {
        const sc_probe_tensor *from = readings[i].sample.tensor;
        to->inputs[i] = (sc_tensor_input){from->name, from->values, from->strides, from->device, from->summary_only};
        if (readings[i].overwrites) {
            overwrites = overwrites.value ? overwrites : sc_json_add_object(to->record, "eager_overwrites");
            sc_json_add_int(overwrites, from->name, readings[i].overwrites);
        }
        if (!to->copies)
            continue;
        PyObject *copy = from->summary_only
                             ? Py_NewRef(Py_None)
                             : PyBytes_FromStringAndSize(from->values.data, sc_tensor_bytes(&from->values));
        if (!copy || PyList_SetItem(to->copies, i, copy) != 0)
            return false;
        to->inputs[i].tensor.data = from->summary_only ? from->values.data : PyBytes_AsString(copy);
    }
    return true;
}

static PyObject *record_in(sc_arena *arena, sc_probe *probe, const char *text, const char *folder) {
    yyjson_val *given;
    sc_probe_reading *readings;
    point taken = {0};
    sc_error err;
    if (sc_json_parse(arena, text, strlen(text), "the point's metadata", &given, &err) != SC_OK ||
        sc_probe_read(probe, &readings, &taken.count, &err) != SC_OK)
        return sc_exchange_failure(&err, NULL);
    sc_arena_defer(arena, free, readings);
    taken.record = sc_exchange_editable(arena, given);
    taken.inputs = SC_NEW_ARRAY(arena, sc_tensor_input, taken.count);
    if ((!folder && !(taken.copies = PyList_New(taken.count))) || !gather(&taken, readings)) {
        Py_XDECREF(taken.copies);
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    sc_status status = sc_tensor_recording_add(taken.record, taken.inputs, taken.count, folder, &err);
    PyEval_RestoreThread(thread);
    PyObject *result = status == SC_OK ? sc_exchange_success(Py_BuildValue("(sO)", sc_json_write(taken.record, false),
                                                                           taken.copies ? taken.copies : Py_None))
                                       : sc_exchange_failure(&err, NULL);
    Py_XDECREF(taken.copies);
    return result;
}

SC_BINDING(record) {
    sc_probe *probe;
    const char *text, *folder;
    if (!PyArg_ParseTuple(args, "O&sz", to_probe, &probe, &text, &folder))
        return NULL;
    sc_arena *arena = sc_arena_new();
    PyObject *result = record_in(arena, probe, text, folder);
    sc_arena_free(arena);
    return result;
}

PyMethodDef sc_probes_methods[] = {
    SC_METHOD(create, METH_VARARGS),
    SC_METHOD(close_probe, METH_O),
    SC_METHOD(sweep, METH_NOARGS),
    SC_METHOD(item_bytes, METH_O),
    SC_METHOD(is_capturing, METH_VARARGS),
    SC_METHOD(observe, METH_VARARGS),
    SC_METHOD(restart, METH_O),
    SC_METHOD(replays, METH_O),
    SC_METHOD(first_failure, METH_O),
    SC_METHOD(record, METH_VARARGS),
    {0},
};
