/* evaluation_data_in_training. Two loaders are compared by their places in one dataset, or else by their samples'
 * values, or else by the batches that they happened to give. */
#include "findings/rehearsal/overlap.h"

#include <ctype.h>
#include <math.h>

#include "findings/rehearsal/words.h"

enum { FEWEST_SHARED = 3, MOST_PAIRS = 32 };
static const double least_share = 0.02, least_covered = 0.1;

typedef enum { BY_INDEX, BY_VALUE, BY_BATCH, METHODS } method;

typedef struct {
    SC_VECTOR(uint64_t) keys; /* sorted, each once */
    size_t read;
    double total;
    uint64_t dataset;
    uint32_t subset_frame;
    bool is_rich;
} sample_set;

typedef struct {
    const sc_loader_fact *training, *evaluation;
    uint32_t subset_frame; /* that picked the evaluation's samples; may be 0 */
    method how;
    size_t shared, compared;
    double covered; /* the share of the training set that was searched */
    bool is_beyond_chance, is_whole_set;
} overlap;

typedef SC_VECTOR(overlap) overlaps;

static int by_key(const void *a, const void *b) {
    return SC_ORDER(*(const uint64_t *)a, *(const uint64_t *)b);
}

static sample_set samples_of(sc_arena *arena, const sc_rehearsed *rank, const sc_loader_fact *loader, method how,
                             bool trains) {
    sample_set set = {.total = (double)loader->len * (double)loader->batch_size};
    SC_EACH (act, &rank->acts) {
        bool is_wanted = how == BY_BATCH
                             ? sc_act_is(act, SC_ACT_BATCH) && rank->passes.items[act->pass].trains == trains
                             : sc_act_is(act, SC_ACT_SAMPLES) && sc_act_has(act, SC_ACT_BY_INDEX) == (how == BY_INDEX);
        if (!is_wanted || act->record.subject != loader->id)
            continue;
        set.total = how == BY_BATCH ? set.total : act->record.value;
        set.subset_frame = act->record.other_frame;
        set.is_rich = how == BY_VALUE && sc_act_has(act, SC_ACT_ARE_RICH);
        set.dataset = how == BY_INDEX ? act->record.digest : 0;
        for (size_t i = 0; i < act->tail_bytes / sizeof(uint64_t); i++)
            *SC_PUSH(arena, &set.keys) = ((const uint64_t *)(const void *)act->tail)[i];
    }
    SC_SORT(&set.keys, by_key);
    set.read = set.keys.count;
    set.keys.count = 0;
    for (size_t i = 0; i < set.read; i++)
        if (!i || set.keys.items[i] != set.keys.items[set.keys.count - 1])
            set.keys.items[set.keys.count++] = set.keys.items[i];
    return set;
}

/* The share of one epoch's samples that equal another of them, where that may be chance. */
static double repeating_share(sc_arena *arena, const sc_rehearsed *rank, const sample_set *set, const overlap *pair) {
    if (pair->how != BY_BATCH)
        return pair->how == BY_VALUE && !set->is_rich ? 1 - (double)set->keys.count / (double)set->read : 0;
    sc_rehearsed first = *rank;
    SC_EACH (pass, &rank->passes)
        if (pass->trains && pass->loader == pair->training->id && pass->batches.count &&
            first.acts.count == rank->acts.count &&
            pass->batches.items[pass->batches.count - 1] < rank->acts.items + rank->acts.count)
            first.acts.count = (size_t)(pass->batches.items[pass->batches.count - 1] - rank->acts.items) + 1;
    sample_set epoch = samples_of(arena, &first, pair->training, BY_BATCH, true);
    return 1 - (double)epoch.keys.count / fmax(1, (double)epoch.read);
}

