/* Where to write of a model or an optimizer, by the variables that held them when the model was called. */
#ifndef SC_FIX_REMEDIES_SCOPES_H
#define SC_FIX_REMEDIES_SCOPES_H

#include "fix/remedies/proposal.h"

/* The one with most parameters that learn; NULL if none was noted. */
const sc_model_variables *sc_main_model(const sc_finding *finding);

/* Opens the scope's place. Gives the outermost loop around it in which neither the model nor any of `others` (which may
 * be NULL) is set anew, or else the place's own statement. NULL if the file cannot be edited, or that sets one. */
const sc_ast *sc_scope_anchor(sc_proposal *proposal, const sc_model_scope *scope, const sc_strings *others);

#endif
