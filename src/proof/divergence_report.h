/* The answer of `tensors diverge`, as JSON and as a document. */
#ifndef SC_PROOF_DIVERGENCE_REPORT_H
#define SC_PROOF_DIVERGENCE_REPORT_H

#include "document/document.h"
#include "proof/divergence.h"

sc_json sc_divergence_json(const sc_divergence *divergence);
sc_document *sc_divergence_document(const sc_divergence *divergence);

#endif
