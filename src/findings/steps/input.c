/* Rules about how batches are made. */
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "findings/rule.h"

enum { MOST_WORKERS = 16 };
static const double starved_share = 0.15, leading_part = 0.35;

/* Where the training loader's time goes. */
typedef struct sc_input_costs {
    int workers;
    double wait_share;    /* of the trainer's time, without restarts */
    double restart_share; /* the rest of its data phase */
    double restarts;
    sc_costs work; /* in the dataset and the collate function, wherever they run */
    double work_s, waiting_part;
    double explained_part; /* of the wait, by that work */
} input_costs;

static int64_t loader_id(const sc_case *c) {
    return sc_json_int(c->loader->data, "id", 0);
}

static bool in_window(const sc_case *c, int64_t at_ns) {
    return at_ns > c->evidence->window_start_ns && at_ns <= c->evidence->window_end_ns;
}

static bool is_fetching(const sc_process *process, const sc_sample *sample, const void *unused) {
    (void)unused;
    return sample->record.phase == SC_PHASE_DATA &&
           sc_stack_has_file(process, sample->record.frame, "/_utils/fetch.py");
}

/* An epoch's edges are its start, its first batch and its end. The first batch would have cost a usual wait anyway. */
static void measure_restarts(const sc_case *c, input_costs *input) {
    SC_EACH_FACT (workers, c->lead, "workers")
        input->restarts += in_window(c, workers->at_ns) && sc_json_int(workers->data, "loader", 0) == loader_id(c);
    double edges_s = 0, data_s = c->evidence->phase_share[SC_PHASE_DATA] * c->evidence->seconds;
    SC_EACH (span, &c->lead->spans)
        if (span->kind == SC_SPAN_EPOCH_EDGE && span->detail == loader_id(c) && in_window(c, span->end_ns))
            edges_s += sc_seconds(span->duration_ns);
    double batches = c->evidence->ranks.items[0].tally[SC_TALLY_BATCHES];
    double usual_s = batches > input->restarts ? fmax(0, data_s - edges_s) / (batches - input->restarts) : 0;
    if (input->restarts)
        input->restart_share =
            fmin(c->share[SC_PHASE_DATA], fmax(0, edges_s - usual_s * input->restarts) / c->evidence->seconds);
}

const input_costs *sc_input_measure(const sc_case *c) {
    const sc_evidence *evidence = c->evidence;
    input_costs input = {.workers = (int)sc_json_int(c->loader->data, "num_workers", 0)};
    measure_restarts(c, &input);
    input.wait_share = c->share[SC_PHASE_DATA] - input.restart_share;
    SC_EACH (process, &evidence->processes)
        if (input.workers ? sc_process_is_worker_of(*process, c->lead, loader_id(c)) : *process == c->lead)
            sc_costs_add_samples(c->arena, &input.work, *process, is_fetching, NULL);
    double sampled_s = input.work.running_s + input.work.waiting_s;
    input.waiting_part = sampled_s > 0 ? input.work.waiting_s / sampled_s : 0;
    input.work_s = input.workers ? sampled_s : evidence->ranks.items[0].fetch_s;
    double lead_wait_s = evidence->ranks.items[0].phase_share[SC_PHASE_DATA] * evidence->seconds;
    input.explained_part = input.workers || lead_wait_s <= 0 ? 1 : fmin(1, input.work_s / lead_wait_s);
    return memcpy(SC_NEW(c->arena, input_costs), &input, sizeof input);
}

/* Enough workers to keep up with the rest of the step, and one spare. Only the part of their time in which they compute
 * needs a core, and the trainer keeps one for itself. */
static int suggest_workers(const sc_case *c, const input_costs *input) {
    double rest_s = fmax(1 - c->share[SC_PHASE_DATA], 0.01) * c->evidence->seconds;
    double needed = ceil(input->work_s / rest_s) + 1;
    double spare_cores = fmax(c->cores - 1, input->waiting_part > leading_part ? 0.5 : 0);
    double affordable = floor(spare_cores / fmax(1 - input->waiting_part, 0.01) + 0.5);
    return (int)fmax(0, fmin(fmin(needed, affordable), MOST_WORKERS));
}

static const char *say_workers(const sc_case *c, const input_costs *input, int suggested) {
    const char *cores = sc_format(c->arena, "%s core%s", sc_say_number(c->arena, c->cores), c->cores == 1 ? "" : "s");
    if (suggested <= input->workers)
        return sc_format(c->arena, "More workers will not help, with %s to use.", cores);
    return sc_format(c->arena, "Give the DataLoader `num_workers=%d`%s.%s", suggested,
                     suggested >= c->cores ? sc_format(c->arena, " (they mostly wait, so %s will do)", cores) : "",
                     suggested > 1 && sc_json_bool(c->loader->data, "iterable", false)
                         ? " Shard the stream with `get_worker_info()` first, or each worker repeats all of it."
                         : "");
}

