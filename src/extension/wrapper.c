#include "extension/wrapper.h"

static PyObject *wrapper_type;

static PyObject *wrapper_call(PyObject *self, PyObject *args, PyObject *kwargs) {
    sc_wrapper *wrapper = (sc_wrapper *)self;
    return wrapper->role->call(wrapper, args, kwargs);
}

static PyObject *wrapper_bind(PyObject *self, PyObject *instance, PyObject *owner) {
    (void)owner;
    if (!instance || instance == Py_None)
        return Py_NewRef(self);
    return PyObject_CallFunctionObjArgs(sc_glue.method_type, self, instance, NULL);
}

static PyObject *wrapper_get(PyObject *self, PyObject *name) {
    static const char *const own[] = {"__call__", "__class__", "__get__", "__reduce__", "__reduce_ex__"};
    PyObject *original = ((sc_wrapper *)self)->original;
    if (PyUnicode_CompareWithASCIIString(name, "__wrapped__") == 0)
        return Py_NewRef(original);
    for (size_t i = 0; i < SC_COUNT(own); i++)
        if (PyUnicode_CompareWithASCIIString(name, own[i]) == 0)
            return PyObject_GenericGetAttr(self, name);
    return PyObject_GetAttr(original, name);
}

static int wrapper_set(PyObject *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(((sc_wrapper *)self)->original, name, value);
}

static PyObject *wrapper_repr(PyObject *self) {
    return PyObject_Repr(((sc_wrapper *)self)->original);
}

/* A function pickles as its name, which now finds the wrapper. A method pickles as a look-up on its owner. */
static PyObject *wrapper_reduce(PyObject *self, PyObject *unused) {
    (void)unused;
    PyObject *original = ((sc_wrapper *)self)->original;
    PyObject *reduced = PyObject_CallMethod(original, "__reduce__", NULL);
    if (reduced)
        return reduced;
    PyErr_Clear();
    return PyObject_GetAttrString(original, "__qualname__");
}

static int wrapper_traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((sc_wrapper *)self)->original);
    Py_VISIT(((sc_wrapper *)self)->callback);
    return 0;
}

static void wrapper_dealloc(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((sc_wrapper *)self)->original);
    Py_XDECREF(((sc_wrapper *)self)->callback);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

int sc_wrapper_init_type(void) {
    static PyMethodDef methods[] = {{"__reduce__", wrapper_reduce, METH_NOARGS, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_call, wrapper_call},         {Py_tp_descr_get, wrapper_bind},  {Py_tp_getattro, wrapper_get},
        {Py_tp_setattro, wrapper_set},      {Py_tp_repr, wrapper_repr},       {Py_tp_methods, methods},
        {Py_tp_traverse, wrapper_traverse}, {Py_tp_dealloc, wrapper_dealloc}, {0},
    };
    static PyType_Spec spec = {
        .name = "stepscope._native.Wrapper",
        .basicsize = sizeof(sc_wrapper),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE |
                 Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    wrapper_type = PyType_FromSpec(&spec);
    return wrapper_type ? 0 : -1;
}

PyObject *sc_wrapper_new(PyObject *original, const sc_role *role, PyObject *callback) {
    sc_wrapper *wrapper = (sc_wrapper *)PyType_GenericAlloc((PyTypeObject *)wrapper_type, 0);
    if (!wrapper)
        return NULL;
    wrapper->original = Py_NewRef(original);
    wrapper->callback = Py_XNewRef(callback);
    wrapper->role = role;
    return (PyObject *)wrapper;
}

PyObject *sc_wrapper_time(sc_wrapper *wrapper, PyObject *args, PyObject *kwargs) {
    sc_span span = sc_recorder_begin(wrapper->role->kind);
    PyObject *result = sc_wrapper_pass(wrapper, args, kwargs);
    sc_recorder_end(&span);
    return result;
}
