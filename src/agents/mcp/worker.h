/* The process that runs one tool call.
 *
 * It sends finished protocol messages up a socket, one to a line, each after a byte that says which kind it is. The
 * server sends nothing: the socket's end asks the worker to stop, so a server that is killed asks too. */
#ifndef SC_AGENTS_MCP_WORKER_H
#define SC_AGENTS_MCP_WORKER_H

#include "agents/mcp/message.h"

enum { SC_MCP_LINE_PROGRESS = 'p', SC_MCP_LINE_REPLY = 'r' };

/* Calls the request's tool, and sends its progress and reply. Frees the tool's arena before the reply goes. */
void sc_mcp_work(const sc_mcp_request *request, int socket_fd);

#endif
