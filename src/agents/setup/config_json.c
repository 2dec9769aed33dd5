/* Editing JSON in place.
 *
 * A parser forgets comments and layout, so edits are splices into the original text. Their positions come from a
 * "bare" copy of the same length, in which comments and trailing commas are blanked; yyjson checks that copy before and
 * after every splice, so the scanning here only ever meets valid JSON. */
#include <string.h>

#include "agents/setup/config.h"
#include "base/json.h"

#define SPACE " \t\r\n"

typedef struct {
    sc_arena *arena;
    sc_arena *scratch; /* for what is made from `text`, which may be many times its size */
    const char *text;
    const char *uncommented; /* still with its trailing commas */
    const char *bare;
    yyjson_val *root;
} source;

/* Offsets. `key` is 0 if the member is absent. */
typedef struct {
    size_t key, value, end;
} member;

static size_t skip_space(const char *text, size_t at) {
    return at + strspn(text + at, SPACE);
}

static size_t back_over_space(const char *text, size_t at) {
    while (at && strchr(SPACE, text[at - 1]))
        at--;
    return at;
}

static size_t skip_string(const char *text, size_t at) {
    for (at++; text[at] && text[at] != '"'; at++)
        at += text[at] == '\\' && text[at + 1];
    return at + (text[at] != '\0');
}

static size_t skip_value(const char *bare, size_t at) {
    if (!strchr("\"{[", bare[at]))
        return at + strcspn(bare + at, ",}]" SPACE);
    int depth = 0;
    do {
        depth += (bare[at] == '{' || bare[at] == '[') - (bare[at] == '}' || bare[at] == ']');
        at = bare[at] == '"' ? skip_string(bare, at) : at + 1;
    } while (depth);
    return at;
}

static const char *blank_comments(sc_arena *arena, const char *text) {
    char *copy = sc_copy(arena, text);
    memset(copy, ' ', sc_config_start(text));
    for (size_t at = 0; copy[at];) {
        const char *close = sc_starts_with(copy + at, "/*") ? strstr(copy + at + 2, "*/") : NULL;
        size_t length = sc_starts_with(copy + at, "//") ? strcspn(copy + at, "\r\n") : 0;
        if (!close && sc_starts_with(copy + at, "/*"))
            break; /* the parser will refuse it */
        if (close)
            length = (size_t)(close + 2 - (copy + at));
        memset(copy + at, ' ', length);
        at = copy[at] == '"' ? skip_string(copy, at) : at + 1;
    }
    return copy;
}

static const char *blank_trailing_commas(sc_arena *arena, const char *text) {
    char *copy = sc_copy(arena, text);
    for (size_t at = 0; copy[at]; at = copy[at] == '"' ? skip_string(copy, at) : at + 1) {
        if (copy[at] != ',')
            continue;
        size_t before = back_over_space(copy, at);
        char next = copy[skip_space(copy, at + 1)];
        if ((next == '}' || next == ']') && before && !strchr("{[,", copy[before - 1]))
            copy[at] = ' ';
    }
    return copy;
}

static sc_status load(source *s, const char *text, sc_error *err) {
    sc_arena_free(s->scratch);
    s->scratch = sc_arena_new();
    s->text = text;
    s->uncommented = blank_comments(s->scratch, text);
    s->bare = blank_trailing_commas(s->scratch, s->uncommented);
    return sc_json_parse(s->scratch, s->bare, strlen(s->bare), "its content", &s->root, err);
}

/* `quoted` may have escapes. */
static bool spells(const char *quoted, size_t length, const char *name) {
    yyjson_doc *key = yyjson_read(quoted, length, 0);
    bool same = yyjson_equals_str(yyjson_doc_get_root(key), name);
    yyjson_doc_free(key);
    return same;
}

/* `object` is the offset of its opening brace. Programs disagree on what a repeated key means, so that is refused. */
static sc_status find_member(const source *s, size_t object, const char *name, member *out, sc_error *err) {
    *out = (member){0};
    for (size_t at = skip_space(s->bare, object + 1); s->bare[at] == '"';) {
        size_t key_end = skip_string(s->bare, at), value = skip_space(s->bare, skip_space(s->bare, key_end) + 1);
        member found = {at, value, skip_value(s->bare, value)};
        if (spells(s->bare + at, key_end - at, name)) {
            if (out->key)
                return sc_fail(err, SC_ERR_INPUT, "it has the key \"%s\" twice", name);
            *out = found;
        }
        at = skip_space(s->bare, found.end);
        at = skip_space(s->bare, at + (s->bare[at] == ','));
    }
    return SC_OK;
}

/* The white space that starts the line on which `at` lies. */
static const char *margin_at(const source *s, size_t at) {
    while (at && s->text[at - 1] != '\n')
        at--;
    return sc_copy_bytes(s->arena, s->text + at, strspn(s->text + at, " \t"));
}

static const char *indent_unit(const source *s) {
    const char *margin = margin_at(s, skip_space(s->bare, skip_space(s->bare, 0) + 1));
    return *margin ? margin : "  ";
}

