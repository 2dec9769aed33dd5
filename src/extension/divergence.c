#include "extension/extension.h"

PyMethodDef sc_divergence_methods[] = {{0}};
