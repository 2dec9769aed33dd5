/* Runs the rules, ranks what they find, and makes sure that no time is counted twice. */
#include "findings/diagnosis.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/outcome.h"
#include "evidence/steps/stalls.h"
#include "findings/rule.h"
#include "findings/steps/gpus.h"

/* Below this, no measured finding makes a run unhealthy. */
static const double healthy_share = 0.10;

typedef struct {
    const sc_rule *rule;
    sc_draft draft;
    double rank_by;
    int depth; /* how many levels of more general findings it explains */
} entry;

typedef SC_VECTOR(entry) entries;

static const sc_fact *training_loader(const sc_evidence *evidence) {
    const sc_fact *best = NULL;
    size_t most = 0;
    SC_EACH_FACT (loader, evidence->lead, "loader") {
        size_t steps = 0;
        int64_t id = sc_json_int(loader->data, "id", -1);
        for (size_t i = evidence->warmup; i < evidence->warmup + evidence->measured; i++)
            steps += evidence->lead->steps.items[i].record.loader == id;
        best = steps > most ? loader : best;
        most = steps > most ? steps : most;
    }
    return best;
}

static sc_case open_case(const sc_evidence *evidence, const sc_traced *traced) {
    double neighbours = 0;
    SC_EACH (rank, &evidence->ranks)
        neighbours += rank->process->node == evidence->lead->node;
    double usable = sc_json_number(evidence->manifest, "machine.cores_usable", 1);
    double own = sc_json_number(sc_process_data(evidence->lead, "python"), "cores", usable); /* after taskset, say */
    return (sc_case){
        .arena = evidence->arena,
        .evidence = evidence,
        .lead = evidence->lead,
        .traced = traced,
        .share = traced->lost_share,
        .loader = training_loader(evidence),
        .torch = sc_process_data(evidence->lead, "torch"),
        .cores = fmax(0.01, fmin(fmin(own, usable / neighbours), 1e6)),
    };
}

static unsigned what_is_known(const sc_case *c) {
    bool hooks = c->evidence->source == SC_SOURCE_HOOK, stacks = false;
    SC_EACH (sample, &c->lead->samples)
        stacks = stacks || sample->running_s + sample->waiting_s > 0;
    return (hooks ? SC_HAS_HOOKS : 0) | (hooks && c->torch ? SC_HAS_TORCH : 0) | (c->loader ? SC_HAS_LOADER : 0) |
           (stacks ? SC_HAS_STACKS : 0) | (sc_process_fact(c->lead, "survey") ? SC_HAS_SURVEY : 0);
}

static void note_unchecked(const sc_case *c, unsigned known, sc_strings *limits) {
    static const struct {
        unsigned need;
        const char *lack;
    } reasons[] = {
        {SC_HAS_HOOKS | SC_HAS_TORCH, "PyTorch's training loop was not seen"},
        {SC_HAS_LOADER, "no DataLoader fed the window"},
        {SC_HAS_STACKS, "there are no stack samples"},
        {SC_HAS_SURVEY,
         "no step was followed line by line (that needs `profile`, 3 warm-up steps, and no torch.compile or debugger)"},
    };
    unsigned told = 0;
    for (size_t i = 0; i < SC_COUNT(reasons); told |= reasons[i++].need) {
        sc_strings ids = {0};
        for (const sc_rule *const *family = sc_rule_families; *family; family++) {
            for (const sc_rule *rule = *family; rule->id; rule++) {
                unsigned needs = rule->needs | (rule->needs & (SC_HAS_LOADER | SC_HAS_SURVEY) ? SC_HAS_TORCH : 0);
                if ((needs & ~known & reasons[i].need) && !(needs & ~known & told))
                    *SC_PUSH(c->arena, &ids) = rule->id;
            }
        }
        if (ids.count)
            *SC_PUSH(c->arena, limits) =
                sc_format(c->arena, "Not checked, because %s: %s.", reasons[i].lack,
                          ids.count > 8 ? sc_format(c->arena, "the %zu rules that need it", ids.count)
                                        : sc_strings_join(c->arena, &ids, ", "));
    }
}

