/* What qualifies a run's figures: a throttled or shared GPU, or readings that are missing. */
#ifndef SC_FINDINGS_STEPS_GPUS_H
#define SC_FINDINGS_STEPS_GPUS_H

#include "evidence/evidence.h"

void sc_gpus_add_limits(const sc_evidence *evidence, sc_strings *limits);

#endif
