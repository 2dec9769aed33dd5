#include "findings/steps/drift.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/stacks/samples.h"
#include "findings/rule.h"

enum { MOST_RANKS_IN_VERDICT = 4 };

const char *sc_place_say(sc_arena *arena, const sc_place *place) {
    return sc_format(arena, "%s:%d", sc_path_name(place->file), place->line);
}

const char *sc_position_say_who(const sc_whole_run *run, const sc_position *position) {
    if (run->positions.count == 1)
        return "it";
    return position->rank < 0 ? sc_format(run->evidence->arena, "process %d", position->process->pid)
                              : sc_format(run->evidence->arena, "rank %d", position->rank);
}

bool sc_history_is_unfinished(const sc_whole_run *run) {
    return run->evidence->failure || !sc_json_get(run->evidence->manifest, "outcome");
}

static const sc_rule *rule_named(const char *id) {
    for (const sc_rule *const *family = sc_rule_families; *family; family++)
        for (const sc_rule *rule = *family; rule->id; rule++)
            if (sc_equal(rule->id, id))
                return rule;
    return NULL;
}

/* Adds a measured finding in its place, unless the detail gave one with the same id. Returns it, or NULL. */
static sc_finding *add_finding(sc_diagnosis *diagnosis, const char *id, double score) {
    sc_arena *arena = diagnosis->evidence->arena;
    const sc_rule *rule = rule_named(id);
    SC_EACH (known, &diagnosis->findings)
        if (sc_equal(known->id, id))
            return NULL;
    if (!rule)
        return NULL;
    sc_finding *at = SC_PUSH(arena, &diagnosis->findings);
    for (; at > diagnosis->findings.items && (at[-1].basis != SC_BASIS_MEASURED || at[-1].score < score); at--)
        *at = at[-1];
    *at = (sc_finding){
        .id = id,
        .score = score,
        .numbers = sc_json_new(arena),
        .expected_effect = sc_format(arena, "Up to %.2fx if all of this time went away.", sc_speedup_bound(score)),
        .risk = rule->risk,
        .risk_note = rule->risk_note,
        .tags = sc_split(arena, rule->tags, ' '),
    };
    sc_json_add_number(at->numbers, "speedup_bound", sc_speedup_bound(score));
    return at;
}

static void drop_finding(sc_diagnosis *diagnosis, const char *id) {
    size_t kept = 0;
    SC_EACH (finding, &diagnosis->findings) {
        if (sc_equal(finding->id, id))
            diagnosis->avoidable_share = fmax(0, diagnosis->avoidable_share - finding->score);
        else
            diagnosis->findings.items[kept++] = *finding;
    }
    diagnosis->findings.count = kept;
}

/* Checkpoints and validations may be so far apart that the detail holds none, or more than its share. */
static void check_rare_work(const sc_whole_run *run, sc_diagnosis *diagnosis) {
    static const struct {
        sc_phase phase;
        double smallest_share;
        const char *id, *key, *title, *doing, *suggestion;
    } kinds[] = {
        {SC_PHASE_CHECKPOINT, 0.02, "checkpoint_in_hot_loop", "save_share",
         "Saving checkpoints takes the place of training", "Saving", "Save less often, or in the background."},
        {SC_PHASE_EVALUATION, 0.10, "evaluation_in_hot_loop", "evaluation_share",
         "Evaluation takes the place of training", "Evaluating",
         "Evaluate less often, or on a fixed part of the held-out set until the end."},
    };
    sc_arena *arena = run->evidence->arena;
    for (size_t i = 0; i < SC_COUNT(kinds); i++) {
        double share = run->phase_share[kinds[i].phase];
        double times = kinds[i].phase == SC_PHASE_CHECKPOINT ? run->measured.saves : run->measured.evaluations;
        if (fabs(run->evidence->phase_share[kinds[i].phase] - share) > 0.25 * share)
            drop_finding(diagnosis, kinds[i].id);
        sc_finding *f = share >= kinds[i].smallest_share ? add_finding(diagnosis, kinds[i].id, share) : NULL;
        if (!f)
            continue;
        f->title = kinds[i].title;
        f->suggestion = kinds[i].suggestion;
        f->evidence =
            sc_format(arena, "%s takes %s of the whole run, %s each time.", kinds[i].doing, sc_say_share(arena, share),
                      sc_say_seconds(arena, run->measured.phase_ns[kinds[i].phase] * 1e-9 / fmax(1, times)));
        sc_json_add_number(f->numbers, kinds[i].key, share);
        diagnosis->avoidable_share = fmin(1, diagnosis->avoidable_share + share);
        sc_place place;
        if (sc_whole_run_place(run, kinds[i].phase, &place))
            *SC_PUSH(arena, &f->where) = place;
    }
}

