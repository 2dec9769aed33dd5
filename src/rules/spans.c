#include "rules/spans.h"

void sc_spans_add_json(sc_json answer, const sc_evidence *evidence) {
    (void)answer, (void)evidence;
}

void sc_spans_add_document(sc_document *document, const sc_evidence *evidence) {
    (void)document, (void)evidence;
}
