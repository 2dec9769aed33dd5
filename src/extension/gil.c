/* The GIL and a thread's ids lie at other offsets in every version of Python. So they are searched for, by a thread
 * that knows what they must hold because it has the GIL itself. */
#include "extension/gil.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

enum { SEARCHED_STATE_WORDS = 28 };

/* CPython's struct _gil_runtime_state, unchanged since 3.2. */
typedef struct {
    _Atomic unsigned long interval_us;
    PyThreadState *_Atomic last_holder;
    atomic_int is_locked;
    unsigned long switches;
    pthread_cond_t freed;
    pthread_mutex_t mutex;
    pthread_cond_t switched;
    pthread_mutex_t switch_mutex;
} interpreter_lock;

static interpreter_lock *gil;
static size_t ids_at; /* in words, from the start of a thread's state */

/* Both are public, but outside the stable ABI. */
static PyThreadState *(*first_state)(PyInterpreterState *), *(*next_state)(PyThreadState *);

static unsigned long switch_interval_us(void) {
    PyObject *function = PySys_GetObject("getswitchinterval");
    PyObject *seconds = function ? PyObject_CallNoArgs(function) : NULL;
    double value = seconds && PyFloat_Check(seconds) ? PyFloat_AsDouble(seconds) : 0;
    Py_XDECREF(seconds);
    PyErr_Clear();
    return (unsigned long)llround(value * 1e6);
}

/* It lies in the static struct _PyRuntime, before the main thread's state. */
static interpreter_lock *search_lock(PyThreadState *own) {
    Dl_info symbol;
    if (!dladdr(own, &symbol) || !symbol.dli_sname || strcmp(symbol.dli_sname, "_PyRuntime") != 0)
        return NULL;
    unsigned long interval_us = switch_interval_us();
    for (char *at = symbol.dli_saddr; at + sizeof(interpreter_lock) <= (char *)own; at += sizeof(void *)) {
        interpreter_lock *lock = (interpreter_lock *)at;
        if (lock->last_holder == own && lock->is_locked == 1 && lock->interval_us == interval_us)
            return lock;
    }
    return NULL;
}

static sc_gil_ids read_ids(const PyThreadState *state, size_t at) {
    unsigned long words[2];
    memcpy(words, (const char *)state + at * sizeof *words, sizeof words);
    return (sc_gil_ids){words[0], (sc_thread_id)words[1]};
}

static size_t search_ids(const PyThreadState *own) {
    for (size_t at = 1; at < SEARCHED_STATE_WORDS; at++) {
        sc_gil_ids ids = read_ids(own, at);
        if (ids.python == PyThread_get_thread_ident() && ids.system == sc_thread_own_id())
            return at;
    }
    return 0;
}

const char *sc_gil_find(void) {
    if (gil)
        return NULL;
    if (!sc_thread_shows_sleeps())
        return "this system does not show what a thread waits for";
    PyThreadState *own = PyThreadState_Get();
    *(void **)&first_state = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    *(void **)&next_state = dlsym(RTLD_DEFAULT, "PyThreadState_Next");
    ids_at = search_ids(own);
    gil = first_state && next_state && ids_at ? search_lock(own) : NULL;
    return gil ? NULL : "the GIL was not found in this build of Python";
}

PyThreadState *sc_gil_holder(void) {
    return gil && gil->is_locked == 1 ? gil->last_holder : NULL;
}

sc_gil_wait sc_gil_wait_of(sc_thread_id thread) {
    uintptr_t address;
    if (!sc_thread_sleeps_on(thread, &address))
        return SC_GIL_RUNNABLE;
    return address - (uintptr_t)gil < sizeof *gil ? SC_GIL_AWAITED : SC_GIL_NOT_AWAITED;
}

bool sc_gil_identify(PyThreadState *state, sc_gil_ids *out) {
    PyThreadState *each = gil ? first_state(PyInterpreterState_Get()) : NULL;
    while (each && each != state)
        each = next_state(each);
    if (each)
        *out = read_ids(each, ids_at);
    return each;
}
