/* A built-in keeps its entry in a PyMethodDef, and a Python function in its vectorcall field. The stable ABI can write
 * neither, so this file alone reads CPython's structs: only members that have not moved since 3.8, each checked through
 * the ABI before it is changed. It calls nothing outside that ABI except through dlsym, and counts no references, whose
 * macros differ between versions.
 *
 * Python 3.11 runs a call from Python to Python in place, without a look at the vectorcall field, if the callee's type
 * is exactly `function` and no frame evaluator is installed. So there a hooked function gets a twin of that type, a
 * subclass that adds nothing. Dynamo does ask for the exact type, but it works through a frame evaluator: while that is
 * installed the twin is not needed, and each function has its own type back. */
#undef Py_LIMITED_API
#include "extension/hooks/entry.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_INSISTING = 1024 };

static PyTypeObject *function_type;
static void (*set_vectorcall)(PyObject *function, sc_entry_function entry); /* NULL before Python 3.12 */

static struct {
    PyTypeObject type;
    PyObject *functions[MOST_INSISTING];
    size_t count;
    bool is_ready, is_resting;
    void *(*evaluator_of)(PyInterpreterState *interpreter);
    void *default_evaluator;
} twin;

/* A function pickles as its name. */
static PyObject *reduce_twin(PyObject *function, PyObject *unused) {
    (void)unused;
    return PyObject_GetAttrString(function, "__qualname__");
}

static PyObject *class_of_twin(PyObject *function, void *unused) {
    (void)function, (void)unused;
    Py_IncRef((PyObject *)function_type);
    return (PyObject *)function_type;
}

static int make_twin(void) {
    static PyMethodDef methods[] = {{"__reduce__", reduce_twin, METH_NOARGS, NULL}, {0}};
    static PyGetSetDef properties[] = {{"__class__", class_of_twin}, {0}};
    twin.evaluator_of = dlsym(RTLD_DEFAULT, "_PyInterpreterState_GetEvalFrameFunc");
    twin.default_evaluator = dlsym(RTLD_DEFAULT, "_PyEval_EvalFrameDefault");
    twin.type = (PyTypeObject){
        .ob_base = {PyObject_HEAD_INIT(NULL) 0},
        .tp_name = function_type->tp_name,
        .tp_flags = Py_TPFLAGS_DEFAULT,
        .tp_methods = methods,
        .tp_members = function_type->tp_members, /* or the type's own __doc__ would hide each function's */
        .tp_getset = properties,
        .tp_base = function_type,
    };
    twin.is_ready = PyType_Ready(&twin.type) == 0;
    return twin.is_ready ? 0 : -1;
}

int sc_entry_init(PyObject *type) {
    Py_IncRef(type);
    function_type = (PyTypeObject *)type;
    if (Py_Version < 0x030c0000)
        return make_twin();
    set_vectorcall = dlsym(RTLD_DEFAULT, "PyFunction_SetVectorcall");
    return 0;
}

bool sc_entry_is_python(PyObject *callable) {
    return callable->ob_type == function_type || callable->ob_type == &twin.type;
}

static sc_entry_function *vectorcall_of(PyObject *function) {
    return (sc_entry_function *)((char *)function + function_type->tp_vectorcall_offset);
}

/* NULL unless it is a built-in that is laid out as expected. */
static PyMethodDef **definition_of(PyObject *callable) {
    if (callable->ob_type == &PyCFunction_Type) {
        PyCFunctionObject *function = (PyCFunctionObject *)callable;
        return function->m_ml->ml_meth == PyCFunction_GetFunction(callable) ? &function->m_ml : NULL;
    }
    if (callable->ob_type != &PyMethodDescr_Type)
        return NULL;
    PyMethodDescrObject *method = (PyMethodDescrObject *)callable;
    PyObject *name = PyObject_GetAttrString(callable, "__name__");
    bool is_as_expected = name == method->d_common.d_name;
    Py_DecRef(name);
    return is_as_expected ? &method->d_method : NULL;
}

bool sc_entry_read(PyObject *callable, sc_entry *out) {
    if (sc_entry_is_python(callable)) {
        *out = (sc_entry){*vectorcall_of(callable), METH_FASTCALL | METH_KEYWORDS, false};
        return twin.is_ready || set_vectorcall;
    }
    PyMethodDef **definition = definition_of(callable);
    if (!definition || ((*definition)->ml_flags & METH_METHOD))
        return false;
    *out = (sc_entry){(sc_entry_function)(void (*)(void))(*definition)->ml_meth, (*definition)->ml_flags,
                      callable->ob_type == &PyMethodDescr_Type, *definition};
    return true;
}

bool sc_entry_write(PyObject *callable, sc_entry_function function) {
    if (sc_entry_is_python(callable)) {
        if (set_vectorcall)
            set_vectorcall(callable, function);
        else
            *vectorcall_of(callable) = function;
        return true;
    }
    /* A copy, since the library's table may be read-only. Bound methods point to it, so it is never freed. */
    PyMethodDef **definition = definition_of(callable), *copy = definition ? malloc(sizeof *copy) : NULL;
    if (!copy)
        return false;
    *copy = **definition;
    copy->ml_meth = (PyCFunction)(void (*)(void))function;
    *definition = copy;
    return true;
}

void sc_entry_restore(PyObject *callable, const sc_entry *earlier, sc_entry_function original) {
    PyMethodDef **definition = earlier->definition ? definition_of(callable) : NULL;
    if (definition) {
        (*definition)->ml_meth = (PyCFunction)(void (*)(void))original;
        *definition = earlier->definition;
    } else if (!earlier->definition) {
        sc_entry_write(callable, earlier->function);
    }
}

static size_t place_of(const PyObject *function) {
    size_t at = 0;
    while (at < twin.count && twin.functions[at] != function)
        at++;
    return at;
}

bool sc_entry_begin_insisting(PyObject *callable) {
    if (!twin.is_ready || !sc_entry_is_python(callable) || twin.count == MOST_INSISTING ||
        place_of(callable) < twin.count)
        return false;
    twin.functions[twin.count++] = callable;
    callable->ob_type = twin.is_resting ? function_type : &twin.type;
    return true;
}

void sc_entry_end_insisting(PyObject *callable) {
    size_t at = place_of(callable);
    if (at == twin.count)
        return;
    twin.functions[at] = twin.functions[--twin.count];
    callable->ob_type = function_type;
}

void sc_entry_follow_evaluator(void) {
    if (!twin.evaluator_of ||
        twin.is_resting == (twin.evaluator_of(PyInterpreterState_Get()) != twin.default_evaluator))
        return;
    twin.is_resting = !twin.is_resting;
    for (size_t i = 0; i < twin.count; i++)
        twin.functions[i]->ob_type = twin.is_resting ? function_type : &twin.type;
}
