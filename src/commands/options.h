/* Options that mean the same in several commands, and values that need more than the table's types. */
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

/* For a tool that runs no command. */
#define SC_TOOL_CWD_OPTION                                                                                             \
    {.name = "cwd",                                                                                                    \
     .type = SC_OPTION_STRING,                                                                                         \
     .traits = SC_OPTION_TOOL_ONLY,                                                                                    \
     .fallback = ".",                                                                                                  \
     .help = "The folder that relative paths start from."}

#define SC_OUT_OPTION                                                                                                  \
    {.name = "out_dir",                                                                                                \
     .flag = "out",                                                                                                    \
     .type = SC_OPTION_STRING,                                                                                         \
     .value = "DIR",                                                                                                   \
     .fallback = ".stepscope/runs",                                                                                    \
     .help = "The folder that holds the run directories."}

#define SC_LABEL_OPTION                                                                                                \
    {.name = "label", .type = SC_OPTION_STRING, .value = "TEXT", .help = "A name for the run's directory and report."}

/* Reads "512MiB" or "20 GB". `flag` is for the error. */
SC_MUST_USE sc_status sc_option_parse_size(const char *flag, const char *text, double *bytes, sc_error *err);

#endif