/* Adds it last, on a line of its own unless the object's members share one. */
static const char *with_member(const source *s, size_t object, const char *name, const char *value) {
    size_t close = skip_value(s->bare, object) - 1, last_end = back_over_space(s->bare, close);
    size_t at = back_over_space(s->text, close), first = skip_space(s->bare, object + 1);
    bool empty = first == close, trailing_comma = s->uncommented[skip_space(s->uncommented, last_end)] == ',';
    bool has_lines = memchr(s->text + object, '\n', close - object);
    const char *line_end = sc_config_line_end(s->text), *outer = margin_at(s, object), *before = " ", *after = "";
    if (empty)
        before = sc_format(s->arena, "%s%s%s", line_end, outer, indent_unit(s));
    else if (has_lines)
        before = sc_format(s->arena, "%s%s", line_end, margin_at(s, first));
    if (empty && !memchr(s->text + at, '\n', close - at))
        after = sc_format(s->arena, "%s%s", line_end, outer);
    const char *added = sc_format(s->arena, "%s\"%s\": %s%s%s", before, name, value, trailing_comma ? "," : "", after);
    const char *text = sc_config_splice(s->arena, s->text, at, at, added);
    return empty || trailing_comma ? text : sc_config_splice(s->arena, text, last_end, last_end, ",");
}

/* Takes one comma with it, and its line if nothing else is left there. */
static const char *without_member(const source *s, member gone) {
    size_t after = skip_space(s->uncommented, gone.end), before = back_over_space(s->uncommented, gone.key) - 1;
    bool comma_follows = s->uncommented[after] == ',';
    const char *text = comma_follows ? sc_config_splice(s->arena, s->text, after, after + 1, "") : s->text;
    size_t start = back_over_space(text, gone.key);
    bool ends_line = strchr("\r\n", text[gone.end + strspn(text + gone.end, " \t")]);
    if (!ends_line && memchr(text + start, '\n', gone.key - start))
        start = gone.key; /* the line before may end in a comment */
    text = sc_config_splice(s->arena, text, start, gone.end, "");
    if (!comma_follows && s->uncommented[before] == ',')
        return sc_config_splice(s->arena, text, before, before + 1, "");
    size_t next = skip_space(text, before + 1);
    return text[before] == '{' && text[next] == '}' ? sc_config_splice(s->arena, text, before + 1, next, "") : text;
}

static bool has_value(const source *s, member m, const char *literal) {
    yyjson_val *present, *wanted;
    return sc_json_parse(s->arena, s->bare + m.value, m.end - m.value, "", &present, NULL) == SC_OK &&
           sc_json_parse(s->arena, literal, strlen(literal), "", &wanted, NULL) == SC_OK &&
           yyjson_equals(present, wanted);
}

/* Sets the member at a dotted path, making the objects on the way to it, or removes it if `literal` is NULL. */
static sc_status edit(source *s, const char *path, const char *literal, sc_error *err) {
    sc_strings names = sc_split(s->arena, path, '.');
    member m = {.value = skip_space(s->bare, 0)};
    for (size_t depth = 0; depth < names.count; depth++) {
        size_t object = m.value;
        if (s->bare[object] != '{')
            return sc_fail(err, SC_ERR_INPUT, "%s is not a JSON object", depth ? names.items[depth - 1] : "it");
        if (find_member(s, object, names.items[depth], &m, err) != SC_OK)
            return SC_ERR_INPUT;
        if (m.key)
            continue;
        if (!literal)
            return SC_OK;
        bool is_last = depth + 1 == names.count;
        sc_status status = load(s, with_member(s, object, names.items[depth], is_last ? literal : "{}"), err);
        return status != SC_OK || is_last ? status : edit(s, path, literal, err);
    }
    if (!literal)
        return load(s, without_member(s, m), err);
    return has_value(s, m, literal) ? SC_OK
                                    : load(s, sc_config_splice(s->arena, s->text, m.value, m.end, literal), err);
}

#define ENTRY "mcpServers." SC_SERVER_NAME

static sc_status set_command(source *s, const sc_strings *command, sc_error *err) {
    if (sc_json_get(s->root, ENTRY ".url"))
        return sc_fail(err, SC_ERR_INPUT, "it already has a remote server named " SC_SERVER_NAME);
    sc_status status = edit(s, ENTRY ".command", sc_config_program(s->arena, command), err);
    return status == SC_OK ? edit(s, ENTRY ".args", sc_config_arguments(s->arena, command), err) : status;
}

sc_status sc_config_edit_json(sc_arena *arena, const char *text, const sc_strings *command, const char **out,
                              sc_error *err) {
    const char *uncommented = blank_comments(arena, text), *line_end = sc_config_line_end(text);
    *out = text;
    if (!uncommented[skip_space(uncommented, 0)]) {
        if (!command)
            return SC_OK;
        bool line_is_open = text[sc_config_start(text)] && !sc_ends_with(text, "\n");
        text = sc_format(arena, "%s%s{}%s", text, line_is_open ? line_end : "", line_end);
    }
    source s = {.arena = arena};
    sc_status status = load(&s, text, err);
    if (status == SC_OK)
        status = command ? set_command(&s, command, err) : edit(&s, ENTRY, NULL, err);
    if (status == SC_OK)
        *out = s.text;
    sc_arena_free(s.scratch);
    return status;
}
