/* Editing Codex's TOML in place, a statement at a time. */
#include <string.h>

#include "agents/setup/config.h"
#include "agents/setup/toml.h"
#include "agents/setup/variables.h"

#define TABLE "mcp_servers." SC_SERVER_NAME

typedef struct {
    sc_arena *arena;
    const char *text;
    sc_toml_statements statements;
} source;

static bool in_servers(const sc_toml_statement *statement) {
    return sc_equal(statement->path.items[0], "mcp_servers");
}

static bool in_entry(const sc_toml_statement *statement) {
    return statement->path.count >= 2 && in_servers(statement) && sc_equal(statement->path.items[1], SC_SERVER_NAME);
}

/* One of the entry's keys, or with NULL its header. */
static const sc_toml_statement *find(const source *s, const char *key) {
    SC_EACH (each, &s->statements)
        if (in_entry(each) && each->path.count == (key ? 3 : 2) && (!key || sc_equal(each->path.items[2], key)))
            return each;
    return NULL;
}

/* TOML forbids a header for a table that is also written inline or with dotted keys. */
static sc_status load(source *s, const char *text, bool adding, sc_error *err) {
    s->text = text;
    if (sc_toml_scan(s->arena, text, &s->statements, err) != SC_OK)
        return SC_ERR_INPUT;
    bool may_hold_entry = adding || sc_contains(text, SC_SERVER_NAME);
    SC_EACH (each, &s->statements) {
        bool is_servers = in_servers(each) && each->path.count == 1;
        bool matters = in_entry(each) || (is_servers && may_hold_entry);
        bool under_header = each->kind == SC_TOML_TABLE || (each->kind == SC_TOML_VALUE && each->table_depth >= 2);
        if (matters && !under_header)
            return sc_fail(err, SC_ERR_INPUT, "%s is not written as a table with a [header]",
                           is_servers ? "mcp_servers" : TABLE);
    }
    return SC_OK;
}

/* `at` is the start of a line, or the end of the text. */
static const char *with_line(const source *s, size_t at, const char *line) {
    const char *line_end = sc_config_line_end(s->text);
    bool line_is_open = at > sc_config_start(s->text) && s->text[at - 1] != '\n';
    return sc_config_splice(s->arena, s->text, at, at,
                            sc_format(s->arena, "%s%s%s", line_is_open ? line_end : "", line, line_end));
}

/* Codex gives a tool a minute unless told otherwise, and a proof takes several. */
static sc_status add_table(source *s, sc_error *err) {
    const char *line_end = sc_config_line_end(s->text), *gap = s->text[sc_config_start(s->text)] ? line_end : "";
    const char *table = sc_format(s->arena, "%s[" TABLE "]%stool_timeout_sec = 3600", gap, line_end);
    return load(s, with_line(s, strlen(s->text), table), true, err);
}

static bool has_value(const source *s, const sc_toml_statement *statement, const char *literal) {
    sc_toml_statements wanted;
    if (sc_toml_scan(s->arena, sc_format(s->arena, "x = %s", literal), &wanted, NULL) != SC_OK || !wanted.count)
        return false;
    const sc_strings *a = &statement->strings, *b = &wanted.items[0].strings;
    bool same = a->count == b->count && (s->text[statement->value_start] == '[') == (literal[0] == '[');
    for (size_t i = 0; same && i < a->count; i++)
        same = sc_equal(a->items[i], b->items[i]);
    return same;
}

static sc_status set_key(source *s, const char *key, const char *literal, sc_error *err) {
    const sc_toml_statement *old = find(s, key), *header = find(s, NULL);
    if (!header || (old && old->kind != SC_TOML_VALUE))
        return sc_fail(err, SC_ERR_INPUT, TABLE ".%s is not a plain value", key);
    if (!old)
        return load(s, with_line(s, header->end, sc_format(s->arena, "%s = %s", key, literal)), true, err);
    if (has_value(s, old, literal))
        return SC_OK;
    return load(s, sc_config_splice(s->arena, s->text, old->value_start, old->value_end, literal), true, err);
}

/* Codex starts a server with little more than HOME and PATH, and the variables that are named here. The user's own
 * stay.
 */
static sc_status add_variables(source *s, sc_error *err) {
    const sc_toml_statement *old = find(s, "env_vars");
    if (old && (old->kind != SC_TOML_VALUE || s->text[old->value_start] != '['))
        return sc_fail(err, SC_ERR_INPUT, TABLE ".env_vars is not an array");
    sc_strings wanted = sc_variables_for_training(s->arena), missing = {0};
    SC_EACH (name, &wanted)
        if (!old || !sc_strings_have(&old->strings, *name))
            *SC_PUSH(s->arena, &missing) = sc_format(s->arena, "\"%s\"", *name);
    const char *names = sc_strings_join(s->arena, &missing, ", ");
    if (!old)
        return set_key(s, "env_vars", sc_format(s->arena, "[%s]", names), err);
    size_t at = old->value_start + 1;
    return missing.count
               ? load(s, sc_config_splice(s->arena, s->text, at, at, sc_format(s->arena, "%s, ", names)), true, err)
               : SC_OK;
}

static sc_status set_command(source *s, const sc_strings *command, sc_error *err) {
    if (find(s, "url"))
        return sc_fail(err, SC_ERR_INPUT, "it already has a remote server named " SC_SERVER_NAME);
    sc_status status = find(s, NULL) ? SC_OK : add_table(s, err);
    if (status == SC_OK)
        status = add_variables(s, err);
    if (status == SC_OK)
        status = set_key(s, "args", sc_config_arguments(s->arena, command), err);
    return status == SC_OK ? set_key(s, "command", sc_config_program(s->arena, command), err) : status;
}

/* Each header takes the blank line above it along. Comments on lines of their own stay. */
static const char *without_entry(const source *s) {
    const char *text = s->text, *line_end = sc_config_line_end(text);
    const char *blank_line = sc_format(s->arena, "\n%s", line_end);
    sc_text kept = {.arena = s->arena};
    size_t copied = 0;
    SC_EACH (each, &s->statements) {
        if (!in_entry(each))
            continue;
        bool after_blank = each->kind == SC_TOML_TABLE && each->start >= strlen(blank_line) &&
                           sc_starts_with(text + each->start - strlen(blank_line), blank_line);
        sc_text_add_bytes(&kept, text + copied, each->start - (after_blank ? strlen(line_end) : 0) - copied);
        copied = each->end;
    }
    sc_text_add(&kept, text + copied);
    return sc_text_string(&kept);
}

sc_status sc_config_edit_toml(sc_arena *arena, const char *text, const sc_strings *command, const char **out,
                              sc_error *err) {
    source s = {.arena = arena};
    sc_status status = load(&s, text, command != NULL, err);
    if (status == SC_OK && command)
        status = set_command(&s, command, err);
    *out = status != SC_OK ? text : command ? s.text : without_entry(&s);
    return status;
}
