/* The command line, read as argparse would: `--flag=value`, unique prefixes, and an optional `--`. */
#ifndef SC_COMMANDS_CLI_PARSER_H
#define SC_COMMANDS_CLI_PARSER_H

#include "commands/command.h"

typedef enum { SC_WANT_RUN, SC_WANT_HELP, SC_WANT_VERSION } sc_want;

typedef struct {
    sc_want want;
    const sc_command *command; /* NULL when help is wanted on all commands */
    yyjson_val *arguments;     /* checked; set only for SC_WANT_RUN */
} sc_invocation;

/* `words` follows the program's name. Both it and `commands` end with NULL. */
SC_MUST_USE sc_status sc_parse(sc_arena *arena, const sc_command *const *commands, const char *const *words,
                               sc_invocation *out, sc_error *err);

#endif
