#include "findings/rule.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/stacks/sources.h"
#include "evidence/stacks/survey.h"

enum { MOST_PLACES = 5, MOST_CALLERS = 2 };
static const double smallest_part = 0.05;

const sc_rule *const sc_rule_families[] = {sc_input_rules, sc_loop_rules, sc_model_rules, sc_setting_rules,
                                           sc_rank_rules,  sc_line_rules, sc_leak_rules,  NULL};

void sc_draft_claim(const sc_case *c, sc_draft *draft, sc_phase phase, double share) {
    /* Samples are noisy, and a phase's own clock is not. */
    share = fmax(0, fmin(share, c->share[phase] - draft->claim[phase]));
    draft->claim[phase] += share;
    draft->finding.score += share;
}

void sc_draft_claim_samples(const sc_case *c, sc_draft *draft, sc_sample_filter filter, const void *context) {
    SC_EACH (sample, &c->lead->samples) {
        double seconds = sample->running_s + sample->waiting_s;
        if (seconds <= 0 || !filter(c->lead, sample, context))
            continue;
        bool is_input = sample->record.phase == SC_PHASE_OTHER && sc_stack_makes_batch(c->lead, sample->record.frame);
        sc_draft_claim(c, draft, is_input ? SC_PHASE_DATA : sample->record.phase, seconds / c->evidence->seconds);
    }
}

void sc_draft_prior(sc_draft *draft, double weight, const char *expected_effect) {
    memset(draft->claim, 0, sizeof draft->claim);
    draft->finding.basis = SC_BASIS_PRIOR;
    draft->finding.score = weight;
    draft->finding.expected_effect = expected_effect;
}

void sc_draft_number(sc_draft *draft, const char *key, double value) {
    if (value == rint(value) && fabs(value) < 1e15)
        sc_json_add_int(draft->finding.numbers, key, (int64_t)value);
    else
        sc_json_add_number(draft->finding.numbers, key, value);
}

static void add_place(const sc_case *c, sc_draft *draft, const sc_place *place) {
    SC_EACH (known, &draft->finding.where)
        if (known->line == place->line && sc_equal(known->file, place->file))
            return;
    if (draft->finding.where.count < MOST_PLACES)
        *SC_PUSH(c->arena, &draft->finding.where) = *place;
}

bool sc_stack_is_in_framework_loop(const sc_process *process, uint32_t frame) {
    static const char *const loops[] = {"/transformers/trainer", "/trainer/trainer.py", "/trl/trainer/",
                                        "/ignite/engine/", "/fastai/learner.py"};
    const sc_frame *entry = sc_library_entry(process, frame);
    for (size_t i = 0; entry && i < SC_COUNT(loops); i++)
        if (sc_contains(entry->function->file, loops[i]))
            return true;
    return false;
}

static bool framework_place(const sc_case *c, uint32_t frame, sc_place *out) {
    const sc_fact *framework = sc_process_fact(c->lead, "framework");
    return framework && sc_stack_is_in_framework_loop(c->lead, frame) &&
           sc_place_of(c->evidence, c->lead, framework->frame, out);
}

bool sc_case_place_of_fact(const sc_case *c, const sc_fact *fact, sc_place *out) {
    bool found = fact && (framework_place(c, fact->frame, out) || sc_place_of(c->evidence, c->lead, fact->frame, out));
    out->inside = NULL;
    return found;
}

void sc_draft_blame_fact(const sc_case *c, sc_draft *draft, const sc_fact *fact) {
    sc_place place;
    if (sc_case_place_of_fact(c, fact, &place))
        add_place(c, draft, &place);
}

void sc_draft_blame(const sc_case *c, sc_draft *draft, const sc_costs *costs, double share) {
    double total_s = costs->running_s + costs->waiting_s;
    SC_EACH (line, &costs->lines) {
        sc_place place;
        if (line != costs->lines.items && sc_line_seconds(line) < smallest_part * total_s)
            break;
        if (line->process == c->lead && framework_place(c, line->frame, &place))
            place.inside = NULL;
        else if (!sc_place_of(c->evidence, line->process, line->frame, &place))
            continue;
        place.share = share * sc_line_seconds(line) / total_s;
        add_place(c, draft, &place);
    }
}

void sc_draft_blame_callers(const sc_case *c, sc_draft *draft, const sc_costs *costs) {
    if (!costs->lines.count)
        return;
    const sc_process *process = costs->lines.items[0].process;
    uint32_t frame = process->frames.items[costs->lines.items[0].frame].user;
    for (size_t wanted = draft->finding.where.count + MOST_CALLERS; frame && draft->finding.where.count < wanted;) {
        sc_place place;
        uint32_t caller = process->frames.items[frame].caller;
        if (framework_place(c, caller, &place) || sc_place_of(c->evidence, process, caller, &place)) {
            place.inside = NULL;
            add_place(c, draft, &place);
        }
        frame = process->frames.items[caller].user;
    }
}

void sc_draft_blame_named(const sc_case *c, sc_draft *draft, yyjson_val *data, double share) {
    sc_place place = {sc_json_string(data, "file", NULL), (int)sc_json_int(data, "line", 0),
                      sc_json_string(data, "function", "?")};
    if (!place.file || !place.line || sc_contains(place.file, "-packages/"))
        return;
    place.source = sc_sources_line(c->evidence, place.file, place.line);
    place.share = share;
    add_place(c, draft, &place);
}

sc_costs sc_case_costs_in_phase(const sc_case *c, sc_phase phase) {
    sc_costs costs = {0};
    sc_costs_add_samples(c->arena, &costs, c->lead, sc_sample_in_phase, &phase);
    return costs;
}

const char *sc_case_say_share(const sc_case *c, double share) {
    return sc_format(c->arena, "%s of the time (%s a step)", sc_say_share(c->arena, share),
                     sc_say_seconds(c->arena, share / c->evidence->steps_per_s));
}

const char *sc_case_say_rate(const sc_case *c, sc_tally tally) {
    const sc_evidence *evidence = c->evidence;
    double first = 0, last = 0, steps = 0;
    for (size_t i = evidence->warmup; i < evidence->warmup + evidence->measured; i++) {
        if (!c->lead->steps.items[i].record.tally[tally])
            continue;
        last = (double)i;
        first = steps++ ? first : last;
    }
    if (steps <= 1)
        return evidence->measured > 1 ? "in one step of the window, so its share of a whole run may be far smaller"
                                      : "in the only step";
    double gap = (last - first) / (steps - 1), per_step = sc_evidence_per_step(evidence, tally);
    if (gap >= 1.05)
        return sc_format(c->arena, gap == rint(gap) ? "every %.0f steps" : "about every %.1f steps", gap);
    return fabs(per_step - 1) < 0.05 ? "on every step"
                                     : sc_format(c->arena, "%s times a step", sc_say_number(c->arena, per_step));
}

const char *sc_draft_say_place(const sc_case *c, const sc_draft *draft) {
    const sc_place *place = draft->finding.where.count ? draft->finding.where.items : NULL;
    return place ? sc_format(c->arena, "%s:%d", sc_path_name(place->file), place->line) : NULL;
}
