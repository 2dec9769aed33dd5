/* Tensor methods that make the host wait for a device. They are hooked only in a process that uses one. */
#include <string.h>

#include "extension/hooks/hooks.h"

static binaryfunc original_subscript;
static void **subscript_slot; /* while it is ours */

static bool is_on_host(PyObject *tensor) {
    return sc_py_take_truth(sc_py_attribute(tensor, sc_names.is_cpu));
}

static bool is_on_device(PyObject *tensor) {
    return tensor && sc_py_is_tensor(tensor) && !is_on_host(tensor) &&
           !sc_py_take_truth(sc_py_attribute(tensor, sc_names.is_meta));
}

static PyObject *read_tensor(const sc_intercepted *call) {
    if (!sc_recorder_would_time(SC_SPAN_SYNC))
        return sc_intercepted_pass(call);
    sc_unseen unseen = sc_unseen_begin();
    bool blocks = is_on_device(sc_intercepted_argument(call, 0));
    sc_unseen_end(&unseen);
    return blocks ? sc_intercepted_time(call) : sc_intercepted_pass(call);
}

static bool asks_not_to_block(const sc_intercepted *call) {
    if (sc_intercepted_keyword(call, sc_names.non_blocking) == Py_True)
        return true;
    PyObject *argument;
    for (Py_ssize_t i = 1; (argument = sc_intercepted_argument(call, i)); i++)
        if (PyBool_Check(argument)) /* the first flag is always non_blocking */
            return argument == Py_True;
    return false;
}

static bool crosses(PyObject *from, PyObject *to) {
    if (!from || !to || from == to || !sc_py_is_tensor(from) || !sc_py_is_tensor(to))
        return false;
    sc_unseen unseen = sc_unseen_begin();
    bool does = is_on_host(from) ? is_on_device(to) : is_on_host(to) && is_on_device(from);
    sc_unseen_end(&unseen);
    return does;
}

/* Where .to() sends a tensor is known only from its result. */
static PyObject *move_tensor(const sc_intercepted *call) {
    sc_span span = asks_not_to_block(call) ? (sc_span){0} : sc_recorder_begin(SC_SPAN_SYNC);
    PyObject *result = sc_intercepted_pass(call);
    if (span.timed && result && crosses(sc_intercepted_argument(call, 0), result))
        sc_recorder_end(&span);
    else
        sc_recorder_cancel(&span);
    return result;
}

static PyObject *copy_tensor(const sc_intercepted *call) {
    bool blocks = sc_recorder_would_time(SC_SPAN_SYNC) && !asks_not_to_block(call) &&
                  crosses(sc_intercepted_argument(call, 1), sc_intercepted_argument(call, 0));
    return blocks ? sc_intercepted_time(call) : sc_intercepted_pass(call);
}

static bool is_device_mask(PyObject *index) {
    if (!sc_py_is_tensor(index))
        return false;
    sc_unseen unseen = sc_unseen_begin();
    PyObject *dtype = sc_py_attribute(index, sc_names.dtype);
    Py_XDECREF(dtype); /* dtypes are singletons */
    bool is_mask = dtype == sc_glue.bool_dtype && is_on_device(index);
    sc_unseen_end(&unseen);
    return is_mask;
}

static PyObject *subscript(PyObject *tensor, PyObject *index) {
    bool blocks = false;
    if (sc_recorder_would_time(SC_SPAN_SYNC)) {
        blocks = is_device_mask(index);
        for (Py_ssize_t i = 0; PyTuple_Check(index) && !blocks && i < PyTuple_Size(index); i++)
            blocks = is_device_mask(PyTuple_GetItem(index, i));
    }
    sc_span span = blocks ? sc_recorder_begin(SC_SPAN_SYNC) : (sc_span){0};
    PyObject *result = original_subscript(tensor, index);
    sc_recorder_end(&span);
    return result;
}

/* Assigning Tensor.__getitem__ would also fill the sequence slot, for good, and so change how torch.tensor() treats a
 * list of tensors. Only the mapping slot may change. The stable ABI can read a slot but not write one, so we find it in
 * the type object by its value, and then check through the ABI that we changed the right word. */
bool sc_hooks_watch_mask_indexing(void) {
    PyTypeObject *type = (PyTypeObject *)sc_glue.tensor_type;
    if (subscript_slot || !type || !(PyType_GetFlags(type) & Py_TPFLAGS_HEAPTYPE))
        return subscript_slot;
    void *current = PyType_GetSlot(type, Py_mp_subscript), *ours = (void *)subscript;
    int64_t type_bytes = sc_py_take_int(PyObject_GetAttrString((PyObject *)&PyType_Type, "__basicsize__"));
    for (void **word = (void **)type; current && (char *)(word + 1) <= (char *)type + type_bytes; word++) {
        if (*word != current)
            continue;
        *word = ours;
        if (PyType_GetSlot(type, Py_mp_subscript) == ours) {
            original_subscript = (binaryfunc)current;
            subscript_slot = word;
            return true;
        }
        *word = current;
    }
    return false;
}

void sc_hooks_forget_mask_indexing(void) {
    if (subscript_slot && *subscript_slot == (void *)subscript)
        *subscript_slot = (void *)original_subscript;
    subscript_slot = NULL;
}

const sc_role sc_device_roles[] = {
    {"read", read_tensor, SC_SPAN_SYNC},
    {"move", move_tensor, SC_SPAN_SYNC},
    {"copy", copy_tensor, SC_SPAN_SYNC},
    {"sync", sc_intercepted_time, SC_SPAN_SYNC},
    {0},
};
