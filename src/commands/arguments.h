/* Checks a command's arguments, whether they were typed or sent by an agent. */
#ifndef SC_COMMANDS_ARGUMENTS_H
#define SC_COMMANDS_ARGUMENTS_H

#include "commands/command.h"

typedef SC_VECTOR(const sc_option *) sc_options;

/* What the CLI accepts, with its own --json and --quiet, or what the tool does. */
sc_options sc_command_options(sc_arena *arena, const sc_command *command, bool for_tool);

/* "--warmup-steps", or the placeholder of a positional option. */
const char *sc_option_spelling(sc_arena *arena, const sc_option *option);

/* Turns `given`, an object by option name or NULL, into sc_call.arguments. Any value may come as a string. */
SC_MUST_USE sc_status sc_arguments_check(sc_arena *arena, const sc_command *command, yyjson_val *given, bool for_tool,
                                         yyjson_val **out, sc_error *err);

/* Adds a string byte for byte, as a file name needs; sc_json_add_string repairs UTF-8. */
void sc_arguments_add_bytes(sc_json to, const char *key, const char *bytes);

/* "; did you mean X?" for the known word that is closest to `word`, or "" if none is close. */
const char *sc_did_you_mean(sc_arena *arena, const char *word, const sc_strings *known);

#endif
