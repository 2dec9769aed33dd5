#include "memory/snapshot/run.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

static const char foreign_schema[] = "torch-cudagraph-debug/memory-run";

static const sc_field history_fields[] = {{"status", 0, SC_FIELD_STRING, .text = ""}, {0}};

static const sc_field point_fields[] = {
    {SC_LIST("history", sc_memory_point, history, history_fields)},
    {SC_FIELD_AS("state", sc_memory_point, stored_state.text)},
    {SC_FIELD_AS("state_file", sc_memory_point, stored_state.file)},
    {SC_FIELD_AS("state_sha256", sc_memory_point, stored_state.sha256)},
    {SC_FIELD_AS("event_file", sc_memory_point, stored_events.file)},
    {SC_FIELD_AS("event_sha256", sc_memory_point, stored_events.sha256)},
    {0},
};

static int by_device(const void *a, const void *b) {
    return SC_ORDER(((const sc_device_use *)a)->device, ((const sc_device_use *)b)->device);
}

static void read_devices(sc_arena *arena, yyjson_val *samples, sc_memory_point *point) {
    yyjson_val *key, *sample;
    size_t i, n;
    yyjson_obj_foreach (samples, i, n, key, sample) {
        int64_t free_bytes = sc_json_int(sample, "free_bytes", -1), total = sc_json_int(sample, "total_bytes", -1);
        bool sound = free_bytes >= 0 && total >= free_bytes && total <= (int64_t)1 << 60;
        if (i < SC_SNAPSHOT_MAX_DEVICES)
            *SC_PUSH(arena, &point->devices) =
                (sc_device_use){strtol(yyjson_get_str(key), NULL, 10), sound ? total - free_bytes : -1};
    }
    SC_SORT(&point->devices, by_device);
}

sc_status sc_memory_run_from_bundle(sc_arena *arena, const sc_bundle *bundle, sc_memory_run *out, sc_error *err) {
    if (!sc_equal(bundle->schema, SC_MEMORY_SCHEMA) && !sc_equal(bundle->schema, foreign_schema))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a memory bundle, but \"%s\"", bundle->origin, bundle->schema);
    *out = (sc_memory_run){bundle, SC_NEW_ARRAY(arena, sc_memory_point, bundle->points.count)};
    SC_EACH (stored, &bundle->points) {
        sc_memory_point *point = &out->points[out->count++];
        *point = (sc_memory_point){bundle, stored->label};
        sc_fields_read(arena, point_fields, stored->record, point);
        read_devices(arena, sc_json_get(stored->record, "device_memory"), point);
        yyjson_val *list = sc_json_get(stored->record, "observations"), *item;
        bool sound = yyjson_is_arr(list) && yyjson_arr_size(list) <= SC_MAX_OBSERVATIONS;
        size_t i, n;
        yyjson_arr_foreach (list, i, n, item)
            if (sound)
                sound = sc_usage_read(item, SC_PUSH(arena, &point->observations));
        if (!sound)
            return sc_fail(err, SC_ERR_INPUT, "%s: the statistics of point \"%s\" are missing or impossible",
                           bundle->origin, point->label);
        sc_usage_sort(&point->observations);
    }
    return SC_OK;
}

static sc_status observe(sc_arena *arena, const sc_snapshot *snapshot, const char *name, sc_stream_usages *out,
                         sc_error *err) {
    *out = sc_usage_observe(arena, snapshot);
    if (out->count > SC_MAX_OBSERVATIONS)
        return sc_fail(err, SC_ERR_INPUT, "%s: more than %d pairs of pool and stream", name, SC_MAX_OBSERVATIONS);
    return SC_OK;
}

static sc_status open_pickle(sc_arena *arena, const char *path, sc_memory_run *out, sc_error *err) {
    sc_bundle *bundle = sc_bundle_of_file(arena, path, "snapshot");
    bundle->run_id = sc_path_absolute(arena, path);
    sc_memory_point *point = SC_NEW(arena, sc_memory_point);
    *point = (sc_memory_point){bundle, bundle->points.items[0].label};
    *out = (sc_memory_run){bundle, point, 1, true};
    sc_status status = sc_snapshot_load(arena, path, &point->state, err);
    if (status != SC_OK)
        return status;
    bundle->warnings = point->state->warnings;
    return observe(arena, point->state, path, &point->observations, err);
}

sc_status sc_memory_run_open(sc_arena *arena, const sc_bundle_source *source, sc_memory_run *out, sc_error *err) {
    if (source->path && !sc_file_is_folder(source->path))
        return open_pickle(arena, source->path, out, err);
    sc_bundle *bundle;
    sc_status status = sc_bundle_open(arena, source, &bundle, err);
    return status == SC_OK ? sc_memory_run_from_bundle(arena, bundle, out, err) : status;
}

static sc_status read_payload(sc_arena *arena, const sc_memory_point *point, sc_memory_payload stored, yyjson_val **out,
                              sc_error *err) {
    sc_bytes text = {stored.text, stored.text ? strlen(stored.text) : 0};
    sc_status status =
        stored.text ? SC_OK : sc_bundle_read_payload(arena, point->bundle, stored.file, stored.sha256, &text, err);
    const char *name = sc_format(arena, "%s/%s", point->bundle->origin, stored.file ? stored.file : point->label);
    return status == SC_OK ? sc_json_parse(arena, text.bytes, text.length, name, out, err) : status;
}

