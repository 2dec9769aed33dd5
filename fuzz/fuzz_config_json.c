/* The JSON editor, with yyjson's own reading of comments and trailing commas as the judge. */
#include "config.h"

static void free_document(void *document) {
    yyjson_doc_free(document);
}

static yyjson_val *parse(sc_arena *arena, const char *text) {
    text += sc_config_start(text);
    yyjson_doc *document =
        yyjson_read(text, strlen(text), YYJSON_READ_ALLOW_COMMENTS | YYJSON_READ_ALLOW_TRAILING_COMMAS);
    sc_arena_defer(arena, free_document, document);
    return yyjson_doc_get_root(document);
}

/* Everything but our entry. */
static const char *others(sc_arena *arena, yyjson_val *root) {
    sc_json json = sc_json_new(arena);
    json.value = root ? yyjson_val_mut_copy(json.doc, root) : json.value;
    yyjson_mut_val *servers = yyjson_mut_obj_get(json.value, "mcpServers");
    yyjson_mut_obj_remove_key(servers, SC_SERVER_NAME);
    if (!yyjson_mut_obj_size(servers))
        yyjson_mut_obj_remove_key(json.value, "mcpServers");
    return sc_json_write(json, false);
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    const char *added, *removed;
    if (!add_and_remove(arena, sc_config_edit_json, input.bytes, &added, &removed))
        return;
    yyjson_val *with = parse(arena, added), *without = parse(arena, removed);
    PROMISE(sc_json_string(with, "mcpServers." SC_SERVER_NAME ".command", NULL));
    PROMISE(without && !sc_json_get(without, "mcpServers." SC_SERVER_NAME));
    const char *before = others(arena, parse(arena, input.bytes));
    PROMISE(sc_equal(others(arena, with), before) && sc_equal(others(arena, without), before));
}
