/* What the extension's files share. Everything here needs the GIL, unless it says otherwise. */
#ifndef SC_EXTENSION_EXTENSION_H
#define SC_EXTENSION_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "recorder/recorder.h"

/* clang-format off */
#define SC_NAMES(X) \
    X(__call__) X(__enter__) X(__exit__) X(accumulate_grad) X(closure) X(co_filename) X(co_firstlineno) \
    X(co_name) X(co_qualname) X(data_ptr) X(detach) X(dtype) X(f_back) X(func) X(grad_fn) X(is_contiguous) X(is_cpu) \
    X(is_meta) X(item) X(nbytes) X(non_blocking) X(num_graphs) X(optimizer) X(require_backward_grad_sync) X(shape) X(training) \
    X(_sequence_nr) X(attention_mask) X(batch_first) X(input_ids) X(next_functions) X(env_num) X(num_envs) X(query) X(stride) \
    X(__torch_dispatch__) X(storage_offset) X(untyped_storage) X(variable) X(is_floating_point) X(sum) \
    X(_stepscope_origin) X(_is_view)
/* clang-format on */

/* Opens a function that Python calls, and lists it in a method table. */
#define SC_BINDING(name)                                                                                               \
    static PyObject *name(PyObject *module __attribute__((unused)), PyObject *args __attribute__((unused)))
#define SC_METHOD(name, flags) {#name, name, flags, NULL}

/* Interned attribute names. */
#define SC_NAME_MEMBER(name) PyObject *name;
extern struct sc_names {
    SC_NAMES(SC_NAME_MEMBER)
} sc_names;

/* What the Python glue hands over: stepscope._recorder's own object, and parts of torch once that is imported. */
extern struct sc_glue {
    PyObject *session;
    PyObject *tensor_type, *bool_dtype, *float_dtype, *is_grad_enabled, *set_eval_frame;
    PyObject *disable_torch_function, *count_dispatch_modes, *count_nodes, *autograd_task;
    PyObject *method_type, *partial_type;
    bool has_used_dynamo;
    bool is_tracing; /* the step graph or torch.profiler wants another step */
} sc_glue;

/* Calls into the glue, unseen. If the glue raises, the recorder switches off and training goes on.
 * `args` is stolen, and may be NULL after a failure to build it. An exception that is on its way is kept. */
PyObject *sc_glue_ask(PyObject *function, PyObject *args, PyObject *kwargs); /* NULL on failure, with nothing raised */
PyObject *sc_glue_ask_method(PyObject *object, const char *method, PyObject *args);
void sc_glue_call(PyObject *function, PyObject *args, PyObject *kwargs);
void sc_glue_call_session(const char *method, PyObject *args);

/* These never leave an exception set: a failure gives NULL, false or -1. */
PyObject *sc_py_attribute(PyObject *object, PyObject *name);
PyObject *sc_py_call_method(PyObject *object, PyObject *name);
bool sc_py_take_truth(PyObject *owned);
int64_t sc_py_take_int(PyObject *owned);
bool sc_py_is_tensor(PyObject *object);
bool sc_py_has_own_operators(PyObject *type); /* a `__torch_dispatch__` */

/* An exception that is put aside while the recorder works. */
typedef struct {
    PyObject *type, *value, *traceback;
} sc_py_raised;

static inline sc_py_raised sc_py_put_aside(void) {
    sc_py_raised raised;
    PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
    return raised;
}

static inline void sc_py_put_back(sc_py_raised raised) {
    PyErr_Restore(raised.type, raised.value, raised.traceback);
}

/* A torch._C.DisableTorchFunction, as its two bound methods. */
typedef struct {
    PyObject *enter, *exit;
} sc_guard;

/* Between these two the recorder may look at the script's objects, and the script does not notice: dynamo compiles
 * nothing, `__torch_function__` is not called, signal handlers wait, and an exception that is on its way is kept. */
typedef struct {
    sc_py_raised raised;
    PyObject *evaluator;
    sc_guard guard;
} sc_unseen;

sc_unseen sc_unseen_begin(void);
void sc_unseen_end(const sc_unseen *unseen);

#endif