/* Returns the advice on workers. */
static const char *describe_input(const sc_case *c, sc_draft *draft, const input_costs *input) {
    int suggested = suggest_workers(c, input);
    sc_json numbers = draft->finding.numbers;
    sc_draft_number(draft, "data_wait_share", c->evidence->phase_share[SC_PHASE_DATA]);
    sc_draft_number(draft, "data_wait_ms_per_step",
                    1e3 * c->evidence->phase_share[SC_PHASE_DATA] / c->evidence->steps_per_s);
    sc_draft_number(draft, "num_workers", input->workers);
    sc_draft_number(draft, "suggested_workers", fmax(suggested, input->workers));
    sc_json_add_bool(numbers, "pin_memory", sc_json_bool(c->loader->data, "pin_memory", false));
    sc_json_add_bool(numbers, "iterable", sc_json_bool(c->loader->data, "iterable", false));
    sc_remedy_facts *facts = &draft->finding.facts;
    facts->loader.workers = input->workers;
    facts->loader.suggested_workers = (int)fmax(suggested, input->workers);
    facts->loader.is_iterable = sc_json_bool(c->loader->data, "iterable", false);
    sc_place loader;
    if (sc_case_place_of_fact(c, c->loader, &loader)) {
        facts->loader.file = loader.file;
        facts->loader.line = loader.line;
        sc_json_add_string(numbers, "loader_file", loader.file);
        sc_json_add_int(numbers, "loader_line", loader.line);
    }
    if (sc_evidence_on_accelerator(c->evidence) && !sc_traced_saw_device(c->traced))
        draft->finding.expected_effect =
            "The device may have been busy during some of this wait, which would then not be saved.";
    return say_workers(c, input, suggested);
}

static double seconds_per_sample(const sc_case *c, const input_costs *input) {
    double samples = c->evidence->ranks.items[0].samples;
    return samples > 0 && input->work_s > 0 ? input->work_s / samples : NAN;
}

/* The lines, by only their running or only their waiting time. */
static sc_costs one_side_of(const sc_case *c, const sc_costs *work, bool waiting) {
    sc_costs side = {.running_s = waiting ? 0 : work->running_s, .waiting_s = waiting ? work->waiting_s : 0};
    SC_EACH (line, &work->lines) {
        sc_line_cost cost = *line;
        *(waiting ? &cost.running_s : &cost.waiting_s) = 0;
        if (sc_line_seconds(&cost) > 0)
            *SC_PUSH(c->arena, &side.lines) = cost;
    }
    sc_costs_sort(&side);
    return side;
}

static bool check_dataloader_bound(const sc_case *c, sc_draft *draft) {
    const input_costs *input = c->input;
    if (input->workers || input->wait_share < starved_share)
        return false;
    sc_draft_claim(c, draft, SC_PHASE_DATA, input->wait_share);
    sc_draft_blame_fact(c, draft, c->loader);
    draft->finding.title = "Training waits while its own process loads each batch";
    draft->finding.evidence = sc_format(c->arena, "Loading takes %s, and the DataLoader has no workers.",
                                        sc_case_say_share(c, input->wait_share));
    draft->finding.suggestion = describe_input(c, draft, input);
    if (suggest_workers(c, input) < 1)
        draft->finding.suggestion =
            sc_format(c->arena, "%s Make each sample cheaper, or give the job more cores.", draft->finding.suggestion);
    return true;
}

