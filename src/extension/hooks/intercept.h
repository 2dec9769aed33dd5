/* Hooks a function in place. Nothing is put where it was, and no Python frame is added: whoever looks the function up,
 * compares, pickles or inspects it has the original. */
#ifndef SC_EXTENSION_HOOKS_INTERCEPT_H
#define SC_EXTENSION_HOOKS_INTERCEPT_H

#include "extension/extension.h"
#include "extension/hooks/entry.h"

typedef struct sc_intercepted sc_intercepted;

/* What a hook does. `call` must pass the call on exactly once, and return what that returns, unless it ends an epoch
 * for `check`. The script's signal handlers wait while it does anything else. */
typedef struct {
    const char *name;
    PyObject *(*call)(const sc_intercepted *call);
    sc_span_kind kind;
} sc_role;

/* One call of a hooked function. */
struct sc_intercepted {
    const sc_role *role;
    PyObject *callback; /* for roles that report to the glue; may be NULL */
    const sc_entry *original;
    PyObject *self;
    void *words[3]; /* as the calling convention has them */
};

/* Hooks `function`; a later hook goes around an earlier one. False if it is not a kind that can be hooked.
 * Without `insist`, Python 3.11 may miss a plain call from Python code (see entry.h), and no reference is kept. */
bool sc_intercept(PyObject *function, const sc_role *role, PyObject *callback, bool insist);

/* Hooks are for good, unless they are made between these two. The second takes those off again. */
void sc_intercept_remember(void);
void sc_intercept_undo(void);

/* Passes `call` on, with the Python function behind `callable` hooked meanwhile. */
PyObject *sc_intercept_during(const sc_intercepted *call, PyObject *callable, const sc_role *role);

PyObject *sc_intercepted_pass(const sc_intercepted *call);

/* The same, within a span of the role's kind. */
PyObject *sc_intercepted_time(const sc_intercepted *call);

/* Borrowed, or NULL. A method's first argument is its object. */
PyObject *sc_intercepted_argument(const sc_intercepted *call, Py_ssize_t index);
PyObject *sc_intercepted_keyword(const sc_intercepted *call, PyObject *name);

/* New references, for the glue: a tuple of the arguments from `first` on, and a dict or None. */
PyObject *sc_intercepted_args(const sc_intercepted *call, Py_ssize_t first);
PyObject *sc_intercepted_kwargs(const sc_intercepted *call);

#endif
