/* Where the training loader's time goes. */
#ifndef SC_FINDINGS_STEPS_INPUT_H
#define SC_FINDINGS_STEPS_INPUT_H

#include "findings/rule.h"

/* Reads every stack sample, so it is done once for all the rules about input. Needs a loader. */
const struct sc_input_costs *sc_input_measure(const sc_case *c);

#endif
