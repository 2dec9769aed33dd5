/* repeated_data: the same batches, or the same random numbers for them, in each epoch, worker or rank. */
#include "findings/rehearsal/repeats.h"

#include "base/mix.h"
#include "findings/rehearsal/replicas.h"
#include "findings/rehearsal/words.h"

enum { FEWEST_BATCHES = 2, FEWEST_STEPS = 3, MOST_GENERATORS = 32, MOST_WORKERS = 64, MOST_STARTS = 16 };

static bool blame(const sc_case *c, sc_finding *f, uint32_t frame, const char *across, const char *what) {
    sc_finding_add_calls(c, f, sc_case_rehearsed(c), frame);
    sc_json_add_string(f->numbers, "across", across);
    sc_json_add_string(f->numbers, "what", what);
    f->title = sc_format(c->arena, "Every %s has the same %s", across, what);
    f->expected_effect = "The same steps show the model more varied data.";
    return true;
}

/* ---- Epochs ---- */

typedef enum { UNKNOWN, DIFFERENT, SAME_VALUES, SAME_SHUFFLE } likeness;

static likeness compare_passes(const sc_rehearsed_pass *a, const sc_rehearsed_pass *b) {
    size_t hashed = 0, same = 0, shuffled = 0, same_order = 0;
    bool varies = false;
    for (size_t i = 0; i < a->batches.count && i < b->batches.count; i++) {
        const sc_act_record *left = &a->batches.items[i]->record, *right = &b->batches.items[i]->record;
        hashed += left->digest && right->digest;
        same += left->digest && left->digest == right->digest;
        shuffled += left->value && right->value;
        same_order += left->value && left->value == right->value;
        varies |= left->digest && left->digest != a->batches.items[0]->record.digest;
    }
    if (shuffled >= FEWEST_BATCHES)
        return same_order == shuffled ? SAME_SHUFFLE : DIFFERENT;
    return hashed < FEWEST_BATCHES ? UNKNOWN : same == hashed && varies ? SAME_VALUES : DIFFERENT;
}

static likeness compare_epochs(const sc_rehearsed *rank, uint32_t loader, uint32_t *epochs) {
    const sc_rehearsed_pass *first = NULL;
    likeness all = UNKNOWN;
    *epochs = 1;
    SC_EACH (pass, &rank->passes) {
        if (pass->loader != loader || !pass->trains)
            continue;
        likeness own = first ? compare_passes(first, pass) : UNKNOWN;
        first = first && first->batches.count >= FEWEST_BATCHES ? first : pass;
        *epochs += own != UNKNOWN;
        all = own == UNKNOWN || all == DIFFERENT ? all : own;
    }
    return all;
}

bool sc_repeats_have_epochs(const sc_rehearsed *rank) {
    uint32_t epochs;
    for (uint32_t loader = 1; loader < SC_REHEARSAL_LOADERS; loader++)
        if (compare_epochs(rank, loader, &epochs) != UNKNOWN)
            return true;
    return false;
}

/* Truncated backpropagation needs its batches in order. */
static bool carries_state(const sc_rehearsed *rank) {
    SC_EACH (act, &rank->acts)
        if (sc_act_is(act, SC_ACT_RAN) && sc_act_has(act, SC_ACT_CARRIES_STATE))
            return true;
    return false;
}

static bool check_order(const sc_case *c, sc_finding *f, const sc_loader_fact *loader) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    uint32_t epochs;
    likeness all = compare_epochs(rank, (uint32_t)loader->id, &epochs);
    if (all < SAME_VALUES || (all == SAME_VALUES && carries_state(rank)))
        return false;
    f->evidence =
        sc_format(c->arena, "The DataLoader%s began each of %u epochs with the same batches, in the same %sorder.",
                  sc_say_at(c, rank, loader->noted.frame), epochs, all == SAME_SHUFFLE ? "shuffled " : "");
    f->suggestion = all == SAME_SHUFFLE
                        ? "Call `sampler.set_epoch(epoch)` before each epoch if the sampler has that method, "
                          "and seed the generators once, and not in every epoch."
                    : loader->iterable ? "Shuffle the stream, with another seed in each epoch."
                                       : "Pass `shuffle=True`, or a sampler that shuffles.";
    return blame(c, f, loader->noted.frame, "epoch", "order");
}

