/* Rules about how batches are made. */
#include "findings/steps/input.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/stacks/sources.h"
#include "findings/steps/blame.h"

enum { MOST_WORKERS = 16 };
static const double starved_share = 0.15, leading_part = 0.35;

/* Where the training loader's time goes. */
typedef struct sc_input_costs {
    int workers;
    double wait_share;    /* of the trainer's time, without restarts, rollouts and waits for the GIL */
    double restart_share; /* the rest of its data phase */
    double restarts;
    sc_costs work; /* in the dataset and the collate function, wherever they run */
    double work_s, waiting_part;
    double explained_part; /* of the wait, by that work */
} input_costs;

static bool in_window(const sc_case *c, int64_t at_ns) {
    return at_ns > c->evidence->window_start_ns && at_ns <= c->evidence->window_end_ns;
}

static bool is_fetching(const sc_process *process, const sc_sample *sample, const void *unused) {
    (void)unused;
    return sample->record.phase == SC_PHASE_DATA &&
           sc_stack_is_in(process, sample->record.frame, "torch/utils/data/_utils/fetch.py");
}

/* An epoch's edges are its start, its first batch and its end. The first batch would have cost a usual wait anyway. */
static void measure_restarts(const sc_case *c, input_costs *input) {
    SC_EACH (workers, &c->facts->workers)
        input->restarts += in_window(c, workers->noted.at_ns) && workers->loader == c->loader->id;
    double edges_s = 0, data_s = c->evidence->phase_share[SC_PHASE_DATA] * c->evidence->seconds;
    SC_EACH (span, &c->lead->spans)
        if (span->kind == SC_SPAN_EPOCH_EDGE && span->detail == c->loader->id && in_window(c, span->end_ns))
            edges_s += sc_seconds(span->duration_ns);
    SC_EACH (calls, &c->lead->folded_calls)
        if (calls->kind == SC_SPAN_EPOCH_EDGE && calls->detail == c->loader->id && in_window(c, calls->at_ns))
            edges_s += calls->ns * 1e-9;
    double batches = c->evidence->ranks.items[0].tally[SC_TALLY_BATCHES];
    double usual_s = batches > input->restarts ? fmax(0, data_s - edges_s) / (batches - input->restarts) : 0;
    if (input->restarts)
        input->restart_share = fmin(sc_case_own_share(c, SC_PHASE_DATA),
                                    sc_case_own_part(c, SC_PHASE_DATA) * fmax(0, edges_s - usual_s * input->restarts) /
                                        c->evidence->seconds);
}

const input_costs *sc_input_measure(const sc_case *c) {
    const sc_evidence *evidence = c->evidence;
    input_costs input = {.workers = c->loader->num_workers};
    measure_restarts(c, &input);
    sc_work_totals work = sc_rank_work(evidence, evidence->ranks.items);
    double own_part = sc_case_own_part(c, SC_PHASE_DATA);
    double rollout_share = own_part * (work.environment_s + work.acting_s) / evidence->seconds;
    input.wait_share = sc_case_own_share(c, SC_PHASE_DATA) - input.restart_share - rollout_share;
    SC_EACH (process, &evidence->processes)
        if (input.workers ? sc_process_is_worker_of(*process, c->lead, c->loader->id) : *process == c->lead)
            sc_costs_add_samples(c->arena, &input.work, *process, is_fetching, NULL);
    double sampled_s = input.work.running_s + input.work.waiting_s;
    input.waiting_part = sampled_s > 0 ? input.work.waiting_s / sampled_s : 0;
    input.work_s = input.workers ? sampled_s : own_part * evidence->ranks.items[0].fetch_s;
    double lead_wait_s = own_part * evidence->ranks.items[0].phase_share[SC_PHASE_DATA] * evidence->seconds;
    input.explained_part = input.workers || lead_wait_s <= 0 ? 1 : fmin(1, input.work_s / lead_wait_s);
    if (c->seen_share[SC_PHASE_DATA] < c->share[SC_PHASE_DATA]) /* earlier waits may have had another cause */
        input.explained_part *= c->seen_share[SC_PHASE_DATA] / c->share[SC_PHASE_DATA];
    return memcpy(SC_NEW(c->arena, input_costs), &input, sizeof input);
}

