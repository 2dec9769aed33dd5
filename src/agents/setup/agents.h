/* The coding agents that stepscope can register with: where each keeps its files, and what it should start. */
#ifndef SC_AGENTS_SETUP_AGENTS_H
#define SC_AGENTS_SETUP_AGENTS_H

#include "agents/setup/change.h"

#define SC_AGENT_NAMES "claude|codex|cursor"

/* Adds the files of the agents in `names`, or if that is empty, of those that are installed. Plans nothing. */
SC_MUST_USE sc_status sc_agents_list_files(sc_arena *arena, const sc_strings *names, sc_changes *out, sc_error *err);

/* A project's `.mcp.json`. */
sc_change sc_agents_project_file(sc_arena *arena, const char *folder);

/* The command that will still start the server of `executable` tomorrow. */
sc_strings sc_agents_server_command(sc_arena *arena, const char *executable);

#endif
