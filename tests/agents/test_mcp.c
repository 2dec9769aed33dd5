/* The server with tools that misbehave, and the digest of an answer. */
#include "support.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agents/mcp/digest.h"
#include "agents/mcp/mcp.h"
#include "base/clock.h"
#include "base/text.h"

/* Each tool's context is its name. All but "quick" report their start, and never answer unless cancelled. */
static sc_status misbehave(const void *name, sc_arena *arena, yyjson_val *arguments, const sc_observer *observer,
                           sc_json *result, sc_error *err) {
    (void)arguments;
    *result = sc_json_new(arena);
    if (sc_equal(name, "quick"))
        return SC_OK;
    sc_observer_notice(observer, sc_format(arena, "%d", (int)getpid()));
    if (sc_equal(name, "crash"))
        raise(SIGKILL);
    while (sc_equal(name, "deaf") || !sc_observer_cancelled(observer))
        sc_clock_sleep(1000000);
    sc_observer_notice(observer, "too late");
    return sc_fail(err, SC_ERR_CANCELLED, "stopped");
}

typedef struct {
    sc_arena *arena;
    pid_t server;
    FILE *stream;
} client;

static client connect_to_server(sc_arena *arena) {
    static const char *const names[] = {"quick", "patient", "deaf", "crash"};
    sc_mcp_server server = {.name = "test", .version = "1"};
    for (size_t i = 0; i < SC_COUNT(names); i++)
        *SC_PUSH(arena, &server.tools) =
            (sc_mcp_tool){.name = names[i], .runs_training = i > 0, .context = names[i], .call = misbehave};
    int sockets[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    pid_t pid = fork();
    if (pid == 0) {
        close(sockets[0]);
        sc_mcp_serve(&server, sockets[1], dup(sockets[1]));
        _exit(0);
    }
    close(sockets[1]);
    return (client){arena, pid, fdopen(sockets[0], "r")};
}

static void call(const client *c, int id, const char *name) {
    dprintf(fileno(c->stream),
            "{\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":\"tools/call\",\"params\":{\"name\":\"%s\","
            "\"_meta\":{\"progressToken\":%d}}}\n",
            id, name, id);
}

static void cancel(const client *c, int id) {
    dprintf(fileno(c->stream),
            "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":%d}}\n", id);
}

/* NULL at the end. */
static yyjson_val *receive(const client *c) {
    char line[4096];
    yyjson_val *message = NULL;
    if (fgets(line, sizeof line, c->stream))
        assert_int_equal(sc_json_parse(c->arena, line, strlen(line), "reply", &message, NULL), SC_OK);
    return message;
}

/* The pid of call `id`, whose start must be the next message. */
static pid_t expect_start(const client *c, int id) {
    yyjson_val *progress = receive(c);
    assert_int_equal(sc_json_int(progress, "params.progressToken", 0), id);
    return (pid_t)strtol(sc_json_string(progress, "params.message", ""), NULL, 10);
}

static void hang_up_and_expect_silence(const client *c) {
    int status;
    shutdown(fileno(c->stream), SHUT_WR);
    assert_null(receive(c));
    assert_int_equal(waitpid(c->server, &status, 0), c->server);
    assert_int_equal(status, 0);
    fclose(c->stream);
}

static void measurements_take_turns_and_a_cancelled_one_says_no_more(void **state) {
    client c = connect_to_server(*state);
    call(&c, 1, "patient");
    pid_t first = expect_start(&c, 1);
    call(&c, 2, "patient");
    call(&c, 3, "patient");
    call(&c, 4, "quick");
    assert_int_equal(sc_json_int(receive(&c), "id", 0), 4);
    call(&c, 1, "quick");
    assert_int_equal(sc_json_int(receive(&c), "error.code", 0), -32600);
    cancel(&c, 2);
    cancel(&c, 1);
    pid_t last = expect_start(&c, 3);
    assert_int_equal(kill(first, 0), -1);
    hang_up_and_expect_silence(&c);
    assert_int_equal(kill(last, 0), -1);
}

static void a_crash_costs_one_call_and_a_deaf_call_is_killed(void **state) {
    client c = connect_to_server(*state);
    call(&c, 1, "crash");
    expect_start(&c, 1);
    assert_true(sc_json_bool(receive(&c), "result.isError", false));
    call(&c, 2, "deaf");
    pid_t deaf = expect_start(&c, 2);
    hang_up_and_expect_silence(&c);
    assert_int_equal(kill(deaf, 0), -1);
}

static void a_digest_leads_with_the_next_step(void **state) {
    sc_json answer = sc_json_new(*state);
    const char *keys[] = {"report", "machine", "b", "a", "next_step"};
    for (size_t i = 0; i < SC_COUNT(keys); i++)
        sc_json_add_int(answer, keys[i], (int64_t)i);
    assert_string_equal(sc_json_write(sc_digest(answer, "a absent b next_step"), false),
                        "{\"next_step\":4,\"a\":3,\"b\":2,\"report\":0}");
    assert_contains(sc_json_write(sc_digest(answer, NULL), false), "machine");
}

static void a_digest_is_short_and_says_what_it_left_out(void **state) {
    sc_json answer = sc_json_new(*state), findings = sc_json_add_array(answer, "findings");
    sc_json command = sc_json_add_array(answer, "command");
    sc_text tail = {.arena = *state};
    for (int i = 0; i < 500; i++) {
        sc_json_add_string(findings, NULL, sc_format(*state, "%900d", i));
        sc_json_add_string(command, NULL, "w");
        sc_text_format(&tail, "数据数据数据数据数据%d", i);
    }
    sc_json_add_string(answer, "tail", tail.bytes);
    sc_json digest = sc_digest(answer, NULL);
    assert_in_range(strlen(sc_json_write(digest, false)), 4000, 16 * 1024);
    yyjson_val *read = sc_json_freeze(digest);
    assert_int_equal(yyjson_arr_size(sc_json_get(read, "findings")) + sc_json_int(read, "left_out.findings", 0), 500);
    assert_int_equal(yyjson_arr_size(sc_json_get(read, "command")), 500);
    assert_true(sc_ends_with(sc_json_string(read, "tail", NULL), "据499"));
    assert_lacks(sc_json_string(read, "tail", NULL), "\xEF\xBF\xBD");
}

static void a_digest_keeps_chosen_rows_and_columns(void **state) {
    sc_json answer = sc_json_new(*state), rows = sc_json_add_array(answer, "rows");
    const char *scopes[] = {"all", "private", "default", NULL};
    for (size_t i = 0; i < SC_COUNT(scopes); i++) {
        sc_json row = sc_json_add_object(rows, NULL);
        sc_json_add_string(row, "scope", scopes[i]);
        sc_json_add_int(row, "bytes", (int64_t)i);
        sc_json_add_int(row, "detail", 7);
    }
    assert_string_equal(sc_json_write(sc_digest(answer, "rows:bytes,scope=all|default,absent none:a"), false),
                        "{\"rows\":[{\"bytes\":0,\"scope\":\"all\"},{\"bytes\":2,\"scope\":\"default\"}]}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(measurements_take_turns_and_a_cancelled_one_says_no_more),
        ARENA_TEST(a_crash_costs_one_call_and_a_deaf_call_is_killed),
        ARENA_TEST(a_digest_leads_with_the_next_step),
        ARENA_TEST(a_digest_is_short_and_says_what_it_left_out),
        ARENA_TEST(a_digest_keeps_chosen_rows_and_columns),
    };
    alarm(120);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
