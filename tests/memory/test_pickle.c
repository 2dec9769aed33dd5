#include "support.h"

#include <string.h>

#include "memory/snapshot/pickle.h"
#include "memory/snapshot/snapshot.h"

#define PARSE(literal) sc_pickle_parse(*state, (literal), sizeof(literal) - 1, "x", &values, &err)

static void numbers_keep_their_sign(void **state) {
    sc_values *values;
    sc_error err;
    assert_int_equal(PARSE("\x80\x04(K\xffM\xff\xffJ\xff\xff\xff\xff\x8a\x01\x80\x8a\x06\0\0\0\0\0\x01\x8a\0t."),
                     SC_OK);
    const int64_t expected[] = {255, 65535, -1, -128, (int64_t)1 << 40, 0};
    assert_int_equal(sc_value_length(values, values->root), SC_COUNT(expected));
    for (size_t i = 0; i < SC_COUNT(expected); i++)
        assert_true(sc_value_int(values, sc_value_item(values, values->root, i), 7) == expected[i]);
}

static void equal_lists_stay_apart_when_one_grows(void **state) {
    sc_values *values;
    sc_error err;
    assert_int_equal(PARSE("\x80\x04]K\x05\x94"
                           "a]h\0aK\x06"
                           "a]h\0aK\x07"
                           "a\x87."),
                     SC_OK);
    assert_int_equal(sc_value_length(values, sc_value_item(values, values->root, 0)), 1);
    for (size_t i = 1; i < 3; i++)
        assert_int_equal(sc_value_int(values, sc_value_item(values, sc_value_item(values, values->root, i), 1), 0),
                         5 + i);
}

static void limits_are_named(void **state) {
    sc_values *values;
    sc_error err;
    char deep[300] = "\x80\x04";
    memset(deep + 2, '(', sizeof deep - 2);
    assert_int_equal(sc_pickle_parse(*state, deep, sizeof deep, "x", &values, &err), SC_ERR_INPUT);
    assert_contains(err.message, "200 deep");
    assert_int_equal(PARSE("\x80\x04X\xff\xff\xff\x7f"), SC_ERR_INPUT);
    assert_contains(err.message, "1 MiB");
    assert_int_equal(PARSE("\x80\x02Nr\xff\xff\xff\x7f."), SC_ERR_INPUT);
    assert_contains(err.message, "damaged");
}

static const char snapshot[] =
    "\x80\x04}\x94(\x8c\x08segments]}(\x8c\x0atotal_sizeK\x08\x8c\x0fsegment_pool_idK\x01K\0\x86\x8c\x06"
    "blocks]}(\x8c\x04size\x94K\x08\x8c\x05state\x8c\x10"
    "active_allocated\x8c\x06"
    "frames]}\x8c\x04lineK\x03sauaua\x8c\x0d"
    "device_traces]]}(\x8c\x06"
    "action\x8c\x05"
    "alloch\x01K\x08uaau.";

static bool is_read(const char *bytes, size_t length) {
    sc_arena *arena = sc_arena_new();
    sc_values *values;
    sc_snapshot *read;
    sc_error err;
    bool ok = sc_pickle_parse(arena, bytes, length, "x", &values, &err) == SC_OK &&
              sc_snapshot_read(arena, values, "x", &read, &err) == SC_OK;
    assert_contains(ok ? sc_json_write(sc_snapshot_json(arena, read, true), false) : err.message,
                    ok ? "segments" : "x: ");
    sc_arena_free(arena);
    return ok;
}

static void any_damage_is_read_or_refused(void **state) {
    (void)state;
    size_t length = sizeof snapshot - 1;
    assert_true(is_read(snapshot, length));
    for (size_t at = 0; at < length; at++) {
        assert_false(is_read(snapshot, at));
        char changed[sizeof snapshot];
        memcpy(changed, snapshot, sizeof snapshot);
        for (int byte = 0; byte < 256; byte++) {
            changed[at] = (char)byte;
            is_read(changed, length);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(numbers_keep_their_sign),
        ARENA_TEST(equal_lists_stay_apart_when_one_grows),
        ARENA_TEST(limits_are_named),
        ARENA_TEST(any_damage_is_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
