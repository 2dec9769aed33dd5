#include "findings/steps/blame.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/sources.h"
#include "evidence/stacks/survey.h"

enum { MOST_CALLERS = 2 };
static const double smallest_part = 0.05;

void sc_finding_claim(const sc_case *c, sc_finding *f, sc_phase phase, double share) {
    /* Samples are noisy, and a phase's own clock is not. */
    share = fmax(0, fmin(share, c->share[phase] - f->claim[phase]));
    f->claim[phase] += share;
    f->score += share;
    f->is_about_time = true;
}

void sc_finding_claim_hosts(const sc_case *c, sc_finding *f, sc_phase phase, double share) {
    sc_finding_claim(c, f, phase, fmin(share, c->device->idle[phase] - f->claim[phase]));
}

void sc_finding_claim_samples(const sc_case *c, sc_finding *f, sc_sample_filter filter, const void *context) {
    SC_EACH (sample, &c->lead->samples) {
        double seconds = sample->running_s + sample->waiting_s;
        if (seconds <= 0 || !filter(c->lead, sample, context))
            continue;
        bool is_input = sample->record.phase == SC_PHASE_OTHER && sc_stack_makes_batch(c->lead, sample->record.frame);
        sc_finding_claim_hosts(c, f, is_input ? SC_PHASE_DATA : sample->record.phase, seconds / c->evidence->seconds);
    }
}

static bool framework_place(const sc_case *c, uint32_t frame, sc_place *out) {
    const sc_fact *framework = &c->facts->framework;
    return framework->seen && sc_stack_is_in_framework_loop(c->lead, frame) &&
           sc_place_of(c->evidence, c->lead, framework->frame, out);
}

bool sc_case_place_of_fact(const sc_case *c, const sc_fact *fact, sc_place *out) {
    bool found =
        fact->seen && (framework_place(c, fact->frame, out) || sc_place_of(c->evidence, c->lead, fact->frame, out));
    out->inside = NULL;
    return found;
}

void sc_finding_blame_fact(const sc_case *c, sc_finding *f, const sc_fact *fact) {
    sc_place place;
    if (sc_case_place_of_fact(c, fact, &place))
        sc_finding_add_place(f, &place);
}

void sc_finding_blame_loader(const sc_case *c, sc_finding *f) {
    if (c->loader)
        sc_finding_blame_fact(c, f, &c->loader->noted);
}

void sc_finding_blame_optimizer(const sc_case *c, sc_finding *f) {
    if (c->facts->optimizers.count)
        sc_finding_blame_fact(c, f, &c->facts->optimizers.items[c->facts->optimizers.count - 1].noted);
}

void sc_finding_note_models(const sc_case *c, sc_finding *f) {
    SC_EACH (model, &c->facts->model_variables)
        *SC_PUSH(c->arena, &f->facts.models) = model->variables;
}

void sc_finding_blame(const sc_case *c, sc_finding *f, const sc_costs *costs, double share) {
    double total_s = costs->running_s + costs->waiting_s;
    SC_EACH (line, &costs->lines) {
        if (line != costs->lines.items && sc_line_seconds(line) < smallest_part * total_s)
            break;
        sc_place place = sc_place_of_cost(c->evidence, line);
        if (!place.part && line->process == c->lead && framework_place(c, line->frame, &place))
            place.inside = NULL;
        place.share = share * sc_line_seconds(line) / total_s;
        sc_finding_add_place(f, &place);
    }
}

void sc_finding_blame_callers(const sc_case *c, sc_finding *f, const sc_costs *costs) {
    if (!costs->lines.count)
        return;
    const sc_process *process = costs->lines.items[0].process;
    uint32_t frame = process->frames.items[costs->lines.items[0].frame].user;
    for (size_t wanted = f->where.count + MOST_CALLERS; frame && f->where.count < wanted;) {
        sc_place place;
        uint32_t caller = process->frames.items[frame].caller;
        if (framework_place(c, caller, &place) || sc_place_of(c->evidence, process, caller, &place)) {
            place.inside = NULL;
            sc_finding_add_place(f, &place);
        }
        frame = process->frames.items[caller].user;
    }
}

void sc_finding_blame_interval(const sc_case *c, sc_finding *f, const sc_costs *costs, sc_phase phase) {
    sc_place settings;
    if (!costs->lines.count || !framework_place(c, costs->lines.items[0].frame, &settings))
        return;
    settings.inside = NULL;
    sc_finding_add_place(f, &settings);
    SC_EACH (interval, &c->facts->intervals) {
        SC_EACH (place, &f->where) {
            if (!sc_equal(interval->phase, sc_phase_name(phase)) || !interval->noted.file ||
                !sc_place_is_same(place, &settings))
                continue;
            place->line = interval->noted.line;
            place->source = sc_sources_line(c->evidence, interval->noted.file, place->line);
        }
    }
}

