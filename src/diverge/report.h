/* The answer of `tensors diverge`, as JSON and as a document. */
#ifndef SC_DIVERGE_REPORT_H
#define SC_DIVERGE_REPORT_H

#include "diverge/divergence.h"
#include "document/document.h"

sc_json sc_divergence_json(const sc_divergence *divergence);
sc_document *sc_divergence_document(const sc_divergence *divergence);

#endif
