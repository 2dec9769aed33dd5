/* Edits one server's entry in the text of an agent's config file. Every other byte stays as it is. */
#ifndef SC_AGENTS_SETUP_CONFIG_H
#define SC_AGENTS_SETUP_CONFIG_H

#include "base/text.h"

#define SC_SERVER_NAME "stepscope"

/* Makes the entry run `command`, keeping its other settings, or removes it if `command` is NULL. *out equals `text` if
 * that was already so. Text that cannot be edited safely is SC_ERR_INPUT, with the reason. */
typedef sc_status sc_config_editor(sc_arena *arena, const char *text, const sc_strings *command, const char **out,
                                   sc_error *err);

/* `mcpServers.stepscope`, in JSON that may have comments and trailing commas. */
SC_MUST_USE sc_config_editor sc_config_edit_json;

/* `[mcp_servers.stepscope]`. */
SC_MUST_USE sc_config_editor sc_config_edit_toml;

/* The rest is what the two share. */

/* `text` with the bytes from `start` to `end` replaced. */
const char *sc_config_splice(sc_arena *arena, const char *text, size_t start, size_t end, const char *replacement);

/* "\r\n" if the text has one, or else "\n". */
const char *sc_config_line_end(const char *text);

/* 3 after a byte order mark, or else 0. */
size_t sc_config_start(const char *text);

/* A command's first word as a string, and the others as an array, both valid as JSON and as TOML. */
const char *sc_config_program(sc_arena *arena, const sc_strings *command);
const char *sc_config_arguments(sc_arena *arena, const sc_strings *command);

#endif
