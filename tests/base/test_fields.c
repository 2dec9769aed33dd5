#include "support.h"

#include <math.h>
#include <string.h>

#include "base/fields.h"

typedef enum { RED, GREEN } colour;

typedef struct {
    double value;
} point;

typedef struct {
    bool flag;
    int small;
    unsigned natural;
    int64_t large;
    size_t size;
    double number;
    const char *text, *deep;
    colour colour;
    sc_strings words;
    yyjson_val *raw;
    point inner;
    SC_VECTOR(point) points, numbers;
} whole;

static const char *const colours[] = {"red", "green", NULL};
static const sc_field point_fields[] = {{SC_FIELD(point, value)}, {0}};
static const sc_field bare_fields[] = {{SC_FIELD_AS("", point, value)}, {0}};
static const sc_field whole_fields[] = {
    {SC_FIELD(whole, flag), SC_OR(true)},
    {SC_FIELD(whole, small), SC_OR(-1)},
    {SC_FIELD(whole, natural)},
    {SC_FIELD(whole, large)},
    {SC_FIELD(whole, size)},
    {SC_FIELD(whole, number)},
    {SC_FIELD(whole, text), .text = "none"},
    {SC_FIELD_AS("a.b.c", whole, deep)},
    {SC_FIELD(whole, colour), .names = colours},
    {SC_FIELD(whole, words)},
    {SC_FIELD(whole, raw)},
    {SC_OBJECT("inner", whole, inner, point_fields)},
    {SC_LIST("points", whole, points, point_fields)},
    {SC_LIST("numbers", whole, numbers, bare_fields)},
    {0},
};

static const char full[] = "{\"flag\":false,\"small\":-7,\"natural\":4294967295,\"large\":9007199254740993,\"size\":5,"
                           "\"number\":0.25,\"text\":\"x\",\"a\":{\"b\":{\"c\":\"y\"}},\"colour\":\"green\","
                           "\"words\":[\"p\",\"q\"],\"raw\":[{}],\"inner\":{\"value\":1.5},"
                           "\"points\":[{\"value\":2.5}],\"numbers\":[3.5,4.5]}";

static whole read_text(sc_arena *arena, const char *text) {
    yyjson_val *json;
    assert_int_equal(sc_json_parse(arena, text, strlen(text), "", &json, NULL), SC_OK);
    whole out;
    memset(&out, 0x5A, sizeof out);
    sc_fields_read(arena, whole_fields, json, &out);
    return out;
}

static const char *written(sc_arena *arena, const sc_field *fields, whole from) {
    sc_json json = sc_json_new(arena);
    sc_fields_write(json, fields, &from);
    return sc_json_write(json, false);
}

static void every_type_survives_the_round_trip(void **state) {
    whole got = read_text(*state, full);
    assert_int_equal(got.large, 9007199254740993);
    assert_int_equal(got.colour, GREEN);
    assert_string_equal(got.deep, "y");
    assert_near(got.numbers.items[1].value, 4.5, 0);
    assert_string_equal(written(*state, whole_fields, got), full);
}

static void anything_unusable_reads_as_the_fallback(void **state) {
    static const char *const inputs[] = {
        "{}",
        "7",
        "{\"small\":2147483648,\"natural\":-1,\"large\":1e300,\"size\":-1,\"colour\":\"blue\"}",
        "{\"large\":9223372036854775808,\"small\":18446744073709551615,\"natural\":4294967296}",
        "{\"flag\":0,\"small\":\"1\",\"number\":\"1\",\"text\":1,\"a\":[],\"colour\":1,\"words\":{},\"inner\":1,"
        "\"points\":{\"a\":1}}",
    };
    for (size_t i = 0; i < SC_COUNT(inputs); i++)
        assert_string_equal(written(*state, whole_fields, read_text(*state, inputs[i])),
                            "{\"flag\":true,\"small\":-1,\"natural\":0,\"large\":0,\"size\":0,\"number\":null,"
                            "\"text\":\"none\",\"a\":{\"b\":{\"c\":null}},\"colour\":\"red\",\"words\":[],\"raw\":null,"
                            "\"inner\":{\"value\":null},\"points\":[],\"numbers\":[]}");
}

static void an_optional_field_is_written_only_if_it_says_something(void **state) {
    sc_field optional[SC_COUNT(whole_fields)];
    for (size_t i = 0; i < SC_COUNT(optional); i++) {
        optional[i] = whole_fields[i];
        optional[i].is_optional = true;
    }
    assert_string_equal(written(*state, optional, read_text(*state, "{}")), "{}");
    assert_string_equal(written(*state, optional, read_text(*state, full)), full);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_type_survives_the_round_trip),
        ARENA_TEST(anything_unusable_reads_as_the_fallback),
        ARENA_TEST(an_optional_field_is_written_only_if_it_says_something),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
