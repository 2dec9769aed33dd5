#include <string.h>
#include <unistd.h>

#include "base/sha256.h"
#include "base/text.h"
#include "stats/random.h"
#include "support.h"
#include "tensors/compare/analysis.h"
#include "tensors/recording.h"
#include "tensors/stream.h"

static const float floats[] = {1, 2, 3, 4, 5, 6};
static const int64_t shape[] = {2, 3};
static const sc_tensor_input inputs[] = {
    {"a", {SC_DTYPE_UINT8, 1, (const int64_t[]){3}, "abc"}},
    {"a#1", {SC_DTYPE_FLOAT32, 2, shape, floats}, (const int64_t[]){1, 2}},
    {"a", {SC_DTYPE_FLOAT32, 0, NULL, floats + 5}},
    {"__metadata__", {SC_DTYPE_BFLOAT16, 1, (const int64_t[]){0}}},
    {"brief", {SC_DTYPE_FLOAT32, 2, shape, floats}, .summary_only = true},
};

static sc_json add_point(sc_arena *arena, const char *folder, int64_t index) {
    sc_json record = sc_json_new(arena);
    sc_json_add_int(record, "index", index);
    sc_json_add_string(record, "label", sc_format(arena, "p%d", (int)index));
    assert_int_equal(sc_tensor_recording_add(record, inputs, SC_COUNT(inputs), folder, NULL), SC_OK);
    return record;
}

static sc_status open_folder(sc_arena *arena, const char *folder, sc_tensor_run *run, sc_error *err) {
    return sc_tensor_run_open(arena, &(sc_bundle_source){folder}, NULL, run, err);
}

static void a_bundle_gives_back_what_was_recorded(void **state) {
    const char *folder = scratch_folder(*state);
    sc_json manifest = sc_json_new(*state);
    sc_tensor_run run;
    assert_int_equal(sc_tensor_recording_open(manifest, folder, NULL), SC_OK);
    assert_int_equal(sc_tensor_recording_open(sc_json_new(*state), folder, NULL), SC_ERR_USAGE);
    add_point(*state, folder, 0);
    assert_int_equal(open_folder(*state, folder, &run, NULL), SC_OK);
    assert_true(run.count == 1 && !run.bundle->complete);
    add_point(*state, folder, 1);
    assert_int_equal(sc_tensor_recording_finish(manifest, 2, true, folder, NULL), SC_OK);
    assert_int_equal(open_folder(*state, folder, &run, NULL), SC_OK);
    assert_true(run.count == 2 && run.bundle->complete);
    for (size_t i = 0; i < SC_COUNT(inputs); i++) {
        const sc_tensor_observation *found = sc_tensor_point_find(&run.points[1], inputs[i].name, i == 2);
        char values[sizeof floats];
        assert_ptr_equal(found, &run.points[1].observations.items[i]);
        assert_int_equal(sc_tensor_point_read(&run.points[1], found, values, NULL),
                         inputs[i].summary_only ? SC_ERR_USAGE : SC_OK);
        if (!inputs[i].summary_only && inputs[i].tensor.data)
            assert_memory_equal(values, inputs[i].tensor.data, sc_tensor_bytes(&found->tensor));
    }
}

