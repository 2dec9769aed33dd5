/* stepscope mcp: the command table, served as MCP tools. */
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "agents/mcp/digest.h"
#include "agents/mcp/mcp.h"
#include "agents/setup/skill.h"
#include "base/text.h"
#include "commands/arguments.h"
#include "commands/cli/console.h"

static void add_string_type(sc_json to, const sc_option *option) {
    sc_json_add_string(to, "type", "string");
    if (option->choices) {
        sc_strings choices = sc_split(to.arena, option->choices, '|');
        sc_json_add_strings(to, "enum", &choices);
    }
}

static void add_array_type(sc_json to, const sc_option *option) {
    sc_json_add_string(to, "type", "array");
    add_string_type(sc_json_add_object(to, "items"), option);
}

static void add_number_type(sc_json to, const sc_option *option) {
    bool whole = option->type == SC_OPTION_INTEGER;
    sc_json_add_string(to, "type", whole ? "integer" : "number");
    if (isfinite(option->minimum))
        sc_json_add_number(to, "minimum", option->minimum);
    if (option->maximum != 0)
        sc_json_add_number(to, "maximum", option->maximum);
    if (option->fallback && whole)
        sc_json_add_int(to, "default", strtoll(option->fallback, NULL, 10));
    else if (option->fallback)
        sc_json_add_number(to, "default", strtod(option->fallback, NULL));
}

static void describe_option(sc_json to, const sc_option *option) {
    switch (option->type) {
    case SC_OPTION_FLAG:
        sc_json_add_string(to, "type", "boolean");
        break;
    case SC_OPTION_INTEGER:
    case SC_OPTION_NUMBER:
        add_number_type(to, option);
        break;
    case SC_OPTION_SIZE:
    case SC_OPTION_STRING:
        add_string_type(to, option);
        if (option->fallback)
            sc_json_add_string(to, "default", option->fallback);
        break;
    case SC_OPTION_STRINGS:
        add_array_type(to, option);
        break;
    case SC_OPTION_COMMAND: {
        sc_json forms = sc_json_add_array(to, "anyOf");
        add_array_type(sc_json_add_object(forms, NULL), option);
        add_string_type(sc_json_add_object(forms, NULL), option);
        break;
    }
    }
    if (option->help)
        sc_json_add_string(to, "description", option->help);
}

static sc_json input_schema(sc_arena *arena, const sc_options *options) {
    sc_json schema = sc_json_new(arena);
    sc_json_add_string(schema, "type", "object");
    sc_json properties = sc_json_add_object(schema, "properties");
    sc_strings required = {0};
    SC_EACH (option, options) {
        describe_option(sc_json_add_object(properties, (*option)->name), *option);
        if ((*option)->traits & SC_OPTION_REQUIRED)
            *SC_PUSH(arena, &required) = (*option)->name;
    }
    if (required.count)
        sc_json_add_strings(schema, "required", &required);
    return schema;
}

static sc_status call_command(const void *context, sc_arena *arena, yyjson_val *arguments, const sc_observer *observer,
                              sc_json *result, sc_error *err) {
    const sc_command *command = context;
    sc_call call = {.arena = arena, .command = command, .observer = observer, .from_tool = true};
    sc_answer answer = {.result.json = sc_json_new(arena)};
    sc_status status = sc_arguments_check(arena, command, arguments, true, &call.arguments, err);
    if (status == SC_OK)
        status = command->run(&call, &answer, err);
    if (status != SC_OK)
        return status;
    if (answer.text)
        sc_json_add_string(answer.result.json, "text", answer.text);
    *result = sc_digest(answer.result.json, command->tool_keys);
    return SC_OK;
}

static sc_mcp_tool tool_of(sc_arena *arena, const sc_command *command) {
    char *name = sc_copy(arena, command->name);
    for (char *at = name; (at = strpbrk(at, " -"));)
        *at = '_';
    sc_options options = sc_command_options(arena, command, true);
    return (sc_mcp_tool){.name = name,
                         .description = command->description ? command->description : command->summary,
                         .input_schema = input_schema(arena, &options),
                         .runs_training = command->runs_training,
                         .context = command,
                         .call = call_command};
}

static sc_status call_version(const void *context, sc_arena *arena, yyjson_val *arguments, const sc_observer *observer,
                              sc_json *result, sc_error *err) {
    (void)context, (void)arguments, (void)observer, (void)err;
    *result = sc_json_new(arena);
    result->value = yyjson_mut_str(result->doc, SC_VERSION);
    return SC_OK;
}

/* Moves the protocol to descriptors that nothing inherits, so that a stray print lands on stderr. */
static sc_status take_streams(int *input_fd, int *output_fd, sc_error *err) {
    *input_fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    *output_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (*input_fd < 0 || *output_fd < 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return sc_fail_errno(err, "cannot take over stdin and stdout");
    close(nothing);
    return SC_OK;
}

static sc_status run_mcp(const sc_call *call, sc_answer *answer, sc_error *err) {
    (void)answer;
    sc_mcp_server server = {
        .name = "stepscope", .version = SC_VERSION, .instructions = sc_skill_summary, .observer = call->observer};
    for (const sc_command *const *command = sc_commands; *command; command++)
        if (sc_command_is_tool(*command))
            *SC_PUSH(call->arena, &server.tools) = tool_of(call->arena, *command);
    *SC_PUSH(call->arena, &server.tools) = (sc_mcp_tool){.name = "version",
                                                         .description = "Gives the version of stepscope.",
                                                         .input_schema = input_schema(call->arena, &(sc_options){0}),
                                                         .call = call_version};
    if (isatty(STDIN_FILENO))
        sc_observer_notice(call->observer,
                           "Waiting for MCP messages. `stepscope setup` has an agent start this for you.");
    int input_fd, output_fd;
    if (take_streams(&input_fd, &output_fd, err) != SC_OK)
        return SC_ERR_SYSTEM;
    sc_console_catch_signals();
    sc_mcp_serve(&server, input_fd, output_fd);
    return SC_OK;
}

const sc_command sc_mcp_command = {
    .name = "mcp",
    .group = SC_GROUP_SETUP,
    .summary = "Serve these commands to a coding agent, over MCP",
    .description = "Runs a Model Context Protocol server, over stdin and stdout, whose tools are stepscope's commands. "
                   "An agent starts it; `stepscope setup` tells the agent how.",
    .example = "stepscope mcp",
    .run = run_mcp,
    .owns_stdout = true,
};
