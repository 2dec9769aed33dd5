/* The server's loop.
 *
 * Each tool call is a forked process, so the input is still read while training runs, a crash costs one call, and
 * nothing that a call starts ever holds the protocol's streams. Only this loop writes to the client. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agents/mcp/worker.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

enum { MAX_MESSAGE_BYTES = 4 << 20, MAX_CALLS = 64, CHUNK_BYTES = 64 * 1024, WAKE_MS = 500, STOP_GRACE_S = 3 };

/* One line of input, which may be a batch. It lives until all its requests have been answered or cancelled. */
typedef struct {
    sc_arena *arena;
    bool is_batch;
    size_t open;
    sc_strings replies;
} exchange;

typedef struct {
    sc_mcp_request request;
    exchange *owner; /* NULL once it is answered or cancelled; `request` is invalid from then on */
    bool runs_training;
    pid_t pid; /* 0 while it waits its turn */
    int socket_fd;
    sc_text received;   /* in an arena of its own */
    int64_t kill_at_ns; /* 0 until it is asked to stop */
} call;

typedef struct {
    const sc_mcp_server *server;
    int input_fd, output_fd;
    bool input_ended, output_closed;
    sc_text line;
    bool line_too_long;
    call calls[MAX_CALLS]; /* in order of arrival */
    size_t call_count;
} session;

/* The client may have left its end non-blocking. */
static void send_bytes(session *s, const char *bytes, size_t length) {
    while (length && !s->output_closed) {
        ssize_t put = write(s->output_fd, bytes, length);
        if (put > 0) {
            bytes += put;
            length -= (size_t)put;
        } else if ((errno == EAGAIN || errno == EINTR) && !sc_observer_cancelled(s->server->observer)) {
            poll(&(struct pollfd){.fd = s->output_fd, .events = POLLOUT}, 1, WAKE_MS);
        } else {
            s->output_closed = true;
        }
    }
}

static void add_reply(exchange *e, const char *reply) {
    *SC_PUSH(e->arena, &e->replies) = reply;
}

static void release(session *s, exchange *e) {
    if (--e->open)
        return;
    if (e->replies.count) {
        const char *joined = sc_strings_join(e->arena, &e->replies, ",");
        const char *line = sc_format(e->arena, e->is_batch ? "[%s]\n" : "%s\n", joined);
        send_bytes(s, line, strlen(line));
    }
    sc_arena_free(e->arena);
}

/* `reply` is NULL for a cancelled call, which gets none. */
static void settle(session *s, call *c, const char *reply) {
    exchange *owner = c->owner;
    if (!owner)
        return;
    c->owner = NULL;
    if (reply)
        add_reply(owner, reply);
    release(s, owner);
}

static void cancel(session *s, call *c) {
    settle(s, c, NULL);
    if (c->pid && !c->kill_at_ns) {
        shutdown(c->socket_fd, SHUT_WR);
        c->kill_at_ns = sc_clock_ns() + sc_nanoseconds(STOP_GRACE_S);
    }
}

static call *find_call(session *s, yyjson_val *id) {
    for (size_t i = 0; i < s->call_count; i++)
        if (s->calls[i].owner && yyjson_equals(s->calls[i].request.id, id))
            return &s->calls[i];
    return NULL;
}

static void accept_call(session *s, exchange *e, const sc_mcp_request *request) {
    if (find_call(s, request->id)) {
        add_reply(e, sc_mcp_error(e->arena, request->id, SC_RPC_BAD_REQUEST, "a call in progress has this id"));
    } else if (s->call_count == MAX_CALLS) {
        add_reply(e, sc_mcp_tool_failure(request, "too many calls are in progress; wait for one to end"));
    } else {
        e->open++;
        s->calls[s->call_count++] =
            (call){.request = *request, .owner = e, .runs_training = request->tool->runs_training, .socket_fd = -1};
    }
}

static void take_message(session *s, exchange *e, yyjson_val *message) {
    sc_mcp_request request = sc_mcp_read(e->arena, s->server, message);
    call *cancelled = request.cancelled_id ? find_call(s, request.cancelled_id) : NULL;
    if (cancelled)
        cancel(s, cancelled);
    else if (request.tool)
        accept_call(s, e, &request);
    else if (request.reply)
        add_reply(e, request.reply);
}

static void take_text(session *s, exchange *e, const char *text, size_t length) {
    yyjson_val *root, *message;
    sc_error err;
    size_t i, n;
    if (sc_json_parse(e->arena, text, length, "the message", &root, &err) != SC_OK) {
        add_reply(e, sc_mcp_error(e->arena, NULL, SC_RPC_PARSE_ERROR, err.message));
    } else if (yyjson_arr_size(root) > MAX_CALLS) {
        add_reply(e, sc_mcp_error(e->arena, NULL, SC_RPC_BAD_REQUEST, "the batch holds too many messages"));
    } else if (yyjson_arr_size(root)) {
        e->is_batch = true;
        yyjson_arr_foreach (root, i, n, message)
            take_message(s, e, message);
    } else {
        take_message(s, e, root);
    }
}

static void take_line(session *s) {
    sc_arena *arena = sc_arena_new();
    exchange *e = SC_NEW(arena, exchange);
    *e = (exchange){.arena = arena, .open = 1};
    if (s->line_too_long)
        add_reply(e, sc_mcp_error(arena, NULL, SC_RPC_BAD_REQUEST, "the message is longer than the limit of 4 MiB"));
    else if (strspn(sc_text_string(&s->line), " \t\r") < s->line.length)
        take_text(s, e, s->line.bytes, s->line.length);
    release(s, e);
    s->line.length = 0;
    s->line_too_long = false;
}

