/* completion. A shell's script only passes the line back here, so it never goes out of date. */
#include <string.h>

#include "base/text.h"
#include "commands/arguments.h"

static const struct {
    const char *shell, *script;
} scripts[] = {
    {"bash", "_stepscope() { COMPREPLY=($(stepscope completion bash --line=\"${COMP_LINE:0:COMP_POINT}\")); }\n"
             "complete -o default -F _stepscope stepscope\n"},
    {"zsh", "_stepscope() {\n"
            "  local -a found=($(stepscope completion zsh --line=\"${words[1,CURRENT]}\"))\n"
            "  if (( $#found )); then compadd -a found; else _files; fi\n"
            "}\n"
            "compdef _stepscope stepscope\n"},
    {"fish", "complete -c stepscope -a '(stepscope completion fish --line=(commandline -cp))'\n"},
};

/* `typed` is the words after the program's name, each followed by a space. */
static void offer_commands(sc_arena *arena, const char *typed, sc_strings *offered) {
    for (const sc_command *const *command = sc_commands; *command; command++) {
        if (!sc_starts_with((*command)->name, typed))
            continue;
        const char *rest = (*command)->name + strlen(typed);
        sc_strings_add_once(arena, offered, sc_copy_bytes(arena, rest, strcspn(rest, " ")));
    }
}

/* Offers nothing where a path or the user's own command comes next, so that the shell offers files. */
static sc_strings offer_options(sc_arena *arena, const sc_command *command, const char *typed, const char *partial) {
    sc_options options = sc_command_options(arena, command, false);
    sc_strings offered = {0};
    SC_EACH (each, &options) {
        const sc_option *option = *each;
        const char *spelling = sc_option_spelling(arena, option);
        bool is_positional = option->traits & SC_OPTION_POSITIONAL;
        bool is_next = is_positional
                           ? option->choices && *partial != '-'
                           : option->type != SC_OPTION_FLAG && sc_ends_with(typed, sc_format(arena, " %s ", spelling));
        if (is_next)
            return sc_split(arena, option->choices ? option->choices : "", '|');
        if (!is_positional && !(option->traits & SC_OPTION_HIDDEN) && *partial == '-')
            *SC_PUSH(arena, &offered) = spelling;
    }
    if (*partial == '-')
        *SC_PUSH(arena, &offered) = "--help";
    return offered;
}

static const char *complete(sc_arena *arena, const char *line) {
    const char *last_space = strrchr(line, ' '), *partial = last_space ? last_space + 1 : "";
    sc_strings words = sc_split(arena, sc_copy_bytes(arena, line, last_space ? last_space - line : 0), ' '),
               offered = {0};
    sc_text before = {.arena = arena}, out = {.arena = arena};
    bool past_program = false;
    SC_EACH (word, &words) {
        if (**word && past_program)
            sc_text_format(&before, "%s ", *word);
        past_program = past_program || **word;
    }
    const char *typed = sc_text_string(&before);
    offer_commands(arena, typed, &offered);
    for (const sc_command *const *command = sc_commands; *command && !sc_contains(typed, " -- "); command++)
        if (sc_starts_with(typed, sc_format(arena, "%s ", (*command)->name)))
            offered = offer_options(arena, *command, typed, partial);
    SC_EACH (word, &offered)
        if (sc_starts_with(*word, partial))
            sc_text_format(&out, "%s\n", *word);
    return sc_text_string(&out);
}

static sc_status run_completion(const sc_call *call, sc_answer *answer, sc_error *err) {
    (void)err;
    const char *shell = sc_call_text(call, "shell"), *line = sc_call_text(call, "line");
    for (size_t i = 0; i < SC_COUNT(scripts); i++)
        if (sc_equal(shell, scripts[i].shell))
            answer->text = line ? complete(call->arena, line) : scripts[i].script;
    answer->result = sc_result_new(call->arena, "completion", "stepscope completion", NULL);
    sc_result_text(answer->result, "text", NULL, answer->text);
    sc_result_limits(answer->result, &(sc_strings){0});
    return SC_OK;
}

static const sc_option completion_options[] = {
    {"shell", SC_OPTION_STRING, "The shell: bash, zsh or fish.", "SHELL",
     .traits = SC_OPTION_REQUIRED | SC_OPTION_POSITIONAL, .choices = "bash|zsh|fish"},
    {"line", SC_OPTION_STRING, "The line up to the cursor.", .traits = SC_OPTION_HIDDEN},
    {0},
};

const sc_command sc_completion_command = {
    .name = "completion",
    .group = SC_GROUP_SETUP,
    .summary = "Print a tab completion script for bash, zsh or fish",
    .description = "Prints a script that completes stepscope's commands and flags. Put `eval \"$(stepscope completion "
                   "bash)\"` in ~/.bashrc, the same for zsh after compinit in ~/.zshrc, or `stepscope completion fish "
                   "| source` in config.fish.",
    .example = "stepscope completion bash",
    .options = {completion_options},
    .is_cli_only = true,
    .run = run_completion,
};
