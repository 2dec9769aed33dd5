#include "extension/extension.h"

PyMethodDef sc_probes_methods[] = {{0}};