static void note_short_window(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = c->arena;
    sc_strings unseen = {0};
    if (c->loader && !sc_evidence_per_step(evidence, SC_TALLY_EPOCH_ENDS))
        *SC_PUSH(arena, &unseen) = "epoch end";
    if (c->torch && !c->share[SC_PHASE_EVALUATION])
        *SC_PUSH(arena, &unseen) = "validation";
    if (c->torch && !evidence->phase_share[SC_PHASE_CHECKPOINT])
        *SC_PUSH(arena, &unseen) = "checkpoint";
    const char *last = unseen.count > 1 ? sc_format(arena, " or %s", unseen.items[--unseen.count]) : "";
    if (unseen.count)
        *SC_PUSH(arena, limits) =
            sc_format(arena, "No %s%s fell inside the window, so that cost is unknown; --seconds makes it longer.",
                      sc_strings_join(arena, &unseen, ", "), last);
    double ahead = c->loader ? sc_json_number(c->loader->data, "num_workers", 0) *
                                   sc_json_number(c->loader->data, "prefetch_factor", 0)
                             : 0;
    if (ahead > 0.25 * evidence->ranks.items[0].tally[SC_TALLY_BATCHES])
        *SC_PUSH(arena, limits) = sc_format(arena,
                                            "The workers keep up to %.0f batches ready, which can hide a slow loader "
                                            "from so short a window; raise --steps.",
                                            ahead);
}

static void note_missing_ranks(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    int64_t world_size = sc_json_int(sc_process_data(c->lead, "job"), "world_size", 0);
    if (world_size <= (int64_t)evidence->ranks.count)
        return;
    *SC_PUSH(c->arena, limits) =
        sc_format(c->arena,
                  "Only %zu of the job's %lld ranks are here: throughput is theirs alone, and a straggler may be among "
                  "the rest. %s",
                  evidence->ranks.count, (long long)world_size,
                  sc_json_get(evidence->manifest, "run_id")
                      ? "Copy every node's folder of this run id into one, and run `stepscope report` on it."
                      : "Run stepscope on every node, with one --run-id.");
}

static void note_blind_spots(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = c->arena;
    if (!evidence->is_recording)
        note_short_window(c, limits);
    note_missing_ranks(c, limits);
    if (sc_evidence_on_accelerator(evidence))
        *SC_PUSH(arena, limits) = sc_format(
            arena,
            "Phases are the host's time: work queued on the device shows up where the host next waits for it. %s",
            sc_traced_saw_device(c->traced) ? "Findings count only the time in which the device was idle."
                                            : "No trace shows the device's side, so launch_bound was not checked, and "
                                              "a wait may cost less than it lasts.");
    if (evidence->ranks.count > 1)
        *SC_PUSH(arena, limits) = "Lines and settings are those of the first rank, except a straggler's.";
    if (sc_process_fact(c->lead, "ddp") && !sc_evidence_on_accelerator(evidence))
        *SC_PUSH(arena, limits) =
            "The wait for DDP's all-reduce is estimated from stack samples; without them it counts as backward.";
    const sc_step_record *step = &c->lead->steps.items[evidence->warmup].record;
    if (step->samples_source == SC_SAMPLES_MODEL_INPUT)
        *SC_PUSH(arena, limits) =
            "Samples are the first dimension of the model's input; `stepscope.step(samples=n)` overrides that.";
    if (step->boundary == SC_BOUNDARY_BACKWARD)
        *SC_PUSH(arena, limits) = "There is no torch.optim optimizer, so each backward pass was taken as a step.";
    double others = evidence->resources.machine_cores - evidence->resources.tree_cores;
    if (others > 0.25 * sc_json_number(evidence->manifest, "machine.cores_logical", INFINITY))
        *SC_PUSH(arena, limits) = sc_format(
            arena, "Other programs kept %.1f cores busy during the window, which disturbs the timings.", others);
}

static entries check_rules(sc_case *c, unsigned known) {
    entries found = {0};
    for (const sc_rule *const *family = sc_rule_families; *family; family++) {
        for (const sc_rule *rule = *family; rule->id; rule++) {
            if (rule->needs & ~known)
                continue;
            sc_draft draft = {{.id = rule->id,
                               .numbers = sc_json_new(c->arena),
                               .risk = rule->risk,
                               .risk_note = rule->risk_note,
                               .tags = sc_split(c->arena, rule->tags, ' ')}};
            if (!rule->check(c, &draft))
                continue;
            for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
                c->claimed[phase] += draft.claim[phase];
            *SC_PUSH(c->arena, &found) = (entry){rule, draft, draft.finding.score};
        }
    }
    return found;
}

/* The share of wall time that a specific finding has in common with a general one that it explains. */
static double overlap(sc_arena *arena, const entry *specific, const entry *general) {
    sc_strings explained = sc_split(arena, specific->rule->explains ? specific->rule->explains : "", ' ');
    double shared = 0;
    for (int phase = 0; phase < SC_PHASE_COUNT && sc_strings_have(&explained, general->rule->id); phase++)
        shared += fmin(specific->draft.claim[phase], general->draft.claim[phase]);
    return shared;
}

