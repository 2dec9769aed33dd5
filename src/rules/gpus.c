#include "rules/gpus.h"

void sc_gpus_add_json(sc_json answer, const sc_evidence *evidence) {
    (void)answer, (void)evidence;
}

void sc_gpus_add_document(sc_document *document, const sc_evidence *evidence) {
    (void)document, (void)evidence;
}
