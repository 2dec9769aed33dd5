/* For a parent that runs are forked from (platform/fork_server.h), and for the run that finds out what it may import.
 */
#include "extension/hooks/intercept.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "extension/facts.h"
#include "platform/fork_server.h"
#include "platform/forking.h"
#include "platform/self.h"
#include "recorder/output.h"
#include "stats/random.h"

enum { PADS = 96, LARGEST_PAD_BITS = 16 };

/* The callback is a pair: `before(args)`, and `after(succeeded)`. */
static PyObject *call_around(const sc_intercepted *call) {
    sc_glue_call(PyTuple_GetItem(call->callback, 0), Py_BuildValue("(N)", sc_intercepted_args(call, 0)), NULL);
    PyObject *result = sc_intercepted_pass(call);
    sc_py_raised raised = sc_py_put_aside();
    sc_glue_call(PyTuple_GetItem(call->callback, 1), Py_BuildValue("(O)", result ? Py_True : Py_False), NULL);
    sc_py_put_back(raised);
    return result;
}

const sc_role sc_forks_roles[] = {{"around", call_around, SC_SPAN_COUNT}, {0}};

/* As native code sees them, which os.environ may not. */
SC_BINDING(variables) {
    PyObject *all = PySet_New(NULL);
    for (char **entry = sc_self_environment(); all && entry && *entry; entry++) {
        PyObject *text = PyUnicode_DecodeFSDefault(*entry);
        if (!text || PySet_Add(all, text) != 0)
            Py_CLEAR(all);
        Py_XDECREF(text);
    }
    return all;
}

/* Without the file, there are only fresh starts. */
SC_BINDING(save) {
    PyObject *path, *imports;
    if (!PyArg_ParseTuple(args, "O&O!", PyUnicode_FSConverter, &path, &PyDict_Type, &imports))
        return NULL;
    sc_json json = sc_facts_from("imports", imports);
    bool saved = sc_json_save(json, PyBytes_AsString(path), NULL) == SC_OK;
    sc_arena_free(json.arena);
    Py_DECREF(path);
    return PyBool_FromLong(saved);
}

/* No recorder starts in a parent, but the hooks on temporary files need this much. */
SC_BINDING(find_overlay) {
    sc_output_overlay = dlsym(RTLD_DEFAULT, SC_OVERLAY_LINK_SYMBOL);
    Py_RETURN_NONE;
}

SC_BINDING(hazard) {
    sc_arena *arena = sc_arena_new();
    const char *found = sc_forking_hazard(arena, SC_SUPERVISED_FD);
    PyObject *text = PyUnicode_DecodeFSDefault(found ? found : "");
    sc_arena_free(arena);
    return text;
}

SC_BINDING(refuse) {
    long long harmless;
    PyObject *why;
    if (!PyArg_ParseTuple(args, "LO&", &harmless, PyUnicode_FSConverter, &why))
        return NULL;
    sc_fork_server_announce(harmless, PyBytes_AsString(why));
    _exit(0);
}

static sc_random new_random(void) {
    return (sc_random){(uint64_t)sc_clock_ns() ^ (uint64_t)getpid() << 40};
}

/* Every fork would otherwise put its objects and tensors at the same addresses, and an arm that was lucky in that would
 * be lucky in every pair. */
static void shuffle_heaps(void) {
    static void *volatile pad;
    sc_random random = new_random();
    for (int i = 0; i < PADS; i++) {
        size_t most = (size_t)32 << sc_random_next(&random) % (LARGEST_PAD_BITS - 4);
        pad = malloc(1 + sc_random_next(&random) % most);
        pad = PyObject_Malloc(1 + sc_random_next(&random) % 512);
    }
    (void)pad;
}

SC_BINDING(serve) {
    sc_arena *arena = sc_arena_new();
    sc_fork_server_announce(0, NULL);
    PyOS_BeforeFork();
    sc_bytes request = sc_fork_server_serve(arena);
    for (const char *at = request.bytes; *at; at += strlen(at) + 1)
        putenv(strdup(at)); /* NOLINT(clang-analyzer-unix.Malloc) */
    void *address = dlsym(RTLD_DEFAULT, SC_OVERLAY_MOVE_SYMBOL);
    void (*move_overlay)(void);
    memcpy((void *)&move_overlay, (const void *)&address, sizeof address);
    if (address)
        move_overlay();
    PyOS_AfterFork_Child();
    PyObject *words = PyBytes_FromStringAndSize(request.bytes, (Py_ssize_t)request.length);
    sc_arena_free(arena);
    shuffle_heaps();
    return words;
}

/* Calls what its first argument returns, a function and its arguments, so that no frame of ours lies below that. The
 * stack is moved as the kernel moves a fresh process's. */
SC_BINDING(run_main) {
    PyObject *prepare = PyTuple_GetItem(args, 0), *main = prepare ? PyObject_CallNoArgs(prepare) : NULL;
    if (!main)
        return NULL;
    sc_random random = new_random();
    volatile char *pad = __builtin_alloca(1 + sc_random_next(&random) % 8192);
    *pad = 0;
    PyObject *result = PyObject_Call(PyTuple_GetItem(main, 0), PyTuple_GetItem(main, 1), NULL);
    Py_DECREF(main);
    return result;
}

PyMethodDef sc_forks_methods[] = {
    SC_METHOD(variables, METH_NOARGS),    SC_METHOD(save, METH_VARARGS),
    SC_METHOD(find_overlay, METH_NOARGS), SC_METHOD(hazard, METH_NOARGS),
    SC_METHOD(refuse, METH_VARARGS),      SC_METHOD(serve, METH_NOARGS),
    SC_METHOD(run_main, METH_VARARGS),    {0},
};