static bool compare(sc_arena *arena, const sc_rehearsed *rank, overlap *pair) {
    sample_set trained = samples_of(arena, rank, pair->training, pair->how, true);
    sample_set held_out = samples_of(arena, rank, pair->evaluation, pair->how, false);
    if (!trained.read || !held_out.read || trained.dataset != held_out.dataset)
        return false;
    SC_EACH (key, &held_out.keys)
        pair->shared += bsearch(key, trained.keys.items, trained.keys.count, sizeof *key, by_key) != NULL;
    pair->subset_frame = held_out.subset_frame;
    pair->compared = held_out.keys.count;
    pair->covered = trained.total > 0
                        ? fmin(1, (double)(pair->how == BY_BATCH ? trained.keys.count : trained.read) / trained.total)
                        : 0;
    double share = (double)pair->shared / (double)pair->compared;
    pair->is_beyond_chance = pair->shared >= FEWEST_SHARED && share >= least_share * pair->covered &&
                             share > 5 * repeating_share(arena, rank, &trained, pair);
    pair->is_whole_set = pair->how != BY_BATCH
                             ? trained.total == held_out.total && share >= 0.9 * pair->covered
                             : fabs(trained.total - held_out.total) <=
                                   (double)(pair->training->batch_size + pair->evaluation->batch_size);
    return true;
}

/* Different places in a dataset may still hold the same values. */
static overlap compare_loaders(sc_arena *arena, const sc_rehearsed *rank, const sc_loader_fact *training,
                               const sc_loader_fact *evaluation) {
    overlap best = {0};
    for (method how = 0; how < METHODS && !best.is_beyond_chance && !(how == BY_BATCH && best.compared); how++) {
        overlap pair = {training, evaluation, .how = how};
        if (compare(arena, rank, &pair) && (!best.compared || pair.is_beyond_chance))
            best = pair;
    }
    return best;
}

/* A new optimizer after an evaluation is for another model, as in cross-validation or a last fit on all the data. */
static sc_rehearsed first_stage(const sc_rehearsed *rank) {
    sc_rehearsed stage = *rank;
    SC_EACH (act, &rank->acts) {
        if (!sc_act_is(act, SC_ACT_OPTIMIZER) || !act->updates || !act->evaluated)
            continue;
        stage.acts.count = (size_t)(act - rank->acts.items);
        SC_EACH (pass, &rank->passes)
            if (pass->trains && pass->start->updates == act->updates &&
                pass->start < rank->acts.items + stage.acts.count)
                stage.acts.count = (size_t)(pass->start - rank->acts.items);
        break;
    }
    return stage;
}

static overlaps find_overlaps(const sc_case *c, const sc_rehearsed *whole) {
    sc_rehearsed stage = first_stage(whole);
    const sc_rehearsed *rank = &stage;
    const sc_act *trains[SC_REHEARSAL_LOADERS] = {0}, *evaluates[SC_REHEARSAL_LOADERS] = {0}; /* first, and last */
    SC_EACH (pass, &rank->passes) {
        if (!pass->start || pass->start >= rank->acts.items + rank->acts.count)
            continue;
        trains[pass->loader] = pass->trains && !trains[pass->loader] ? pass->start : trains[pass->loader];
        evaluates[pass->loader] = pass->evaluates ? pass->start : evaluates[pass->loader];
    }
    overlaps found = {0};
    const sc_facts *facts = &rank->process->facts;
    SC_EACH (training, &facts->loaders) {
        SC_EACH (evaluation, &facts->loaders) {
            uint64_t a = (uint64_t)training->id, b = (uint64_t)evaluation->id;
            if (a >= SC_REHEARSAL_LOADERS || b >= SC_REHEARSAL_LOADERS || !trains[a] || !evaluates[b] || trains[b] ||
                evaluates[b] < trains[a] || found.count == MOST_PAIRS)
                continue;
            overlap pair = compare_loaders(c->arena, rank, training, evaluation);
            if (pair.compared)
                *SC_PUSH(c->arena, &found) = pair;
        }
    }
    return found;
}

