#include "commands/cli/help.h"

#include <string.h>

#include "base/text.h"
#include "commands/arguments.h"

enum { WIDEST_TERM = 24, COMMAND_WIDTH = 15 };

static const char *const group_titles[SC_GROUP_COUNT] = {
    [SC_GROUP_SLOW] = "Why is training slow?",
    [SC_GROUP_FASTER] = "Is my change faster?",
    [SC_GROUP_MEMORY] = "Why does it run out of memory?",
    [SC_GROUP_STUCK] = "Why is it stuck?",
    [SC_GROUP_NUMBERS] = "Why are the numbers wrong?",
    [SC_GROUP_LONG_RUNS] = "What happens during a long run?",
    [SC_GROUP_EARLIER_RUNS] = "What did an earlier run show?",
    [SC_GROUP_SETUP] = "Set up a coding agent or a shell:",
    [SC_GROUP_MEMORY_TOOLS] = "Advanced: saved memory profiles, snapshots and MemoryRecorder bundles:",
    [SC_GROUP_TENSOR_TOOLS] = "Advanced: checkpoints and TensorRecorder bundles:",
};

/* Continues a line that has reached column `indent`, and ends it. */
static void add_wrapped(sc_text *out, const char *text, size_t indent, size_t columns) {
    sc_strings words = sc_split(out->arena, text, ' ');
    size_t column = indent;
    SC_EACH (word, &words) {
        if (column > indent && column + 1 + strlen(*word) > columns) {
            sc_text_format(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        sc_text_format(out, "%s%s", column > indent ? " " : "", *word);
        column += (column > indent) + strlen(*word);
    }
    sc_text_add(out, "\n");
}

/* `rows` holds a term, its meaning, a term, ... The terms' column is at least `width` wide. */
static void add_terms(sc_text *out, const sc_strings *rows, size_t width, size_t columns) {
    for (size_t i = 0; i < rows->count; i += 2)
        if (strlen(rows->items[i]) > width && strlen(rows->items[i]) <= WIDEST_TERM)
            width = strlen(rows->items[i]);
    for (size_t i = 0; i + 1 < rows->count; i += 2) {
        if (strlen(rows->items[i]) > width)
            sc_text_format(out, "  %s\n%*s", rows->items[i], (int)width + 4, "");
        else
            sc_text_format(out, "  %-*s  ", (int)width, rows->items[i]);
        add_wrapped(out, rows->items[i + 1], width + 4, columns);
    }
}

static void add_row(sc_arena *arena, sc_strings *rows, const char *term, const char *meaning) {
    *SC_PUSH(arena, rows) = term;
    *SC_PUSH(arena, rows) = meaning;
}

const char *sc_help_overview(sc_arena *arena, const sc_command *const *commands, size_t columns) {
    sc_text out = {.arena = arena};
    sc_text_add(&out, "usage: stepscope COMMAND [options]\n\n");
    add_wrapped(&out, "Tells you why a training run is slow, short of memory, stuck or computing the wrong numbers.", 0,
                columns);
    for (sc_command_group group = 0; group < SC_GROUP_COUNT; group++) {
        sc_strings rows = {0};
        for (const sc_command *const *command = commands; *command; command++)
            if ((*command)->group == group)
                add_row(arena, &rows, (*command)->name, (*command)->summary);
        sc_text_add(&out, "\n");
        add_wrapped(&out, group_titles[group], 0, columns);
        add_terms(&out, &rows, COMMAND_WIDTH, columns);
    }
    sc_text_add(&out, "\nexample:\n  stepscope profile -- python train.py\n\n");
    add_wrapped(&out, "`stepscope COMMAND --help` lists a command's options; `stepscope --version` gives the version.",
                0, columns);
    return sc_text_string(&out);
}

static const char *term_of(sc_arena *arena, const sc_option *option) {
    const char *spelling = sc_option_spelling(arena, option);
    if (option->type == SC_OPTION_FLAG || (option->traits & SC_OPTION_POSITIONAL))
        return spelling;
    return sc_format(arena, "%s %s", spelling,
                     option->choices ? option->choices
                     : option->value ? option->value
                                     : "VALUE");
}

/* The tables name an option as a tool's argument, such as `time_budget`. A person types --time-budget. */
static const char *with_flags(sc_arena *arena, const char *text, const sc_options *options) {
    sc_text out = {.arena = arena};
    while (*text) {
        const sc_option *named = NULL;
        SC_EACH (option, options)
            if (*text == '`' && sc_starts_with(text, sc_format(arena, "`%s`", (*option)->name)))
                named = *option;
        if (named)
            sc_text_add(&out, sc_option_spelling(arena, named));
        else
            sc_text_format(&out, "%c", *text);
        text += named ? strlen(named->name) + 2 : 1;
    }
    return sc_text_string(&out);
}

static const char *meaning_of(sc_arena *arena, const sc_option *option) {
    const char *help = option->help ? option->help : "";
    bool has_default = option->type != SC_OPTION_FLAG && option->fallback && *option->fallback;
    return has_default ? sc_format(arena, "%s (default: %s)", help, option->fallback) : help;
}

static void add_usage(sc_text *out, const sc_command *command, const sc_options *options) {
    sc_text_format(out, "usage: stepscope %s%s", command->name, options->count ? " [options]" : "");
    SC_EACH (each, options) {
        const sc_option *option = *each;
        bool positional = option->traits & SC_OPTION_POSITIONAL, required = option->traits & SC_OPTION_REQUIRED;
        if ((positional && !(option->traits & SC_OPTION_HIDDEN)) || required)
            sc_text_format(out, " %s%s%s%s", required ? "" : "[",
                           positional && option->type == SC_OPTION_COMMAND ? "-- " : "", term_of(out->arena, option),
                           required ? "" : "]");
    }
    sc_text_add(out, "\n\n");
}

const char *sc_help_command(sc_arena *arena, const sc_command *command, size_t columns) {
    sc_options options = sc_command_options(arena, command, false);
    sc_text out = {.arena = arena};
    add_usage(&out, command, &options);
    add_wrapped(&out, with_flags(arena, command->description ? command->description : command->summary, &options), 0,
                columns);
    sc_strings rows = {0};
    SC_EACH (option, &options)
        if (!((*option)->traits & SC_OPTION_HIDDEN))
            add_row(arena, &rows, term_of(arena, *option), with_flags(arena, meaning_of(arena, *option), &options));
    add_row(arena, &rows, "-h, --help", "Show this help.");
    sc_text_add(&out, "\noptions:\n");
    add_terms(&out, &rows, 0, columns);
    sc_text_format(&out, "\nexample:\n  %s\n", command->example);
    return sc_text_string(&out);
}