/* The same test as for a window: one phase gains in share, and grows in every quarter. */
static void check_drift(const sc_whole_run *run, sc_diagnosis *diagnosis) {
    enum { LAST = SC_QUARTERS - 1 };
    const sc_evidence *evidence = run->evidence;
    const sc_quarters *q = &run->quarters;
    sc_phase grown = SC_PHASE_OTHER;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        if (q->phase_s[LAST][phase] - q->phase_s[0][phase] > q->phase_s[LAST][grown] - q->phase_s[0][grown])
            grown = phase;
    double first_s = q->step_s[0], last_s = q->step_s[LAST], early_s = q->phase_s[0][grown], excess_s = 0;
    double growth_s = q->phase_s[LAST][grown] - early_s;
    bool climbs = growth_s >= 0.2 * first_s && last_s >= 1.1 * first_s &&
                  (early_s > 0.8 * first_s || (early_s + growth_s) / last_s > early_s / first_s + 0.05);
    for (size_t i = 1; i < SC_QUARTERS; i++) {
        climbs = climbs && q->phase_s[i][grown] >= q->phase_s[i - 1][grown] + 0.025 * first_s;
        excess_s += (q->phase_s[i][grown] - early_s) / SC_QUARTERS;
    }
    sc_finding *f = climbs ? add_finding(diagnosis, "step_time_drift", fmin(1, excess_s * run->steps_per_s)) : NULL;
    if (!f)
        return;
    sc_arena *arena = evidence->arena;
    f->title = "Each step is slower than the last";
    f->evidence = sc_format(arena, "The usual step climbs from %s to %s over the run, mostly in the phase `%s`.",
                            sc_say_seconds(arena, first_s), sc_say_seconds(arena, last_s), sc_phase_name(grown));
    f->suggestion = "Look for something that grows with each step and is walked each time: a list of results, a kept "
                    "graph, hooks that are added again.";
    sc_json_add_number(f->numbers, "first_ms", 1e3 * first_s);
    sc_json_add_number(f->numbers, "last_ms", 1e3 * last_s);
    sc_json_add_number(f->numbers, "growth_ms_per_1000_steps",
                       1e6 * growth_s / (run->measured.steps * LAST / SC_QUARTERS));
    sc_json_add_string(f->numbers, "phase", sc_phase_name(grown));
    sc_costs costs = {0};
    sc_costs_add_samples(arena, &costs, evidence->lead, sc_sample_in_phase, &grown);
    sc_place place;
    if (costs.lines.count && sc_place_of(evidence, evidence->lead, costs.lines.items[0].frame, &place))
        *SC_PUSH(arena, &f->where) = place;
}

static void conclude_again(const sc_whole_run *run, sc_diagnosis *diagnosis, const sc_finding *top) {
    sc_arena *arena = run->evidence->arena;
    if (top->id && top->basis == SC_BASIS_MEASURED && top->score >= 0.1) {
        diagnosis->tone = SC_TONE_WARNING;
        diagnosis->verdict =
            sc_format(arena, "%s: %s of the time%s%s.", top->title, sc_say_share(arena, top->score),
                      top->where.count ? ", at " : "", top->where.count ? sc_place_say(arena, top->where.items) : "");
        diagnosis->next_step =
            sc_format(arena, "Make the change under %s in a copy, and prove it with `stepscope compare`.", top->id);
        return;
    }
    diagnosis->tone = SC_TONE_NEUTRAL;
    diagnosis->verdict = sc_format(arena, "A step takes %s, and no large waste was found in what could be checked.",
                                   sc_say_seconds(arena, 1 / run->steps_per_s));
    diagnosis->next_step = "Nothing needs changing.";
}

static void cover_folded_steps(const sc_whole_run *run, sc_diagnosis *diagnosis) {
    sc_arena *arena = run->evidence->arena;
    sc_finding top = diagnosis->findings.count ? diagnosis->findings.items[0] : (sc_finding){0};
    check_rare_work(run, diagnosis);
    check_drift(run, diagnosis);
    const sc_finding *now = diagnosis->findings.count ? diagnosis->findings.items : &(sc_finding){0};
    if ((now->id != top.id || now->score != top.score) && !run->evidence->failure)
        conclude_again(run, diagnosis, now);
    *SC_PUSH(arena, &diagnosis->limits) = sc_format(
        arena,
        "Older detail was folded to stay within --max-disk. Totals, epochs, stalls and drift are of the whole run; "
        "lines, ranks' figures and most findings are of its latest %s steps (%s).",
        sc_say_number(arena, (double)run->evidence->measured), sc_say_seconds(arena, run->evidence->seconds));
    sc_evidence *whole = memcpy(SC_NEW(arena, sc_evidence), run->evidence, sizeof *whole);
    whole->step_ms = run->step_ms;
    whole->steps_per_s = run->steps_per_s;
    whole->samples_per_s = run->samples_per_s;
    memcpy(whole->phase_share, run->phase_share, sizeof whole->phase_share);
    diagnosis->evidence = whole;
}

