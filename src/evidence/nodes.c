#include "evidence/nodes.h"

#include "base/file.h"
#include "evidence/manifest.h"

sc_status sc_nodes_load(sc_evidence *evidence, sc_error *err) {
    sc_arena *arena = evidence->arena;
    const char *folder = evidence->folder;
    sc_status status = sc_manifest_load(arena, folder, &evidence->manifest, err);
    if (status != SC_OK)
        return status;
    const char *sources = sc_path_join(arena, folder, "sources.json");
    if (sc_file_exists(sources) && sc_json_load(arena, sources, &evidence->sources, NULL) != SC_OK)
        *SC_PUSH(arena, &evidence->limits) = "sources.json is damaged, so no source lines are quoted.";
    evidence->nodes = 1;
    return sc_captures_load(arena, folder, &evidence->processes, err);
}
