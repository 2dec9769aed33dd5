#include "extension/extension.h"

PyMethodDef sc_tensors_methods[] = {{0}};
