#include <math.h>
#include <string.h>

#include "base/text.h"
#include "capture/writer.h"
#include "evidence/process/files.h"
#include "evidence/process/process.h"
#include "made_up_run.h"
#include "support.h"

static sc_facts *new_facts(sc_arena *arena) {
    return &sc_process_new(arena, "1")->facts;
}

static void add(sc_arena *arena, sc_facts *facts, int64_t at_ns, const char *text) {
    const char *json = made_up_json(arena, text);
    yyjson_val *data;
    assert_int_equal(sc_json_parse(arena, json, strlen(json), "", &data, NULL), SC_OK);
    sc_facts_add(arena, facts, at_ns, 7, data);
}

static void what_was_not_noted_has_safe_values(void **state) {
    const sc_facts *facts = new_facts(*state);
    assert_false(facts->torch.noted.seen);
    assert_null(facts->torch.version);
    assert_int_equal(facts->torch.num_threads, 1);
    assert_true(facts->torch.tf32_matmul);
    assert_int_equal(facts->job.world_size, 1);
    assert_true(isnan(facts->device_memory.total));
    assert_true(isnan(facts->memory_latest.now.peak));
    assert_string_equal(facts->memory_setup.device, "cpu");
    assert_int_equal(facts->loaders.count, 0);
}

static void a_fact_has_its_time_stack_and_line(void **state) {
    sc_facts *facts = new_facts(*state);
    add(*state, facts, 5, "{'topic': 'exception', 'type': 'KeyError', 'file': 'a.py', 'line': 3}");
    add(*state, facts, 6, "{'topic': 'from_a_later_version', 'file': 'b.py', 'line': 4}");
    const sc_fact *noted = &facts->exception.noted;
    assert_true(noted->seen);
    assert_int_equal(noted->at_ns, 5);
    assert_int_equal(noted->frame, 7);
    assert_string_equal(noted->file, "a.py");
    assert_int_equal(noted->line, 3);
    assert_string_equal(noted->function, "?");
    assert_string_equal(facts->exception.type, "KeyError");
    assert_string_equal(facts->exception.message, "");
    assert_int_equal(facts->with_lines.count, 2);
    assert_string_equal(facts->with_lines.items[1].file, "b.py");
}

static void members_of_the_wrong_type_count_as_missing(void **state) {
    sc_facts *facts = new_facts(*state);
    add(*state, facts, 1, "[1, 2]");
    add(*state, facts, 1, "{'topic': 3}");
    add(*state, facts, 1, "{'topic': 'torch', 'version': 2, 'num_threads': 'many', 'cuda_capability': {'a': 9}}");
    add(*state, facts, 1, "{'topic': 'loader', 'id': [], 'dataset': null, 'num_workers': 1e12, 'pin_memory': 1}");
    add(*state, facts, 1, "{'topic': 'memory_peak', 'sites': [4, {'frame': -1, 'part': 'new', 'bytes': 8}]}");
    assert_true(facts->torch.noted.seen);
    assert_null(facts->torch.version);
    assert_int_equal(facts->torch.num_threads, 1);
    assert_int_equal(facts->torch.cuda_capability.count, 0);
    const sc_loader_fact *loader = facts->loaders.items;
    assert_int_equal(loader->id, -1);
    assert_string_equal(loader->dataset, "?");
    assert_int_equal(loader->num_workers, 0);
    assert_true(!loader->pin_memory && loader->may_pin_memory);
    const sc_memory_site *site = &facts->memory_peak.sites.items[1];
    assert_int_equal(site->frame, 0);
    assert_int_equal(site->part, SC_MEMORY_PART_COUNT);
    assert_near(site->bytes, 8, 0);
    assert_false(facts->memory_peak.has_parts);
}

