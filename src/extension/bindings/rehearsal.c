/* stepscope._native.rehearsal: what the glue logs for `check`, and asks of it. */
#include "recorder/rehearsal.h"

#include "base/mix.h"
#include "extension/hooks/intercept.h"
#include "extension/inspection/values.h"
#include "extension/stacks.h"

/* A loader's `__next__`. If the callback says so, its epoch ends without the call being passed on. */
static PyObject *end_early(const sc_intercepted *call) {
    if (!sc_py_take_truth(sc_glue_ask(call->callback, sc_intercepted_args(call, 0), NULL)))
        return sc_intercepted_pass(call);
    PyErr_SetNone(PyExc_StopIteration);
    return NULL;
}

const sc_role sc_rehearsal_roles[] = {{"end_early", end_early, SC_SPAN_COUNT}, {0}};

SC_BINDING(start) {
    if (!PyArg_ParseTuple(args, "OOO", &sc_values.describe, &sc_values.running_node, &sc_values.float32))
        return NULL;
    Py_INCREF(args);
    Py_RETURN_NONE;
}

static PyObject *note(PyObject *module, PyObject *args, PyObject *kwargs) {
    static char *names[] = {"", "", "", "other", "other_frame", "value", "digest", "tail", NULL};
    (void)module;
    sc_act_record act = {0};
    unsigned long long digest = 0;
    const char *tail = NULL;
    Py_ssize_t tail_bytes = 0;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "H|IH$IIdKy#", names, &act.kind, &act.subject, &act.flags,
                                     &act.other, &act.other_frame, &act.value, &digest, &tail, &tail_bytes))
        return NULL;
    act.digest = digest;
    if (act.kind == SC_ACT_USE)
        act.flags = (uint16_t)sc_values.use_flags;
    if (act.kind == SC_ACT_CALL || act.kind == SC_ACT_USE)
        sc_values.use_flags = 0;
    act.frame = sc_stacks_current(true);
    act.other_frame = sc_stacks_write(act.other_frame);
    sc_rehearsal_write(&act, tail, (size_t)tail_bytes, sizeof(uint64_t));
    Py_RETURN_NONE;
}

SC_BINDING(note_states) {
    Py_ssize_t count = PyList_Size(args);
    sc_parameter_state *states = count > 0 ? calloc((size_t)count, sizeof *states) : NULL;
    bool is_sound = true;
    for (Py_ssize_t i = 0; states && is_sound && i < count; i++) {
        sc_parameter_state *state = &states[i];
        unsigned long long address;
        is_sound = PyArg_ParseTuple(PyList_GetItem(args, i), "IIKIff", &state->parameter, &state->flags, &address,
                                    &state->weight_sum, &state->gradient_norm, &state->weight_norm);
        state->gradient_address = is_sound ? (uint32_t)sc_mix(0, address) : 0;
    }
    if (states && is_sound)
        sc_rehearsal_write(&(sc_act_record){.kind = SC_ACT_STATES}, states, (size_t)count * sizeof *states,
                           sizeof *states);
    free(states);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* A bytearray has a 64-bit hash for each row of some host memory, into which that row is mixed. */
SC_BINDING(hash_rows) {
    PyObject *hashes;
    unsigned long long address;
    Py_ssize_t row_bytes;
    if (!PyArg_ParseTuple(args, "YKn", &hashes, &address, &row_bytes))
        return NULL;
    const char *row = (const char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    for (Py_ssize_t at = 0; at + 8 <= PyByteArray_Size(hashes); at += 8, row += row_bytes) {
        uint64_t hash;
        memcpy(&hash, PyByteArray_AsString(hashes) + at, sizeof hash);
        for (Py_ssize_t done = 0; done < row_bytes; done += 8) {
            uint64_t word = 0;
            memcpy(&word, row + done, row_bytes - done < 8 ? (size_t)(row_bytes - done) : 8);
            hash = sc_mix(hash + 1, word);
        }
        memcpy(PyByteArray_AsString(hashes) + at, &hash, sizeof hash);
    }
    Py_RETURN_NONE;
}

SC_BINDING(is_followed) {
    return PyBool_FromLong(sc_recorder_is_training_thread() && !sc_recorder_is_capturing());
}

SC_BINDING(watches) {
    return PyBool_FromLong(sc_rehearsal_watches() && !sc_recorder_is_capturing());
}

/* An operator has made a NaN or an infinity, which may now be in the weights. */
SC_BINDING(watch_origins) {
    if (sc_values.has_origin)
        sc_rehearsal_watch_next();
    sc_values.has_origin = false;
    Py_RETURN_NONE;
}

SC_BINDING(trace) {
    bool is_found = sc_values_trace(args);
    if (is_found)
        sc_rehearsal_watch_next();
    return PyBool_FromLong(is_found);
}

SC_BINDING(set_in_module) {
    sc_values.in_module = args == Py_True;
    Py_RETURN_NONE;
}

SC_BINDING(pause_scanning) {
    sc_values.is_paused = args == Py_True;
    Py_RETURN_NONE;
}

SC_BINDING(evaluated) {
    return PyLong_FromUnsignedLong(sc_rehearsal_course()->evaluated);
}

SC_BINDING(epoch_batches) {
    int64_t accumulated = sc_py_take_int(Py_NewRef(args));
    return PyLong_FromUnsignedLong(sc_rehearsal_epoch_batches(accumulated > 1 ? (uint32_t)accumulated : 1));
}

SC_BINDING(epoch_is_over) {
    return PyBool_FromLong(sc_rehearsal_epoch_is_over((uint32_t)sc_py_take_int(Py_NewRef(args))));
}

SC_BINDING(end) {
    sc_rehearsal_end();
    Py_RETURN_NONE;
}

PyMethodDef sc_rehearsal_methods[] = {
    SC_METHOD(start, METH_VARARGS),
    {"note", (PyCFunction)(void (*)(void))note, METH_VARARGS | METH_KEYWORDS, NULL},
    SC_METHOD(note_states, METH_O),
    SC_METHOD(hash_rows, METH_VARARGS),
    SC_METHOD(is_followed, METH_NOARGS),
    SC_METHOD(watches, METH_NOARGS),
    SC_METHOD(watch_origins, METH_NOARGS),
    SC_METHOD(trace, METH_O),
    SC_METHOD(set_in_module, METH_O),
    SC_METHOD(pause_scanning, METH_O),
    SC_METHOD(evaluated, METH_NOARGS),
    SC_METHOD(epoch_batches, METH_O),
    SC_METHOD(epoch_is_over, METH_O),
    SC_METHOD(end, METH_NOARGS),
    {0},
};
