#include "fix/record.h"

#include <math.h>

#include "base/text.h"
#include "run/manifest.h"

void sc_suggestion_add_members(sc_json to, const sc_suggestion *suggestion) {
    sc_json_add_string(to, "id", suggestion->id);
    sc_json_add_string(to, "title", suggestion->title);
    sc_json_add_string(to, "suggestion", suggestion->suggestion);
    sc_json_add_string(to, "risk", suggestion->risk);
    sc_json_add_string(to, "reason", suggestion->reason);
    sc_json_add_string(to, "place", suggestion->place);
    sc_json_add_number(to, "share", suggestion->share);
}

static void add_attempt(sc_json json, const sc_attempt *attempt) {
    sc_json_add_string(json, "candidate", attempt->id);
    sc_json_add_string(json, "title", attempt->title);
    sc_json_add_string(json, "from_finding", attempt->from_finding);
    sc_json_add_string(json, "describe", attempt->describe);
    sc_json_add_strings(json, "notes", &attempt->notes);
    sc_json_add_string(json, "folder", attempt->folder);
    sc_json_add_bool(json, "in_patch", attempt->in_patch);
}

sc_status sc_search_record_save(sc_arena *arena, const sc_search_record *record, sc_error *err) {
    sc_json manifest = sc_json_new(arena);
    manifest.value = yyjson_val_mut_copy(manifest.doc, record->manifest);
    sc_json json = sc_json_add_object(manifest, "search");
    sc_json_add_strings(json, "command", &record->command);
    sc_comparison_settings_add_json(json, "settings", &record->settings);
    sc_json_add_bool(json, "profiled", record->profiled);
    sc_json_add_bool(json, "finished", record->finished);
    sc_json attempts = sc_json_add_array(json, "attempts"), suggestions = sc_json_add_array(json, "suggestions");
    SC_EACH (attempt, &record->attempts)
        add_attempt(sc_json_add_object(attempts, NULL), attempt);
    SC_EACH (suggestion, &record->suggestions)
        sc_suggestion_add_members(sc_json_add_object(suggestions, NULL), suggestion);
    sc_json_add_string(json, "proof", record->proof);
    sc_json_add_strings(json, "targets", &record->targets);
    sc_json_add_strings(json, "backups", &record->backups);
    sc_json_add_strings(json, "limits", &record->limits);
    return sc_json_save(manifest, sc_path_join(arena, record->folder, "run.json"), err);
}

static sc_attempt read_attempt(sc_arena *arena, yyjson_val *json) {
    return (sc_attempt){
        .id = sc_json_string(json, "candidate", ""),
        .title = sc_json_string(json, "title", ""),
        .from_finding = sc_json_string(json, "from_finding", ""),
        .describe = sc_json_string(json, "describe", ""),
        .notes = sc_json_strings(arena, json, "notes"),
        .folder = sc_json_string(json, "folder", ""),
        .in_patch = sc_json_bool(json, "in_patch", false),
    };
}

static sc_suggestion read_suggestion(yyjson_val *json) {
    return (sc_suggestion){
        .id = sc_json_string(json, "id", ""),
        .title = sc_json_string(json, "title", ""),
        .suggestion = sc_json_string(json, "suggestion", ""),
        .risk = sc_json_string(json, "risk", ""),
        .reason = sc_json_string(json, "reason", ""),
        .place = sc_json_string(json, "place", NULL),
        .share = sc_json_number(json, "share", NAN),
    };
}

sc_status sc_search_record_load(sc_arena *arena, const char *folder, sc_search_record *out, sc_error *err) {
    yyjson_val *manifest;
    sc_status status = sc_manifest_load(arena, folder, &manifest, err);
    if (status != SC_OK)
        return status;
    yyjson_val *json = sc_json_get(manifest, "search");
    if (!yyjson_is_obj(json))
        return sc_fail(err, SC_ERR_INPUT, "%s/run.json: holds no search for fixes; the file is damaged", folder);
    *out = (sc_search_record){
        .folder = folder,
        .manifest = manifest,
        .command = sc_json_strings(arena, json, "command"),
        .settings = sc_comparison_settings_read(sc_json_get(json, "settings")),
        .profiled = sc_json_bool(json, "profiled", false),
        .finished = sc_json_bool(json, "finished", false),
        .proof = sc_json_string(json, "proof", NULL),
        .targets = sc_json_strings(arena, json, "targets"),
        .backups = sc_json_strings(arena, json, "backups"),
        .limits = sc_json_strings(arena, json, "limits"),
    };
    size_t i, n;
    yyjson_val *attempts = sc_json_get(json, "attempts"), *suggestions = sc_json_get(json, "suggestions"), *item;
    yyjson_arr_foreach (attempts, i, n, item)
        *SC_PUSH(arena, &out->attempts) = read_attempt(arena, item);
    yyjson_arr_foreach (suggestions, i, n, item)
        *SC_PUSH(arena, &out->suggestions) = read_suggestion(item);
    return SC_OK;
}
