#include "commands/command.h"

/* A weak reference would not pull a command out of the static library, so each is listed if its file exists. Touch
 * this file after adding one. */
extern const sc_command sc_profile_command, sc_diagnose_command, sc_report_command, sc_compare_command, sc_fix_command,
    sc_setup_command, sc_mcp_command;

const sc_command *const sc_commands[] = {
#if __has_include("commands/profile.c")
    &sc_profile_command,
    &sc_diagnose_command,
    &sc_report_command,
#endif
#if __has_include("commands/compare.c")
    &sc_compare_command,
#endif
#if __has_include("commands/fix.c")
    &sc_fix_command,
#endif
#if __has_include("commands/setup.c")
    &sc_setup_command,
    &sc_mcp_command,
#endif
    NULL,
};
