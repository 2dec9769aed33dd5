/* One run of the executable: parse, call the command, print its answer. */
#ifndef SC_COMMANDS_CLI_CLI_H
#define SC_COMMANDS_CLI_CLI_H

#include "commands/command.h"

/* `words` follows the program's name. Both it and `commands` end with NULL. Returns the exit code. */
int sc_cli_run(const sc_command *const *commands, const char *const *words);

#endif
