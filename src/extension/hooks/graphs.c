/* CUDA Graphs and their like. What is called during a capture runs only when the graph is replayed, so it counts then.
 */
#include <string.h>

#include "extension/hooks/hooks.h"

enum { MOST_GRAPHS = 256 };

typedef struct {
    const PyObject *object; /* only its address is kept; a new graph there is captured before it is replayed */
    sc_graph calls;
    PyObject *loss; /* the tensor into which each replay writes it, or NULL */
    bool loss_was_divided;
} training_graph;

static training_graph graphs[MOST_GRAPHS], captured;
static size_t graphs_kept; /* past MOST_GRAPHS, the oldest gives way */

void sc_hooks_forget_graphs(void) {
    for (size_t i = 0; i < graphs_kept && i < MOST_GRAPHS; i++)
        Py_CLEAR(graphs[i].loss);
    sc_hooks_abandon_loss();
}

static training_graph *find(const PyObject *object) {
    for (size_t i = 0; object && i < graphs_kept && i < MOST_GRAPHS; i++)
        if (graphs[i].object == object)
            return &graphs[i];
    return NULL;
}

static void replace(training_graph *graph, training_graph with) {
    PyObject *loss = graph->loss;
    *graph = with;
    Py_XDECREF(loss);
}

void sc_hooks_capture_loss(PyObject *loss, bool was_divided) {
    bool is_plain = Py_TYPE(loss) == (PyTypeObject *)sc_glue.tensor_type &&
                    sc_py_take_int(PyObject_CallNoArgs(sc_glue.count_dispatch_modes)) == 0;
    replace(&captured, (training_graph){.loss = is_plain ? sc_py_call_method(loss, sc_names.detach) : NULL,
                                        .loss_was_divided = was_divided});
}

void sc_hooks_abandon_graphs(void) {
    memset(graphs, 0, sizeof graphs);
    captured.loss = NULL;
}

static PyObject *begin_capture(const sc_intercepted *call) {
    sc_recorder_begin_capture();
    PyObject *result = sc_intercepted_pass(call);
    if (!result)
        sc_recorder_end_capture();
    return result;
}

static PyObject *end_capture(const sc_intercepted *call) {
    PyObject *result = sc_intercepted_pass(call), *object = sc_intercepted_argument(call, 0);
    training_graph *earlier = find(object), graph = {object, sc_recorder_end_capture()};
    if (result && graph.calls.backwards == 1) { /* only the last pass's loss was kept */
        graph.loss = Py_XNewRef(captured.loss);
        graph.loss_was_divided = captured.loss_was_divided;
    }
    if (result && (graph.calls.backwards || graph.calls.optimizer_steps))
        replace(earlier ? earlier : &graphs[graphs_kept++ % MOST_GRAPHS], graph);
    else if (result && earlier)
        replace(earlier, (training_graph){0});
    if (graph.calls.backwards)
        Py_CLEAR(captured.loss);
    return result;
}

/* The callback is told of the first replay that holds a backward pass. */
static PyObject *replay(const sc_intercepted *call) {
    static bool has_told;
    const training_graph *known = find(sc_intercepted_argument(call, 0));
    if (!known)
        return sc_hooks_time_graph(call);
    sc_graph calls = known->calls;
    sc_span span = sc_recorder_begin_replay(&calls);
    PyObject *result = sc_intercepted_pass(call);
    if (span.timed && result && calls.backwards) {
        if (known->loss)
            sc_hooks_record_loss(known->loss,
                                 (sc_recorder_is_past_optimizer() ? SC_LOSS_SECONDARY : 0) |
                                     (sc_recorder_backwards() > 1 && known->loss_was_divided ? SC_LOSS_SCALED : 0));
        sc_hooks_rollout_is_used();
        if (!has_told)
            sc_glue_call(call->callback, PyTuple_New(0), NULL);
        has_told = true;
    }
    if (result)
        sc_recorder_end_replay(&span, &calls);
    else
        sc_recorder_cancel(&span);
    return result;
}

const sc_role sc_graph_roles[] = {
    {"begin_capture", begin_capture, SC_SPAN_COUNT},
    {"end_capture", end_capture, SC_SPAN_COUNT},
    {"replay", replay, SC_SPAN_COUNT},
    {0},
};