/* A forked worker cannot use the device. Workers that are there already must have been spawned. */
static bool forbids_workers(const sc_case *c) {
    return c->loader->on_device && !c->loader->num_workers;
}

/* Enough workers to keep up with the rest of the step, and one spare. Only the part of their time in which they compute
 * needs a core, and the trainer keeps one for itself. */
static int suggest_workers(const sc_case *c, const input_costs *input) {
    if (forbids_workers(c))
        return 0;
    double rest_s = fmax(1 - c->share[SC_PHASE_DATA], 0.01) * c->evidence->seconds;
    double needed = ceil(input->work_s / rest_s) + 1;
    double spare_cores = fmax(c->cores - 1, input->waiting_part > leading_part ? 0.5 : 0);
    double affordable = floor(spare_cores / fmax(1 - input->waiting_part, 0.01) + 0.5);
    return (int)fmax(0, fmin(fmin(needed, affordable), MOST_WORKERS));
}

/* "Give the DataLoader `pin_memory=True`". Hugging Face's trainer builds its own, from its arguments. */
static const char *say_option(const sc_case *c, const char *option) {
    bool is_trainers = sc_stack_is_in_framework_loop(c->lead, c->loader->noted.frame) &&
                       sc_stack_is_in(c->lead, c->loader->noted.frame, "transformers/trainer.py");
    return sc_format(c->arena,
                     is_trainers ? "Give the Trainer's arguments `dataloader_%s`" : "Give the DataLoader `%s`", option);
}

static const char *say_workers(const sc_case *c, const input_costs *input, int suggested) {
    const char *cores = sc_format(c->arena, "%s core%s", sc_say_number(c->arena, c->cores), c->cores == 1 ? "" : "s");
    if (forbids_workers(c))
        return "The data is on the GPU already, where workers would crash: index whole batches there (`x[rows]`, with "
               "the rows from one `torch.randperm`).";
    if (suggested <= input->workers)
        return sc_format(c->arena, "More workers will not help, with %s to use.", cores);
    return sc_format(c->arena, "%s%s.%s", say_option(c, sc_format(c->arena, "num_workers=%d", suggested)),
                     suggested >= c->cores ? sc_format(c->arena, " (they mostly wait, so %s will do)", cores) : "",
                     suggested > 1 && c->loader->iterable
                         ? " Shard the stream with `get_worker_info()` first, or each worker repeats all of it."
                         : "");
}

