/* Allocator snapshots, through to the reports. With two, the second is compared with the first. */
#include "memory/analysis/analysis.h"
#include "memory/snapshot/pickle.h"
#include "support.h"

static bool analyse(sc_arena *arena, const char *name, sc_json arguments) {
    sc_analysis analysis;
    sc_error err;
    if (sc_memory_analyse(arena, name, sc_json_freeze(arguments), &analysis, &err) != SC_OK)
        return false;
    fuzz_render(analysis.result.json, analysis.result.document);
    return true;
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[2];
    size_t count = fuzz_split(arena, input, parts, SC_COUNT(parts));
    sc_values *values;
    bool is_gzip = sc_starts_with(input.bytes, "\x1f\x8b");
    if (sc_pickle_parse(arena, parts[0].bytes, parts[0].length, "", &values, NULL) != SC_OK && !is_gzip)
        return;
    sc_json arguments = sc_json_new(arena);
    const char *first = fuzz_write(arena, "first.pickle", parts[0]);
    sc_json_add_string(arguments, "bundle", first);
    if (!analyse(arena, "summary", arguments))
        return;
    if (count == 1) {
        analyse(arena, "timeline", arguments);
        return;
    }
    sc_json_add_string(arguments, "reference", first);
    sc_json_add_string(arguments, "candidate", fuzz_write(arena, "second.pickle", parts[1]));
    sc_json_add_bool(arguments, "stacks", true);
    analyse(arena, "compare-points", arguments);
}
