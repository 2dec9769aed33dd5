#include "agents/setup/toml.h"

#include <ctype.h>
#include <string.h>

#include "agents/setup/config.h"
#include "base/json.h"

enum { MAX_DEPTH = 100, MAX_KEY_PARTS = 32, MAX_STATEMENTS = 50000, MAX_BYTES = 2 << 20 };

typedef struct {
    sc_arena *arena;
    const char *text, *at;
    const char *excess; /* the limit that stopped it */
} scanner;

static bool take(scanner *s, const char *token) {
    bool found = sc_starts_with(s->at, token);
    s->at += found ? strlen(token) : 0;
    return found;
}

static void skip_blanks(scanner *s) {
    s->at += strspn(s->at, " \t");
}

static bool take_line_end(scanner *s) {
    skip_blanks(s);
    if (*s->at == '#')
        s->at += strcspn(s->at, "\r\n");
    return take(s, "\n") || take(s, "\r\n");
}

static void skip_lines(scanner *s) {
    while (take_line_end(s))
        continue;
}

/* The escapes of TOML that matter here are JSON's; a string with others is given as it is written. */
static const char *unquote(sc_arena *arena, const char *start, size_t length, size_t quotes) {
    yyjson_val *value;
    if (*start == '"' && quotes == 1 && memchr(start, '\\', length) &&
        sc_json_parse(arena, start, length, "", &value, NULL) == SC_OK)
        return yyjson_get_str(value);
    return sc_copy_bytes(arena, start + quotes, length - 2 * quotes);
}

static bool take_string(scanner *s, sc_strings *strings) {
    const char *start = s->at, quote[] = {*start, '\0'};
    size_t quotes = strspn(start, quote) >= 3 ? 3 : 1;
    for (s->at += quotes; strspn(s->at, quote) < quotes; s->at++) {
        if (*s->at == '\\' && *start == '"')
            s->at++;
        if (!*s->at || (*s->at == '\n' && quotes == 1))
            return false;
    }
    s->at += quotes == 1 ? 1 : strspn(s->at, quote);
    *SC_PUSH(s->arena, strings) = unquote(s->arena, start, (size_t)(s->at - start), quotes);
    return true;
}

static bool at_string(const scanner *s) {
    return *s->at == '"' || *s->at == '\'';
}

static bool take_key(scanner *s, sc_strings *path) {
    do {
        skip_blanks(s);
        if (path->count == MAX_KEY_PARTS) {
            s->excess = "has a key of more than 32 parts";
            return false;
        }
        const char *start = s->at;
        while (isalnum((unsigned char)*s->at) || *s->at == '_' || *s->at == '-')
            s->at++;
        if (s->at > start)
            *SC_PUSH(s->arena, path) = sc_copy_bytes(s->arena, start, (size_t)(s->at - start));
        else if (!at_string(s) || !take_string(s, path))
            return false;
        skip_blanks(s);
    } while (take(s, "."));
    return true;
}

static bool take_assignment(scanner *s, sc_strings *path) {
    bool found = take_key(s, path) && take(s, "=");
    skip_blanks(s);
    return found;
}

static bool take_scalar(scanner *s) {
    if (take(s, "true") || take(s, "false"))
        return true;
    s->at += *s->at == '+' || *s->at == '-';
    if (take(s, "inf") || take(s, "nan"))
        return true;
    if (!isdigit((unsigned char)*s->at))
        return false;
    while (isalnum((unsigned char)*s->at) || (*s->at && strchr("_.:+-", *s->at)) ||
           (*s->at == ' ' && isdigit((unsigned char)s->at[1])))
        s->at++;
    return true;
}

static bool take_value(scanner *s, sc_strings *strings, int depth) {
    if (at_string(s))
        return take_string(s, strings);
    const char *close = take(s, "[") ? "]" : take(s, "{") ? "}" : NULL;
    if (!close)
        return take_scalar(s);
    do {
        skip_lines(s);
        if (*s->at == *close)
            break;
        sc_strings key = {0};
        if (depth == MAX_DEPTH)
            s->excess = "is nested more than 100 deep";
        if (s->excess || (*close == '}' && !take_assignment(s, &key)) || !take_value(s, strings, depth + 1))
            return false;
        skip_lines(s);
    } while (take(s, ","));
    return take(s, close);
}

/* `table` is the path of the latest header. */
static bool take_statement(scanner *s, sc_strings *table, sc_toml_statement *out) {
    out->kind = take(s, "[[") ? SC_TOML_TABLE_ARRAY : take(s, "[") ? SC_TOML_TABLE : SC_TOML_VALUE;
    if (out->kind == SC_TOML_VALUE) {
        sc_strings_append(s->arena, &out->path, table);
        if (!take_assignment(s, &out->path))
            return false;
        out->value_start = (size_t)(s->at - s->text);
        if (!take_value(s, &out->strings, 0))
            return false;
        out->value_end = (size_t)(s->at - s->text);
    } else {
        if (!take_key(s, &out->path) || !take(s, out->kind == SC_TOML_TABLE ? "]" : "]]"))
            return false;
        *table = out->path;
    }
    out->table_depth = table->count;
    return take_line_end(s) || !*s->at;
}

static size_t line_number(const scanner *s) {
    size_t line = 1;
    for (const char *at = s->text; at < s->at; at++)
        line += *at == '\n';
    return line;
}

sc_status sc_toml_scan(sc_arena *arena, const char *text, sc_toml_statements *out, sc_error *err) {
    scanner s = {arena, text, text + sc_config_start(text)};
    sc_strings table = {0};
    *out = (sc_toml_statements){0};
    if (strlen(text) > MAX_BYTES)
        return sc_fail(err, SC_ERR_INPUT, "it is larger than the limit of %s", sc_say_bytes(arena, MAX_BYTES));
    while (*s.at) {
        sc_toml_statement statement = {.start = (size_t)(s.at - text)};
        if (take_line_end(&s) || !*s.at)
            continue;
        if (!take_statement(&s, &table, &statement))
            return sc_fail(err, SC_ERR_INPUT, "line %zu %s", line_number(&s),
                           s.excess ? s.excess : "is not valid TOML");
        if (out->count == MAX_STATEMENTS)
            return sc_fail(err, SC_ERR_INPUT, "it has more than %d keys and tables", MAX_STATEMENTS);
        statement.end = (size_t)(s.at - text);
        *SC_PUSH(arena, out) = statement;
    }
    return SC_OK;
}
