/* The glue's dictionaries as JSON. */
#ifndef SC_EXTENSION_FACTS_H
#define SC_EXTENSION_FACTS_H

#include "extension/extension.h"

#include "base/json.h"

/* A new fact, for sc_output_fact. A value that JSON has no form for is written as its str(). */
sc_json sc_facts_from(const char *topic, PyObject *data);

#endif
