/* An entry is a bare C function, with no room for data. So there is a fixed set of gates, each a function that knows
 * its own number. Functions with the same role, callback and original entry share one. */
#include "extension/hooks/intercept.h"

#include <stdlib.h>

#include "extension/signals.h"

typedef struct {
    const sc_role *role;
    PyObject *callback;
    sc_entry original;
} gate;

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) \
    EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define EACH_GATE(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02) /* numbered in octal */
/* clang-format on */

enum { GATE_COUNT = 192, DEEPEST_CALLABLE = 4 };

static gate gates[GATE_COUNT];
static size_t gates_used;

typedef struct change {
    struct change *earlier;
    PyObject *function;
    sc_entry before;
    bool is_redirected, insists;
} change;

static bool remembers;
static change *latest_change;

__attribute__((noinline)) static PyObject *enter(PyObject *self, void *first, void *second, void *third,
                                                 const gate *through) {
    gate own = *through; /* a call may outlast its hook */
    sc_intercepted call = {own.role, Py_XNewRef(own.callback), &own.original, self, {first, second, third}};
    sc_signals_hold();
    PyObject *result = call.role->call(&call);
    sc_signals_release();
    Py_XDECREF(own.callback);
    return result;
}

#define DEFINE_GATE(number)                                                                                            \
    static PyObject *gate_##number(PyObject *self, void *first, void *second, void *third) {                           \
        return enter(self, first, second, third, &gates[number]);                                                      \
    }
EACH_GATE(DEFINE_GATE)

#define LIST_GATE(number) gate_##number,
static const sc_entry_function entries[GATE_COUNT] = {EACH_GATE(LIST_GATE)};

/* Whether `entry` already leads through a hook of this kind. A gate leads only to earlier ones. */
static bool leads_through(sc_entry_function entry, const sc_role *role, const PyObject *callback) {
    for (size_t i = gates_used; i--;) {
        if (entries[i] != entry)
            continue;
        if (gates[i].role == role && gates[i].callback == callback)
            return true;
        entry = gates[i].original.function;
    }
    return false;
}

static bool redirect(PyObject *function, const sc_entry *entry, const sc_role *role, PyObject *callback) {
    size_t at = 0;
    while (at < gates_used &&
           (gates[at].role != role || gates[at].callback != callback ||
            gates[at].original.function != entry->function || gates[at].original.flags != entry->flags ||
            gates[at].original.is_method != entry->is_method))
        at++;
    if (at == GATE_COUNT)
        return false;
    if (at == gates_used)
        gates[gates_used++] = (gate){role, Py_XNewRef(callback), *entry};
    return sc_entry_write(function, entries[at]);
}

bool sc_intercept(PyObject *function, const sc_role *role, PyObject *callback, bool insist) {
    sc_entry entry;
    if (!sc_entry_read(function, &entry))
        return false;
    change made = {latest_change, function, entry, !leads_through(entry.function, role, callback)};
    change *kept = remembers ? malloc(sizeof *kept) : NULL;
    if ((remembers && !kept) || (made.is_redirected && !redirect(function, &entry, role, callback))) {
        free(kept);
        return false;
    }
    made.insists = insist && sc_entry_begin_insisting(function);
    if (made.insists || kept)
        Py_INCREF(function);
    if (kept)
        *(latest_change = kept) = made;
    return true;
}

void sc_intercept_remember(void) {
    remembers = true;
}

static sc_entry_function behind_gates(sc_entry_function entry) {
    for (size_t i = gates_used; i--;)
        entry = entries[i] == entry ? gates[i].original.function : entry;
    return entry;
}

/* Nothing is freed until every hook is off, since freeing may run any code. */
void sc_intercept_undo(void) {
    change *all = latest_change;
    if (!remembers)
        return;
    for (const change *at = all; at; at = at->earlier) {
        if (at->insists)
            sc_entry_end_insisting(at->function);
        if (at->is_redirected)
            sc_entry_restore(at->function, &at->before, behind_gates(at->before.function));
    }
    remembers = false;
    latest_change = NULL;
    sc_entry_follow_evaluator();
    for (change *next; all; all = next) {
        next = all->earlier;
        Py_DECREF(all->function);
        free(all);
    }
    for (; gates_used; gates_used--)
        Py_CLEAR(gates[gates_used - 1].callback);
}