static void read_input(session *s) {
    char chunk[CHUNK_BYTES];
    ssize_t got = read(s->input_fd, chunk, sizeof chunk);
    if (got <= 0) {
        s->input_ended = got == 0 || (errno != EINTR && errno != EAGAIN);
        if (s->input_ended)
            take_line(s);
        return;
    }
    for (const char *at = chunk, *end = chunk + got; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((newline ? newline : end) - at);
        s->line_too_long |= s->line.length + length > MAX_MESSAGE_BYTES;
        if (!s->line_too_long)
            sc_text_add_bytes(&s->line, at, length);
        if (newline)
            take_line(s);
        at += length + (newline != NULL);
    }
}

static _Noreturn void become_worker(const session *s, const call *c, const int sockets[2]) {
    close(s->input_fd);
    close(s->output_fd);
    close(sockets[0]);
    for (size_t i = 0; i < s->call_count; i++)
        if (s->calls[i].pid)
            close(s->calls[i].socket_fd);
    sc_mcp_work(&c->request, sockets[1]);
    _exit(0);
}

static void start(session *s, call *c) {
    int sockets[2];
    bool connected = sc_file_socket_pair(SOCK_STREAM, sockets);
    pid_t pid = connected ? fork() : -1;
    if (pid == 0)
        become_worker(s, c, sockets);
    if (pid < 0) {
        const char *why = sc_format(c->request.arena, "cannot start a process for the call: %s", strerror(errno));
        settle(s, c, sc_mcp_tool_failure(&c->request, why));
        if (connected)
            close(sockets[0]);
    } else {
        c->pid = pid;
        c->socket_fd = sockets[0];
        c->received = (sc_text){.arena = sc_arena_new()};
    }
    if (connected)
        close(sockets[1]);
}

static void reap(session *s, call *c) {
    int status = 0;
    close(c->socket_fd);
    while (waitpid(c->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    c->pid = 0;
    c->socket_fd = -1;
    sc_arena_free(c->received.arena);
    if (!c->owner)
        return;
    const char *how = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
    const char *why = sc_format(c->request.arena, "the process running this call ended without a result (%s)", how);
    settle(s, c, sc_mcp_tool_failure(&c->request, why));
}

static void read_worker(session *s, call *c) {
    char chunk[CHUNK_BYTES];
    ssize_t got = read(c->socket_fd, chunk, sizeof chunk);
    if (got <= 0) {
        if (got == 0 || errno != EINTR)
            reap(s, c);
        return;
    }
    sc_text *received = &c->received;
    sc_text_add_bytes(received, chunk, (size_t)got);
    for (char *end; (end = memchr(received->bytes, '\n', received->length));) {
        size_t length = (size_t)(end - received->bytes) + 1;
        if (c->owner && received->bytes[0] == SC_MCP_LINE_PROGRESS)
            send_bytes(s, received->bytes + 1, length - 1);
        else if (c->owner)
            settle(s, c, sc_copy_bytes(c->request.arena, received->bytes + 1, length - 2));
        received->length -= length;
        memmove(received->bytes, end + 1, received->length);
    }
}

/* Starts, stops and forgets calls. Two measurements at once would spoil each other, so those take turns. A call that
 * only reads outlives the input, so that requests can be piped in. */
static void tend_calls(session *s) {
    bool abandoned = s->output_closed || sc_observer_cancelled(s->server->observer), training = false;
    s->input_ended |= abandoned;
    for (call *c = s->calls; c < s->calls + s->call_count; c++) {
        if (abandoned || (s->input_ended && c->runs_training))
            cancel(s, c);
        if (c->owner && !c->pid && !(c->runs_training && training))
            start(s, c);
        if (c->pid && c->kill_at_ns && sc_clock_ns() > c->kill_at_ns)
            kill(c->pid, SIGKILL);
        training |= c->pid && c->runs_training;
    }
    size_t kept = 0;
    for (size_t i = 0; i < s->call_count; i++)
        if (s->calls[i].owner || s->calls[i].pid)
            s->calls[kept++] = s->calls[i];
    s->call_count = kept;
}

static void wait_and_read(session *s) {
    struct pollfd watched[MAX_CALLS + 1];
    size_t count = s->call_count;
    for (size_t i = 0; i < count; i++)
        watched[i] = (struct pollfd){.fd = s->calls[i].socket_fd, .events = POLLIN};
    watched[count] = (struct pollfd){.fd = s->input_ended ? -1 : s->input_fd, .events = POLLIN};
    if (poll(watched, count + 1, WAKE_MS) <= 0)
        return;
    if (watched[count].revents)
        read_input(s);
    for (size_t i = 0; i < count; i++)
        if (watched[i].revents)
            read_worker(s, &s->calls[i]);
}

void sc_mcp_serve(const sc_mcp_server *server, int input_fd, int output_fd) {
    session s = {.server = server, .input_fd = input_fd, .output_fd = output_fd, .line = {.arena = sc_arena_new()}};
    while (!s.input_ended || s.call_count) {
        wait_and_read(&s);
        tend_calls(&s);
    }
    sc_arena_free(s.line.arena);
}
