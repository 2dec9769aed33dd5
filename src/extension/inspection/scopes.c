/* Module calls, custom autograd functions, backward passes and compiled regions, and reads that run no operator.
 *
 * A dispatch mode would change what dynamo runs, so it is taken off the thread for as long as a compiled function or
 * its backward node is running. */
#include "extension/inspection/inspection.h"

enum { DEEPEST_LIST = 2 };

static bool is_in_region;

static bool is_followed(void) {
    return sc_inspection_is_on() && !is_in_region &&
           (sc_recorder_is_training_thread() ||
            (sc_inspection.backward_depth && sc_py_take_int(PyObject_CallNoArgs(sc_glue.autograd_task)) >= 0));
}

static sc_unseen begin_own_work(sc_graph_event_record *event) {
    sc_graph_clock_pause(event);
    sc_inspection_is_busy = true;
    return sc_unseen_begin();
}

static void end_own_work(const sc_unseen *unseen) {
    sc_unseen_end(unseen);
    sc_inspection_is_busy = false;
    sc_graph_clock_resume();
}

/* Only scopes that may run kernels of their own are timed on the device. */
static void write_edge(sc_graph_event_record *event, sc_graph_kind scope) {
    if (scope != SC_GRAPH_CALL && scope != SC_GRAPH_BACKWARD)
        sc_inspection_mark(event);
    sc_inspection_locate(event);
    sc_graph_write(SC_GRAPH_EVENT, event, sizeof *event, NULL, 0);
}

static void end_scope(sc_graph_kind scope, bool was_compiled) {
    sc_graph_event_record event = {.kind = SC_GRAPH_END};
    event.ns = scope == SC_GRAPH_COMPILED && !sc_inspection.backward_depth ? sc_graph_clock_backward_ns() : 0;
    sc_unseen unseen = begin_own_work(&event);
    if (sc_inspection.glue)
        write_edge(&event, scope);
    if (was_compiled && sc_inspection.glue)
        Py_XDECREF(sc_inspection_ask("put_mode_on", PyTuple_New(0)));
    is_in_region = is_in_region && !was_compiled;
    end_own_work(&unseen);
}

/* Ends the own work that described `event`, and passes the call on inside its scope. */
static PyObject *pass_within(const sc_intercepted *call, sc_graph_event_record *event, const sc_unseen *unseen,
                             bool is_compiled) {
    write_edge(event, event->kind);
    if (is_compiled) {
        is_in_region = true;
        Py_XDECREF(sc_inspection_ask("take_mode_off", PyTuple_New(0)));
    }
    end_own_work(unseen);
    bool is_backward = event->kind == SC_GRAPH_BACKWARD;
    sc_inspection.backward_depth += is_backward;
    PyObject *result = sc_intercepted_pass(call);
    sc_inspection.backward_depth -= is_backward;
    end_scope(event->kind, is_compiled);
    return result;
}

static void note_read(PyObject *value, int depth) {
    uint32_t storage = sc_inspection_storage(value);
    if (storage)
        sc_graph_write(SC_GRAPH_READ, &storage, sizeof storage, NULL, 0);
    bool is_list = PyList_Check(value);
    for (Py_ssize_t i = 0; depth < DEEPEST_LIST && (is_list || PyTuple_Check(value)) && i < PyObject_Length(value); i++)
        note_read(is_list ? PyList_GetItem(value, i) : PyTuple_GetItem(value, i), depth + 1);
}

/* Sets the subject from the glue's answer: twice its number, and one more if it is compiled. */
static void identify(sc_graph_event_record *event, const char *method, PyObject *subject) {
    int64_t answer = subject ? sc_py_take_int(sc_inspection_ask(method, PyTuple_Pack(1, subject))) : 0;
    event->subject = answer > 0 ? (uint32_t)(answer / 2) : 0;
    event->flags |= answer > 0 && answer % 2 ? SC_GRAPH_IS_COMPILED : 0;
}

static PyObject *call_module(const sc_intercepted *call) {
    if (!is_followed())
        return sc_intercepted_pass(call);
    sc_graph_event_record event = {.kind = SC_GRAPH_CALL};
    sc_unseen unseen = begin_own_work(&event);
    identify(&event, "module", sc_intercepted_argument(call, 0));
    return pass_within(call, &event, &unseen, false);
}

/* It may hand its arguments to a kernel that PyTorch knows nothing of. The first is its class or its context. */
static PyObject *call_custom(const sc_intercepted *call, sc_graph_kind kind) {
    if (!is_followed())
        return sc_intercepted_pass(call);
    sc_graph_event_record event = {.kind = (uint8_t)kind};
    sc_unseen unseen = begin_own_work(&event);
    identify(&event, "function", sc_intercepted_argument(call, 0));
    PyObject *argument;
    for (Py_ssize_t i = 1; (argument = sc_intercepted_argument(call, i)); i++)
        note_read(argument, 0);
    return pass_within(call, &event, &unseen, event.flags & SC_GRAPH_IS_COMPILED);
}

static PyObject *call_function(const sc_intercepted *call) {
    return call_custom(call, SC_GRAPH_FUNCTION);
}

static PyObject *call_node(const sc_intercepted *call) {
    return call_custom(call, SC_GRAPH_NODE);
}

/* A method of autograd's engine: the roots, their gradients, `retain_graph` and `create_graph`. */
static PyObject *run_backward(const sc_intercepted *call) {
    if (!is_followed())
        return sc_intercepted_pass(call);
    sc_graph_event_record event = {.kind = SC_GRAPH_BACKWARD};
    event.flags = sc_intercepted_argument(call, 4) == Py_True ? SC_GRAPH_WITH_GRAD : 0;
    sc_unseen unseen = begin_own_work(&event);
    return pass_within(call, &event, &unseen, false);
}

/* What `torch.compile` has returned. It saves and restores the thread's dispatch keys, so the mode goes off outside it.
 */
static PyObject *call_compiled(const sc_intercepted *call) {
    if (!is_followed())
        return sc_intercepted_pass(call);
    sc_graph_event_record event = {.kind = SC_GRAPH_COMPILED};
    sc_unseen unseen = begin_own_work(&event);
    return pass_within(call, &event, &unseen, true);
}

/* On any thread. */
static PyObject *read_tensor(const sc_intercepted *call) {
    if (sc_inspection_is_on()) {
        sc_inspection_is_busy = true;
        sc_unseen unseen = sc_unseen_begin();
        note_read(sc_intercepted_argument(call, 0), 0);
        sc_unseen_end(&unseen);
        sc_inspection_is_busy = false;
    }
    return sc_intercepted_pass(call);
}

const sc_role sc_inspection_roles[] = {
    {"inspected_module", call_module, SC_SPAN_COUNT},
    {"inspected_function", call_function, SC_SPAN_COUNT},
    {"inspected_node", call_node, SC_SPAN_COUNT},
    {"inspected_backward", run_backward, SC_SPAN_COUNT},
    {"inspected_compiled", call_compiled, SC_SPAN_COUNT},
    {"inspected_read", read_tensor, SC_SPAN_COUNT},
    {0},
};
