/* What MCP's messages mean and how replies are worded. No input or output happens here.
 *
 * The revisions that open with a handshake and the stateless one are served side by side: each request says which it
 * belongs to, so no state is kept. */
#ifndef SC_AGENTS_MCP_MESSAGE_H
#define SC_AGENTS_MCP_MESSAGE_H

#include "agents/mcp/mcp.h"

enum {
    SC_RPC_PARSE_ERROR = -32700,
    SC_RPC_BAD_REQUEST = -32600,
    SC_RPC_UNKNOWN_METHOD = -32601,
    SC_RPC_BAD_PARAMS = -32602,
    SC_RPC_UNKNOWN_VERSION = -32022,
};

typedef struct {
    const sc_mcp_server *server;
    sc_arena *arena;
    yyjson_val *id; /* NULL if there is no valid one */
    bool stateless;
    /* At most one of these three is set. */
    const char *reply; /* one line, without its newline, as all below */
    const sc_mcp_tool *tool;
    yyjson_val *cancelled_id;
    /* For a tool; either may be NULL. */
    yyjson_val *arguments, *progress_token;
} sc_mcp_request;

sc_mcp_request sc_mcp_read(sc_arena *arena, const sc_mcp_server *server, yyjson_val *message);

const char *sc_mcp_error(sc_arena *arena, yyjson_val *id, int code, const char *message);
const char *sc_mcp_tool_result(const sc_mcp_request *request, sc_json result);
const char *sc_mcp_tool_failure(const sc_mcp_request *request, const char *message);
const char *sc_mcp_progress(sc_arena *arena, yyjson_val *token, int64_t count, const char *message);

#endif
