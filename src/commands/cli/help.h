/* What --help prints, wrapped to `columns`. */
#ifndef SC_COMMANDS_CLI_HELP_H
#define SC_COMMANDS_CLI_HELP_H

#include "commands/command.h"

/* `commands` ends with NULL. */
const char *sc_help_overview(sc_arena *arena, const sc_command *const *commands, size_t columns);

const char *sc_help_command(sc_arena *arena, const sc_command *command, size_t columns);

#endif
