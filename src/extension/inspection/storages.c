/* A storage's Python object lives as long as the storage does, so a weak reference to it tells when that is freed, and
 * an address that is used again is never taken for the same storage. */
#include "extension/inspection/inspection.h"

static PyObject *numbers; /* by weak reference */
static PyObject *on_freed;
static uint32_t storages;

static PyObject *note_freed(PyObject *unused, PyObject *reference) {
    (void)unused;
    PyObject *known = numbers ? PyDict_GetItem(numbers, reference) : NULL;
    uint32_t number = known ? (uint32_t)PyLong_AsUnsignedLong(known) : 0;
    if (number) {
        sc_graph_write(SC_GRAPH_FREED, &number, sizeof number, NULL, 0);
        PyDict_DelItem(numbers, reference);
    }
    PyErr_Clear();
    Py_RETURN_NONE;
}

static uint32_t number_of(PyObject *storage) {
    static PyMethodDef definition = {"note_freed", note_freed, METH_O, NULL};
    on_freed = on_freed ? on_freed : PyCFunction_NewEx(&definition, NULL, NULL);
    numbers = numbers ? numbers : PyDict_New();
    PyObject *reference = numbers && on_freed ? PyWeakref_NewRef(storage, on_freed) : NULL;
    PyObject *known = reference ? PyDict_GetItem(numbers, reference) : NULL;
    PyObject *fresh = reference && !known ? PyLong_FromUnsignedLong(storages + 1) : NULL;
    uint32_t number = known                                                     ? (uint32_t)PyLong_AsUnsignedLong(known)
                      : fresh && PyDict_SetItem(numbers, reference, fresh) == 0 ? ++storages
                                                                                : 0;
    Py_XDECREF(fresh);
    Py_XDECREF(reference);
    PyErr_Clear();
    return number;
}

uint32_t sc_inspection_storage(PyObject *tensor) {
    PyObject *storage = sc_py_is_tensor(tensor) ? sc_py_call_method(tensor, sc_names.untyped_storage) : NULL;
    uint32_t number = storage ? number_of(storage) : 0;
    Py_XDECREF(storage);
    return number;
}

void sc_inspection_forget_storages(void) {
    Py_CLEAR(numbers);
}
