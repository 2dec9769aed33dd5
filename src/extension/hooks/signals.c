/* The `signal` module: the script's handlers get their guards, and it sees nothing of those or of the sampler. */
#include <signal.h>

#include "extension/hooks/hooks.h"
#include "extension/sampler.h"
#include "extension/signals.h"

/* The callback is what the script would have found in place of the sampler's handler. */
static PyObject *as_the_script_knows_it(const sc_intercepted *call, PyObject *registered) {
    if (!registered)
        return NULL;
    PyObject *handler = sc_sampler_is_handler(registered) ? Py_NewRef(call->callback) : sc_signals_unguard(registered);
    Py_DECREF(registered);
    return handler;
}

static PyObject *set_handler(const sc_intercepted *call) {
    PyObject *number = sc_intercepted_argument(call, 0), *handler = sc_intercepted_argument(call, 1);
    if (!handler || sc_intercepted_argument(call, 2) || !(call->original->flags & METH_FASTCALL))
        return as_the_script_knows_it(call, sc_intercepted_pass(call));
    if (sc_py_take_int(Py_NewRef(number)) == SIGURG)
        sc_sampler_give_up_signal();
    PyObject *arguments[] = {number, sc_signals_guard(handler)};
    if (!arguments[1])
        return NULL;
    sc_intercepted guarded = *call;
    guarded.words[0] = arguments;
    PyObject *previous = sc_intercepted_pass(&guarded);
    Py_DECREF(arguments[1]);
    return as_the_script_knows_it(call, previous);
}

static PyObject *get_handler(const sc_intercepted *call) {
    return as_the_script_knows_it(call, sc_intercepted_pass(call));
}

static PyObject *set_wakeup_fd(const sc_intercepted *call) {
    sc_sampler_spare_wakeup_fd();
    return sc_intercepted_pass(call);
}

const sc_role sc_signal_roles[] = {
    {"set_handler", set_handler, SC_SPAN_COUNT},
    {"get_handler", get_handler, SC_SPAN_COUNT},
    {"set_wakeup_fd", set_wakeup_fd, SC_SPAN_COUNT},
    {0},
};
