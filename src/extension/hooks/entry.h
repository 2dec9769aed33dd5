/* The pointer through which the interpreter enters a function. Changing it hooks the function and leaves the object as
 * it is, so every table that knows the function by identity still finds it. */
#ifndef SC_EXTENSION_HOOKS_ENTRY_H
#define SC_EXTENSION_HOOKS_ENTRY_H

#include <Python.h>
#include <stdbool.h>

/* Each calling convention that is handled has at most four arguments, all of a pointer's size. */
typedef PyObject *(*sc_entry_function)(PyObject *self, void *first, void *second, void *third);

typedef struct {
    sc_entry_function function;
    int flags;      /* METH_*. A Python function counts as METH_FASTCALL | METH_KEYWORDS, with itself as `self` */
    bool is_method; /* `self` is the call's first argument */
    PyMethodDef *definition; /* of a built-in */
} sc_entry;

/* `function_type` is types.FunctionType, which the stable ABI does not name. Returns 0, or -1 with an exception. */
int sc_entry_init(PyObject *function_type);

bool sc_entry_is_python(PyObject *callable);

/* For a Python function, a built-in function or a built-in type's method. False for anything else. */
bool sc_entry_read(PyObject *callable, sc_entry *out);
bool sc_entry_write(PyObject *callable, sc_entry_function function);

/* Undoes the latest write, before which `earlier` was read. Methods that were bound since then go to `original`. */
void sc_entry_restore(PyObject *callable, const sc_entry *earlier, sc_entry_function original);

/* Python 3.11 skips the entry when Python code calls a Python function without `*` or `**`. These two make it take the
 * entry for such calls too, and stop doing so. They do nothing in later versions, or for built-ins. `begin` says
 * whether it has kept the pointer, which must then stay valid until `end`. */
bool sc_entry_begin_insisting(PyObject *callable);
void sc_entry_end_insisting(PyObject *callable);

/* Call after dynamo's frame evaluator has been switched on or off. */
void sc_entry_follow_evaluator(void);

#endif
