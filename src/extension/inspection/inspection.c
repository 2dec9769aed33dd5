#include "extension/inspection/inspection.h"

#include "extension/stacks.h"

struct sc_inspection sc_inspection;
_Thread_local bool sc_inspection_is_busy;

static void give_up(void) {
    sc_py_raised raised = sc_py_put_aside();
    PyErr_NormalizeException(&raised.type, &raised.value, &raised.traceback);
    PyObject *text = raised.value ? PyUnicode_FromFormat("logging it raised %R", raised.value) : NULL;
    const char *why = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    sc_graph_writer_fail(why ? why : "logging it failed");
    Py_XDECREF(text);
    sc_py_put_back(raised);
    PyErr_Clear();
}

PyObject *sc_inspection_ask(const char *method, PyObject *args) {
    PyObject *function = args && sc_inspection.glue ? PyObject_GetAttrString(sc_inspection.glue, method) : NULL;
    PyObject *answer = function ? PyObject_CallObject(function, args) : NULL;
    if (!answer)
        give_up();
    Py_XDECREF(function);
    Py_XDECREF(args);
    return answer;
}

PyObject *sc_inspection_remember(PyObject **answers, PyObject *thing,
                                 PyObject *(*ask)(const void *context, PyObject *thing), const void *context) {
    *answers = *answers ? *answers : PyDict_New();
    PyObject *key = *answers ? PyLong_FromVoidPtr(thing) : NULL, *known = key ? PyDict_GetItem(*answers, key) : NULL;
    PyObject *fresh = key && !known ? ask(context, thing) : NULL;
    if (fresh && PyDict_SetItem(*answers, key, fresh) == 0)
        known = fresh;
    Py_XDECREF(fresh);
    Py_XDECREF(key);
    PyErr_Clear();
    return known;
}

/* A node that accumulates has the largest unsigned number, which reads as -1. */
static void find_running_node(sc_graph_event_record *event) {
    PyObject *node = PyObject_CallNoArgs(sc_inspection.running_node);
    PyErr_Clear();
    if (node && node != Py_None)
        event->node = sc_py_take_int(sc_py_call_method(node, sc_names._sequence_nr));
    PyObject *leaf = node && node != Py_None && event->node < 0 ? sc_py_attribute(node, sc_names.variable) : NULL;
    event->accumulates = leaf ? sc_inspection_storage(leaf) : 0;
    Py_XDECREF(leaf);
    Py_XDECREF(node);
}

void sc_inspection_locate(sc_graph_event_record *event) {
    bool with_grad = sc_py_take_truth(PyObject_CallNoArgs(sc_glue.is_grad_enabled));
    if (event->kind != SC_GRAPH_BACKWARD)
        event->flags |= with_grad ? SC_GRAPH_WITH_GRAD : 0;
    event->flags |= sc_recorder_is_training_thread() ? 0 : SC_GRAPH_OTHER_THREAD;
    event->next_node = sc_py_take_int(PyObject_CallNoArgs(sc_glue.count_nodes));
    event->node = -1;
    if (sc_inspection.backward_depth)
        find_running_node(event);
    if (event->kind != SC_GRAPH_END && (with_grad || !sc_inspection.backward_depth))
        event->frame = sc_stacks_current(true);
}

void sc_inspection_mark(sc_graph_event_record *event) {
    bool is_timed = event->phase != SC_PHASE_DATA && event->phase != SC_PHASE_EVALUATION;
    if (sc_inspection.mark && is_timed && !sc_recorder_is_capturing())
        event->marks += sc_py_take_truth(PyObject_CallNoArgs(sc_inspection.mark));
}

uint32_t sc_inspection_name(const char *text, uint32_t traits) {
    static uint32_t names;
    sc_graph_write_texts(SC_GRAPH_NAME, &(sc_graph_name_record){traits}, sizeof(sc_graph_name_record), text, NULL);
    return ++names;
}
