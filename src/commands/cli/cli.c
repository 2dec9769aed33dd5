#include "commands/cli/cli.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "commands/cli/console.h"
#include "commands/cli/help.h"
#include "commands/cli/parser.h"
#include "document/printable.h"

enum { HELP_COLUMNS = 100 };

static int complain(sc_arena *arena, const sc_error *err) {
    fprintf(stderr, "stepscope: %s\n", sc_printable_lines(arena, err->message));
    if (err->status != SC_ERR_CANCELLED)
        return SC_EXIT_USAGE;
    return 128 + (sc_console_signal() ? sc_console_signal() : SIGINT);
}

/* A reader that left early, as `head` does, is no failure; a full disk is. */
static int print(sc_arena *arena, const char *text, int exit_code) {
    if (sc_file_write_all(STDOUT_FILENO, text, strlen(text)) || errno == EPIPE)
        return exit_code;
    sc_error err;
    sc_error_set_errno(&err, "cannot write to stdout");
    return complain(arena, &err);
}

static const char *render(const sc_call *call, const sc_answer *answer, int fd) {
    if (sc_json_bool(call->arguments, "json", false))
        return sc_format(call->arena, "%s\n", sc_json_write(answer->result.json, true));
    if (answer->text || !answer->result.document)
        return answer->text ? answer->text : "";
    return sc_document_text(answer->result.document, sc_console_columns(fd), sc_console_has_colour(fd));
}

static int run_command(sc_arena *arena, const sc_invocation *invocation) {
    if (invocation->command->runs_training)
        sc_console_catch_signals();
    sc_call call = {.arena = arena,
                    .command = invocation->command,
                    .arguments = invocation->arguments,
                    .observer = sc_console_observer(arena, sc_json_bool(invocation->arguments, "quiet", false))};
    sc_answer answer = {.result.json = sc_json_new(arena)};
    sc_error err = {0};
    err.status = invocation->command->run(&call, &answer, &err);
    sc_console_finish(call.observer);
    if (err.status != SC_OK)
        return complain(arena, &err);
    if (!invocation->command->wraps_command)
        return print(arena, render(&call, &answer, STDOUT_FILENO), answer.exit_code);
    fputs(render(&call, &answer, STDERR_FILENO), stderr);
    return answer.exit_code;
}

static const char *help(sc_arena *arena, const sc_command *const *commands, const sc_command *command) {
    int terminal = sc_console_columns(STDOUT_FILENO);
    size_t columns = terminal && terminal < HELP_COLUMNS ? (size_t)terminal : HELP_COLUMNS;
    return command ? sc_help_command(arena, command, columns) : sc_help_overview(arena, commands, columns);
}

static int dispatch(sc_arena *arena, const sc_command *const *commands, const char *const *words) {
    sc_invocation invocation;
    sc_error err;
    if (sc_parse(arena, commands, words, &invocation, &err) != SC_OK) {
        if (!words[0])
            fprintf(stderr, "%s\n", help(arena, commands, NULL));
        return complain(arena, &err);
    }
    if (invocation.want == SC_WANT_VERSION)
        return print(arena, "stepscope " SC_VERSION "\n", SC_EXIT_DONE);
    if (invocation.want == SC_WANT_HELP)
        return print(arena, help(arena, commands, invocation.command), SC_EXIT_DONE);
    return run_command(arena, &invocation);
}

int sc_cli_run(const sc_command *const *commands, const char *const *words) {
    sc_console_survive_broken_pipes();
    sc_arena *arena = sc_arena_new();
    int exit_code = dispatch(arena, commands, words);
    sc_arena_free(arena);
    return exit_code;
}
