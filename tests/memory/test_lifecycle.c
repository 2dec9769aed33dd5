#include "memory/analysis/parts.h"
#include "support.h"

static void map(sc_arena *arena, sc_snapshot *snapshot, int64_t stream, int64_t address, int64_t size) {
    *SC_PUSH(arena, &snapshot->segments) = (sc_memory_segment){{0}, stream, address, size, .is_expandable = true};
}

static int64_t unmatched_bytes(sc_arena *arena, const sc_snapshot *own, const sc_snapshot *other) {
    sc_stream_usages unmatched = sc_lifecycle_unmatched(arena, own, other);
    return sc_usage_sum(&unmatched, (sc_selector){SC_SCOPE_ALL}).of[SC_RESERVED_BYTES];
}

static void expandable_segments_match_by_the_ranges_of_their_own_stream(void **state) {
    sc_snapshot before = {0}, after = {0};
    map(*state, &before, 0, 100, 100);
    map(*state, &before, 7, 200, 50);
    map(*state, &after, 0, 90, 20);
    map(*state, &after, 0, 120, 30);
    map(*state, &after, 0, 200, 50);
    assert_int_equal(unmatched_bytes(*state, &after, &before), 10 + 50);
    assert_int_equal(unmatched_bytes(*state, &before, &after), 60 + 50);
    assert_int_equal(unmatched_bytes(*state, &before, &before), 0);
}

/* Holding each against every other would take 250 billion steps. */
static void half_a_million_expandable_segments_are_matched(void **state) {
    enum { SEGMENTS = 500000 };
    sc_snapshot before = {0}, after = {0};
    for (int64_t i = 0; i < SEGMENTS; i++) {
        map(*state, &before, 0, 100 * i, 60);
        map(*state, &after, 0, 100 * i + 50, 70); /* 10 bytes of one, a gap of 40, and 20 of the next */
    }
    assert_int_equal(unmatched_bytes(*state, &after, &before), 40 * SEGMENTS + 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(expandable_segments_match_by_the_ranges_of_their_own_stream),
        ARENA_TEST(half_a_million_expandable_segments_are_matched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