static bool check_preprocessing(const sc_case *c, sc_draft *draft) {
    const input_costs *input = c->input;
    if (input->wait_share < starved_share || input->explained_part < 0.5 || 1 - input->waiting_part < leading_part)
        return false;
    sc_finding *f = &draft->finding;
    sc_draft_claim(c, draft, SC_PHASE_DATA, input->wait_share * input->explained_part * (1 - input->waiting_part));
    const char *workers = describe_input(c, draft, input);
    double sample_s = seconds_per_sample(c, input);
    sc_draft_number(draft, "getitem_share_of_data_wait", input->workers ? NAN : input->explained_part);
    sc_draft_number(draft, "getitem_ms_per_sample", 1e3 * sample_s);
    sc_draft_number(draft, "proc_cpu_pct_mean", 100 * c->evidence->resources.tree_cores);
    double busy = input->workers ? input->work_s / input->workers / c->evidence->seconds : 1;
    if (input->work_s > 0 && busy < leading_part) {
        sc_draft_blame_fact(c, draft, c->loader);
        f->title = "Passing batches from the workers costs more than making them";
        f->evidence = sc_format(
            c->arena, "Training waits for batches for %s, yet its workers spend only %s of theirs in the dataset.",
            sc_case_say_share(c, input->wait_share), sc_say_share(c->arena, busy));
        f->suggestion = "Return fewer, larger tensors from the collate function, or try `num_workers=0`.";
        return true;
    }
    sc_costs running = one_side_of(c, &input->work, false);
    sc_draft_blame(c, draft, &running, f->score);
    f->title = "Computing each sample holds training up";
    f->evidence = sc_format(c->arena, "Training waits for batches for %s.", sc_case_say_share(c, input->wait_share));
    if (!isnan(sample_s))
        f->evidence = sc_format(c->arena, "%s The dataset and collate function take %s a sample%s", f->evidence,
                                sc_say_seconds(c->arena, sample_s), input->workers ? " in the workers" : "");
    if (!isnan(sample_s))
        f->evidence =
            f->where.count
                ? sc_format(c->arena, "%s, %s of it at %s.", f->evidence,
                            sc_say_share(c->arena, f->where.items[0].share / f->score * (1 - input->waiting_part)),
                            sc_draft_say_place(c, draft))
                : sc_format(c->arena, "%s.", f->evidence);
    f->suggestion =
        sample_s < 30e-6
            ? "Each sample is cheap, and there are many: index the tensors once for the whole batch (`x[rows]`, or "
              "`__getitems__`)."
            : sc_format(
                  c->arena,
                  "Compute this once and keep the result, or do it for the whole batch with tensor operations. %s",
                  workers);
    return true;
}

static bool check_storage(const sc_case *c, sc_draft *draft) {
    const input_costs *input = c->input;
    if (input->wait_share < starved_share || input->waiting_part < leading_part)
        return false;
    sc_finding *f = &draft->finding;
    sc_draft_claim(c, draft, SC_PHASE_DATA, input->wait_share * input->explained_part * input->waiting_part);
    sc_costs waiting = one_side_of(c, &input->work, true);
    sc_draft_blame(c, draft, &waiting, f->score);
    const char *workers = describe_input(c, draft, input);
    sc_draft_number(draft, "waiting_share_of_fetch", input->waiting_part);
    sc_draft_number(draft, "getitem_ms_per_sample", 1e3 * seconds_per_sample(c, input));
    f->title = "The dataset waits for storage";
    f->evidence = sc_format(c->arena,
                            "Training waits for batches for %s, and the dataset spends %s of its time off the "
                            "processor: on a disk, a network or a sleep.",
                            sc_case_say_share(c, input->wait_share), sc_say_share(c->arena, input->waiting_part));
    f->suggestion = sc_format(c->arena, "%s Or copy the data to a local disk, or read it in larger pieces.", workers);
    return true;
}

static bool check_worker_restart(const sc_case *c, sc_draft *draft) {
    const input_costs *input = c->input;
    if (input->restart_share < 0.03)
        return false;
    bool persistent = sc_json_bool(c->loader->data, "persistent_workers", false);
    double each_s = input->restart_share * c->evidence->seconds / input->restarts;
    sc_draft_claim(c, draft, SC_PHASE_DATA, input->restart_share);
    sc_draft_blame_fact(c, draft, c->loader);
    sc_draft_number(draft, "restarts", input->restarts);
    sc_draft_number(draft, "restart_ms", 1e3 * each_s);
    sc_draft_number(draft, "num_workers", input->workers);
    draft->finding.facts.loader.workers = input->workers;
    draft->finding.title = "The loader's workers are started again for each epoch";
    draft->finding.evidence =
        sc_format(c->arena, "Stopping and starting them takes %s: %s for each of %.0f restarts in %zu steps.",
                  sc_case_say_share(c, input->restart_share), sc_say_seconds(c->arena, each_s), input->restarts,
                  c->evidence->measured);
    draft->finding.suggestion = persistent ? "Build the DataLoader once, outside the loop over epochs."
                                           : "Give the DataLoader `persistent_workers=True`.";
    return true;
}

