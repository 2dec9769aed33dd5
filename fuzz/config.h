/* What both config editors promise. */
#ifndef SC_FUZZ_CONFIG_H
#define SC_FUZZ_CONFIG_H

#include <string.h>

#include "agents/setup/config.h"
#include "support.h"

/* Whether all of `part` is in `whole`, in order, leaving aside the characters in `ignored`. */
static inline bool keeps(const char *whole, const char *part, const char *ignored) {
    for (; *part; part++) {
        if (strchr(ignored, *part))
            continue;
        if (!(whole = strchr(whole, *part)))
            return false;
        whole++;
    }
    return true;
}

/* Adds the entry and removes it again. False if the editor refuses `text`. */
static inline bool add_and_remove(sc_arena *arena, sc_config_editor *edit, const char *text, const char **added,
                                  const char **removed) {
    sc_strings command = {(const char *[]){"/my \"tools\"/caf\xC3\xA9\\stepscope", "mcp"}, 2};
    const char *without, *again;
    bool had_entry = edit(arena, text, NULL, &without, NULL) != SC_OK || !sc_equal(without, text);
    PROMISE(keeps(text, without, ""));
    if (edit(arena, text, &command, added, NULL) != SC_OK) {
        PROMISE(sc_equal(*added, text));
        return false;
    }
    PROMISE(edit(arena, *added, &command, &again, NULL) == SC_OK && sc_equal(again, *added));
    PROMISE(edit(arena, *added, NULL, removed, NULL) == SC_OK);
    PROMISE(edit(arena, *removed, NULL, &again, NULL) == SC_OK && sc_equal(again, *removed));
    PROMISE(had_entry || (keeps(*added, text, "") && keeps(*removed, text, " \t\r\n")));
    return true;
}

#endif
