/* Every remedy, on source as people write it, through the real locator. */
#include <string.h>
#include <sys/stat.h>

#include "fix/remedies/remedy.h"
#include "fix/search.h"
#include "project.h"

#define NONE {.loader.file = NULL}
#define WORKERS {.loader.suggested_workers = 4}
#define ANOMALY {.is_anomaly_detection = true}
#define FORCED {.is_forced_collection = true}
#define BFLOAT {.suggests_bfloat16 = true}
#define COPY(line, column, in_loop) {.loader.copies = {(sc_batch_copy[]){{NULL, line, column, in_loop}}, 1}}
#define LOADER "from torch.utils.data import DataLoader\n"
#define LIGHTNING "import lightning as L\n"

/* `after` is the edited source, or "!" and part of the reason why there is none. */
typedef struct {
    const char *finding;
    int line;
    sc_remedy_facts facts;
    const char *before, *after;
} example;

static const example EXAMPLES[] = {
    {"dataloader_bound", 1, WORKERS, "d = DataLoader(x)", "d = DataLoader(x, num_workers=4)"},
    {"dataloader_bound", 1, WORKERS, "d = DataLoader(x, num_workers=(a if b else 0))\n",
     "d = DataLoader(x, num_workers=(4))\n"},
    {"dataloader_bound", 2, WORKERS, LOADER "DataLoader(x, 8, True, None, None, 0)\n",
     LOADER "DataLoader(x, 8, True, None, None, 4)\n"},
    {"dataloader_bound", 2, WORKERS, "from torch.utils.data import DataLoader as L\nL((x))\n",
     "from torch.utils.data import DataLoader as L\nL((x), num_workers=4)\n"},
    {"dataloader_bound", 3, WORKERS, "d = DataLoader(\r\n\tx,\r\n\tshuffle=True,  # a, )\r\n)\r\n",
     "d = DataLoader(\r\n\tx,\r\n\tshuffle=True,  # a, )\r\n\tnum_workers=4,\r\n)\r\n"},
    {"dataloader_bound", 1, WORKERS, "d = DataLoader(\n    x  # why,\n)\n",
     "d = DataLoader(\n    x, num_workers=4  # why,\n)\n"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x, y,)\n", "DataLoader(x, y, num_workers=4,)\n"},
    {"dataloader_bound", 1, WORKERS, "\xEF\xBB\xBF\xC3\xA9 = DataLoader('\xE2\x82\xAC')\n",
     "\xEF\xBB\xBF\xC3\xA9 = DataLoader('\xE2\x82\xAC', num_workers=4)\n"},
    {"dataloader_bound", 2, WORKERS, "# coding: latin-1\nd = DataLoader('\xE9\xE9')\n",
     "# coding: latin-1\nd = DataLoader('\xE9\xE9', num_workers=4)\n"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x, **kw)\n", "DataLoader(x, **{**kw, \"num_workers\": 4})\n"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x, **a or b)\n",
     "DataLoader(x, **{**(a or b), \"num_workers\": 4})\n"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x, **a, **b)\n", "!several ** mappings"},
    {"dataloader_bound", 1, WORKERS, "a, b = DataLoader(x), DataLoader(y)\n", "!more than one call"},
    {"dataloader_bound", 1, WORKERS, "fit(m, DataLoader(x, shuffle=True), DataLoader(y, shuffle=False))\n",
     "fit(m, DataLoader(x, shuffle=True, num_workers=4), DataLoader(y, shuffle=False))\n"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x, shuffle=True), DataLoader(y, shuffle=a)\n", "!more than one call"},
    {"dataloader_bound", 1, WORKERS, "d = make(x)\n", "!train.py:1 has no call of DataLoader"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x for x in y)\n", "!not valid Python"},
    {"dataloader_bound", 1, WORKERS, "DataLoader(x\n", "!train.py is not valid Python"},
    {"dataloader_bound", 1, WORKERS, "for x in DataLoader(d):\n    pass\n",
     "for x in DataLoader(d, num_workers=4):\n    pass\n"},
    {"dataloader_bound", 1, WORKERS, "TrainingArguments()\n", "TrainingArguments(dataloader_num_workers=4)\n"},
    {"dataloader_bound",
     1,
     {.loader = {.suggested_workers = 4, .is_iterable = true}},
     "DataLoader(x)\n",
     "DataLoader(x, num_workers=1)\n"},
    {"cpu_bound_preprocessing",
     1,
     {.loader = {.suggested_workers = 4, .workers = 1, .is_iterable = true}},
     "DataLoader(x)\n",
     "!IterableDataset"},
    {"storage_bound", 1, WORKERS, "DataLoader(x)\n", "!is not known"},
    {"worker_restart", 1, NONE, "DataLoader(x, num_workers=2)\n",
     "DataLoader(x, num_workers=2, persistent_workers=True)\n"},
    {"worker_restart", 1, NONE, "DataLoader(x, num_workers=a.n)\n",
     "DataLoader(x, num_workers=a.n, persistent_workers=a.n > 0)\n"},
    {"pin_memory_off", 1, NONE, "DataLoader(x, pin_memory=False)\n", "DataLoader(x, pin_memory=True)\n"},
    {"pin_memory_off", 1, COPY(2, 13, true), "DataLoader(x)\ny = m(x.to(d)).to('cpu')\n",
     "DataLoader(x, pin_memory=True)\ny = m(x.to(d, non_blocking=True)).to('cpu')\n"},
    {"pin_memory_off", 1, COPY(2, 8, false), "DataLoader(x)\r\nx.cuda()\r\n",
     "DataLoader(x, pin_memory=True)\r\nx.cuda(non_blocking=True)\r\n"},
    {"pin_memory_off", 1, COPY(2, 7, false), "DataLoader(x)\nx.to(d)\n", "DataLoader(x, pin_memory=True)\nx.to(d)\n"},
    {"pin_memory_off", 1, COPY(2, 8, true), "DataLoader(x)\nx.to(*d)\n", "DataLoader(x, pin_memory=True)\nx.to(*d)\n"},
    {"dataloader_bound", 1, {.loader.is_on_device = true}, "DataLoader(x)\n", "!workers would crash"},
    {"tf32_off", 1, {.has_chosen_full_precision = true}, "o = SGD(p)\n", "!turns TF32 off itself"},

    {"debug_mode_on", 1, ANOMALY, "torch.autograd.set_detect_anomaly(not a)\n",
     "torch.autograd.set_detect_anomaly(False)\n"},
    {"debug_mode_on", 2, ANOMALY, "import torch as T\nwith T.autograd.detect_anomaly():\n    f()\n",
     "import torch as T\nwith T.autograd.set_detect_anomaly(False):\n    f()\n"},
    {"debug_mode_on", 3, ANOMALY, LIGHTNING "t = L.Trainer(detect_anomaly=True)\nt.fit(m)\n",
     LIGHTNING "t = L.Trainer(detect_anomaly=False)\nt.fit(m)\n"},
    {"debug_mode_on", 1, NONE, "f()\n", "!only anomaly detection"},
    {"thread_oversubscription",
     1,
     {.suggested_threads = 2},
     "torch.set_num_threads(4 * n())\n",
     "torch.set_num_threads(2)\n"},
    {"thread_oversubscription", 0, {.suggested_threads = 2}, "\n", "!no line of your code"},
    {"gc_pauses", 3, FORCED, "for x in y:\n    f()\n    gc.collect()  # tidy\ng()\n", "for x in y:\n    f()\ng()\n"},
    {"gc_pauses", 2, FORCED, "if x:\n    gc.collect()\nelse:\n    f()", "if x:\n    pass\nelse:\n    f()"},
    {"gc_pauses", 2, FORCED, "from gc import collect\ndel x; collect()\n", "from gc import collect\ndel x; pass\n"},
    {"gc_pauses", 1, FORCED, "print(gc.collect())\n", "!uses the result"},
    {"gc_pauses", 1, NONE, "f()\n", "!by itself"},
    {"empty_cache_in_loop", 2, NONE, "f()\ntorch.cuda.empty_cache()", "f()\n"},
    {"slow_optimizer", 2, NONE, "from torch import optim\no = optim.SGD(p(), 0.1)\n",
     "from torch import optim\no = optim.SGD(p(), 0.1, foreach=True)\n"},
    {"slow_optimizer",
     1,
     {.optimizer.suggests_fused = true},
     "Adam(p, foreach=True)\n",
     "Adam(p, foreach=False, fused=True)\n"},
    {"slow_optimizer",
     2,
     {.optimizer = {.is_adamw = true, .suggests_fused = true}},
     "a = TrainingArguments('o')\nt.train()\n",
     "a = TrainingArguments('o', optim=\"adamw_torch_fused\")\nt.train()\n"},
    {"ddp_unused_parameter_search", 1, NONE, "DDP(m, find_unused_parameters=True)\n",
     "DDP(m, find_unused_parameters=False)\n"},
    {"ddp_unused_parameter_search", 3, NONE,
     LIGHTNING "t = L.Trainer(strategy='ddp_find_unused_parameters_true')\nt.fit(m)\n",
     LIGHTNING "t = L.Trainer(strategy='ddp')\nt.fit(m)\n"},

    {"cudnn_benchmark_off", 4, NONE, "import torch.nn\ndef f():\n\to = (\n\t\tSGD(p))\n",
     "import torch.nn\ndef f():\n\ttorch.backends.cudnn.benchmark = True\n\to = (\n\t\tSGD(p))\n"},
    {"cudnn_benchmark_off", 2, NONE, "cudnn.benchmark = False\no = SGD(p)\n", "!sets cudnn.benchmark itself"},
    {"tf32_off", 3, NONE, "def g():\n    import torch\no = SGD(p)\n",
     "def g():\n    import torch\nimport torch\ntorch.backends.cuda.matmul.allow_tf32 = True\no = SGD(p)\n"},
    {"tf32_off", 1, NONE, "if a: o = SGD(p)\n", "!does not start a line"},
    {"no_mixed_precision", 3, BFLOAT,
     "import torch\nfor x in d:\n    y = m(\n        x)\n\n    l = f(y)\n    l.backward()\n",
     "import torch\nfor x in d:\n    with torch.autocast(\"cuda\", dtype=torch.bfloat16):\n        y = m(\n            "
     "x)\n\n"
     "        l = f(y)\n    l.backward()\n"},
    {"no_mixed_precision", 1, BFLOAT, "f(m(x)).backward()\n", "!not a statement of its own"},
    {"no_mixed_precision", 1, BFLOAT, "y = m('''a\nb''')\n", "!not a statement of its own"},
    {"no_mixed_precision", 1, NONE, "y = m(x)\n", "!GradScaler"},
    {"no_mixed_precision", 2, BFLOAT, "a = TrainingArguments('o')\nt.train()\n",
     "a = TrainingArguments('o', bf16=True)\nt.train()\n"},
    {"no_mixed_precision", 3, BFLOAT, LIGHTNING "t = L.Trainer()\nt.fit(m)\n",
     LIGHTNING "t = L.Trainer(precision=\"bf16-mixed\")\nt.fit(m)\n"},
    {"no_torch_compile", 3, NONE, "from trl import SFTConfig\na = SFTConfig()\nt.train()\n",
     "from trl import SFTConfig\na = SFTConfig(torch_compile=True)\nt.train()\n"},
    {"no_torch_compile", 3, NONE, LIGHTNING "t = L.Trainer()\nt.fit(m, d)\n",
     LIGHTNING "t = L.Trainer()\nimport torch\nt.fit(torch.compile(m), d)\n"},
};

