#include "support.h"

#include <string.h>

#include "base/text.h"
#include "run/origin.h"

#define SITE "/home/u/torch/torch_env/lib/python3.12/site-packages"

static const sc_libraries *from(void **state, const char *fact, const char *command) {
    yyjson_val *python;
    sc_error err;
    assert_int_equal(sc_json_parse(*state, fact, strlen(fact), "fact", &python, &err), SC_OK);
    sc_strings words = sc_split(*state, command, ' ');
    sc_libraries *libraries = SC_NEW(*state, sc_libraries);
    *libraries = sc_libraries_read(*state, python, &words);
    return libraries;
}

/* A virtual environment inside the project, with more members of the fact. */
static const sc_libraries *usual(void **state, const char *more) {
    const char *fact = "{\"library_folders\": [\"" SITE "\", \"/opt/deps\", \"/opt/deps/inner\"], "
                       "\"stdlib\": \"/opt/py/std\", \"recorder\": \"/src/scope/python/stepscope\", "
                       "\"project\": \"/home/u/torch\"";
    return from(state, sc_format(*state, "%s%s}", fact, more), "sh -c anything -m timm");
}

static void expect(const sc_libraries *libraries, const char *file, sc_owner owner, const char *module) {
    sc_origin origin = sc_origin_of(libraries, file, NULL);
    if (origin.owner != owner || (module || origin.module ? !sc_equal(origin.module, module) : false))
        fail_msg("%s: owner %u, module %s", file, origin.owner, origin.module ? origin.module : "none");
}

static void names_above_a_library_folder_mean_nothing(void **state) {
    const sc_libraries *libraries = usual(state, "");
    expect(libraries, SITE "/yaml/loader.py", SC_OWNER_LIBRARY, "yaml/loader.py");
    expect(libraries, SITE "/six.py", SC_OWNER_LIBRARY, "six.py");
    expect(libraries, "/home/u/torch/train.py", SC_OWNER_USER, NULL);
    expect(libraries, "/home/u/ml-packages/train.py", SC_OWNER_USER, NULL);
    expect(libraries, "/home/u/my-site-packages/train.py", SC_OWNER_USER, NULL);
    expect(libraries, "/home/u/stepscope/_recorder/train.py", SC_OWNER_USER, NULL);
    expect(libraries, "/opt/deps2/train.py", SC_OWNER_USER, NULL);
    expect(libraries, "train.py", SC_OWNER_USER, NULL);
}

static void stored_folders_may_have_any_name(void **state) {
    const sc_libraries *libraries = usual(state, "");
    expect(libraries, "/opt/deps/yaml/loader.py", SC_OWNER_LIBRARY, "yaml/loader.py");
    expect(libraries, "/opt/deps/inner/six.py", SC_OWNER_LIBRARY, "six.py");
    expect(libraries, "/opt/py/std/json/decoder.py", SC_OWNER_STDLIB, "json/decoder.py");
}

static void another_environment_on_the_path_holds_libraries_too(void **state) {
    expect(usual(state, ""), "/home/u/torch/old/lib/python3.12/site-packages/six.py", SC_OWNER_LIBRARY, "six.py");
}

static void a_project_may_lie_in_a_folder_that_sounds_like_a_librarys(void **state) {
    static const char *const projects[] = {"/a/site-packages/p", "/a/lib/python3/p", "/a/torchinductor_tests"};
    for (size_t i = 0; i < SC_COUNT(projects); i++)
        expect(&(sc_libraries){.project = projects[i]}, sc_format(*state, "%s/m/net.py", projects[i]), SC_OWNER_USER,
               NULL);
}

static void conda_keeps_its_packages_inside_the_standard_library(void **state) {
    const sc_libraries *libraries = from(state, "{\"stdlib\": \"/conda/envs/torch/lib/python3.11\"}", "python a.py");
    expect(libraries, "/conda/envs/torch/lib/python3.11/site-packages/six.py", SC_OWNER_LIBRARY, "six.py");
    expect(libraries, "/conda/envs/torch/lib/python3.11/random.py", SC_OWNER_STDLIB, "random.py");
}

