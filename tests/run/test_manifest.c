#include "support.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "run/manifest.h"
#include "run/nodes.h"

static const char smallest[] = "{\"format\":1,\"kind\":\"profile\"}";

static const char *member(sc_arena *arena, const sc_manifest *manifest, const char *key) {
    sc_json json = sc_manifest_json(arena, manifest);
    json.value = yyjson_mut_obj_get(json.value, key);
    return sc_json_write(json, false);
}

static void each_kind_stores_its_own_settings(void **state) {
    sc_manifest recording = sc_manifest_new(*state, SC_KIND_RECORD, NULL, "/");
    sc_manifest divergence = sc_manifest_new(*state, SC_KIND_DIVERGE, NULL, "/");
    sc_manifest comparison = sc_manifest_new(*state, SC_KIND_COMPARE, NULL, "/");
    recording.settings = divergence.settings = (sc_run_settings){.warmup_steps = 1, .steps = 2, .max_disk_bytes = 3};
    assert_string_equal(member(*state, &recording, "settings"),
                        "{\"warmup_steps\":1,\"sample_stacks\":false,\"max_disk_bytes\":3}");
    assert_string_equal(member(*state, &divergence, "settings"), "{\"steps\":2,\"seed\":0,\"allow_rounding\":false}");
    assert_string_equal(member(*state, &comparison, "settings"), "null");
}

static void an_outcome_is_stored_once_there_is_one(void **state) {
    sc_manifest manifest = sc_manifest_new(*state, SC_KIND_ARM, "try", "/work"), again;
    assert_string_equal(member(*state, &manifest, "outcome"), "null");
    manifest.outcome = (sc_run_outcome){SC_END_PROCESS_EXIT, .exit_code = 0, .wall_s = 1.5};
    const char *folder = scratch_folder(*state);
    assert_int_equal(sc_manifest_save(sc_manifest_json(*state, &manifest), folder, NULL), SC_OK);
    assert_int_equal(sc_manifest_read(*state, folder, &again, NULL), SC_OK);
    assert_int_equal(again.kind, SC_KIND_ARM);
    assert_int_equal(again.started_unix_ns, manifest.started_unix_ns);
    assert_string_equal(member(*state, &again, "kind"), "\"compare-run\"");
    assert_string_equal(member(*state, &again, "outcome"),
                        "{\"end_reason\":\"process_exit\",\"exit_code\":0,\"wall_s\":1.5}");
}

static void make_folders(sc_arena *arena, const char *root, const char *prefix, int count) {
    for (int i = 0; i < count; i++)
        assert_int_equal(sc_file_make_folders(sc_format(arena, "%s/%s%d", root, prefix, i), NULL), SC_OK);
}

static void a_large_folder_is_refused_without_being_searched(void **state) {
    const char *root = scratch_folder(*state);
    make_folders(*state, root, "class-", 6000);
    make_file(*state, root, "class-7/node-a/run.json", smallest);
    sc_manifest manifest;
    sc_error err;
    assert_int_equal(sc_manifest_read(*state, root, &manifest, &err), SC_ERR_INPUT);
    assert_contains(err.message, "too large to search");
    assert_int_equal(sc_manifest_read(*state, sc_path_join(*state, root, "class-8"), &manifest, &err), SC_ERR_INPUT);
    assert_lacks(err.message, "too large");
}

static void many_small_folders_end_the_search_too(void **state) {
    const char *root = scratch_folder(*state);
    for (int i = 0; i < 6; i++)
        make_folders(*state, root, sc_format(*state, "%d/", i), 4000);
    make_file(*state, root, "0/0/node-a/run.json", smallest);
    sc_node_search search = sc_run_find_nodes(*state, root);
    assert_true(search.gave_up);
    assert_int_equal(search.folders.count, 0);
}

static void a_large_job_is_found_whole_beside_a_dataset(void **state) {
    const char *root = scratch_folder(*state);
    make_folders(*state, root, "data/", 6000);
    for (int i = 0; i < 300; i++) {
        make_file(*state, root, sc_format(*state, "hosts/job/node-%03d/run.json", i), smallest);
        make_folders(*state, root, sc_format(*state, "hosts/job/log-%d-", i), 20);
    }
    sc_strings nodes = sc_run_find_nodes(*state, root).folders;
    assert_int_equal(nodes.count, 300);
    assert_string_equal(sc_path_name(nodes.items[299]), "node-299");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(each_kind_stores_its_own_settings),
        ARENA_TEST(an_outcome_is_stored_once_there_is_one),
        ARENA_TEST(a_large_folder_is_refused_without_being_searched),
        ARENA_TEST(many_small_folders_end_the_search_too),
        ARENA_TEST(a_large_job_is_found_whole_beside_a_dataset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
