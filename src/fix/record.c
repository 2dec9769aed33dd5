#include "fix/record.h"

#include "base/text.h"

const char *const sc_goal_names[] = {"speed", "memory", NULL};

const sc_field sc_suggestion_fields[] = {
    {SC_FIELD(sc_suggestion, id), .text = ""},
    {SC_FIELD(sc_suggestion, title), .text = ""},
    {SC_FIELD(sc_suggestion, suggestion), .text = ""},
    {SC_FIELD(sc_suggestion, risk), .text = ""},
    {SC_FIELD(sc_suggestion, reason), .text = ""},
    {SC_FIELD(sc_suggestion, place)},
    {SC_FIELD(sc_suggestion, share)},
    {0},
};

static const sc_field attempt_fields[] = {
    {SC_FIELD_AS("candidate", sc_attempt, id), .text = ""},
    {SC_FIELD(sc_attempt, title), .text = ""},
    {SC_FIELD(sc_attempt, from_finding), .text = ""},
    {SC_FIELD(sc_attempt, describe), .text = ""},
    {SC_FIELD(sc_attempt, notes)},
    {SC_FIELD(sc_attempt, folder), .text = ""},
    {SC_FIELD(sc_attempt, before)},
    {SC_FIELD(sc_attempt, is_rewrite)},
    {SC_FIELD(sc_attempt, in_patch)},
    {0},
};

static const sc_field record_fields[] = {
    {SC_FIELD(sc_search_record, command)},
    {SC_OBJECT("settings", sc_search_record, settings, sc_comparison_settings_fields)},
    {SC_FIELD(sc_search_record, goal), .names = sc_goal_names},
    {SC_FIELD(sc_search_record, profiled)},
    {SC_FIELD(sc_search_record, finished)},
    {SC_LIST("attempts", sc_search_record, attempts, attempt_fields)},
    {SC_LIST("suggestions", sc_search_record, suggestions, sc_suggestion_fields)},
    {SC_FIELD(sc_search_record, proof)},
    {SC_FIELD(sc_search_record, leanest)},
    {SC_FIELD(sc_search_record, targets)},
    {SC_FIELD(sc_search_record, backups)},
    {SC_FIELD(sc_search_record, limits)},
    {0},
};

const char *sc_attempt_first_step_path(sc_arena *arena, const char *folder) {
    return sc_format(arena, "%s-first-step", folder);
}

const char *sc_attempt_no_dropout_path(sc_arena *arena, const char *folder, sc_arm arm) {
    return sc_format(arena, "%s-no-dropout/%s", folder, sc_arm_names[arm]);
}

static const char *outside(const char *relative) {
    return relative && (*relative == '/' || sc_contains(relative, "..")) ? relative : NULL;
}

static const char *find_path_outside(const sc_search_record *record) {
    SC_EACH (attempt, &record->attempts)
        if (outside(attempt->folder) || outside(attempt->before))
            return outside(attempt->folder) ? attempt->folder : attempt->before;
    return outside(record->proof) ? record->proof : outside(record->leanest);
}

sc_status sc_search_record_save(sc_arena *arena, const sc_search_record *record, sc_error *err) {
    sc_json json = sc_manifest_json(arena, &record->manifest);
    sc_fields_write(sc_json_add_object(json, "search"), record_fields, record);
    return sc_manifest_save(json, record->folder, err);
}

sc_status sc_search_record_load(sc_arena *arena, const char *folder, sc_search_record *out, sc_error *err) {
    out->folder = folder;
    sc_status status = sc_manifest_read(arena, folder, &out->manifest, err);
    if (status != SC_OK)
        return status;
    yyjson_val *json = sc_json_get(out->manifest.raw.all, "search");
    if (!yyjson_is_obj(json))
        return sc_fail(err, SC_ERR_INPUT, "%s/run.json: holds no search for fixes; the file is damaged", folder);
    sc_fields_read(arena, record_fields, json, out);
    if (find_path_outside(out))
        return sc_fail(err, SC_ERR_INPUT, "%s/run.json: names a trial outside the run, %s; the file is damaged", folder,
                       find_path_outside(out));
    SC_EACH (attempt, &out->attempts)
        attempt->before = attempt->before || out->goal == SC_GOAL_SPEED ? attempt->before : SC_SEARCH_PROFILE;
    return SC_OK;
}
