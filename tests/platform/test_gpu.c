#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "platform/gpu/ioreg.h"
#include "platform/gpu/visible.h"
#include "support.h"

/* One digit for each GPU. */
static const char *visible(sc_arena *arena, const sc_gpu_list *all, const char *devices, const char *order) {
    sc_text text = {.arena = arena};
    SC_EACH (gpu, all)
        sc_text_add(&text, sc_gpu_may_be_visible(arena, all, gpu, devices, order) ? "1" : "0");
    return sc_text_string(&text);
}

static void visible_devices_are_read_as_cuda_reads_them(void **state) {
    sc_gpu gpus[] = {
        {.index = 1, .position = 0, .name = "A100", .uuid = "GPU-aa11"},
        {.index = 2, .position = 1, .name = "A100", .uuid = "GPU-bb22"},
        {.index = 3, .position = 2, .name = "A100 MIG 1g.5gb", .uuid = "MIG-cc33", .parent_uuid = "GPU-ee55"},
        {.index = 3, .position = 2, .name = "A100 MIG 2g.10gb", .uuid = "MIG-dd44", .parent_uuid = "GPU-ee55"},
    };
    sc_gpu_list all = {gpus, SC_COUNT(gpus)};
    static const char *const cases[][2] = {
        {NULL, "1111"},       {"", "0000"},
        {"-1", "0000"},       {"1", "0100"},
        {"1, 0", "1100"},     {"0,9,1", "1000"},
        {"0,x,1", "1000"},    {"GPU-b", "0100"},
        {"GPU-", "0000"},     {"MIG-dd44", "0001"},
        {"GPU-ee55", "0011"}, {"MIG-GPU-ee55/1/0", "0011"},
        {"GPU-ff", "0000"},   {"99999999999999999999", "0000"},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++)
        assert_string_equal(visible(*state, &all, cases[i][0], NULL), cases[i][1]);
    gpus[0].name = "T4";
    assert_string_equal(visible(*state, &all, "0", NULL), "1111");
    assert_string_equal(visible(*state, &all, "0", "PCI_BUS_ID"), "1000");
    assert_string_equal(visible(*state, &all, "GPU-bb22", "FASTEST_FIRST"), "0100");
}

static void ioreg_gives_the_first_gpu_with_statistics(void **state) {
    static const char text[] =
        "+-o Display  <class Display, id 0x1>\n  {\n    \"model\" = \"Not this\"\n  }\n"
        "+-o AGXAcceleratorG13  <class AGXAcceleratorG13, id 0x2>\n  {\n"
        "    \"IOReportLegend\" = ((2,1,\"In use system memory\"))\n"
        "    \"PerformanceStatistics\" = {\"In use system memory (driver)\"=7,\"Tiler Utilization %\"=3,"
        "\"Device Utilization %\"=42,\"In use system memory\"=5000000000}\n"
        "    \"model\" = \"Apple M1\"\n  }\n"
        "+-o Second  <class Second>\n    \"PerformanceStatistics\" = {\"Device Utilization %\"=9}\n";
    sc_ioreg_gpu gpu;
    assert_true(sc_ioreg_parse(*state, text, &gpu));
    assert_string_equal(gpu.name, "Apple M1");
    assert_true(gpu.utilisation == 0.42 && gpu.used_bytes == 5000000000);
    assert_true(sc_ioreg_parse(*state, strstr(text, "+-o Second"), &gpu));
    assert_string_equal(gpu.name, "Second");
    assert_int_equal(gpu.used_bytes, -1);
    size_t first_digit = (size_t)(strstr(text, "42") - text);
    for (size_t length = 0; length < sizeof text; length++)
        assert_int_equal(sc_ioreg_parse(*state, sc_copy_bytes(*state, text, length), &gpu), length > first_digit);
    assert_false(sc_ioreg_parse(*state, " \"PerformanceStatistics\" = {\"Device Utilization %\"=101}", &gpu));
}

static void ioreg_of_a_real_m4_pro(void **state) {
    const char *text = sc_file_text(*state, SC_SOURCE_ROOT "/../shared/data/logs/ioreg_m4pro.txt");
    if (!text)
        skip(); /* the public recordings are not beside the project */
    sc_ioreg_gpu gpu;
    assert_true(sc_ioreg_parse(*state, text, &gpu));
    assert_string_equal(gpu.name, "Apple M4 Pro");
    assert_true(gpu.utilisation == 1 && gpu.used_bytes == 10977263616);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(visible_devices_are_read_as_cuda_reads_them),
        ARENA_TEST(ioreg_gives_the_first_gpu_with_statistics),
        ARENA_TEST(ioreg_of_a_real_m4_pro),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