static void a_run_in_memory_compares_with_a_bundle(void **state) {
    const char *folder = scratch_folder(*state);
    sc_json arguments = sc_json_new(*state);
    sc_json manifest = sc_json_add_object(sc_json_add_object(arguments, "reference"), "manifest");
    sc_json_add_string(arguments, "candidate", folder);
    assert_int_equal(sc_tensor_recording_open(sc_json_new(*state), folder, NULL), SC_OK);
    assert_int_equal(sc_tensor_recording_open(manifest, NULL, NULL), SC_OK);
    add_point(*state, folder, 0);
    sc_json record = add_point(*state, NULL, 7);
    sc_json_add_built(sc_json_add_array(manifest, "points"), NULL, record);
    sc_tensor_memory memory = {0};
    yyjson_val *observations = sc_json_get(sc_json_freeze(record), "observations");
    for (size_t i = 0; i < SC_COUNT(inputs); i++)
        *SC_PUSH(*state, &memory) = (sc_tensor_held){sc_json_string(yyjson_arr_get(observations, i), "sha256", ""),
                                                     inputs[i].tensor.data, sc_tensor_bytes(&inputs[i].tensor)};
    sc_tensor_memory_sort(&memory);
    sc_analysis report;
    sc_error err;
    yyjson_val *frozen = sc_json_freeze(arguments);
    assert_int_equal(sc_tensor_analyse(*state, "compare-points", frozen, &memory, NULL, &report, &err), SC_OK);
    assert_int_equal(sc_json_int(sc_json_freeze(report.result.json), "matched_count", 0), SC_COUNT(inputs));
    assert_int_equal(sc_tensor_analyse(*state, "compare-points", frozen, NULL, NULL, &report, &err), SC_ERR_INPUT);
    assert_contains(err.message, "neither in memory nor in a bundle");
}

/* Whatever opens must lie within the file. */
static sc_status open_as_safetensors(const char *path, const char *bytes, size_t length) {
    sc_arena *arena = sc_arena_new();
    sc_safetensors file;
    assert_int_equal(sc_file_write(path, bytes, length, NULL), SC_OK);
    sc_status status = sc_safetensors_open(arena, path, &file, NULL);
    if (status == SC_OK)
        SC_EACH (entry, &file.entries)
            assert_true(entry->offset + sc_tensor_bytes(&entry->tensor) <= length);
    sc_arena_free(arena);
    return status;
}

static void damaged_safetensors_are_refused_or_stay_in_bounds(void **state) {
    const char *path = sc_path_join(*state, scratch_folder(*state), "x.safetensors");
    sc_safetensors_entry entries[] = {{"a", inputs[0].tensor}, {"b", inputs[1].tensor}, {"c", inputs[3].tensor}};
    sc_bytes whole;
    sc_safetensors file;
    assert_int_equal(sc_safetensors_write(*state, path, entries, SC_COUNT(entries), NULL, NULL), SC_OK);
    assert_int_equal(sc_file_read(*state, path, 1000, &whole, NULL), SC_OK);
    assert_int_equal(sc_safetensors_open(*state, path, &file, NULL), SC_OK);
    assert_memory_equal(whole.bytes + sc_safetensors_find(&file, "b")->offset, floats, sizeof floats);
    for (size_t length = 0; length < whole.length; length++)
        assert_int_equal(open_as_safetensors(path, whole.bytes, length), SC_ERR_INPUT);
    sc_random random = {3};
    for (int round = 0; round < 3000 && whole.length; round++) {
        char *copy = sc_copy_bytes(*state, whole.bytes, whole.length);
        copy[sc_random_next(&random) % whole.length] = "0123456789-,CF"[sc_random_next(&random) % 14];
        open_as_safetensors(path, copy, whole.length);
    }
    entries[1].name = "a";
    assert_int_equal(sc_safetensors_write(*state, path, entries, SC_COUNT(entries), NULL, NULL), SC_ERR_USAGE);
}

static void digests_do_not_depend_on_the_parts_or_the_processor(void **state) {
    unsigned char bytes[300];
    sc_random random = {5};
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)sc_random_next(&random);
    for (size_t i = 0; i < 2 * sizeof bytes; i++) {
        size_t length = i / 2, cut = sc_random_next(&random) % (length + 1);
        sc_hasher hasher = sc_hasher_start();
        hasher.accelerated &= i % 2;
        sc_hasher_add(&hasher, bytes, cut);
        sc_hasher_add(&hasher, bytes + cut, length - cut);
        sc_hash hash = sc_hasher_finish(&hasher);
        assert_string_equal(hash.digits, sc_sha256(*state, bytes, length));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_bundle_gives_back_what_was_recorded),
        ARENA_TEST(a_run_in_memory_compares_with_a_bundle),
        ARENA_TEST(damaged_safetensors_are_refused_or_stay_in_bounds),
        ARENA_TEST(digests_do_not_depend_on_the_parts_or_the_processor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
