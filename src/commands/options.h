/* Options that mean the same in several commands. */
#ifndef SC_COMMANDS_OPTIONS_H
#define SC_COMMANDS_OPTIONS_H

#include "commands/command.h"

#define SC_COMMAND_OPTION                                                                                              \
    {"command", SC_OPTION_COMMAND, "The training command, unchanged.", "CMD",                                          \
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL}

#define SC_ARM_OPTION(arm, text) {(arm), SC_OPTION_COMMAND, (text), "CMD", .traits = SC_OPTION_REQUIRED}
#define SC_BASELINE_OPTION SC_ARM_OPTION("baseline", "The training command as it was.")
#define SC_CANDIDATE_OPTION SC_ARM_OPTION("candidate", "The training command with the change.")

#define SC_NO_DEVICE_TIME_OPTION                                                                                       \
    {"no_device_time", SC_OPTION_FLAG, "Do not time the GPU with events. The cost of a finding may then be unknown."}
#define SC_CWD_OPTION {"cwd", SC_OPTION_STRING, "The folder to run the command in.", "DIR", "."}

#define SC_USUAL_OUT ".stepscope/runs"
#define SC_OUT_OPTION                                                                                                  \
    {"out_dir",     SC_OPTION_STRING,        "The folder that holds the run directories.", "DIR", SC_USUAL_OUT,        \
     .flag = "out", .traits = SC_OPTION_PATH}

#define SC_LOOK_AHEAD_OPTION                                                                                           \
    {"look_ahead", SC_OPTION_NUMBER,                                                                                   \
     "Measure for longer, to include an evaluation, checkpoint, rollout or epoch that comes at least every T "         \
     "seconds; 0 never does. By default, ten times `seconds`; when comparing, at most 20 or a tenth of the time "      \
     "budget.",                                                                                                        \
     "T", .maximum = 1e6}

#define SC_LABEL_OPTION {"label", SC_OPTION_STRING, "A name for the run's directory and report.", "TEXT"}

#endif
