#include "extension/extension.h"

PyMethodDef sc_monitor_methods[] = {{0}};

int sc_monitor_add_types(PyObject *part) {
    return part ? 0 : -1;
}
