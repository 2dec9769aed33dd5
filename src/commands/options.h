/* Options that mean the same in several commands. */
#ifndef SC_COMMANDS_OPTIONS_H
#define SC_COMMANDS_OPTIONS_H

#include "commands/command.h"

#define SC_COMMAND_OPTION                                                                                              \
    {.name = "command",                                                                                                \
     .type = SC_OPTION_COMMAND,                                                                                        \
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL,                                                              \
     .value = "CMD",                                                                                                   \
     .help = "The training command, unchanged."}

#define SC_ARM_OPTION(arm, text)                                                                                       \
    {.name = (arm), .type = SC_OPTION_COMMAND, .traits = SC_OPTION_REQUIRED, .value = "CMD", .help = (text)}
#define SC_BASELINE_OPTION SC_ARM_OPTION("baseline", "The training command as it was.")
#define SC_CANDIDATE_OPTION SC_ARM_OPTION("candidate", "The training command with the change.")

#define SC_CWD_OPTION                                                                                                  \
    {.name = "cwd",                                                                                                    \
     .type = SC_OPTION_STRING,                                                                                         \
     .value = "DIR",                                                                                                   \
     .fallback = ".",                                                                                                  \
     .help = "The folder to run the command in."}

#define SC_USUAL_OUT ".stepscope/runs"
#define SC_OUT_OPTION                                                                                                  \
    {.name = "out_dir",                                                                                                \
     .flag = "out",                                                                                                    \
     .traits = SC_OPTION_PATH,                                                                                         \
     .type = SC_OPTION_STRING,                                                                                         \
     .value = "DIR",                                                                                                   \
     .fallback = SC_USUAL_OUT,                                                                                         \
     .help = "The folder that holds the run directories."}

#define SC_LABEL_OPTION                                                                                                \
    {.name = "label", .type = SC_OPTION_STRING, .value = "TEXT", .help = "A name for the run's directory and report."}

#endif
