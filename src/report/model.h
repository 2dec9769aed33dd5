/* `model`: the inside of the model, by module and by line. */
#ifndef SC_REPORT_MODEL_H
#define SC_REPORT_MODEL_H

#include "document/result.h"
#include "evidence/graph/model.h"

/* Both accept NULL. The first has what the terminal shows, and the second the rest. */
void sc_report_model(sc_result to, const sc_model *model);
void sc_report_model_details(sc_result to, const sc_model *model);

#endif
