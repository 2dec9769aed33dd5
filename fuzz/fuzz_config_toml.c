/* The TOML editor. tests/commands/test_inputs.py has Python's tomllib judge what it makes of the same corpus. */
#include "agents/setup/toml.h"
#include "config.h"

/* Every statement outside our entry, with the table that it falls under. */
static const char *others(sc_arena *arena, const char *text, size_t *ours) {
    sc_toml_statements statements;
    PROMISE(sc_toml_scan(arena, text, &statements, NULL) == SC_OK);
    sc_text listed = {.arena = arena};
    *ours = 0;
    SC_EACH (each, &statements) {
        const char **path = each->path.items;
        if (each->path.count >= 2 && sc_equal(path[0], "mcp_servers") && sc_equal(path[1], SC_SERVER_NAME))
            ++*ours;
        else
            sc_text_format(&listed, "%d %s=%.*s\n", each->kind, sc_strings_join(arena, &each->path, "\n"),
                           (int)(each->value_end - each->value_start), text + each->value_start);
    }
    return sc_text_string(&listed);
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    const char *added, *removed;
    if (!add_and_remove(arena, sc_config_edit_toml, input.bytes, &added, &removed))
        return;
    size_t ours;
    const char *before = others(arena, input.bytes, &ours);
    PROMISE(sc_equal(others(arena, added, &ours), before) && ours >= 3);
    PROMISE(sc_equal(others(arena, removed, &ours), before) && ours == 0);
}