static void a_later_fact_replaces_all_of_the_one_with_its_id(void **state) {
    sc_facts *facts = new_facts(*state);
    add(*state, facts, 1, "{'topic': 'torch', 'version': '2.13', 'num_threads': 4}");
    add(*state, facts, 2, "{'topic': 'torch', 'version': '2.14'}");
    assert_string_equal(facts->torch.version, "2.14");
    assert_int_equal(facts->torch.num_threads, 1);
    for (int id = 0; id < 20; id++)
        add(*state, facts, 3, sc_format(*state, "{'topic': 'loader', 'id': %d, 'num_workers': 2}", id));
    add(*state, facts, 4, "{'topic': 'loader', 'id': 1, 'batch_size': 32}");
    assert_int_equal(facts->loaders.count, 20);
    assert_int_equal(facts->loaders.items[1].noted.at_ns, 4);
    assert_int_equal(facts->loaders.items[1].batch_size, 32);
    assert_int_equal(facts->loaders.items[1].num_workers, 0);
    assert_int_equal(facts->loaders.items[19].num_workers, 2);
}

static void an_optimizers_switch_is_absent_left_alone_or_set(void **state) {
    sc_facts *facts = new_facts(*state);
    add(*state, facts, 1, "{'topic': 'optimizer', 'id': 0, 'foreach': null}");
    add(*state, facts, 1, "{'topic': 'optimizer', 'id': 1, 'foreach': false, 'fused': true}");
    assert_int_equal(facts->optimizers.items[0].foreach, SC_SWITCH_DEFAULT);
    assert_int_equal(facts->optimizers.items[0].fused, SC_SWITCH_ABSENT);
    assert_int_equal(facts->optimizers.items[1].foreach, SC_SWITCH_OFF);
    assert_int_equal(facts->optimizers.items[1].fused, SC_SWITCH_ON);
}

static void a_holders_name_may_have_dots(void **state) {
    sc_facts *facts = new_facts(*state);
    add(*state, facts, 1, "{'topic': 'memory_holders', 'id': 2, 'holders': {'self.losses': {'bytes': 12}}}");
    const sc_memory_holder *holder = facts->memory_holders.items->holders.items;
    assert_string_equal(holder->name, "self.losses");
    assert_near(holder->bytes, 12, 0);
    assert_near(holder->nodes, 0, 0);
}

static void every_fact_moves_to_another_clock(void **state) {
    sc_facts *facts = new_facts(*state);
    add(*state, facts, 10, "{'topic': 'python'}");
    add(*state, facts, 20, "{'topic': 'alert', 'id': 1}");
    add(*state, facts, 30, "{'topic': 'alert', 'id': 2}");
    sc_facts_shift(facts, 100);
    assert_int_equal(facts->python.noted.at_ns, 110);
    assert_int_equal(facts->alerts.items[0].noted.at_ns, 120);
    assert_int_equal(facts->alerts.items[1].noted.at_ns, 130);
}

static void a_live_process_gains_the_facts_written_since(void **state) {
    const char *folder = scratch_folder(*state);
    sc_writer writer;
    sc_process *process;
    sc_writer_init(&writer, folder, "1", SC_WRITE_PLAIN);
    write_made_up_fact(*state, &writer, 0, "{'topic': 'span', 'id': 1, 'name': 'load', 'calls': 1}");
    assert_int_equal(sc_process_load(*state, folder, "1", 1, &process, NULL), SC_OK);
    assert_false(process->facts.spans.items->has_window);
    write_made_up_fact(*state, &writer, 0,
                       "{'topic': 'span', 'id': 1, 'name': 'load', 'calls': 9, 'window': {'calls': 4}}");
    sc_writer_close(&writer);
    assert_true(sc_process_catch_up(*state, process, 1));
    assert_int_equal(process->facts.spans.count, 1);
    assert_true(process->facts.spans.items->has_window);
    assert_near(process->facts.spans.items->all.calls, 9, 0);
    assert_near(process->facts.spans.items->window.calls, 4, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(what_was_not_noted_has_safe_values),
        ARENA_TEST(a_fact_has_its_time_stack_and_line),
        ARENA_TEST(members_of_the_wrong_type_count_as_missing),
        ARENA_TEST(a_later_fact_replaces_all_of_the_one_with_its_id),
        ARENA_TEST(an_optimizers_switch_is_absent_left_alone_or_set),
        ARENA_TEST(a_holders_name_may_have_dots),
        ARENA_TEST(every_fact_moves_to_another_clock),
        ARENA_TEST(a_live_process_gains_the_facts_written_since),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
