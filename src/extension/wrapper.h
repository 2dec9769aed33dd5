/* The callable that takes the place of a hooked function. It adds no Python frame, and otherwise passes for the
 * original: attributes, binding and pickling by name all work as before. */
#ifndef SC_EXTENSION_WRAPPER_H
#define SC_EXTENSION_WRAPPER_H

#include "extension/extension.h"

typedef struct sc_wrapper sc_wrapper;

/* How a wrapper behaves. `call` must call the original exactly once, and return what it returns. */
typedef struct {
    const char *name;
    PyObject *(*call)(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs);
    sc_span_kind kind;
} sc_role;

struct sc_wrapper {
    PyObject ob_base;
    PyObject *original;
    PyObject *callback; /* for roles that report to the glue; may be NULL */
    const sc_role *role;
};

/* Returns 0, or -1 with an exception. */
int sc_wrapper_init_type(void);

PyObject *sc_wrapper_new(PyObject *original, const sc_role *role, PyObject *callback);

static inline PyObject *sc_wrapper_pass(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    return PyObject_Call(wrapper->original, args, kwargs);
}

/* Borrowed, or NULL. */
static inline PyObject *sc_argument(PyObject *args, Py_ssize_t index) {
    return index < PyTuple_Size(args) ? PyTuple_GetItem(args, index) : NULL;
}

/* Calls the original within a span of the role's kind. */
PyObject *sc_wrapper_time(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs);

#endif