/* ---- Workers ---- */

typedef struct {
    uint64_t hash;
    size_t worker;
} sample;

static int by_hash(const void *a, const void *b) {
    const sample *left = a, *right = b;
    return left->hash != right->hash ? SC_ORDER(left->hash, right->hash) : SC_ORDER(left->worker, right->worker);
}

/* Workers give their batches in turn. Samples that are merely common would also recur within one. */
static bool check_stream(const sc_case *c, sc_finding *f, const sc_loader_fact *loader, const sc_rehearsed_pass *pass) {
    SC_VECTOR(sample) samples = {0};
    for (size_t i = 0; i < pass->batches.count && loader->iterable && loader->num_workers > 1; i++)
        for (size_t row = 0; row < pass->batches.items[i]->tail_bytes / sizeof(uint64_t); row++)
            *SC_PUSH(c->arena, &samples) = (sample){((const uint64_t *)(const void *)pass->batches.items[i]->tail)[row],
                                                    i % (size_t)loader->num_workers};
    SC_SORT(&samples, by_hash);
    size_t across = 0, within = 0;
    for (size_t i = 1; i < samples.count; i++)
        if (samples.items[i].hash == samples.items[i - 1].hash)
            ++*(samples.items[i].worker == samples.items[i - 1].worker ? &within : &across);
    if (across < FEWEST_BATCHES || 4 * across < samples.count || 10 * within > across)
        return false;
    f->evidence = sc_format(
        c->arena,
        "Of the first %zu samples from the DataLoader%s, %zu had already come from another of its %d workers.",
        samples.count, sc_say_at(c, sc_case_rehearsed(c), loader->noted.frame), across, loader->num_workers);
    f->suggestion =
        "In the dataset's `__iter__`, give each worker its own part, by `torch.utils.data.get_worker_info()`.";
    return blame(c, f, loader->noted.frame, "worker", "samples");
}

/* ---- Generators ---- */

static const sc_act *first_draw(const sc_case *c, const sc_rehearsed *rank, int64_t pid, uint32_t generator) {
    SC_EACH (process, &c->evidence->processes)
        if ((*process)->pid == pid && (*process)->node == rank->process->node)
            SC_EACH (act, &(*process)->acts)
                if (sc_act_is(act, SC_ACT_DRAW) && act->record.other == generator)
                    return act;
    return NULL;
}

/* A dataset's own generator may be seeded anew for each sample, so its state afterwards must agree too. */
typedef struct {
    const sc_act *first;
    uint32_t count;
    bool starts_differ, ends_differ;
} draws;

static void add_draw(draws *all, const sc_act *draw) {
    if (!draw)
        return;
    all->first = all->count++ ? all->first : draw;
    all->starts_differ |= draw->record.digest != all->first->record.digest;
    all->ends_differ |= draw->record.value != all->first->record.value;
}

/* One that is given the same seed for each sample ends alike, however it began. */
static bool are_repeated(const draws *all) {
    if (all->count < 2 || all->starts_differ)
        return all->count > 2 && !all->ends_differ;
    return all->first->record.other < SC_DRAWN_OWN || !all->ends_differ;
}

static bool check_generator(const sc_case *c, sc_finding *f, const sc_loader_fact *loader, uint32_t generator) {
    static const char *const names[] = {"PyTorch's generator", "Python's `random`", "NumPy's global generator"};
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    draws workers = {0}, epochs = {0};
    size_t starts = 0;
    SC_EACH (start, &rank->process->facts.workers) {
        if (start->loader != loader->id || !start->pids.count || starts++ >= MOST_STARTS)
            continue;
        add_draw(&epochs, first_draw(c, rank, start->pids.items[0], generator));
        for (size_t i = 0; starts == 1 && i < start->pids.count && i < MOST_WORKERS; i++)
            add_draw(&workers, first_draw(c, rank, start->pids.items[i], generator));
    }
    SC_EACH (pass, &rank->passes)
        for (const sc_act *act = pass->start;
             pass->loader == loader->id && pass->trains && pass->batches.count && act < pass->batches.items[0]; act++)
            add_draw(&epochs, sc_act_is(act, SC_ACT_DRAW) && act->record.other == generator ? act : NULL);
    if (!are_repeated(&workers) && !are_repeated(&epochs))
        return false;
    const char *across = are_repeated(&workers) ? "worker" : "epoch";
    f->evidence = sc_format(c->arena,
                            "The dataset of the DataLoader%s draws from %s, which was in the same state at the first "
                            "batch of each of %u %ss.",
                            sc_say_at(c, rank, loader->noted.frame),
                            generator < SC_DRAWN_OWN ? names[generator] : "a generator of its own",
                            are_repeated(&workers) ? workers.count : epochs.count, across);
    f->suggestion = loader->num_workers
                        ? "Seed it in each worker from `torch.initial_seed()`, which differs by worker and by epoch."
                        : "Seed it once, and not in every epoch.";
    return blame(c, f, loader->noted.frame, across, "augmentation");
}