sc_costs sc_finding_blame_calls(const sc_case *c, sc_finding *f, sc_phase phase, sc_span_kind kind) {
    sc_place longest;
    if (c->folded && !sc_case_can_explain(c, phase) && sc_whole_run_place(c->folded, phase, &longest))
        sc_finding_add_place(f, &longest);
    sc_costs costs = sc_costs_of_spans(c->evidence, kind);
    /* Many short calls are not all recorded one by one. If they are most of the phase, the samples know better. */
    sc_costs sampled = sc_case_costs_in_phase(c, phase);
    if (costs.running_s < 0.5 * c->seen_share[phase] * c->evidence->seconds && sampled.lines.count &&
        (sampled.lines.items[0].count >= 8 || c->evidence->is_outside))
        costs = sampled;
    sc_finding_blame(c, f, &costs, f->score);
    if (phase == SC_PHASE_CHECKPOINT)
        sc_finding_blame_callers(c, f, &costs);
    sc_finding_blame_interval(c, f, &costs, phase);
    return costs;
}

void sc_finding_blame_named(const sc_case *c, sc_finding *f, const sc_fact *fact, double share) {
    sc_place place = {fact->file, fact->line, fact->function};
    if (!place.file || !place.line || sc_origin_of(&c->lead->libraries, place.file, NULL).owner != SC_OWNER_USER)
        return;
    place.source = sc_sources_line(c->evidence, place.file, place.line);
    place.file = sc_sources_path(c->evidence, place.file);
    place.share = share;
    sc_finding_add_place(f, &place);
}

double sc_case_gil_share(const sc_case *c, sc_phase phase) {
    double share = 0;
    SC_EACH (rank, &c->evidence->ranks)
        share += rank->process->gil_share[phase] / (double)c->evidence->ranks.count;
    return share;
}

double sc_case_own_share(const sc_case *c, sc_phase phase) {
    return fmax(0, c->share[phase] - sc_case_gil_share(c, phase));
}

double sc_case_own_part(const sc_case *c, sc_phase phase) {
    double lost = c->lead->gil_share[phase];
    return lost > 0 ? fmax(0, 1 - lost / c->evidence->ranks.items[0].phase_share[phase]) : 1;
}

bool sc_case_can_explain(const sc_case *c, sc_phase phase) {
    return c->seen_share[phase] >= 0.5 * c->share[phase];
}

sc_costs sc_case_costs_in_phase(const sc_case *c, sc_phase phase) {
    sc_costs costs = {0};
    sc_costs_add_samples(c->arena, &costs, c->lead, sc_sample_in_phase, &phase);
    return costs;
}

const char *sc_case_say_share(const sc_case *c, double share) {
    if (c->evidence->is_outside)
        return sc_format(c->arena, "%s of the time", sc_say_share(c->arena, share));
    return sc_format(c->arena, "%s of the time (%s a step)", sc_say_share(c->arena, share),
                     sc_say_seconds(c->arena, share / c->evidence->steps_per_s));
}

sc_frequency sc_case_frequency(const sc_case *c, sc_tally tally) {
    const sc_evidence *evidence = c->evidence;
    sc_tally_sum seen = c->lead->folded_steps ? c->lead->step_sums.tallies[tally] : (sc_tally_sum){0};
    for (size_t i = evidence->warmup; !c->lead->folded_steps && i < evidence->warmup + evidence->measured; i++) {
        if (!c->lead->steps.items[i].record.tally[tally])
            continue;
        seen.last_step = (double)i;
        seen.first_step = seen.steps++ ? seen.first_step : seen.last_step;
    }
    double count = evidence->ranks.items[0].tally[tally];
    double gap = seen.steps > 1                     ? (seen.last_step - seen.first_step) / (seen.steps - 1)
                 : c->lead->lacks_sums && count > 1 ? evidence->counted_steps / count
                                                    : NAN;
    return (sc_frequency){count, sc_evidence_per_step(evidence, tally), gap, evidence->seconds};
}

const char *sc_finding_say_rate(const sc_case *c, sc_finding *f, sc_tally tally) {
    sc_frequency seen = sc_case_frequency(c, tally);
    if (c->evidence->is_outside)
        return sc_format(c->arena,
                         seen.count == 1 ? "in one stretch of the %s, so its share of a whole run may be far smaller"
                                         : "spread over the %s",
                         sc_say_seconds(c->arena, seen.seconds));
    if (isnan(seen.gap))
        return c->evidence->measured > 1
                   ? "in only one of the measured steps, so its share of a whole run may be far smaller"
                   : "in the only step";
    if (seen.gap < 1.05 && fabs(seen.per_step - 1) >= 0.05)
        return sc_format(c->arena, "%s times a step", sc_say_number(c->arena, seen.per_step));
    f->tells_rate = true;
    return seen.gap < 1.05
               ? "on every step"
               : sc_format(c->arena, seen.gap == rint(seen.gap) ? "every %.0f steps" : "about every %.1f steps",
                           seen.gap);
}

const char *sc_finding_say_each(const sc_case *c, sc_finding *f, sc_tally tally, double share, double each_s) {
    const char *total = sc_case_say_share(c, share), *rate = sc_finding_say_rate(c, f, tally);
    if (c->evidence->is_outside) /* short calls cannot be counted from there */
        return sc_format(c->arena, "%s, %s", total, rate);
    return sc_format(c->arena, "%s: %s each time, %s", total, sc_say_seconds(c->arena, each_s), rate);
}
