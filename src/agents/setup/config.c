#include "agents/setup/config.h"

#include "base/json.h"

const char *sc_config_splice(sc_arena *arena, const char *text, size_t start, size_t end, const char *replacement) {
    return sc_format(arena, "%.*s%s%s", (int)start, text, replacement, text + end);
}

const char *sc_config_line_end(const char *text) {
    return sc_contains(text, "\r\n") ? "\r\n" : "\n";
}

size_t sc_config_start(const char *text) {
    return sc_starts_with(text, "\xEF\xBB\xBF") ? 3 : 0;
}

static const char *quote(sc_arena *arena, const char *word) {
    sc_json json = sc_json_new(arena);
    json.value = yyjson_mut_str(json.doc, word);
    return sc_json_write(json, false);
}

const char *sc_config_program(sc_arena *arena, const sc_strings *command) {
    return quote(arena, command->items[0]);
}

const char *sc_config_arguments(sc_arena *arena, const sc_strings *command) {
    sc_strings quoted = {0};
    for (size_t i = 1; i < command->count; i++)
        *SC_PUSH(arena, &quoted) = quote(arena, command->items[i]);
    return sc_format(arena, "[%s]", sc_strings_join(arena, &quoted, ", "));
}
