#include "commands/cli/parser.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "commands/arguments.h"

typedef struct {
    sc_arena *arena;
    const sc_command *command;
    sc_options options;
    const char *const *next;
    sc_json given;
    bool wants_help;
} parser;

static bool is_option(const char *word) {
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]) && word[1] != '.';
}

static bool abbreviates(const char *word, const char *flag) {
    return strlen(word) > 2 && sc_starts_with(flag, word);
}

static bool asks_help(const char *word) {
    return sc_equal(word, "-h") || abbreviates(word, "--help");
}

static void store(parser *p, const sc_option *option, const char *value, bool in_list) {
    if (!in_list) {
        sc_arguments_add_bytes(p->given, option->name, value);
        return;
    }
    sc_json list = {p->arena, p->given.doc, yyjson_mut_obj_get(p->given.value, option->name)};
    sc_arguments_add_bytes(list.value ? list : sc_json_add_array(p->given, option->name), NULL, value);
}

/* Leaves *out NULL for --help. */
static sc_status find_flag(parser *p, const char *word, const sc_option **out, sc_error *err) {
    sc_strings known = {0}, matches = {0};
    SC_EACH (option, &p->options) {
        if ((*option)->traits & SC_OPTION_POSITIONAL)
            continue;
        const char *flag = sc_option_spelling(p->arena, *option);
        *SC_PUSH(p->arena, &known) = flag;
        if (!abbreviates(word, flag))
            continue;
        *out = *option;
        if (sc_equal(word, flag))
            return SC_OK;
        *SC_PUSH(p->arena, &matches) = flag;
    }
    if (asks_help(word))
        *SC_PUSH(p->arena, &matches) = "--help";
    if (matches.count > 1)
        return sc_fail(err, SC_ERR_USAGE, "%s could mean %s", word, sc_strings_join(p->arena, &matches, " or "));
    if (matches.count)
        return SC_OK;
    const char *hint = sc_did_you_mean(p->arena, word, &known);
    return sc_fail(err, SC_ERR_USAGE, "%s has no option %s%s", p->command->name, word,
                   *hint ? hint : sc_format(p->arena, "; see `stepscope %s --help`", p->command->name));
}

static sc_status read_flag(parser *p, const char *word, sc_error *err) {
    const char *equals = strchr(word, '='), *value = equals ? equals + 1 : NULL;
    const sc_option *option = NULL;
    if (find_flag(p, sc_copy_bytes(p->arena, word, strcspn(word, "=")), &option, err) != SC_OK)
        return SC_ERR_USAGE;
    if (!option) {
        p->wants_help = true;
        return SC_OK;
    }
    const char *flag = sc_option_spelling(p->arena, option);
    if (option->type == SC_OPTION_FLAG) {
        if (value)
            return sc_fail(err, SC_ERR_USAGE, "%s takes no value", flag);
        value = "true";
    } else if (!value) {
        if (!*p->next || is_option(*p->next))
            return sc_fail(err, SC_ERR_USAGE, "%s needs a value", flag);
        value = *p->next++;
    }
    store(p, option, value, option->type == SC_OPTION_STRINGS);
    return SC_OK;
}

static sc_status read_positional(parser *p, const char *word, sc_error *err) {
    SC_EACH (each, &p->options) {
        const sc_option *option = *each;
        bool is_command = option->type == SC_OPTION_COMMAND, is_list = option->type == SC_OPTION_STRINGS;
        if (!(option->traits & SC_OPTION_POSITIONAL) || (!is_list && yyjson_mut_obj_get(p->given.value, option->name)))
            continue;
        store(p, option, word, is_command || is_list);
        while (is_command && *p->next)
            store(p, option, *p->next++, true);
        return SC_OK;
    }
    return sc_fail(err, SC_ERR_USAGE, "%s does not expect %s; it is used as in: %s", p->command->name, word,
                   p->command->example);
}

static sc_status read_words(parser *p, sc_error *err) {
    bool flags_ended = false;
    while (*p->next && !p->wants_help) {
        const char *word = *p->next++;
        if (!flags_ended && sc_equal(word, "--"))
            flags_ended = true;
        else if ((!flags_ended && is_option(word) ? read_flag(p, word, err) : read_positional(p, word, err)) != SC_OK)
            return SC_ERR_USAGE;
    }
    return SC_OK;
}

/* Finds the command that the next one or two words name. Help on a group, such as `memory --help`, finds none. */
static sc_status find_command(parser *p, const sc_command *const *commands, sc_error *err) {
    const char *first = p->next[0], *second = p->next[1], *group = sc_format(p->arena, "%s ", first);
    sc_strings names = {0}, members = {0};
    for (; *commands; commands++) {
        const char *name = (*commands)->name;
        bool in_group = sc_starts_with(name, group);
        if (sc_equal(name, first) || (in_group && sc_equal(name + strlen(group), second))) {
            p->command = *commands;
            p->next += in_group ? 2 : 1;
            return SC_OK;
        }
        sc_strings_add_once(p->arena, &names, sc_copy_bytes(p->arena, name, strcspn(name, " ")));
        if (in_group)
            *SC_PUSH(p->arena, &members) = name + strlen(group);
    }
    if (members.count && second && asks_help(second))
        return SC_OK;
    if (members.count)
        return sc_fail(err, SC_ERR_USAGE, "%s needs one of %s%s", first, sc_strings_join(p->arena, &members, ", "),
                       second ? sc_did_you_mean(p->arena, second, &members) : "");
    const char *hint = sc_did_you_mean(p->arena, first, &names);
    return sc_fail(err, SC_ERR_USAGE, "there is no %s %s%s", is_option(first) ? "option" : "command", first,
                   *hint ? hint : "; see `stepscope --help`");
}

sc_status sc_parse(sc_arena *arena, const sc_command *const *commands, const char *const *words, sc_invocation *out,
                   sc_error *err) {
    *out = (sc_invocation){.want = SC_WANT_HELP};
    if (!words[0])
        return sc_fail(err, SC_ERR_USAGE, "name a command, as in: stepscope profile -- python train.py");
    if (abbreviates(words[0], "--version")) {
        out->want = SC_WANT_VERSION;
        return SC_OK;
    }
    bool help_first = sc_equal(words[0], "help");
    if (asks_help(words[0]) || (help_first && !words[1]))
        return SC_OK;
    parser p = {.arena = arena, .next = words + help_first, .given = sc_json_new(arena), .wants_help = help_first};
    sc_status status = find_command(&p, commands, err);
    if (status != SC_OK || !p.command)
        return status;
    out->command = p.command;
    p.options = sc_command_options(arena, p.command, false);
    status = read_words(&p, err);
    if (status != SC_OK || p.wants_help)
        return status;
    out->want = SC_WANT_RUN;
    return sc_arguments_check(arena, p.command, sc_json_freeze(p.given), false, &out->arguments, err);
}