/* "rank 0 at train.py:12, rank 1 at train.py:9". */
static const char *say_positions(const sc_whole_run *run) {
    sc_arena *arena = run->evidence->arena;
    sc_strings parts = {0};
    size_t unsaid = 0;
    SC_EACH (position, &run->positions) {
        if (!position->has_place)
            continue;
        const char *place = sc_place_say(arena, &position->place), *source = position->place.source;
        if (run->positions.count == 1)
            return sc_format(arena, "at %s%s%s%s", place, source ? ", `" : "",
                             source ? sc_shorten(arena, source, 80) : "", source ? "`" : "");
        bool is_known = false;
        SC_EACH (part, &parts)
            is_known = is_known || sc_ends_with(*part, place);
        if (is_known && run->positions.count > MOST_RANKS_IN_VERDICT)
            unsaid++;
        else
            *SC_PUSH(arena, &parts) = sc_format(arena, "%s at %s", sc_position_say_who(run, position), place);
    }
    if (unsaid)
        *SC_PUSH(arena, &parts) = sc_format(arena, "and %zu more on those lines", unsaid);
    return parts.count ? sc_format(arena, "with %s", sc_strings_join(arena, &parts, ", ")) : NULL;
}

static const char *say_ending(const sc_evidence *evidence) {
    int64_t number = sc_json_int(evidence->manifest, "outcome.signal", 0);
    if (!evidence->failure)
        return "The recording broke off";
    if (number > 0 && number < 128)
        return sc_format(evidence->arena, "The command was ended by signal %d (%s)", (int)number,
                         strsignal((int)number));
    return sc_format(evidence->arena, "The command failed with code %d", evidence->failure->exit_code);
}

static void conclude_unfinished(const sc_whole_run *run, sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = run->evidence;
    sc_arena *arena = evidence->arena;
    const sc_position *stuck = NULL;
    bool all_finished = run->positions.count;
    SC_EACH (position, &run->positions) {
        stuck = stuck || !position->is_stuck ? stuck : position;
        all_finished = all_finished && position->has_finished;
    }
    double steps = (double)run->history->steps;
    const char *when = steps ? sc_format(arena, "after %s step%s", sc_say_number(arena, steps), steps == 1 ? "" : "s")
                             : "before its first step";
    yyjson_val *raised = sc_process_data(evidence->lead, "exception");
    const char *where = say_positions(run);
    if (!stuck && run->positions.count <= 1 && sc_json_get(raised, "file"))
        where = sc_format(arena, "at %s:%lld", sc_path_name(sc_json_string(raised, "file", "?")),
                          (long long)sc_json_int(raised, "line", 0));
    else if (!stuck && all_finished) /* the last sample says nothing of why it then chose to end */
        where = NULL;
    const char *rest = where ? sc_format(arena, ", %s.", where) : ".";
    if (stuck) {
        const char *silence = sc_say_seconds(arena, stuck->silent_s);
        diagnosis->tone = SC_TONE_BAD;
        diagnosis->verdict =
            evidence->is_live
                ? sc_format(arena, "The run seems to hang %s: it has been stuck for %s%s", when, silence, rest)
                : sc_format(arena, "%s %s. It had been stuck for %s%s", say_ending(evidence), when, silence, rest);
        diagnosis->next_step = run->positions.count > 1
                                   ? "Look first at the rank whose line differs from the others': they may all be "
                                     "waiting for it in a collective."
                                   : "Find out what that line waits for.";
    } else if (evidence->is_live) {
        diagnosis->verdict = steps ? sc_format(arena, "Still running, %s. %s", when, diagnosis->verdict)
                                   : sc_format(arena, "Still running, %s%s", when, rest);
    } else if (evidence->failure || !all_finished) {
        diagnosis->tone = SC_TONE_BAD;
        diagnosis->verdict = sc_format(arena, "%s %s%s", say_ending(evidence), when, rest);
    }
}

static void note_other_trainers(const sc_whole_run *run, sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = run->evidence;
    double trainers = -(double)evidence->ranks.count, steps = 0;
    SC_EACH (process, &evidence->processes) {
        trainers += (*process)->steps.count > 0;
        steps += (double)sc_process_total_steps(*process);
    }
    SC_EACH (rank, &evidence->ranks)
        steps -= (double)sc_process_total_steps(rank->process);
    if (trainers > 0)
        *SC_PUSH(evidence->arena, &diagnosis->limits) =
            sc_format(evidence->arena,
                      "The figures are of the training that went furthest. They leave out %s steps in %.0f other "
                      "process%s, such as a restart or another stage.",
                      sc_say_number(evidence->arena, steps), trainers, trainers == 1 ? "" : "es");
}

sc_diagnosis *sc_history_diagnose(const sc_whole_run *run) {
    sc_diagnosis *diagnosis = sc_diagnose(run->evidence);
    if (run->evidence->lead->folded_steps && run->evidence->measured)
        cover_folded_steps(run, diagnosis);
    note_other_trainers(run, diagnosis);
    if (sc_process_fact(run->evidence->lead, "only_last_loss"))
        *SC_PUSH(run->evidence->arena, &diagnosis->limits) =
            "Reading the losses would have meant waiting for the device, so only the last is read, at the end.";
    if (sc_history_is_unfinished(run))
        conclude_unfinished(run, diagnosis);
    return diagnosis;
}