/* Whether the line gives what it makes a name with that word in it, or returns it from a function with such a name. */
static bool line_names(const sc_case *c, const sc_rehearsed *rank, uint32_t frame, const char *word) {
    const sc_frame *frames = rank->process->frames.items;
    const char *source = sc_source_at(rank, frame);
    size_t length = strcspn(source, "=(,");
    char *name = sc_starts_with(source, "return") ? sc_copy(c->arena, frames[frames[frame].user].function->name)
                                                  : sc_copy_bytes(c->arena, source, source[length] == '=' ? length : 0);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    const char *found = strstr(name, word);
    return found && (found == name || !isalpha((unsigned char)found[-1]));
}

static bool is_named(const sc_case *c, const sc_rehearsed *rank, const overlap *pair, const char *word) {
    return line_names(c, rank, pair->evaluation->noted.frame, word) || line_names(c, rank, pair->subset_frame, word);
}

/* The loss on the training set is measured on all of it, or on a part of it beside a set that is held out. */
static bool is_meant(const sc_case *c, const sc_rehearsed *rank, const overlaps *all, const overlap *pair) {
    bool has_held_out = false;
    SC_EACH (other, all)
        has_held_out |= other->training == pair->training && !other->is_beyond_chance;
    bool is_inside = (double)pair->shared >= 0.9 * pair->covered * (double)pair->compared;
    bool is_validation =
        is_named(c, rank, pair, "val") || is_named(c, rank, pair, "test") || rank->process->facts.framework.seen;
    if (is_named(c, rank, pair, "train") && !is_validation)
        return true;
    return (is_inside && has_held_out) || (pair->is_whole_set && !is_validation);
}

static bool check_overlap(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    overlaps all = find_overlaps(c, rank);
    SC_EACH (pair, &all) {
        if (!pair->is_beyond_chance || is_meant(c, rank, &all, pair))
            continue;
        sc_finding_add_stack(c, f, rank, pair->subset_frame);
        sc_finding_add_stack(c, f, rank, pair->evaluation->noted.frame);
        sc_finding_add_calls(c, f, rank, pair->training->noted.frame);
        sc_finding_number(f, "shared_samples", (double)pair->shared);
        sc_finding_number(f, "evaluation_samples", (double)pair->compared);
        sc_finding_number(f, "training_share_searched", pair->covered);
        f->title = "The evaluation uses samples that are trained on";
        f->evidence = sc_format(
            c->arena, "%s of %s samples of the DataLoader%s are also in the training DataLoader%s.%s",
            sc_say_number(c->arena, (double)pair->shared), sc_say_number(c->arena, (double)pair->compared),
            sc_say_at(c, rank, pair->evaluation->noted.frame), sc_say_at(c, rank, pair->training->noted.frame),
            pair->covered < 1 ? " Only a part of the training set was searched, so there may be more." : "");
        f->suggestion = "Split the data once, before any copying or augmenting, and give each DataLoader its own part.";
        f->expected_effect = "The metrics say how the model does on data that it has not seen.";
        return true;
    }
    return false;
}

const char *sc_overlap_doubt(const sc_case *c) {
    const char *doubt = "no evaluation DataLoader was seen alongside a training one";
    SC_EACH (rank, &c->rehearsal->ranks) {
        overlaps all = find_overlaps(c, rank);
        SC_EACH (pair, &all)
            if (pair->covered < least_covered)
                return "too little of the training set could be searched";
        if (all.count)
            return NULL;
    }
    return doubt;
}

const sc_rule sc_overlap_rules[] = {
    {"evaluation_data_in_training", SC_HAS_REHEARSAL, check_overlap, "numbers input", SC_RISK_LOW,
     "Metrics are then not comparable with earlier runs'.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_BOTH_SETS,
     .trigger =
         "At least 2% of an evaluation DataLoader's samples, and at least three, are also in a training DataLoader.",
     .fix = "Split the data once, before any copying or augmentation.",
     .not_reported = "Measuring the loss on the training set, or on a part of it alongside a held-out set; "
                     "cross-validation; and samples so simple that they recur by chance."},
    {0},
};