static sc_proposal propose_at(sc_sources *sources, const char *id, const char *path, int line, sc_remedy_facts facts) {
    sc_finding *finding = SC_NEW(sources->arena, sc_finding);
    *finding = (sc_finding){.id = id, .facts = facts};
    SC_EACH (copy, &finding->facts.loader.copies)
        copy->file = path;
    if (line)
        *SC_PUSH(sources->arena, &finding->where) = (sc_place){path, line};
    return sc_remedy_propose(sc_remedy_for(id), sources, finding, "cuda");
}

static void each_remedy_makes_its_edit_or_says_why_not(void **state) {
    for (const example *one = EXAMPLES; one < EXAMPLES + SC_COUNT(EXAMPLES); one++) {
        sc_sources *sources = project(*state);
        sc_proposal proposal =
            propose_at(sources, one->finding, write_file(sources, "train.py", one->before), one->line, one->facts);
        if (*one->after == '!') {
            assert_int_equal(proposal.change.count, 0);
            assert_contains(proposal.refusal.message, one->after + 1);
        } else if (!proposal.change.count) {
            fail_msg("%s was refused: %s", one->before, proposal.refusal.message);
        } else {
            assert_string_equal(stacked(sources, &proposal, 1).files.items[0].content.bytes, one->after);
        }
    }
}