static void of_checkouts_only_torch_and_stepscope_are_not_the_users(void **state) {
    sc_libraries libraries = *usual(state, "");
    libraries.torch = "/src/pytorch/torch";
    expect(&libraries, "/src/pytorch/torch/nn/init.py", SC_OWNER_LIBRARY, "torch/nn/init.py");
    expect(&libraries, "/src/pytorch/torch_bench.py", SC_OWNER_USER, NULL);
    expect(&libraries, "/src/scope/python/stepscope/_model.py", SC_OWNER_STEPSCOPE, "stepscope/_model.py");
    expect(&libraries, SITE "/stepscope/_model.py", SC_OWNER_STEPSCOPE, "stepscope/_model.py");
    expect(&libraries, "/src/mine/src/mine/net.py", SC_OWNER_USER, NULL);
}

static void the_package_that_was_started_is_the_users(void **state) {
    const sc_libraries *libraries = usual(state, ", \"main_modules\": [\"coverage\", \"lab.train\", \"timm\"]");
    expect(libraries, SITE "/lab/models/net.py", SC_OWNER_USER, NULL);
    expect(libraries, SITE "/lab.py", SC_OWNER_USER, NULL);
    expect(libraries, SITE "/labels/a.py", SC_OWNER_LIBRARY, "labels/a.py");
    expect(libraries, SITE "/coverage/a.py", SC_OWNER_LIBRARY, "coverage/a.py");
    expect(libraries, SITE "/timm/a.py", SC_OWNER_LIBRARY, "timm/a.py");
    expect(usual(state, ""), SITE "/timm/a.py", SC_OWNER_LIBRARY, "timm/a.py");
}

static void for_an_older_capture_the_command_says_what_was_started(void **state) {
    const sc_libraries *libraries = from(state, "{}", "python -m torch.distributed.run -m lab.train");
    expect(libraries, SITE "/lab/net.py", SC_OWNER_USER, NULL);
    expect(libraries, SITE "/torch/a.py", SC_OWNER_LIBRARY, "torch/a.py");
    expect(libraries, "<string>", SC_OWNER_UNKNOWN, NULL);
    expect(from(state, "[]", "python -c pass -m"), "<string>", SC_OWNER_USER, NULL);
}

static void code_without_a_file(void **state) {
    const sc_libraries *libraries = usual(state, ""), *inlined = usual(state, ", \"has_inline_script\": true");
    expect(libraries, "<frozen importlib._bootstrap>", SC_OWNER_STDLIB, NULL);
    expect(libraries, "<string>", SC_OWNER_UNKNOWN, NULL);
    expect(inlined, "<string>", SC_OWNER_USER, NULL);
    assert_int_equal(sc_origin_of(inlined, "<string>", "__create_fn__.<locals>.__init__").owner, SC_OWNER_UNKNOWN);
    expect(libraries, "<stdin>", SC_OWNER_USER, NULL);
    expect(libraries, "<ipython-input-3-5f2d1c0b9a7e>", SC_OWNER_USER, NULL);
    expect(libraries, "/tmp/ipykernel_4242/1839203.py", SC_OWNER_USER, NULL);
}

static void what_the_compiler_wrote(void **state) {
    const sc_libraries *libraries = usual(state, "");
    expect(libraries, "<eval_with_key>.12", SC_OWNER_COMPILER, NULL);
    expect(libraries, "/tmp/torchinductor_u/ab/cab.py", SC_OWNER_COMPILER, NULL);
    expect(libraries, "/home/u/torch/cache/5x/c5xqz2mmvnb7hpkyw4dj3tfa6oeuirlgs25xqz2mmvnb7hpkyw4d.py",
           SC_OWNER_COMPILER, NULL);
    expect(libraries, "/home/u/torchinductor_notes.py", SC_OWNER_USER, NULL);
}

