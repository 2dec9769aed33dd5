#include "support.h"

#include "recorder/allocations/sites.h"

enum { ADDRESSES = 3000, OPERATIONS = 40000 };

static int64_t sum_of(const sc_allocation *allocations, size_t count) {
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += allocations[i].bytes;
    return bytes;
}

static void agrees_with_a_plain_array(void **state) {
    sc_allocation_table table = {0};
    int64_t *sizes = SC_NEW_ARRAY(*state, int64_t, ADDRESSES), live = 0, peak = 0;
    sc_allocation *copy = SC_NEW_ARRAY(*state, sc_allocation, 2 * ADDRESSES);
    uint64_t random = 1;
    for (int i = 0; i < OPERATIONS; i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        size_t at = (random >> 33) % ADDRESSES;
        bool adds = (int)(random >> 20 & 7) < (i < OPERATIONS / 2 ? 6 : 2);
        live -= sizes[at]; /* an address that is given out again was freed unseen */
        sizes[at] = adds ? 1 + (int64_t)(random >> 54) : 0;
        live += sizes[at];
        peak = live > peak ? live : peak;
        if (adds)
            sc_allocation_add(&table, 64 * (at + 1), sizes[at], 0);
        else
            sc_allocation_remove(&table, 64 * (at + 1));
        assert_int_equal(table.live_bytes, live);
        if (i % 500 == 0)
            assert_int_equal(sum_of(copy, sc_allocation_copy_peak(&table, copy)), peak);
    }
    assert_int_equal(table.peak_bytes, peak);
    assert_int_equal(sum_of(copy, sc_allocation_copy_live(&table, copy)), live);
    for (size_t at = 0; at < ADDRESSES; at++) {
        const sc_allocation *found = sc_allocation_find(&table, 64 * (at + 1));
        assert_int_equal(found ? found->bytes : 0, sizes[at]);
    }
    sc_allocation_remove(&table, 0); /* free(NULL) */
    assert_int_equal(table.live_bytes, live);
    sc_allocation_clear(&table);
}

static void a_late_tag_describes_the_peak(void **state) {
    sc_allocation_table table = {.tag = SC_PART_ACTIVATIONS};
    sc_allocation copy[8];
    sc_allocation_site sites[8];
    (void)state;
    sc_allocation_add(&table, 64, 1, 7); /* in an earlier step */
    sc_allocation_add(&table, 128, 20, 7);
    sc_allocation_add(&table, 192, 30, 7);
    sc_allocation_add(&table, 256, 400, 8);
    sc_allocation_remove(&table, 128);
    sc_allocation_add(&table, 320, 5, 9); /* after the peak */
    sc_allocation_find(&table, 256)->tag = SC_PART_GRADIENTS;
    sc_allocation_remove(&table, 256);
    assert_int_equal(sc_sites_sum(copy, sc_allocation_copy_peak(&table, copy), 1, sites), 3);
    const sc_allocation_site expected[] = {
        {8, SC_PART_GRADIENTS, 400, 1}, {7, SC_PART_ACTIVATIONS, 50, 2}, {7, SC_PART_HELD_OVER, 1, 1}};
    assert_memory_equal(sites, expected, sizeof expected);
    sc_allocation_clear(&table);
}

static void the_history_keeps_the_latest_events(void **state) {
    sc_allocation_table table = {0};
    sc_allocation_event events[8];
    (void)state;
    assert_true(sc_allocation_keep_history(&table, 3));
    for (int i = 1; i <= 5; i++)
        sc_allocation_add(&table, 64 * (uintptr_t)i, i, 0);
    assert_true(sc_allocation_keep_history(&table, 8));
    sc_allocation_remove(&table, 64);
    assert_int_equal(sc_allocation_copy_history(&table, events), 4);
    assert_true(events[0].bytes == 3 && !events[0].is_free && events[3].bytes == 1 && events[3].is_free);
    assert_true(sc_allocation_keep_history(&table, 1));
    assert_true(sc_allocation_copy_history(&table, events) == 1 && events[0].is_free);
    assert_true(sc_allocation_keep_history(&table, 0));
    assert_int_equal(sc_allocation_copy_history(&table, events), 0);
    sc_allocation_clear(&table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(agrees_with_a_plain_array),
        ARENA_TEST(a_late_tag_describes_the_peak),
        ARENA_TEST(the_history_keeps_the_latest_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
