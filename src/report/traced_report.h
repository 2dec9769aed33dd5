/* The traced steps of a profile, as part of its answer. */
#ifndef SC_REPORT_TRACED_REPORT_H
#define SC_REPORT_TRACED_REPORT_H

#include "document/document.h"
#include "evidence/steps/traced.h"

void sc_traced_add_json(sc_json answer, const sc_evidence *evidence, const sc_traced *traced);

/* One line on the device, and the tables of kernels and operators. */
void sc_traced_add_device(sc_document *document, const sc_evidence *evidence, const sc_traced *traced);
void sc_traced_add_tables(sc_document *document, const sc_evidence *evidence, const sc_traced *traced);

#endif
