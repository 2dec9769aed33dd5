/* stepscope.monitor's spans and alerts, as part of a run's answer. */
#ifndef SC_REPORT_SPANS_H
#define SC_REPORT_SPANS_H

#include "document/document.h"
#include "evidence/evidence.h"

void sc_spans_add_json(sc_json answer, const sc_evidence *evidence);
void sc_spans_add_document(sc_document *document, const sc_evidence *evidence);

#endif
