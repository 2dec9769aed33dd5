/* What the commands that analyse bundles, snapshots and checkpoints have in common. */
#ifndef SC_COMMANDS_ANALYSIS_H
#define SC_COMMANDS_ANALYSIS_H

#include "commands/command.h"

/* output and overwrite. Tools write nothing. */
extern const sc_option sc_analysis_options[];

/* The command's second word. */
const char *sc_analysis_name(const sc_call *call);

/* Says which files were written. */
void sc_analysis_show_written(const sc_call *call, sc_answer *answer, const sc_strings *written);

#endif
