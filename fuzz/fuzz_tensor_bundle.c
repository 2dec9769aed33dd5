/* Two tensor bundles, or their files as two checkpoints, through every analysis.
 *
 * The input's parts are the manifest of both, and then for each its points.jsonl and a safetensors file named "t". */
#include "support.h"
#include "tensors/compare/analysis.h"

void fuzz_one(sc_arena *arena, sc_bytes input) {
    static const struct {
        const char *name, *reference, *candidate;
    } analyses[] = {
        {"summary", "a", "b"},
        {"compare-points", "a", "b"},
        {"compare-points", "a/t", "b/t"},
        {"compare-runs", "a", "b"},
        {"compare-point-series", "a", "b"},
        {"group-summary", "", ""},
        {"compare-points", "a", "b/t"},
        {"summary", "a/t", "b"},
    };
    static const char *const flags[] = {"equal_nan", "promote_dtypes", "ignore_layout", "only_changed"};
    sc_bytes parts[5];
    if (fuzz_split(arena, input, parts, SC_COUNT(parts)) < SC_COUNT(parts))
        return;
    for (size_t i = 0; i < 2; i++) {
        fuzz_write(arena, i ? "b/manifest.json" : "a/manifest.json", parts[0]);
        fuzz_write(arena, i ? "b/points.jsonl" : "a/points.jsonl", parts[1 + 2 * i]);
        fuzz_write(arena, i ? "b/t" : "a/t", parts[2 + 2 * i]);
    }
    size_t which = input.length % SC_COUNT(analyses), chance = input.length / SC_COUNT(analyses);
    const char *reference = sc_path_join(arena, fuzz_folder(arena), analyses[which].reference);
    sc_json arguments = sc_json_new(arena);
    sc_json_add_string(arguments, "bundle", reference);
    sc_json_add_string(arguments, "reference", reference);
    sc_json_add_string(sc_json_add_array(arguments, "group"), NULL, sc_path_join(arena, fuzz_folder(arena), "a"));
    sc_json_add_string(arguments, "candidate", sc_path_join(arena, fuzz_folder(arena), analyses[which].candidate));
    sc_json_add_string(arguments, "mode", chance >> SC_COUNT(flags) & 1 ? "exact" : "allclose");
    for (size_t i = 0; i < SC_COUNT(flags); i++)
        sc_json_add_bool(arguments, flags[i], chance >> i & 1);
    sc_analysis report;
    sc_error err;
    if (sc_tensor_analyse(arena, analyses[which].name, sc_json_freeze(arguments), NULL, NULL, &report, &err) == SC_OK)
        fuzz_render(report.result.json, report.result.document);
}
