/* What git and patch say about a patch's files, and a warm-up run's list of imports. */
#include <string.h>

#include "compare/edition.h"
#include "compare/preload.h"
#include "support.h"

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_strings counted = sc_edition_counted_names(arena, input), checked = sc_edition_checked_names(arena, input.bytes);
    SC_EACH (name, &counted)
        PROMISE(strlen(*name) < input.length);
    SC_EACH (name, &checked)
        PROMISE(!strchr(*name, '\n'));

    yyjson_val *json;
    if (sc_json_parse(arena, input.bytes, input.length, "imports", &json, NULL) != SC_OK)
        return;
    const sc_import_list lists[] = {sc_import_list_read(arena, yyjson_arr_get(json, 0)),
                                    sc_import_list_read(arena, yyjson_arr_get(json, 1))};
    const sc_arm_commands commands = {{lists[SC_BASELINE].command, lists[SC_CANDIDATE].command}};
    sc_preload preload = sc_preload_choose(arena, &commands, lists, (sc_placed_files[SC_ARMS]){0});
    PROMISE(preload.imports.count <= lists[SC_BASELINE].imports.count);
    if (preload.imports.count)
        PROMISE(*sc_preload_text(arena, &preload) && sc_preload_say(arena, &preload));
}