/* ---- Ranks ---- */

/* A hash of all that each backward pass was computed from; 0 where that was not watched. */
typedef SC_VECTOR(uint64_t) inputs;

static inputs inputs_of(sc_arena *arena, const sc_rehearsed *rank, const sc_act **call) {
    inputs all = {0};
    uint64_t digest = 0;
    SC_EACH (act, &rank->acts) {
        if (sc_act_is(act, SC_ACT_CALL) && sc_act_has(act, SC_ACT_WITH_GRAD) && act->record.digest) {
            digest = sc_mix(digest, act->record.digest);
            *call = *call ? *call : act;
        }
        if (sc_act_is(act, SC_ACT_BACKWARD)) {
            *SC_PUSH(arena, &all) = digest;
            digest = 0;
        }
    }
    return all;
}

static bool check_ranks(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c), *other = sc_replica_of(c->rehearsal, rank);
    const sc_act *call = NULL, *other_call = NULL;
    if (!other)
        return false;
    inputs own = inputs_of(c->arena, rank, &call), theirs = inputs_of(c->arena, other, &other_call);
    size_t compared = 0;
    bool varies = false;
    for (size_t i = 0; i < own.count && i < theirs.count; i++) {
        if (own.items[i] && theirs.items[i] && own.items[i] != theirs.items[i])
            return false;
        compared += own.items[i] && theirs.items[i];
        varies |= own.items[i] && own.items[i] != own.items[0];
    }
    if (compared < FEWEST_STEPS || !varies || !call)
        return false;
    const sc_loader_fact *loader = call->pass ? sc_rehearsal_loader(rank, rank->passes.items[call->pass].loader) : NULL;
    f->evidence = sc_format(
        c->arena, "Ranks %d and %d gave the model the same input for all %zu backward passes that were compared.",
        other->rank, rank->rank, compared);
    f->suggestion = loader && !loader->iterable
                        ? "Give the DataLoader a `DistributedSampler`."
                        : "Give each rank its own part of the data, or add the rank to the seed that draws it.";
    return blame(c, f, loader ? loader->noted.frame : call->record.frame, "rank", "batches");
}

static bool check_repeats(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    bool is_judged[SC_REHEARSAL_LOADERS] = {0};
    SC_EACH (pass, &rank->passes) {
        const sc_loader_fact *loader =
            pass->trains && !is_judged[pass->loader] ? sc_rehearsal_loader(rank, pass->loader) : NULL;
        if (!loader)
            continue;
        is_judged[pass->loader] = true;
        if (check_stream(c, f, loader, pass) || check_order(c, f, loader))
            return true;
        for (uint32_t generator = 0; generator < MOST_GENERATORS; generator++)
            if (check_generator(c, f, loader, generator))
                return true;
    }
    return check_ranks(c, f);
}

const sc_rule sc_repeat_rules[] = {
    {"repeated_data", SC_HAS_REHEARSAL, check_repeats, "numbers input", SC_RISK_LOW,
     "Runs then no longer repeat earlier ones exactly.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_EPOCHS,
     .trigger = "Every epoch has the same order, whether shuffled or not. Or DataLoader workers yield the same "
                "samples, workers or epochs start from the same random state, or ranks get the same batches.",
     .fix = "Shuffle the data, call `sampler.set_epoch(epoch)`, and give each worker and each rank its own part and "
            "its own seed.",
     .not_reported =
         "One batch per epoch, a recurrent layer that carries its state between batches, and replay buffers."},
    {0},
};