static void no_trial_is_spent_on_a_cache_that_the_cpu_lacks(void **state) {
    sc_sources *sources = project(*state);
    const char *path = write_file(sources, "train.py", "torch.cuda.empty_cache()\n");
    const sc_finding *finding = propose_at(sources, "empty_cache_in_loop", path, 1, (sc_remedy_facts)NONE).finding;
    sc_proposal proposal = sc_remedy_propose(sc_remedy_for(finding->id), sources, finding, "cpu");
    assert_int_equal(proposal.change.count, 0);
    assert_contains(proposal.refusal.message, "nothing on the CPU");
}

static void a_trial_is_not_halved_into_one_that_cannot_decide(void **state) {
    (void)state;
    const sc_comparison_settings settings = {.warmup_runs = 1};
    assert_near(sc_search_time_to_share_s(280, 5, &settings), 140, 1e-9);
    assert_true(sc_search_time_to_share_s(280, 20, &settings) >= 10 * 20);
    assert_near(sc_search_time_to_share_s(280, 60, &settings), 280, 1e-9);
}

static void stacked_changes_allow_for_each_other(void **state) {
    sc_sources *sources = project(*state);
    const char *path =
        write_file(sources, "train.py", "TrainingArguments()\nif x:\n    gc.collect()\n    cuda.empty_cache()\n");
    sc_proposal proposals[] = {
        propose_at(sources, "empty_cache_in_loop", path, 4, (sc_remedy_facts)NONE),
        propose_at(sources, "dataloader_bound", path, 1, (sc_remedy_facts)WORKERS),
        propose_at(sources, "gc_pauses", path, 3, (sc_remedy_facts)FORCED),
        propose_at(sources, "pin_memory_off", path, 1, (sc_remedy_facts)NONE),
    };
    assert_string_equal(stacked(sources, proposals, 4).files.items[0].content.bytes,
                        "TrainingArguments(dataloader_num_workers=4, dataloader_pin_memory=True)\nif x:\n    pass\n");
}