/* Returns the advice on workers. */
static const char *describe_input(const sc_case *c, sc_finding *f, const input_costs *input) {
    int suggested = suggest_workers(c, input);
    sc_json numbers = f->numbers;
    sc_finding_number(f, "data_wait_share", c->evidence->phase_share[SC_PHASE_DATA]);
    sc_finding_number(f, "data_wait_ms_per_step",
                      1e3 * c->evidence->phase_share[SC_PHASE_DATA] / c->evidence->steps_per_s);
    sc_finding_number(f, "num_workers", input->workers);
    sc_finding_number(f, "suggested_workers", fmax(suggested, input->workers));
    if (c->evidence->is_outside)
        sc_json_add_null(numbers, "pin_memory");
    else
        sc_json_add_bool(numbers, "pin_memory", c->loader->pin_memory);
    sc_json_add_bool(numbers, "iterable", c->loader->iterable);
    sc_remedy_facts *facts = &f->facts;
    facts->loader.workers = input->workers;
    facts->loader.suggested_workers = (int)fmax(suggested, input->workers);
    facts->loader.is_iterable = c->loader->iterable;
    facts->loader.is_on_device = forbids_workers(c);
    sc_place loader;
    if (sc_case_place_of_fact(c, &c->loader->noted, &loader)) {
        facts->loader.file = loader.file;
        facts->loader.line = loader.line;
        sc_json_add_string(numbers, "loader_file", loader.file);
        sc_json_add_int(numbers, "loader_line", loader.line);
    }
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

static bool check_dataloader_bound(const sc_case *c, sc_finding *f) {
    const input_costs *input = c->input;
    if (input->workers || input->wait_share < starved_share)
        return false;
    sc_finding_claim(c, f, SC_PHASE_DATA, input->wait_share);
    sc_finding_blame_loader(c, f);
    f->title = "Training waits for a DataLoader that has no workers";
    f->evidence = sc_format(c->arena, "Loading takes %s, and the DataLoader has no workers.",
                            sc_case_say_share(c, input->wait_share));
    f->suggestion = describe_input(c, f, input);
    if (suggest_workers(c, input) < 1 && !forbids_workers(c))
        f->suggestion = sc_format(c->arena, "%s Make each sample cheaper, or give the job more cores.", f->suggestion);
    return true;
}

/* Claims the part of the wait in which the dataset computes, or in which it waits, and names its lines. Nearly all of
 * the wait counts as all of it, which the reader would take for the same quantity. */
static void claim_side(const sc_case *c, sc_finding *f, bool waiting) {
    const input_costs *input = c->input;
    double part = input->explained_part * (waiting ? input->waiting_part : 1 - input->waiting_part);
    sc_finding_claim(c, f, SC_PHASE_DATA, input->wait_share * (part < 0.85 ? part : 1));
    sc_costs side = part < 0.85 ? one_side_of(c, &input->work, waiting) : input->work;
    double sampled = (side.running_s + side.waiting_s) / c->evidence->seconds;
    sc_finding_blame(c, f, &side, input->workers ? f->score : fmin(f->score, sampled));
}

static const char *say_wait(const sc_case *c, const sc_finding *f) {
    return sc_format(c->arena, "Training waits for %s for %s.",
                     f->score < c->input->wait_share ? "this part of loading" : "batches",
                     sc_case_say_share(c, f->score));
}

static const char *say_costliest(const sc_case *c, const sc_finding *f) {
    if (!f->where.count)
        return "";
    return sc_format(c->arena, " %s of the time is lost %s.", sc_say_share(c->arena, f->where.items[0].share),
                     sc_place_say_where(c->arena, f->where.items));
}

static bool check_preprocessing(const sc_case *c, sc_finding *f) {
    const input_costs *input = c->input;
    if (input->wait_share < starved_share || input->explained_part < 0.5 || 1 - input->waiting_part < leading_part)
        return false;
    claim_side(c, f, false);
    const char *workers = describe_input(c, f, input);
    double sample_s = seconds_per_sample(c, input);
    sc_finding_number(f, "getitem_share_of_data_wait", input->workers ? NAN : input->explained_part);
    sc_finding_number(f, "getitem_ms_per_sample", 1e3 * sample_s);
    sc_finding_number(f, "proc_cpu_pct_mean", 100 * c->evidence->resources.tree_cores);
    double busy = input->workers ? input->work_s / input->workers / c->evidence->seconds : 1;
    if (input->work_s > 0 && busy < leading_part) {
        f->where.count = 0;
        sc_finding_blame_loader(c, f);
        f->title = "Passing batches from the workers costs more than making them";
        f->evidence = sc_format(c->arena, "%s Yet its workers spend only %s of their time in the dataset.",
                                say_wait(c, f), sc_say_share(c->arena, busy));
        f->suggestion = "Return fewer, larger tensors from the collate function, or try `num_workers=0`.";
        return true;
    }
    f->title = "Training waits for CPU-bound preprocessing";
    f->evidence = say_wait(c, f);
    if (!isnan(sample_s))
        f->evidence =
            sc_format(c->arena, "%s The dataset and collate function take %s a sample%s.%s", f->evidence,
                      sc_say_seconds(c->arena, sample_s), input->workers ? " in the workers" : "", say_costliest(c, f));
    const char *part = f->where.count ? f->where.items[0].part : NULL;
    if (sample_s < 30e-6)
        f->suggestion =
            "Each sample is cheap, and there are many: index the tensors once for the whole batch (`x[rows]`, or "
            "`__getitems__`).";
    else if (part)
        f->suggestion = sc_format(c->arena,
                                  "If `%s` gives the same result each time, compute it once and keep that. If not, "
                                  "give it less to work on%s. %s",
                                  part, sc_contains(part, "ollat") ? "" : ", or run it on whole batches", workers);
    else
        f->suggestion = sc_format(
            c->arena, "Compute this once and keep the result, or do it for the whole batch with tensor operations. %s",
            workers);
    return true;
}

static bool check_storage(const sc_case *c, sc_finding *f) {
    const input_costs *input = c->input;
    if (input->wait_share < starved_share || input->waiting_part < leading_part ||
        !sc_case_can_explain(c, SC_PHASE_DATA))
        return false;
    claim_side(c, f, true);
    const char *workers = describe_input(c, f, input);
    sc_finding_number(f, "waiting_share_of_fetch", input->waiting_part);
    sc_finding_number(f, "getitem_ms_per_sample", 1e3 * seconds_per_sample(c, input));
    f->title = "The dataset waits for storage";
    f->evidence =
        sc_format(c->arena, "%s The dataset is blocked during that time: on a disk, the network or a sleep.%s",
                  say_wait(c, f), say_costliest(c, f));
    f->suggestion = sc_format(c->arena, "%s Or copy the data to a local disk, or read it in larger pieces.", workers);
    return true;
}

static bool check_worker_restart(const sc_case *c, sc_finding *f) {
    const input_costs *input = c->input;
    if (input->restart_share < 0.03)
        return false;
    double each_s = input->restart_share * c->evidence->seconds / input->restarts;
    sc_finding_claim(c, f, SC_PHASE_DATA, input->restart_share);
    sc_finding_blame_loader(c, f);
    sc_finding_number(f, "restarts", input->restarts);
    sc_finding_number(f, "restart_ms", 1e3 * each_s);
    sc_finding_number(f, "num_workers", input->workers);
    f->facts.loader.workers = input->workers;
    f->title = "The DataLoader's workers are restarted for each epoch";
    f->evidence =
        sc_format(c->arena, "Stopping and starting them takes %s: %s for each of %.0f restarts in %s.",
                  sc_case_say_share(c, input->restart_share), sc_say_seconds(c->arena, each_s), input->restarts,
                  c->evidence->is_outside ? sc_say_seconds(c->arena, c->evidence->seconds)
                                          : sc_format(c->arena, "%.0f steps", c->evidence->counted_steps));
    f->suggestion = c->loader->persistent_workers
                        ? "Build the DataLoader once, outside the loop over epochs."
                        : sc_format(c->arena, "%s.", say_option(c, "persistent_workers=True"));
    return true;
}

static bool check_padding(const sc_case *c, sc_finding *f) {
    double slots = 0, tokens = 0, to_longest = 0, width = 0;
    SC_EACH (batch, &c->facts->tokens) {
        if (batch->loader != c->loader->id)
            continue;
        width = fmax(width, batch->width);
        slots += batch->rows * batch->width;
        to_longest += batch->rows * batch->longest;
        tokens += batch->tokens;
    }
    /* Padding to the batch's longest leaves about half, with lengths that vary; that is ordinary. */
    double padding = 1 - tokens / slots, beyond_longest = 1 - to_longest / slots;
    if (!(beyond_longest >= 0.25 || padding >= 0.6))
        return false;
    double avoidable = beyond_longest >= 0.25 ? beyond_longest : padding;
    sc_finding_claim(c, f, SC_PHASE_FORWARD, avoidable * sc_case_own_share(c, SC_PHASE_FORWARD));
    sc_finding_claim(c, f, SC_PHASE_BACKWARD, avoidable * sc_case_own_share(c, SC_PHASE_BACKWARD));
    SC_EACH (call, &c->facts->padding_calls)
        sc_finding_blame_named(c, f, call, NAN);
    sc_finding_blame_loader(c, f);
    sc_finding_number(f, "padding_share", padding);
    sc_finding_number(f, "padding_beyond_longest_share", beyond_longest);
    sc_finding_number(f, "width", width);
    f->title = "Most of each batch is padding";
    f->evidence =
        sc_format(c->arena,
                  "%s of the token positions are padding, in rows of up to %.0f; %s lie beyond the batch's longest "
                  "sequence. Forward and backward are assumed to cost in proportion, which makes %s of the time.",
                  sc_say_share(c->arena, padding), width, sc_say_share(c->arena, beyond_longest),
                  sc_say_share(c->arena, f->score));
    f->suggestion = beyond_longest >= 0.25
                        ? "Pad each batch only to its longest sequence, in the collate function "
                          "(`pad_sequence`). With Hugging Face, drop `padding` from the tokenizer's call, and "
                          "use `DataCollatorWithPadding`."
                        : "Batch sequences of similar length together, or pack several into each row.";
    return true;
}

static bool check_pin_memory(const sc_case *c, sc_finding *f) {
    if (!sc_equal(c->evidence->device, "cuda") || c->loader->may_pin_memory || c->loader->on_device)
        return false;
    sc_finding_prior(f, 0.03 + 0.1 * c->share[SC_PHASE_DATA],
                     "A few percent with large batches; nothing with small ones.");
    sc_finding_blame_loader(c, f);
    SC_EACH (copy, &c->facts->batch_copies) {
        if (copy->loader != c->loader->id || !copy->noted.file)
            continue;
        sc_finding_blame_named(c, f, &copy->noted, NAN);
        *SC_PUSH(c->arena, &f->facts.loader.copies) = (sc_batch_copy){
            sc_sources_path(c->evidence, copy->noted.file), copy->noted.line, copy->end_column, copy->is_in_loop};
    }
    sc_json_add_bool(f->numbers, "pin_memory", false);
    sc_finding_number(f, "data_wait_share", c->evidence->phase_share[SC_PHASE_DATA]);
    f->title = "Batches reach the GPU from pageable memory";
    f->evidence = sc_format(c->arena, "The DataLoader has `pin_memory=False`, and waiting for data takes %s.",
                            sc_case_say_share(c, c->share[SC_PHASE_DATA]));
    f->suggestion = "Give the DataLoader `pin_memory=True`, and copy with `.to(device, non_blocking=True)`.";
    return true;
}

const sc_rule sc_input_rules[] = {
    {"dataloader_bound", SC_HAS_LOADER, check_dataloader_bound, "data", SC_RISK_LOW,
     "Workers use memory and have their own random streams. On an unsharded IterableDataset they repeat data.",
     .from_outside = true,
     .trigger = "Loading batches takes 15% of the time or more, and the training DataLoader has no workers.",
     .fix = "Set `num_workers` to the suggested number. If the data is on the GPU already, index whole batches there "
            "instead."},
    {"cpu_bound_preprocessing", SC_HAS_LOADER, check_preprocessing, "data", SC_RISK_LOW,
     "Keep random augmentation out of anything that is computed only once.", .explains = "dataloader_bound",
     .from_outside = true,
     .trigger =
         "Training waits for batches for 15% of the time or more, and at least 35% of the time in the dataset and the "
         "collate function is CPU time. Without workers, those two must account for half of the wait. If the workers "
         "spend under 35% of their time in the dataset, the finding blames the transfer of batches instead.",
     .fix = "Compute the result once, or for the whole batch at once. Add workers if there are free cores."},
    {"storage_bound", SC_HAS_LOADER | SC_HAS_STACKS, check_storage, "data io", SC_RISK_LOW,
     "More requests at once put more load on shared storage.", .explains = "dataloader_bound", .from_outside = true,
     .trigger = "Training waits for batches for 15% of the time or more, and the dataset is blocked (on a disk, the "
                "network or a sleep) for at least 35% of its time.",
     .fix = "Use more workers, even more than there are cores. Or copy the data to a local disk, or read it in larger "
            "pieces."},
    {"worker_restart", SC_HAS_LOADER, check_worker_restart, "data", SC_RISK_LOW,
     "Persistent workers keep their copy of the dataset, so they miss changes made to it between epochs.",
     .from_outside = true,
     .trigger = "Stopping and starting the DataLoader's workers between epochs takes 3% of the time or more.",
     .fix = "Pass `persistent_workers=True`, and build the DataLoader once, outside the loop over epochs."},
    {"padding_waste", SC_HAS_LOADER, check_padding, "data compute", SC_RISK_LOW,
     "Varying shapes can make a compiled model compile again, and change a loss that does not mask padding.",
     .is_own_cause = true,
     .trigger = "At least 25% of the token positions lie beyond their batch's longest sequence, or 60% are padding. "
                "The score assumes that the forward and backward passes cost in proportion to the number of positions.",
     .fix = "Pad each batch only to its longest sequence, and batch sequences of similar length together."},
    {"pin_memory_off", SC_HAS_LOADER, check_pin_memory, "data cuda", SC_RISK_NONE,
     "The numbers stay the same. Pinned memory cannot be swapped out.",
     .trigger = "General advice. Training runs on CUDA, and the training DataLoader neither pins memory nor has its "
                "data on the GPU.",
     .fix = "Pass `pin_memory=True` to the DataLoader, and copy batches with `non_blocking=True`."},
    {0},
};
