/* A Model Context Protocol server over a pair of streams. It knows the protocol, and is handed its tools. */
#ifndef SC_AGENTS_MCP_MCP_H
#define SC_AGENTS_MCP_MCP_H

#include "base/json.h"
#include "base/observer.h"

typedef struct {
    const char *name, *description;
    sc_json input_schema;
    /* It measures something, so it waits for other such calls to end, and is stopped at the end of input. */
    bool runs_training;
    const void *context;
    /* Runs in a process of its own. `arguments` is an object or NULL; `result` is an object or a string. */
    sc_status (*call)(const void *context, sc_arena *arena, yyjson_val *arguments, const sc_observer *observer,
                      sc_json *result, sc_error *err);
} sc_mcp_tool;

typedef struct {
    const char *name, *version, *instructions;
    SC_VECTOR(sc_mcp_tool) tools;
    const sc_observer *observer; /* hears the tools' notices; cancelling it ends the server and every call */
} sc_mcp_server;

/* Serves until the input ends or the output closes, and returns once every call's process has gone. The caller must
 * have no other thread, and must survive SIGPIPE. */
void sc_mcp_serve(const sc_mcp_server *server, int input_fd, int output_fd);

#endif