static bool check_padding(const sc_case *c, sc_draft *draft) {
    double slots = 0, tokens = 0, to_longest = 0, width = 0;
    SC_EACH_FACT (batch, c->lead, "tokens") {
        if (sc_json_int(batch->data, "loader", 0) != loader_id(c))
            continue;
        double rows = sc_json_number(batch->data, "rows", 0);
        width = fmax(width, sc_json_number(batch->data, "width", 0));
        slots += rows * sc_json_number(batch->data, "width", 0);
        to_longest += rows * sc_json_number(batch->data, "longest", 0);
        tokens += sc_json_number(batch->data, "tokens", 0);
    }
    /* Padding to the batch's longest leaves about half, with lengths that vary; that is ordinary. */
    double padding = 1 - tokens / slots, beyond_longest = 1 - to_longest / slots;
    if (!(beyond_longest >= 0.25 || padding >= 0.6))
        return false;
    double avoidable = beyond_longest >= 0.25 ? beyond_longest : padding;
    sc_draft_claim(c, draft, SC_PHASE_FORWARD, avoidable * c->share[SC_PHASE_FORWARD]);
    sc_draft_claim(c, draft, SC_PHASE_BACKWARD, avoidable * c->share[SC_PHASE_BACKWARD]);
    SC_EACH_FACT (call, c->lead, "padding_call")
        sc_draft_blame_named(c, draft, call->data, NAN);
    sc_draft_blame_fact(c, draft, c->loader);
    sc_draft_number(draft, "padding_share", padding);
    sc_draft_number(draft, "padding_beyond_longest_share", beyond_longest);
    sc_draft_number(draft, "width", width);
    draft->finding.title = "Most of each batch is padding";
    draft->finding.evidence =
        sc_format(c->arena,
                  "%s of the token positions are padding, in rows of up to %.0f; %s lie beyond the batch's longest "
                  "sequence. Forward and backward are taken to cost in proportion.",
                  sc_say_share(c->arena, padding), width, sc_say_share(c->arena, beyond_longest));
    draft->finding.suggestion =
        beyond_longest >= 0.25 ? "Pad each batch only to its longest sequence, in the collate function "
                                 "(`pad_sequence`). With Hugging Face, drop `padding` from the tokenizer's call, and "
                                 "use `DataCollatorWithPadding`."
                               : "Batch sequences of similar length together, or pack several into each row.";
    return true;
}

static bool check_pin_memory(const sc_case *c, sc_draft *draft) {
    if (!sc_equal(c->evidence->device, "cuda") || sc_json_bool(c->loader->data, "pin_memory", true))
        return false;
    sc_draft_prior(draft, 0.03 + 0.1 * c->share[SC_PHASE_DATA],
                   "A few percent with large batches; nothing with small ones.");
    sc_draft_blame_fact(c, draft, c->loader);
    sc_json_add_bool(draft->finding.numbers, "pin_memory", false);
    sc_draft_number(draft, "data_wait_share", c->evidence->phase_share[SC_PHASE_DATA]);
    draft->finding.title = "Batches reach the GPU from pageable memory";
    draft->finding.evidence =
        sc_format(c->arena, "The DataLoader has `pin_memory=False`, and waiting for data takes %s.",
                  sc_case_say_share(c, c->share[SC_PHASE_DATA]));
    draft->finding.suggestion =
        "Give the DataLoader `pin_memory=True`, and copy with `.to(device, non_blocking=True)`.";
    return true;
}

const sc_rule sc_input_rules[] = {
    {
        .id = "dataloader_bound",
        .needs = SC_HAS_LOADER,
        .risk = SC_RISK_LOW,
        .risk_note =
            "Workers use memory and have their own random streams. On an unsharded IterableDataset they repeat data.",
        .tags = "data",
        .check = check_dataloader_bound,
    },
    {
        .id = "cpu_bound_preprocessing",
        .needs = SC_HAS_LOADER,
        .risk = SC_RISK_LOW,
        .risk_note = "Keep random augmentation out of anything that is computed only once.",
        .tags = "data",
        .explains = "dataloader_bound",
        .check = check_preprocessing,
    },
    {
        .id = "storage_bound",
        .needs = SC_HAS_LOADER | SC_HAS_STACKS,
        .risk = SC_RISK_LOW,
        .risk_note = "More requests at once put more load on shared storage.",
        .tags = "data io",
        .explains = "dataloader_bound",
        .check = check_storage,
    },
    {
        .id = "worker_restart",
        .needs = SC_HAS_LOADER,
        .risk = SC_RISK_LOW,
        .risk_note =
            "Persistent workers keep their copy of the dataset, so they miss changes made to it between epochs.",
        .tags = "data",
        .check = check_worker_restart,
    },
    {
        .id = "padding_waste",
        .needs = SC_HAS_LOADER,
        .risk = SC_RISK_LOW,
        .risk_note =
            "Varying shapes can make a compiled model compile again, and change a loss that does not mask padding.",
        .tags = "data compute",
        .check = check_padding,
    },
    {
        .id = "pin_memory_off",
        .needs = SC_HAS_LOADER,
        .risk = SC_RISK_NONE,
        .risk_note = "The numbers stay the same. Pinned memory cannot be swapped out.",
        .tags = "data cuda",
        .check = check_pin_memory,
    },
    {0},
};
