#include "support.h"

#include <string.h>

#include "base/shell.h"
#include "base/text.h"
#include "commands/arguments.h"
#include "commands/cli/help.h"
#include "commands/cli/parser.h"

static const sc_option run_options[] = {
    {.name = "command", .type = SC_OPTION_COMMAND, .traits = SC_OPTION_POSITIONAL | SC_OPTION_REQUIRED, .value = "CMD"},
    {.name = "steps", .type = SC_OPTION_INTEGER, .fallback = "50", .minimum = 1, .value = "N", .help = "how many"},
    {.name = "seconds", .type = SC_OPTION_NUMBER},
    {.name = "out_dir", .flag = "out", .type = SC_OPTION_STRING},
    {.name = "outer", .type = SC_OPTION_FLAG, .traits = SC_OPTION_HIDDEN | SC_OPTION_CLI_ONLY},
    {.name = "agent", .type = SC_OPTION_STRINGS, .choices = "a|b"},
    {0},
};
static const sc_command run = {
    .name = "run", .summary = "runs", .example = "stepscope run -- x", .options = {run_options}};
static const sc_command table = {.name = "memory table", .summary = "tabulates", .example = "stepscope memory table"};
static const sc_command *const commands[] = {&run, &table, NULL};

static sc_status parse(sc_arena *arena, const char *line, sc_invocation *out, sc_error *err) {
    sc_strings words;
    assert_int_equal(sc_shell_split(arena, line, &words, NULL), SC_OK);
    *SC_PUSH(arena, &words) = NULL;
    return sc_parse(arena, commands, words.items, out, err);
}

static sc_invocation parsed(sc_arena *arena, const char *line) {
    sc_invocation invocation;
    assert_int_equal(parse(arena, line, &invocation, NULL), SC_OK);
    return invocation;
}

static const char *words_of(sc_arena *arena, yyjson_val *arguments, const char *name) {
    sc_strings words = sc_json_strings(arena, arguments, name);
    return sc_strings_join(arena, &words, ",");
}

static void reads_flags_as_argparse_does(void **state) {
    yyjson_val *got = parsed(*state, "run --st=7 --sec 0.5 --out=a=b --agent a --ag b --json py --steps 3").arguments;
    assert_int_equal(sc_json_int(got, "steps", 0), 7);
    assert_near(sc_json_number(got, "seconds", 0), 0.5, 0);
    assert_string_equal(sc_json_string(got, "out_dir", ""), "a=b");
    assert_true(sc_json_bool(got, "json", false));
    assert_string_equal(words_of(*state, got, "agent"), "a,b");
    assert_string_equal(words_of(*state, got, "command"), "py,--steps,3");
}

static void hands_the_command_over_untouched(void **state) {
    yyjson_val *got = parsed(*state, "run -- -x -- --help '' caf\xE9").arguments;
    assert_string_equal(words_of(*state, got, "command"), "-x,--,--help,,caf\xE9");
    assert_int_equal(sc_json_int(got, "steps", 0), 50);
    assert_null(sc_json_get(got, "seconds"));
}

static void refusals_name_the_cause(void **state) {
    static const char *const cases[][2] = {
        {"rnu", "did you mean run?"},
        {"run", "run needs CMD, as in: stepscope run -- x"},
        {"run --stpes 3 x", "did you mean --steps?"},
        {"run --s 3 x", "--s could mean --steps or --seconds"},
        {"run --steps", "--steps needs a value"},
        {"run --out -- x", "--out needs a value"},
        {"run --steps 1.5 x", "--steps needs a whole number"},
        {"run --steps= x", "--steps needs a whole number"},
        {"run --steps -1 x", "at least 1"},
        {"run --steps 1e30 x", "at most 2147483647"},
        {"run --seconds nan x", "--seconds needs a number, not \"nan\""},
        {"run --seconds 2s x", "--seconds needs a number"},
        {"run --json=1 x", "--json takes no value"},
        {"run --agent c x", "one of a, b"},
        {"memory tabel", "did you mean table?"},
        {"memory", "needs one of table"},
        {"memory table extra", "does not expect extra"},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        sc_invocation invocation;
        sc_error err;
        assert_int_equal(parse(*state, cases[i][0], &invocation, &err), SC_ERR_USAGE);
        assert_contains(err.message, cases[i][1]);
    }
}

static void help_needs_no_valid_arguments(void **state) {
    assert_int_equal(parsed(*state, "run --steps x -h").want, SC_WANT_HELP);
    assert_int_equal(parsed(*state, "memory --help").want, SC_WANT_HELP);
    assert_ptr_equal(parsed(*state, "help memory table").command, &table);
    const char *help = sc_help_command(*state, &run, 80);
    assert_contains(help, "usage: stepscope run [options] -- CMD\n");
    assert_contains(help, "how many (default: 50)");
    assert_contains(help, "example:\n  stepscope run -- x\n");
    assert_lacks(help, "--outer");
}

static sc_status check_for_tool(sc_arena *arena, const char *json, yyjson_val **out, sc_error *err) {
    yyjson_val *given;
    assert_int_equal(sc_json_parse(arena, json, strlen(json), "", &given, NULL), SC_OK);
    return sc_arguments_check(arena, &run, given, true, out, err);
}

static void a_tool_takes_a_command_in_three_forms(void **state) {
    static const char *const forms[] = {"[\"py\",\"a b\"]", "\"py 'a b'\"", "\"[\\\"py\\\",\\\"a b\\\"]\""};
    for (size_t i = 0; i < SC_COUNT(forms); i++) {
        yyjson_val *got;
        const char *json = sc_format(*state, "{\"command\":%s,\"out_dir\":\"\",\"steps\":null}", forms[i]);
        assert_int_equal(check_for_tool(*state, json, &got, NULL), SC_OK);
        assert_string_equal(words_of(*state, got, "command"), "py,a b");
        assert_null(sc_json_get(got, "out_dir"));
        assert_int_equal(sc_json_int(got, "steps", 0), 50);
    }
}

static void a_tool_hears_its_own_argument_names(void **state) {
    static const char *const cases[][2] = {
        {"{\"command\":[]}", "command needs a command"},
        {"{\"command\":[\"a\",1]}", "command needs a string, not 1"},
        {"{\"command\":[\"a\\u0000b\"]}", "command needs a string"},
        {"{\"command\":\"a && b\"}", "needs a shell"},
        {"{\"command\":\"a\",\"step\":1}", "did you mean steps?"},
        {"{\"command\":\"a\",\"json\":true}", "unknown argument json"},
        {"{\"command\":\"a\",\"steps\":true}", "steps needs a whole number, not true"},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        yyjson_val *got;
        sc_error err;
        assert_int_equal(check_for_tool(*state, cases[i][0], &got, &err), SC_ERR_USAGE);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(reads_flags_as_argparse_does),
        ARENA_TEST(hands_the_command_over_untouched),
        ARENA_TEST(refusals_name_the_cause),
        ARENA_TEST(help_needs_no_valid_arguments),
        ARENA_TEST(a_tool_takes_a_command_in_three_forms),
        ARENA_TEST(a_tool_hears_its_own_argument_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
