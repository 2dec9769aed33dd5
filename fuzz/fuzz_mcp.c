/* What an agent sends. The server's own loop frames it, but has no tools there, since a call would start a process. The
 * same lines are then read again with every tool, as far as the check of its arguments. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agents/mcp/message.h"
#include "commands/arguments.h"
#include "support.h"

static void check_reply(sc_arena *arena, const char *line) {
    yyjson_val *reply = fuzz_json(arena, line);
    reply = yyjson_is_arr(reply) ? yyjson_arr_get_first(reply) : reply;
    PROMISE(!strchr(line, '\n') && sc_json_get(reply, "id"));
    PROMISE(!sc_json_get(reply, "result") != !sc_json_get(reply, "error"));
}

static void serve(sc_arena *arena, const sc_mcp_server *server, sc_bytes input) {
    const char *output = fuzz_write_text(arena, "output", "");
    int input_fd = open(fuzz_write(arena, "input", input), O_RDONLY), output_fd = open(output, O_WRONLY);
    PROMISE(input_fd >= 0 && output_fd >= 0);
    sc_mcp_serve(server, input_fd, output_fd);
    close(input_fd);
    close(output_fd);
    sc_bytes sent;
    PROMISE(sc_file_read(arena, output, 1 << 30, &sent, NULL) == SC_OK);
    sc_strings replies = sc_split(arena, sent.bytes, '\n');
    SC_EACH (reply, &replies)
        check_reply(arena, *reply);
}

static void read_call(sc_arena *arena, const sc_mcp_server *server, const char *line) {
    yyjson_val *message, *checked;
    sc_error err;
    if (sc_json_parse(arena, line, strlen(line), "", &message, NULL) != SC_OK)
        return;
    sc_mcp_request request = sc_mcp_read(arena, server, message);
    if (!request.tool)
        return;
    if (sc_arguments_check(arena, request.tool->context, request.arguments, true, &checked, &err) != SC_OK) {
        check_reply(arena, sc_mcp_tool_failure(&request, err.message));
        return;
    }
    sc_json echo = sc_json_new(arena);
    sc_json_add_read(echo, "arguments", checked);
    check_reply(arena, sc_mcp_tool_result(&request, echo));
    fuzz_json(arena, sc_mcp_progress(arena, request.progress_token, 1, line));
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_mcp_server server = {.name = "fuzz", .version = "1", .instructions = "None."};
    serve(arena, &server, input);
    for (const sc_command *const *command = sc_commands; *command; command++)
        if (sc_command_is_tool(*command))
            *SC_PUSH(arena, &server.tools) =
                (sc_mcp_tool){(*command)->name, "", sc_json_new(arena), .context = *command};
    sc_strings lines = sc_split(arena, input.bytes, '\n');
    SC_EACH (line, &lines)
        read_call(arena, &server, *line);
}