/* What a method, a functools.partial or an object with `__call__` comes down to. NULL if that is no Python function. */
static PyObject *function_behind(PyObject *callable) {
    PyObject *at = Py_NewRef(callable);
    for (int depth = 0; at && !sc_entry_is_python(at); depth++) {
        PyObject *type = (PyObject *)Py_TYPE(at), *inner = NULL;
        if (depth < DEEPEST_CALLABLE)
            inner = type == sc_glue.method_type    ? PyObject_GetAttrString(at, "__func__")
                    : type == sc_glue.partial_type ? sc_py_attribute(at, sc_names.func)
                                                   : sc_py_attribute(type, sc_names.__call__);
        Py_DECREF(at);
        at = inner;
    }
    return at;
}

PyObject *sc_intercept_during(const sc_intercepted *call, PyObject *callable, const sc_role *role) {
    PyObject *function = function_behind(callable);
    sc_entry entry;
    bool hooked = function && sc_entry_read(function, &entry) && !leads_through(entry.function, role, NULL) &&
                  redirect(function, &entry, role, NULL);
    bool insists = hooked && sc_entry_begin_insisting(function);
    PyObject *result = sc_intercepted_pass(call);
    if (insists)
        sc_entry_end_insisting(function);
    if (hooked)
        sc_entry_write(function, entry.function);
    Py_XDECREF(function);
    return result;
}

PyObject *sc_intercepted_pass(const sc_intercepted *call) {
    sc_signals_release();
    PyObject *result = call->original->function(call->self, call->words[0], call->words[1], call->words[2]);
    sc_signals_hold();
    return result;
}

PyObject *sc_intercepted_time(const sc_intercepted *call) {
    sc_span span = sc_recorder_begin(call->role->kind);
    PyObject *result = sc_intercepted_pass(call);
    sc_recorder_end(&span);
    return result;
}

/* ---- Arguments, in each calling convention ---- */

static bool has(const sc_intercepted *call, int flag) {
    return call->original->flags & flag;
}

/* Without a method's object. */
static Py_ssize_t positional_count(const sc_intercepted *call) {
    if (has(call, METH_FASTCALL)) /* a vectorcall keeps a flag in the count's highest bit */
        return (Py_ssize_t)((size_t)call->words[1] & (size_t)PY_SSIZE_T_MAX);
    return has(call, METH_VARARGS) ? PyTuple_Size(call->words[0]) : has(call, METH_O);
}

PyObject *sc_intercepted_argument(const sc_intercepted *call, Py_ssize_t index) {
    if (call->original->is_method && index-- == 0)
        return call->self;
    if (index >= positional_count(call))
        return NULL;
    if (has(call, METH_FASTCALL))
        return ((PyObject **)call->words[0])[index];
    return has(call, METH_VARARGS) ? PyTuple_GetItem(call->words[0], index) : call->words[0];
}

/* A dict with METH_VARARGS. With METH_FASTCALL, a tuple that names the values after the positional ones. Or NULL. */
static PyObject *keywords(const sc_intercepted *call) {
    return has(call, METH_KEYWORDS) ? call->words[has(call, METH_FASTCALL) ? 2 : 1] : NULL;
}

static PyObject *named_value(const sc_intercepted *call, Py_ssize_t index) {
    return ((PyObject **)call->words[0])[positional_count(call) + index];
}

PyObject *sc_intercepted_keyword(const sc_intercepted *call, PyObject *name) {
    PyObject *given = keywords(call);
    if (given && has(call, METH_VARARGS))
        return PyDict_GetItem(given, name);
    for (Py_ssize_t i = 0; given && i < PyTuple_Size(given); i++)
        if (PyUnicode_Compare(PyTuple_GetItem(given, i), name) == 0)
            return named_value(call, i);
    return NULL;
}

PyObject *sc_intercepted_args(const sc_intercepted *call, Py_ssize_t first) {
    Py_ssize_t count = positional_count(call) + call->original->is_method - first;
    PyObject *args = PyTuple_New(count > 0 ? count : 0);
    for (Py_ssize_t i = 0; args && i < count; i++)
        PyTuple_SetItem(args, i, Py_NewRef(sc_intercepted_argument(call, first + i)));
    return args;
}

PyObject *sc_intercepted_kwargs(const sc_intercepted *call) {
    PyObject *given = keywords(call);
    if (!given || has(call, METH_VARARGS))
        return Py_NewRef(given ? given : Py_None);
    PyObject *kwargs = PyDict_New();
    for (Py_ssize_t i = 0; kwargs && i < PyTuple_Size(given); i++)
        if (PyDict_SetItem(kwargs, PyTuple_GetItem(given, i), named_value(call, i)) != 0)
            Py_CLEAR(kwargs);
    return kwargs;
}