static void only_unchanged_files_in_the_folder_are_edited(void **state) {
    sc_sources *sources = project(*state), *elsewhere = project(*state);
    const char *outside = write_file(elsewhere, "train.py", "DataLoader(x)\n");
    sc_proposal proposal = propose_at(sources, "dataloader_bound", outside, 1, (sc_remedy_facts)WORKERS);
    assert_contains(proposal.refusal.message, "outside the command's directory");
    elsewhere->profiled_at_ns = 1;
    proposal = propose_at(elsewhere, "dataloader_bound", outside, 1, (sc_remedy_facts)WORKERS);
    assert_contains(proposal.refusal.message, "has changed since it was profiled");
}

static void applying_is_all_or_nothing_and_leaves_backups(void **state) {
    sc_sources *sources = project(*state);
    const char *data = write_file(sources, "data.py", "DataLoader(x)\n"),
               *loop = write_file(sources, "loop.py", "f()\ngc.collect()\n");
    assert_int_equal(chmod(data, 0700), 0);
    sc_remedy_facts facts = {.loader = {data, 1, .suggested_workers = 2}};
    sc_proposal proposals[] = {propose_at(sources, "storage_bound", loop, 1, facts),
                               propose_at(sources, "gc_pauses", loop, 2, (sc_remedy_facts)FORCED)};
    sc_rendering rendering = stacked(sources, proposals, 2);
    assert_contains(rendering.diff.bytes, "+++ b/data.py\n");
    assert_contains(rendering.diff.bytes, "+++ b/loop.py\n");

    sc_strings backups = {0};
    write_file(sources, "loop.py", "g()\ngc.collect()\n");
    assert_int_equal(sc_rendering_apply(sources, &rendering, &backups, NULL), SC_ERR_INPUT);
    assert_string_equal(sc_file_text(*state, data), "DataLoader(x)\n");

    write_file(sources, "loop.py", "f()\ngc.collect()\n");
    assert_int_equal(sc_rendering_apply(sources, &rendering, &backups, NULL), SC_OK);
    assert_string_equal(sc_file_text(*state, data), "DataLoader(x, num_workers=2)\n");
    assert_string_equal(sc_file_text(*state, loop), "f()\n");
    assert_int_equal(backups.count, 2);
    assert_string_equal(sc_file_text(*state, backups.items[0]), "DataLoader(x)\n");
    struct stat status;
    assert_true(stat(data, &status) == 0 && (status.st_mode & 0777) == 0700);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(each_remedy_makes_its_edit_or_says_why_not),
        ARENA_TEST(no_trial_is_spent_on_a_cache_that_the_cpu_lacks),
        ARENA_TEST(a_trial_is_not_halved_into_one_that_cannot_decide),
        ARENA_TEST(stacked_changes_allow_for_each_other),
        ARENA_TEST(only_unchanged_files_in_the_folder_are_edited),
        ARENA_TEST(applying_is_all_or_nothing_and_leaves_backups),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
