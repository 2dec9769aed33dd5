/* What the driver said of the GPUs, as part of a run's answer. */
#ifndef SC_FINDINGS_STEPS_GPUS_H
#define SC_FINDINGS_STEPS_GPUS_H

#include "document/document.h"
#include "evidence/evidence.h"

void sc_gpus_add_json(sc_json answer, const sc_evidence *evidence);
void sc_gpus_add_document(sc_document *document, const sc_evidence *evidence);

/* What qualifies the run's figures: a throttled or shared GPU, or readings that are missing. */
void sc_gpus_add_limits(const sc_evidence *evidence, sc_strings *limits);

#endif
