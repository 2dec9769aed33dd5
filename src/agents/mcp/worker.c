#include "agents/mcp/worker.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { PROGRESS_GAP_NS = 500 * 1000 * 1000 };

typedef struct {
    const sc_mcp_request *request;
    int socket_fd;
    int64_t sent, next_progress_ns;
} worker;

static void send_line(const worker *w, sc_arena *arena, char kind, const char *message) {
    const char *line = sc_format(arena, "%c%s\n", kind, message);
    sc_file_write_all(w->socket_fd, line, strlen(line));
}

/* The value is a count of messages: it must always rise, and most work has no known total. */
static void send_progress(worker *w, const char *message) {
    if (!w->request->progress_token)
        return;
    sc_arena *scratch = sc_arena_new();
    send_line(w, scratch, SC_MCP_LINE_PROGRESS,
              sc_mcp_progress(scratch, w->request->progress_token, ++w->sent, message));
    sc_arena_free(scratch);
    w->next_progress_ns = sc_clock_ns() + PROGRESS_GAP_NS;
}

static void on_progress(void *context, const char *message) {
    worker *w = context;
    if (sc_clock_ns() >= w->next_progress_ns)
        send_progress(w, message);
}

static void on_notice(void *context, const char *message) {
    worker *w = context;
    sc_observer_notice(w->request->server->observer, message);
    send_progress(w, message);
}

static bool is_cancelled(void *context) {
    const worker *w = context;
    struct pollfd ended = {.fd = w->socket_fd, .events = POLLIN};
    return poll(&ended, 1, 0) > 0 || sc_observer_cancelled(w->request->server->observer);
}

void sc_mcp_work(const sc_mcp_request *request, int socket_fd) {
    worker w = {.request = request, .socket_fd = socket_fd};
    sc_observer observer = {.context = &w, .progress = on_progress, .notice = on_notice, .cancelled = is_cancelled};
    sc_arena *arena = sc_arena_new();
    sc_json result;
    sc_error err = {0};
    const sc_mcp_tool *tool = request->tool;
    sc_status status = tool->call(tool->context, arena, request->arguments, &observer, &result, &err);
    const char *reply =
        status == SC_OK ? sc_mcp_tool_result(request, result) : sc_mcp_tool_failure(request, err.message);
    sc_arena_free(arena);
    send_line(&w, request->arena, SC_MCP_LINE_REPLY, reply);
}
