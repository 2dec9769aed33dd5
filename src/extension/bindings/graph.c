/* stepscope._native.graph: what the glue adds to the step graph. */
#include "extension/inspection/inspection.h"
#include "extension/stacks.h"

SC_BINDING(begin) {
    PyObject *glue, *running_node, *mark;
    int sees_reads;
    if (!PyArg_ParseTuple(args, "OOOp", &glue, &running_node, &mark, &sees_reads))
        return NULL;
    const sc_control *control = sc_output_control;
    bool times_device = control && control->times_device && mark != Py_None;
    sc_graph_writer_open(sees_reads ? SC_GRAPH_SEES_READS : 0);
    sc_inspection =
        (struct sc_inspection){Py_NewRef(glue), Py_NewRef(running_node), times_device ? Py_NewRef(mark) : NULL};
    Py_RETURN_NONE;
}

SC_BINDING(step) {
    return PyBool_FromLong(sc_graph_writer_step());
}

SC_BINDING(stop) {
    Py_CLEAR(sc_inspection.glue);
    sc_inspection_forget_storages();
    Py_RETURN_NONE;
}

SC_BINDING(finish) {
    const char *failure;
    if (!PyArg_ParseTuple(args, "z", &failure))
        return NULL;
    if (failure)
        sc_graph_writer_fail(failure);
    sc_graph_writer_close();
    Py_RETURN_NONE;
}

SC_BINDING(name) {
    const char *text;
    unsigned traits;
    return PyArg_ParseTuple(args, "sI", &text, &traits) ? PyLong_FromUnsignedLong(sc_inspection_name(text, traits))
                                                        : NULL;
}

SC_BINDING(add_module) {
    static uint32_t modules;
    const char *path, *type;
    sc_graph_module_record record = {0};
    if (!PyArg_ParseTuple(args, "ssIII", &path, &type, &record.parent, &record.frame, &record.is_loose))
        return NULL;
    record.frame = sc_stacks_write(record.frame);
    sc_graph_write_texts(SC_GRAPH_MODULE, &record, sizeof record, path, type);
    return PyLong_FromUnsignedLong(++modules);
}

SC_BINDING(add_holder) {
    PyObject *tensor;
    sc_graph_holder_record record = {0};
    if (!PyArg_ParseTuple(args, "OII", &tensor, &record.module, &record.how))
        return NULL;
    bool was_busy = sc_inspection_is_busy;
    sc_inspection_is_busy = true;
    if ((record.storage = sc_inspection_storage(tensor)))
        sc_graph_write(SC_GRAPH_HOLDER, &record, sizeof record, NULL, 0);
    sc_inspection_is_busy = was_busy;
    Py_RETURN_NONE;
}

SC_BINDING(add_optimizer) {
    sc_graph_optimizer_record record;
    if (!PyArg_ParseTuple(args, "IIII", &record.frame, &record.groups, &record.different_groups, &record.tensors))
        return NULL;
    record.frame = sc_stacks_write(record.frame);
    sc_graph_write(SC_GRAPH_OPTIMIZER, &record, sizeof record, NULL, 0);
    Py_RETURN_NONE;
}

SC_BINDING(add_widening) {
    uint32_t frame;
    if (!PyArg_ParseTuple(args, "I", &frame))
        return NULL;
    frame = sc_stacks_write(frame);
    sc_graph_write(SC_GRAPH_WIDENED, &frame, sizeof frame, NULL, 0);
    Py_RETURN_NONE;
}

SC_BINDING(add_marks) {
    double elapsed_ms[1024];
    for (Py_ssize_t at = 0, total = PyList_Size(args); at < total;) {
        size_t count = 0;
        while (count < SC_COUNT(elapsed_ms) && at < total)
            elapsed_ms[count++] = PyFloat_AsDouble(PyList_GetItem(args, at++));
        sc_graph_write(SC_GRAPH_MARKS, elapsed_ms, count * sizeof *elapsed_ms, NULL, 0);
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

SC_BINDING(add_peak) {
    sc_graph_peak_record record = {0};
    if (!PyArg_ParseTuple(args, "Id", &record.dtype, &record.per_s))
        return NULL;
    sc_graph_write(SC_GRAPH_PEAK, &record, sizeof record, NULL, 0);
    Py_RETURN_NONE;
}

PyMethodDef sc_graph_methods[] = {
    SC_METHOD(begin, METH_VARARGS),
    SC_METHOD(step, METH_NOARGS),
    SC_METHOD(stop, METH_NOARGS),
    SC_METHOD(finish, METH_VARARGS),
    SC_METHOD(name, METH_VARARGS),
    SC_METHOD(add_module, METH_VARARGS),
    SC_METHOD(add_holder, METH_VARARGS),
    SC_METHOD(add_optimizer, METH_VARARGS),
    SC_METHOD(add_widening, METH_VARARGS),
    SC_METHOD(add_marks, METH_O),
    SC_METHOD(add_peak, METH_VARARGS),
    {"dispatch", sc_inspection_dispatch, METH_VARARGS, NULL},
    {0},
};