static void with_nothing_stored_whole_components_decide(void **state) {
    (void)state;
    expect(NULL, "/usr/lib/python3/dist-packages/six.py", SC_OWNER_LIBRARY, "six.py");
    expect(NULL, "/home/u/.local/lib/python3.9/site-packages/six.py", SC_OWNER_LIBRARY, "six.py");
    expect(NULL, "C:\\env\\Lib\\site-packages\\six.py", SC_OWNER_LIBRARY, "six.py");
    expect(NULL, "site-packages/six.py", SC_OWNER_LIBRARY, "six.py");
    expect(NULL, "/usr/lib64/python3.9/json/decoder.py", SC_OWNER_STDLIB, "json/decoder.py");
    static const char *const users[] = {"/home/u/ml-packages/train.py",
                                        "/home/u/lib/python_tools/a.py",
                                        "/a/lib/python3.py",
                                        "/a/site-packages",
                                        "/",
                                        ""};
    for (size_t i = 0; i < SC_COUNT(users); i++)
        expect(NULL, users[i], SC_OWNER_USER, NULL);
}

static sc_owner in_trace(const char *frame) {
    return sc_origin_owner_in_trace(frame, strcspn(frame, "("));
}

static void a_trace_has_lost_its_folders(void **state) {
    assert_int_equal(in_trace("torch/nn/modules/module.py(1): site-packages/"), SC_OWNER_LIBRARY);
    assert_int_equal(in_trace("threading.py(1): run"), SC_OWNER_STDLIB);
    assert_int_equal(in_trace("stepscope/_model.py(1): f"), SC_OWNER_STEPSCOPE);
    assert_int_equal(in_trace(SITE "/six.py(1): f"), SC_OWNER_LIBRARY);
    assert_int_equal(in_trace("torch_utils.py(1): f"), SC_OWNER_USER);
    assert_int_equal(in_trace("/torch/train.py(1): f"), SC_OWNER_USER);
    assert_int_equal(in_trace(sc_format(*state, "%09000d.py(1): f", 1)), SC_OWNER_USER);
}

static void rules_ask_by_the_path_below_the_folder(void **state) {
    const sc_libraries *libraries = usual(state, "");
    sc_origin trainer = sc_origin_of(libraries, SITE "/transformers/trainer_seq2seq.py", NULL);
    assert_true(sc_origin_is_in(trainer, "transformers"));
    assert_true(sc_origin_is_in(trainer, "transformers/trainer*"));
    assert_true(sc_origin_is_in(trainer, "transformers/trainer_seq2seq.py"));
    assert_false(sc_origin_is_in(trainer, "transformers/trainer"));
    assert_false(sc_origin_is_in_any(trainer, (const char *[]){"torch", "torch_*", "trans", NULL}));
    assert_true(sc_origin_is_in_any(trainer, (const char *[]){"torch", "transformers", NULL}));
    assert_false(sc_origin_is_in(sc_origin_of(libraries, "/home/u/torch/train.py", NULL), "*"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(names_above_a_library_folder_mean_nothing),
        ARENA_TEST(stored_folders_may_have_any_name),
        ARENA_TEST(another_environment_on_the_path_holds_libraries_too),
        ARENA_TEST(a_project_may_lie_in_a_folder_that_sounds_like_a_librarys),
        ARENA_TEST(conda_keeps_its_packages_inside_the_standard_library),
        ARENA_TEST(of_checkouts_only_torch_and_stepscope_are_not_the_users),
        ARENA_TEST(the_package_that_was_started_is_the_users),
        ARENA_TEST(for_an_older_capture_the_command_says_what_was_started),
        ARENA_TEST(code_without_a_file),
        ARENA_TEST(what_the_compiler_wrote),
        ARENA_TEST(with_nothing_stored_whole_components_decide),
        ARENA_TEST(a_trace_has_lost_its_folders),
        ARENA_TEST(rules_ask_by_the_path_below_the_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