static int by_rank(const void *a, const void *b) {
    const entry *left = a, *right = b;
    if (left->draft.finding.basis != right->draft.finding.basis)
        return SC_ORDER(left->draft.finding.basis, right->draft.finding.basis);
    if (left->rank_by != right->rank_by)
        return SC_ORDER(right->rank_by, left->rank_by);
    if (left->depth != right->depth)
        return SC_ORDER(right->depth, left->depth);
    int order = SC_ORDER(right->draft.finding.score, left->draft.finding.score);
    return order ? order : strcmp(left->rule->id, right->rule->id);
}

/* A specific finding rises to just above the general one that it explains. */
static void rank(sc_arena *arena, entries *found) {
    for (size_t round = 0; round < found->count; round++) {
        SC_EACH (specific, found) {
            SC_EACH (general, found) {
                if (overlap(arena, specific, general) <= 0)
                    continue;
                specific->rank_by = fmax(specific->rank_by, general->rank_by);
                specific->depth = specific->depth > general->depth ? specific->depth : general->depth + 1;
            }
        }
    }
    SC_SORT(found, by_rank);
}

double sc_speedup_bound(double share) {
    return 1 / fmax(1 - share, 0.001);
}

/* Gives a measured finding the part of its time that none before it has counted, and returns that share. */
static double state_effect(sc_case *c, const entries *found, entry *own, double *counted) {
    sc_finding *f = &own->draft.finding;
    sc_strings sharers = {0};
    double shared = 0, fresh = 0;
    for (const entry *earlier = found->items; earlier < own; earlier++) {
        double common = overlap(c->arena, earlier, own);
        shared += common;
        if (common > 0)
            *SC_PUSH(c->arena, &sharers) = earlier->rule->id;
    }
    for (int phase = 0; phase < SC_PHASE_COUNT && f->score > 0; phase++) {
        double part =
            fmin(own->draft.claim[phase] * fmax(0, 1 - shared / f->score), fmax(0, c->share[phase] - counted[phase]));
        counted[phase] += part;
        fresh += part;
    }
    sc_draft_number(&own->draft, "own_share", fresh);
    sc_draft_number(&own->draft, "speedup_bound", sc_speedup_bound(f->score));
    sc_text effect = {.arena = c->arena};
    sc_text_format(&effect, "Up to %.2fx if all of this time went away.", sc_speedup_bound(f->score));
    if (sharers.count)
        sc_text_format(&effect, " %s of it is the time of %s, so the gains do not add up.",
                       sc_say_share(c->arena, fmin(1, shared / f->score)),
                       sc_strings_join(c->arena, &sharers, " and "));
    if (f->expected_effect)
        sc_text_format(&effect, " %s", f->expected_effect);
    f->expected_effect = sc_text_string(&effect);
    return fresh;
}

static void mention_stalls(const sc_case *c, entries *found) {
    sc_phase phase = sc_stalls_main_phase(c->evidence);
    SC_EACH (e, found) {
        sc_finding *f = &e->draft.finding;
        if (c->evidence->stall_period && e->draft.claim[phase] > 0.5 * f->score && !sc_contains(f->evidence, " every "))
            f->evidence =
                sc_format(c->arena, "%s It comes as a stall every %.0f steps.", f->evidence, c->evidence->stall_period);
    }
}

