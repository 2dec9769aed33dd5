/* What the commands that analyse bundles, snapshots and checkpoints have in common. */
#ifndef SC_COMMANDS_ANALYSIS_H
#define SC_COMMANDS_ANALYSIS_H

#include "commands/command.h"

/* output and overwrite. Tools write nothing. */
extern const sc_option sc_analysis_options[];

/* The `run` of each. The command's name tells the analysis. */
SC_MUST_USE sc_status sc_analysis_answer(const sc_call *call, sc_answer *answer, sc_error *err);

/* Their most common options: a path that is read, and the label of a point. `needs` are further traits. */
#define SC_INPUT_OPTION(key, needs, placeholder, text)                                                                 \
    {(key), SC_OPTION_STRING, (text), (placeholder), .traits = (needs) | SC_OPTION_POSITIONAL | SC_OPTION_PATH}
#define SC_LABEL_OPTION(key, needs, text) {(key), SC_OPTION_STRING, (text), "LABEL", .traits = (needs)}

#endif
