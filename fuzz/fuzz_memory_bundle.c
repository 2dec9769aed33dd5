/* A memory bundle, through every analysis.
 *
 * The input's parts are manifest.json, points.jsonl and up to four payloads, which are gzipped here and named 0 to 3.
 * In the first two, "#0" stands for the digest of payload 0. */
#include <string.h>

#include "base/sha256.h"
#include "memory/analysis/analysis.h"
#include "support.h"

enum { PAYLOADS = 4 };

static const char *with_digests(sc_arena *arena, const char *text, const char *const *digests) {
    sc_text out = {.arena = arena};
    for (const char *mark; (mark = strchr(text, '#')); text = mark + 1) {
        sc_text_add_bytes(&out, text, (size_t)(mark - text));
        if (mark[1] >= '0' && mark[1] < '0' + PAYLOADS && digests[mark[1] - '0'])
            sc_text_add(&out, digests[*++mark - '0']);
    }
    sc_text_add(&out, text);
    return sc_text_string(&out);
}

/* The same bundle, as if another run had recorded it. */
static void add_other_run(sc_json to, const char *key, const char *bundle) {
    yyjson_val *manifest, *name, *value;
    if (sc_json_load(to.arena, sc_path_join(to.arena, bundle, "manifest.json"), &manifest, NULL) != SC_OK)
        return;
    sc_json source = sc_json_add_object(to, key), copy = sc_json_add_object(source, "manifest");
    sc_json_add_string(source, "folder", bundle);
    sc_json_add_string(copy, "run_id", "other");
    size_t i, n;
    yyjson_obj_foreach (manifest, i, n, name, value)
        sc_json_add_read(copy, yyjson_get_str(name), value);
}

static sc_json arguments_for(sc_arena *arena, const char *bundle, const char *analysis, size_t chance) {
    static const char *const sources[] = {"bundle", "reference", "baseline", "candidate"};
    static const char *const starts[] = {"reference_point", "baseline_start", "candidate_start"};
    static const char *const ends[] = {"candidate_point", "baseline_end", "candidate_end"};
    static const char *const flags[] = {"stacks", "events", "lifetimes", "only_changed"};
    sc_json arguments = sc_json_new(arena); /* of two equal keys, the first counts */
    if (sc_equal(analysis, "compare-run-group-phases")) {
        sc_json_add_string(arguments, "baseline", fuzz_folder(arena));
        add_other_run(sc_json_add_array(arguments, "candidate"), NULL, bundle);
    } else if (sc_equal(analysis, "compare-phases") || chance >> SC_COUNT(flags) & 1) {
        add_other_run(arguments, "candidate", bundle);
    }
    for (size_t i = 0; i < SC_COUNT(sources); i++) {
        sc_json_add_string(arguments, sources[i], bundle);
        sc_json_add_bool(arguments, flags[i], chance >> i & 1);
    }
    for (size_t i = 0; i < SC_COUNT(starts); i++) {
        sc_json_add_string(arguments, starts[i], "start");
        sc_json_add_string(arguments, ends[i], "step");
    }
    sc_json_add_string(arguments, "group", fuzz_folder(arena));
    return arguments;
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    static const char *const analyses[] = {
        "summary",        "timeline",      "allocation-lifetimes",    "compare-points",
        "compare-phases", "group-summary", "compare-run-group-phases"};
    sc_bytes parts[2 + PAYLOADS];
    const char *digests[PAYLOADS] = {0};
    size_t count = fuzz_split(arena, input, parts, SC_COUNT(parts));
    for (size_t i = 2; i < count; i++) {
        sc_bytes packed = sc_starts_with(parts[i].bytes, "\x1f") ? parts[i] : fuzz_gzip(arena, parts[i]);
        digests[i - 2] = sc_sha256(arena, packed.bytes, packed.length);
        fuzz_write(arena, sc_format(arena, "run/%zu", i - 2), packed);
    }
    const char *manifest = fuzz_write_text(arena, "run/manifest.json", with_digests(arena, parts[0].bytes, digests));
    if (count > 1)
        fuzz_write_text(arena, "run/points.jsonl", with_digests(arena, parts[1].bytes, digests));
    const char *name = analyses[input.length % SC_COUNT(analyses)];
    sc_json arguments = arguments_for(arena, sc_path_parent(arena, manifest), name, input.length / SC_COUNT(analyses));
    sc_analysis analysis;
    sc_error err;
    if (sc_memory_analyse(arena, name, sc_json_freeze(arguments), &analysis, &err) == SC_OK)
        fuzz_render(analysis.result.json, analysis.result.document);
}
