/* A comparison's run.json: the usual manifest, with the record under "comparison". */
#include "base/text.h"
#include "compare/comparison.h"
#include "run/manifest.h"

static void add_pairs(sc_json to, const char *key, const sc_pairs *pairs) {
    sc_json list = sc_json_add_array(to, key);
    SC_EACH (pair, pairs) {
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_int(json, "number", (int64_t)pair->number);
        sc_json_add_string(json, "protocol", sc_protocol_name(pair->protocol));
        sc_json_add_string(json, "first", sc_arm_name(pair->first));
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            sc_json_add_bool(json, sc_arm_name(arm), pair->runs[arm] != NULL);
    }
}

static void add_record(sc_json json, const sc_comparison *comparison) {
    sc_json commands = sc_json_add_object(json, "commands");
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_json_add_strings(commands, sc_arm_name(arm), &comparison->commands[arm]);
    sc_comparison_settings_add_json(json, "settings", &comparison->settings);
    sc_json plan = sc_json_add_object(json, "plan");
    sc_json_add_string(plan, "protocol", sc_protocol_name(comparison->plan.protocol));
    sc_json_add_string(plan, "reason", comparison->plan.reason);
    sc_json_add_bool(plan, "by_samples", comparison->plan.by_samples);
    sc_json_add_number(plan, "work", comparison->plan.work);
    sc_json_add_number(plan, "slice", comparison->plan.slice);
    add_pairs(json, "warmups", &comparison->warmups);
    add_pairs(json, "pairs", &comparison->pairs);
    sc_json_add_string(json, "ended", sc_ending_name(comparison->ending));
    sc_json_add_number(json, "wall_s", comparison->wall_s);
}

sc_status sc_comparison_save(const sc_comparison *comparison, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_json json = sc_json_new(scratch);
    json.value = yyjson_val_mut_copy(json.doc, comparison->manifest);
    add_record(sc_json_add_object(json, "comparison"), comparison);
    sc_status status = sc_json_save(json, sc_path_join(scratch, comparison->folder, "run.json"), err);
    sc_arena_free(scratch);
    return status;
}

static sc_status load_pairs(sc_comparison *comparison, yyjson_val *list, bool is_warmup, sc_error *err) {
    sc_arena *arena = comparison->arena;
    size_t i, n;
    yyjson_val *json;
    yyjson_arr_foreach (list, i, n, json) {
        sc_pair pair = {
            .number = (size_t)sc_json_int(json, "number", 0),
            .protocol = sc_protocol_named(sc_json_string(json, "protocol", NULL)),
            .first = sc_equal(sc_json_string(json, "first", NULL), "candidate") ? SC_CANDIDATE : SC_BASELINE,
        };
        for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
            if (!sc_json_bool(json, sc_arm_name(arm), false))
                continue;
            const char *path = sc_comparison_run_path(arena, is_warmup, arm, pair.number);
            pair.runs[arm] = SC_NEW(arena, sc_arm_run);
            sc_status status =
                sc_arm_run_load(arena, sc_path_join(arena, comparison->folder, path), pair.runs[arm], err);
            if (status != SC_OK)
                return status;
        }
        *SC_PUSH(arena, is_warmup ? &comparison->warmups : &comparison->pairs) = pair;
    }
    return SC_OK;
}

sc_status sc_comparison_load(sc_arena *arena, const char *folder, sc_comparison **out, sc_error *err) {
    yyjson_val *manifest;
    sc_status status = sc_manifest_load(arena, folder, &manifest, err);
    if (status != SC_OK)
        return status;
    yyjson_val *json = sc_json_get(manifest, "comparison");
    if (!yyjson_is_obj(json))
        return sc_fail(err, SC_ERR_INPUT, "%s/run.json: holds no comparison; the file is damaged", folder);

    sc_comparison *comparison = *out = SC_NEW(arena, sc_comparison);
    *comparison = (sc_comparison){
        .arena = arena,
        .folder = folder,
        .manifest = manifest,
        .commands = {sc_json_strings(arena, json, "commands.baseline"),
                     sc_json_strings(arena, json, "commands.candidate")},
        .settings = sc_comparison_settings_read(sc_json_get(json, "settings")),
        .plan = {sc_protocol_named(sc_json_string(json, "plan.protocol", NULL)),
                 sc_json_string(json, "plan.reason", NULL), sc_json_bool(json, "plan.by_samples", false),
                 sc_json_number(json, "plan.work", 0), sc_json_number(json, "plan.slice", 0)},
        .wall_s = sc_json_number(json, "wall_s", 0),
    };
    for (sc_ending ending = SC_ENDED_NOT; ending <= SC_ENDED_FAILURE; ending++)
        if (sc_equal(sc_json_string(json, "ended", NULL), sc_ending_name(ending)))
            comparison->ending = ending;
    status = load_pairs(comparison, sc_json_get(json, "warmups"), true, err);
    return status == SC_OK ? load_pairs(comparison, sc_json_get(json, "pairs"), false, err) : status;
}