/* torch-cudagraph-debug keeps an interval's events in a file of their own. */
static sc_status join_events(sc_arena *arena, const sc_memory_point *point, yyjson_val **state, sc_error *err) {
    yyjson_val *events, *item, *by_device[SC_SNAPSHOT_MAX_DEVICES] = {0};
    sc_status status = read_payload(arena, point, point->stored_events, &events, err);
    if (status != SC_OK)
        return status;
    yyjson_val *devices = sc_json_get(events, "devices");
    size_t i, n;
    yyjson_arr_foreach (devices, i, n, item) {
        int64_t device = sc_json_int(item, "device_index", -1);
        if (device < 0 || device >= SC_SNAPSHOT_MAX_DEVICES)
            return sc_fail(err, SC_ERR_INPUT, "%s: the events of \"%s\" name no valid device", point->bundle->origin,
                           point->label);
        by_device[device] = sc_json_get(item, "entries");
    }
    sc_json joined = sc_json_new(arena), traces = sc_json_add_array(joined, "device_traces");
    for (i = 0; i < SC_COUNT(by_device); i++)
        sc_json_add_read(traces, NULL, by_device[i]);
    sc_json_add_read(joined, "segments", yyjson_is_arr(*state) ? *state : sc_json_get(*state, "segments"));
    sc_json_add_read(joined, "allocator_settings", sc_json_get(*state, "allocator_settings"));
    *state = sc_json_freeze(joined);
    return SC_OK;
}

static bool agrees(const sc_stream_usages *stored, const sc_stream_usages *found) {
    SC_EACH (observation, found) {
        sc_usage usage = sc_usage_sum(stored, (sc_selector){SC_SCOPE_STREAM, observation->pool, observation->stream});
        if (memcmp(&usage, &observation->usage, sizeof usage) != 0)
            return false;
    }
    return stored->count == found->count;
}

static sc_status load(sc_arena *arena, sc_arena *scratch, sc_memory_point *point, sc_error *err) {
    const char *name = sc_format(scratch, "%s, point \"%s\"", point->bundle->origin, point->label);
    yyjson_val *json;
    sc_snapshot *state;
    sc_stream_usages found;
    sc_status status = read_payload(scratch, point, point->stored_state, &json, err);
    if (status == SC_OK && point->stored_events.file)
        status = join_events(scratch, point, &json, err);
    if (status != SC_OK ||
        (status = sc_snapshot_read(arena, sc_values_from_json(scratch, json), name, &state, err)) != SC_OK ||
        (status = observe(scratch, state, name, &found, err)) != SC_OK)
        return status;
    if (!agrees(&point->observations, &found))
        return sc_fail(err, SC_ERR_INPUT, "%s: its segments disagree with its recorded statistics", name);
    point->state = state;
    return SC_OK;
}

sc_status sc_memory_point_load(sc_arena *arena, sc_memory_point *point, sc_error *err) {
    if (point->state)
        return SC_OK;
    sc_arena *scratch = sc_arena_new();
    sc_status status = load(arena, scratch, point, err);
    sc_arena_free(scratch);
    return status;
}

int64_t sc_memory_point_used_bytes(const sc_memory_point *point, int64_t device) {
    size_t at = SC_BISECT(&point->devices, &(sc_device_use){device}, by_device, false);
    return at < point->devices.count && point->devices.items[at].device == device ? point->devices.items[at].used_bytes
                                                                                  : -1;
}

void sc_memory_point_list(sc_arena *arena, const sc_memory_point *point, sc_scope scope, sc_selectors *list) {
    if (scope < SC_SCOPE_DEVICE) {
        sc_selectors_add(arena, list, (sc_selector){scope});
        return;
    }
    SC_EACH (observation, &point->observations)
        sc_selectors_add(arena, list, (sc_selector){scope, observation->pool, observation->stream});
    for (size_t i = 0; scope == SC_SCOPE_DEVICE && i < point->devices.count; i++)
        sc_selectors_add(arena, list, (sc_selector){scope, {.device = point->devices.items[i].device}});
}

sc_status sc_memory_point_record(sc_json record, const sc_snapshot *snapshot, const char *folder, sc_error *err) {
    sc_arena *arena = record.arena;
    sc_stream_usages observations;
    sc_status status = observe(arena, snapshot, "the snapshot", &observations, err);
    if (status != SC_OK)
        return status;
    sc_json list = sc_json_add_array(record, "observations");
    SC_EACH (observation, &observations) {
        sc_json row = sc_json_add_object(list, NULL);
        sc_selector_add_json(row, "", (sc_selector){SC_SCOPE_STREAM, observation->pool, observation->stream});
        sc_usage_add_json(row, &observation->usage);
    }
    sc_json warnings = {arena, record.doc, yyjson_mut_obj_get(record.value, "warnings")};
    SC_EACH (warning, &snapshot->warnings)
        sc_json_add_string(warnings, NULL, *warning);
    const char *state = sc_json_write(sc_snapshot_json(arena, snapshot, true), false), *digest;
    if (!folder) {
        sc_json_add_string(record, "state", state);
        return SC_OK;
    }
    const char *file = sc_format(arena, "states/%04" PRId64 ".json.gz",
                                 yyjson_mut_get_sint(yyjson_mut_obj_get(record.value, "index")));
    if ((status = sc_bundle_write_payload(arena, folder, file, (sc_bytes){state, strlen(state)}, &digest, err)) !=
        SC_OK)
        return status;
    sc_json_add_string(record, "state_file", file);
    sc_json_add_string(record, "state_sha256", digest);
    return sc_bundle_append(folder, record, err);
}
