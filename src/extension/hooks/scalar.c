#include "extension/hooks/scalar.h"

#include <string.h>

#include "extension/hooks/entry.h"

/* One of Tensor's built-in methods without arguments, looked up at its first use. */
typedef struct {
    bool was_sought;
    sc_entry_function function;
} method;

static PyObject *call(method *own, PyObject *tensor, PyObject *name) {
    if (!own->was_sought) {
        PyObject *found = sc_py_attribute(sc_glue.tensor_type, name);
        sc_entry entry;
        bool is_usual = found && sc_entry_read(found, &entry) && entry.is_method && entry.flags == METH_NOARGS;
        *own = (method){true, is_usual ? entry.function : NULL};
        Py_XDECREF(found);
    }
    return own->function ? own->function(tensor, NULL, NULL, NULL) : NULL;
}

static bool is(PyObject *owned, const PyObject *singleton) {
    if (!owned)
        PyErr_Clear();
    Py_XDECREF(owned);
    return owned == singleton;
}

bool sc_scalar_read(PyObject *tensor, double *out) {
    static method is_view, data_ptr; /* a view may be a lazy negation of its memory */
    float value;
    if (Py_TYPE(tensor) != (PyTypeObject *)sc_glue.tensor_type ||
        !is(sc_py_attribute(tensor, sc_names.is_cpu), Py_True) ||
        !is(sc_py_attribute(tensor, sc_names.dtype), sc_glue.float_dtype) ||
        sc_py_take_int(sc_py_attribute(tensor, sc_names.nbytes)) != sizeof value ||
        !is(call(&is_view, tensor, sc_names._is_view), Py_False))
        return false;
    int64_t address = sc_py_take_int(call(&data_ptr, tensor, sc_names.data_ptr));
    if (address <= 0)
        return false;
    memcpy(&value, (const void *)address, sizeof value);
    *out = value;
    return true;
}