static void conclude(sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_arena *arena = evidence->arena;
    const sc_finding *top = diagnosis->findings.count ? diagnosis->findings.items : NULL, *safe = NULL;
    SC_EACH (finding, &diagnosis->findings)
        safe = safe || finding->risk == SC_RISK_HIGH ? safe : finding;
    double worst = 0;
    SC_EACH (finding, &diagnosis->findings)
        worst = fmax(worst, finding->basis == SC_BASIS_MEASURED ? finding->score : 0);
    const double *share = evidence->phase_share;
    double model = share[SC_PHASE_FORWARD] + share[SC_PHASE_BACKWARD] + share[SC_PHASE_OPTIMIZER];
    if (top && (worst >= healthy_share || diagnosis->avoidable_share >= 2 * healthy_share)) {
        const sc_place *place = top->where.count ? top->where.items : NULL;
        diagnosis->tone = diagnosis->avoidable_share >= 0.3 ? SC_TONE_BAD : SC_TONE_WARNING;
        diagnosis->verdict =
            sc_format(arena, "%s: %s of the time%s.", top->title, sc_say_share(arena, top->score),
                      place ? sc_format(arena, ", at %s:%d", sc_path_name(place->file), place->line) : "");
    } else if (diagnosis->traced.lead.busy_share >= 0.8) {
        diagnosis->tone = SC_TONE_GOOD;
        diagnosis->verdict = sc_format(arena, "Healthy: the device is busy %s of the time.",
                                       sc_say_share(arena, diagnosis->traced.lead.busy_share));
    } else if (model >= 0.5 && !sc_traced_saw_device(&diagnosis->traced)) {
        diagnosis->tone = SC_TONE_GOOD;
        diagnosis->verdict = sc_format(arena, "Healthy: %s of the time goes to forward, backward and the optimizer.",
                                       sc_say_share(arena, model));
    } else {
        diagnosis->verdict = sc_format(arena, "A step takes %s, and no large waste was found in what could be checked.",
                                       sc_say_seconds(arena, 1 / evidence->steps_per_s));
    }
    bool leaks = false;
    SC_EACH (finding, &diagnosis->findings)
        leaks = leaks || sc_equal(finding->id, "memory_leak");
    if (leaks) {
        diagnosis->verdict = sc_format(arena, "%s Memory grows from step to step.", diagnosis->verdict);
        diagnosis->tone = diagnosis->tone == SC_TONE_BAD ? SC_TONE_BAD : SC_TONE_WARNING;
    }
    if (leaks)
        diagnosis->next_step = "Memory keeps growing: `stepscope memory profile` names the line that allocates it, and "
                               "what holds on to it.";
    else if (!safe)
        diagnosis->next_step = evidence->is_recording
                                   ? "Nothing needs changing."
                                   : "Nothing needs changing. For rare stalls, `stepscope record` watches a whole run.";
    else if (diagnosis->tone == SC_TONE_GOOD)
        diagnosis->next_step = sc_format(
            arena,
            "Nothing needs changing. To go further, try the change under %s, and prove it with `stepscope compare`.",
            safe->id);
    else
        diagnosis->next_step = sc_format(arena,
                                         "Make the change under %s in a copy, and prove it with `stepscope compare`. "
                                         "`stepscope fix` tries the changes that are safe to automate.",
                                         safe->id);
}

sc_diagnosis *sc_diagnose(const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    sc_diagnosis *diagnosis = SC_NEW(arena, sc_diagnosis);
    diagnosis->evidence = evidence;
    diagnosis->traced.lead.busy_share = NAN;
    SC_EACH (limit, &evidence->limits)
        *SC_PUSH(arena, &diagnosis->limits) = *limit;
    if (evidence->measured) {
        diagnosis->traced = sc_traced_load(evidence);
        SC_EACH (limit, &diagnosis->traced.limits)
            *SC_PUSH(arena, &diagnosis->limits) = *limit;
        sc_case c = open_case(evidence, &diagnosis->traced);
        c.input = c.loader ? sc_input_measure(&c) : NULL;
        unsigned known = what_is_known(&c);
        entries found = check_rules(&c, known);
        rank(arena, &found);
        mention_stalls(&c, &found);
        double counted[SC_PHASE_COUNT] = {0};
        SC_EACH (e, &found) {
            if (e->draft.finding.basis == SC_BASIS_MEASURED)
                diagnosis->avoidable_share += state_effect(&c, &found, e, counted);
            *SC_PUSH(arena, &diagnosis->findings) = e->draft.finding;
        }
        sc_gpus_add_limits(evidence, &diagnosis->limits);
        note_blind_spots(&c, &diagnosis->limits);
        note_unchecked(&c, known, &diagnosis->limits);
        conclude(diagnosis);
    } else {
        diagnosis->tone = SC_TONE_WARNING;
        diagnosis->verdict = "No training step was seen.";
        diagnosis->next_step = sc_outcome_why_no_hook(evidence);
    }
    if (evidence->failure) {
        size_t steps = evidence->lead->steps.count;
        diagnosis->tone = SC_TONE_BAD;
        diagnosis->verdict = sc_format(arena, "The command %s %s.",
                                       evidence->failure->timed_out      ? "timed out"
                                       : evidence->failure->recorder_off ? "was stopped"
                                                                         : "failed",
                                       steps ? sc_format(arena, "after %zu step%s", steps, steps == 1 ? "" : "s")
                                             : "before its first step");
        diagnosis->next_step = evidence->failure->hint;
    }
    return diagnosis;
}
