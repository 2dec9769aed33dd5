/* Calls that produce training data with the model: an environment's step and reset, and text generation.
 *
 * Playing to learn and playing to be scored make the same calls. It is the latter if a function on the stack is named
 * for evaluation, or if both the environment and the calling line are others than those that training has followed. */
#include <string.h>

#include "extension/hooks/hooks.h"
#include "extension/stacks.h"

enum { MOST_KNOWN = 16 };

/* The latest few, as addresses that are never followed. */
typedef struct {
    uintptr_t items[MOST_KNOWN];
    unsigned count;
} known;

typedef struct {
    uintptr_t environment, line;
} place;

static known training_environments, training_lines;
static uint32_t training_stack; /* of a backward pass */

/* The steps since the last backward pass. */
static struct {
    place first, last;           /* of those that were not named for evaluation */
    bool has_known;              /* one was known to be for training */
    const PyObject *environment; /* the rest is about the latest */
    bool is_named, is_scored;
} since;

void sc_hooks_forget_rollouts(void) {
    training_environments = training_lines = (known){0};
    training_stack = 0;
    memset(&since, 0, sizeof since);
}

static bool has(const known *set, uintptr_t item) {
    for (unsigned i = 0; i < MOST_KNOWN; i++)
        if (set->items[i] == item)
            return true;
    return false;
}

static void add(known *set, uintptr_t item) {
    if (!has(set, item))
        set->items[set->count++ % MOST_KNOWN] = item;
}

static void learn(place at) {
    add(&training_environments, at.environment);
    add(&training_lines, at.line);
}

/* Training needs data. If nothing known gave it any, the first and the last play are both taken to have done so: to
 * call a rollout evaluation would be worse than the reverse. */
void sc_hooks_rollout_is_used(void) {
    if (since.first.line && !since.has_known) {
        learn(since.first);
        learn(since.last);
    }
    if (since.environment && !training_stack)
        training_stack = sc_stacks_current(false);
    memset(&since, 0, sizeof since);
}

static bool also_trains(const PyObject *code) {
    int line;
    uint32_t at = training_stack;
    for (const PyObject *outer; (outer = sc_stacks_unwind(&at, &line));)
        if (outer == code)
            return true;
    return false;
}

static bool is_named_for_evaluation(PyObject *code) {
    PyObject *name = sc_py_attribute(code, sc_names.co_name);
    const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    text += text ? strspn(text, "_") : 0;
    bool is_named = text && (strncmp(text, "eval", 4) == 0 || strstr(text, "_eval") || strncmp(text, "test", 4) == 0 ||
                             strncmp(text, "validat", 7) == 0);
    PyErr_Clear();
    Py_XDECREF(name);
    return is_named;
}

static bool is_called_to_evaluate(void) {
    int line;
    uint32_t at = training_stack ? sc_stacks_current(false) : 0;
    for (PyObject *code; (code = sc_stacks_unwind(&at, &line));)
        if (is_named_for_evaluation(code) && !also_trains(code))
            return true;
    return false;
}

static uintptr_t calling_line(void) {
    int collector_was_on = PyGC_Disable(); /* asking may make a frame object */
    PyFrameObject *frame = PyEval_GetFrame();
    if (collector_was_on)
        PyGC_Enable();
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
    Py_XDECREF(code);
    return code ? (uintptr_t)code ^ (uintptr_t)PyFrame_GetLineNumber(frame) << 44 : 1;
}

/* A reset goes with the steps before it. */
static bool is_scored(const PyObject *environment, bool is_step) {
    if (!is_step) {
        since.is_named = is_called_to_evaluate();
        return since.is_named || (since.is_scored && since.environment == environment);
    }
    place at = {(uintptr_t)environment, calling_line()};
    if (since.is_named || at.line != since.last.line || !has(&training_environments, at.environment))
        since.is_named = is_called_to_evaluate(); /* only where the answer can have changed */
    since.environment = environment;
    if (since.is_named)
        return since.is_scored = true;
    since.first = since.first.line ? since.first : at;
    since.last = at;
    bool is_known = has(&training_lines, at.line) || has(&training_environments, at.environment);
    if (is_known)
        learn(at);
    since.has_known |= is_known;
    return since.is_scored = training_lines.count && !is_known;
}

/* A wrapper's `__getattr__` is not asked, since it may warn. */
static int64_t count_copies(PyObject *environment) {
    int64_t copies = sc_py_take_int(PyObject_GenericGetAttr(environment, sc_names.num_envs));
    copies = copies > 0 ? copies : sc_py_take_int(PyObject_GenericGetAttr(environment, sc_names.env_num));
    return copies > 0 && copies < INT32_MAX ? copies : 1;
}

static PyObject *play(const sc_intercepted *call, bool is_step) {
    static bool is_inside; /* wrappers nest */
    PyObject *environment = sc_intercepted_argument(call, 0);
    if (is_inside || !environment || !sc_recorder_would_time(SC_SPAN_ENVIRONMENT))
        return sc_intercepted_pass(call);
    is_inside = true;
    int64_t steps = is_step ? count_copies(environment) : 0;
    sc_span span = sc_recorder_begin_environment(is_scored(environment, is_step));
    PyObject *result = sc_intercepted_pass(call);
    sc_recorder_end_environment(&span, steps);
    is_inside = false;
    return result;
}

static PyObject *step(const sc_intercepted *call) {
    return play(call, true);
}

static PyObject *reset(const sc_intercepted *call) {
    return play(call, false);
}

static PyObject *generate(const sc_intercepted *call) {
    bool is_data = sc_recorder_begin_generation();
    PyObject *result = sc_intercepted_pass(call);
    if (is_data)
        sc_recorder_end_generation();
    return result;
}

const sc_role sc_rollout_roles[] = {
    {"environment_step", step, SC_SPAN_ENVIRONMENT},
    {"environment_reset", reset, SC_SPAN_ENVIRONMENT},
    {"generation", generate, SC_SPAN_COUNT},
    {0},
};
