#include "findings/diagnosis.h"

#include <math.h>

#include "base/text.h"
#include "evidence/outcome.h"
#include "evidence/outside/window.h"
#include "evidence/steps/stalls.h"
#include "findings/engine.h"
#include "findings/steps/caveats.h"
#include "findings/steps/input.h"
#include "findings/steps/outside.h"

static const double least_input_share = 0.05;

static const sc_loader_fact *training_loader(const sc_evidence *evidence) {
    const sc_loader_fact *best = evidence->is_outside ? evidence->lead->facts.loaders.items : NULL;
    size_t most = 0;
    SC_EACH (loader, &evidence->lead->facts.loaders) {
        size_t steps = 0;
        for (size_t i = evidence->warmup; i < evidence->warmup + evidence->measured; i++)
            steps += evidence->lead->steps.items[i].record.loader == loader->id;
        best = steps > most ? loader : best;
        most = steps > most ? steps : most;
    }
    return best;
}

static double usable_cores(const sc_evidence *evidence) {
    double neighbours = 0;
    SC_EACH (rank, &evidence->ranks)
        neighbours += rank->process->node == evidence->lead->node;
    double usable = isnan(evidence->run.machine.cores_usable) ? 1 : evidence->run.machine.cores_usable;
    double own = evidence->lead->facts.python.cores; /* after taskset, say */
    return fmax(0.01, fmin(fmin(own, usable / neighbours), 1e6));
}

/* Without any DataLoader, the rules about one could have found something only in the time between the model's passes,
 * where a script makes its own batches, or in the padding of tokens. */
static bool may_miss_input(const sc_case *c) {
    const double *share = c->evidence->phase_share;
    return c->facts->loaders.count || share[SC_PHASE_DATA] + share[SC_PHASE_OTHER] >= least_input_share ||
           sc_rank_work(c->evidence, c->evidence->ranks.items).positions > 0;
}

static void note_what_is_known(sc_case *c) {
    bool hooks = c->evidence->source == SC_SOURCE_HOOK, stacks = false;
    SC_EACH (sample, &c->lead->samples)
        stacks = stacks || sample->running_s + sample->waiting_s > 0;
    bool survey = c->facts->survey.seen, torch = hooks && c->facts->torch.noted.seen;
    c->has = SC_HAS_STEPS | (hooks ? SC_HAS_HOOKS : 0) | (torch ? SC_HAS_TORCH : 0);
    unsigned goes_with_it = (hooks ? 0 : SC_HAS_HOOKS) | (c->loader ? 0 : SC_HAS_LOADER) | (survey ? 0 : SC_HAS_SURVEY);
    if (!torch)
        sc_case_expect(c, SC_HAS_TORCH | SC_HAS_GRAPH | goes_with_it, false, "PyTorch's training loop was not seen");
    if (c->loader || may_miss_input(c))
        sc_case_expect(c, SC_HAS_LOADER, c->loader, "no DataLoader fed the measured steps");
    sc_case_expect(c, SC_HAS_STACKS, stacks, "there are no stack samples");
    sc_case_expect(c, SC_HAS_SURVEY, survey,
                   c->evidence->run.is_hosted || c->evidence->is_recording
                       ? "only the command `stepscope profile` follows a step line by line"
                       : "no step was followed line by line (that needs 3 warm-up "
                         "steps, and no torch.compile or debugger)");
}

static void note_the_model(sc_case *c) {
    const sc_model *model = c->model;
    if (!(c->has & SC_HAS_TORCH))
        return;
    sc_case_expect(c, SC_HAS_GRAPH, !model->absence, model->absence);
    if (model->absence)
        return;
    c->taken = SC_NEW_ARRAY(c->arena, double, model->graph.events.count);
    sc_case_expect(c, SC_HAS_WHOLE_FLOW, model->graph.sees_reads && !model->has_compiled,
                   "what compiled code reads cannot be seen");
    sc_case_expect(c, SC_HAS_LATER_STEPS, model->graph.steps > 1, "there was time to profile only one step by module");
}

static sc_case open_case(const sc_diagnosis *diagnosis, const sc_whole_run *folded) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_case c = {
        .arena = evidence->arena,
        .evidence = evidence,
        .lead = evidence->lead,
        .folded = folded,
        .traced = &diagnosis->traced,
        .device = &diagnosis->device,
        .share = diagnosis->device.share,
        .model = diagnosis->model,
        .standstill = &diagnosis->standstill,
        .loader = training_loader(evidence),
        .facts = &evidence->lead->facts,
        .cores = usable_cores(evidence),
    };
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        c.seen_share[phase] = fmin(c.share[phase], evidence->sampled_share[phase]);
    c.input = c.loader ? sc_input_measure(&c) : NULL;
    return c;
}

double sc_speedup_bound(double share) {
    return 1 / fmax(1 - share, 0.001);
}

/* Gives a measured finding the part of its time that none before it has counted, and returns that share. */
static double state_effect(const sc_case *c, const sc_findings *found, sc_finding *f, double *counted) {
    sc_strings sharers = {0};
    double shared = 0, fresh = 0;
    for (const sc_finding *earlier = found->items; earlier < f; earlier++) {
        double common = sc_engine_overlap(earlier, f);
        shared += common;
        if (common > 0)
            *SC_PUSH(c->arena, &sharers) = earlier->id;
    }
    for (int phase = 0; phase < SC_PHASE_COUNT && f->score > 0; phase++) {
        double part = fmin(f->claim[phase] * fmax(0, 1 - shared / f->score), fmax(0, c->share[phase] - counted[phase]));
        counted[phase] += part;
        fresh += part;
    }
    sc_finding_number(f, "own_share", fresh);
    sc_finding_number(f, "speedup_bound", sc_speedup_bound(f->score));
    sc_text effect = {.arena = c->arena};
    sc_text_format(&effect, "Up to %.2fx if all of this time went away.", sc_speedup_bound(f->score));
    if (sharers.count)
        sc_text_format(&effect, " %s of it is the time of %s, so the gains do not add up.",
                       sc_say_share(c->arena, fmin(1, shared / f->score)),
                       sc_strings_join(c->arena, &sharers, " and "));
    else if (sc_device_was_seen(c->device) && fresh < f->score - 0.02)
        sc_text_add(&effect, " Findings above count some of the same idle time, so the gains do not add up.");
    if (f->expected_effect)
        sc_text_format(&effect, " %s", f->expected_effect);
    f->expected_effect = sc_text_string(&effect);
    return fresh;
}

/* A window that left out something known is not called healthy as a whole. */
static void say_coverage(sc_diagnosis *diagnosis, sc_steps_verdict *verdict) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_arena *arena = evidence->arena;
    sc_cycles cycles = sc_cycles_find(arena, evidence);
    diagnosis->coverage = sc_coverage_of(evidence->warmup, evidence->measured);
    sc_coverage_leave_out(arena, &diagnosis->coverage, &cycles, evidence->measured, 1 / evidence->steps_per_s);
    verdict->text = sc_format(arena, "%s That is in %s.", verdict->text, sc_coverage_say(arena, &diagnosis->coverage));
    if (!diagnosis->coverage.left_out.count)
        return;
    verdict->tone = verdict->tone == SC_TONE_GOOD ? SC_TONE_NEUTRAL : verdict->tone;
    verdict->next_step = sc_format(arena, "%s %s", verdict->next_step, sc_coverage_advice(arena, &diagnosis->coverage));
}

/* A finding counts what the device lost, and the phases what the host spent. Two figures need a word. */
static void tell_hosts_share(const sc_case *c, sc_finding *f) {
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT && sc_device_was_seen(c->device) && !f->tells_host; phase++) {
        double spent = c->evidence->phase_share[phase], idle = c->device->idle[phase];
        bool was_capped = f->claim[phase] <= idle && (phase == SC_PHASE_DATA || f->claim[phase] > 0.95 * idle);
        if (was_capped && f->claim[phase] > 0.5 * f->score && spent >= idle + 0.01)
            f->evidence = sc_format(
                c->arena, "%s That counts only time in which the GPU is idle; on the CPU, the phase `%s` takes %s.",
                f->evidence, sc_phase_name(phase), sc_say_share(c->arena, spent));
    }
}

static void find(sc_diagnosis *diagnosis, sc_case *c) {
    diagnosis->findings = sc_engine_find(c);
    sc_stall_pattern stalls = sc_stalls_pattern(c->evidence);
    double counted[SC_PHASE_COUNT] = {0};
    SC_EACH (f, &diagnosis->findings) {
        if (stalls.period && f->claim[stalls.phase] > 0.5 * f->score && !f->tells_rate)
            f->evidence = sc_format(c->arena, "%s It comes as a stall every %.0f steps.", f->evidence, stalls.period);
        tell_hosts_share(c, f);
        if (f->basis == SC_BASIS_MEASURED && !f->rule->is_fault)
            diagnosis->avoidable_share += state_effect(c, &diagnosis->findings, f, counted);
    }
}

static sc_steps_verdict judge_steps(sc_diagnosis *diagnosis) {
    const sc_whole_run *folded = diagnosis->evidence->lead->folded_steps ? diagnosis->run : NULL;
    diagnosis->traced = sc_traced_load(diagnosis->evidence);
    diagnosis->device = sc_device_time_of(diagnosis->evidence, &diagnosis->traced);
    diagnosis->model = sc_model_load(diagnosis->evidence, &diagnosis->device);
    sc_case c = open_case(diagnosis, folded);
    note_what_is_known(&c);
    note_the_model(&c);
    find(diagnosis, &c);
    sc_strings_append(c.arena, &diagnosis->limits, &diagnosis->traced.limits);
    sc_strings_append(c.arena, &diagnosis->limits, &diagnosis->model->limits);
    sc_caveats_add(&c, &diagnosis->limits);
    sc_engine_add_unchecked(&c, &diagnosis->limits);
    return sc_verdict_of_steps(&c, &diagnosis->findings, diagnosis->avoidable_share);
}

/* Without a sign of training, the window may have fallen wholly within a validation, a save or the start. */
static sc_steps_verdict judge_from_outside(sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    if (evidence->ranks.count)
        diagnosis->device = sc_device_time_of(evidence, &diagnosis->traced);
    sc_case c = open_case(diagnosis, NULL);
    if (evidence->ranks.count && !diagnosis->standstill.is_stuck)
        c.has = SC_HAS_STEPS | SC_HAS_STACKS | (c.loader ? SC_HAS_LOADER : 0) |
                (sc_outside_saw_updates(evidence) ? SC_HAS_HOOKS | SC_HAS_TORCH : 0);
    find(diagnosis, &c);
    sc_outside_add_limits(&c, &diagnosis->limits);
    return sc_outside_verdict(&c, &diagnosis->findings, diagnosis->avoidable_share);
}

/* Its findings go before those of the steps that came earlier. */
static sc_steps_verdict judge_standstill(sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_case c = {evidence->arena, SC_HAS_STANDSTILL, .evidence = evidence, .standstill = &diagnosis->standstill};
    sc_findings findings = sc_engine_find(&c);
    SC_EACH (earlier, &diagnosis->findings)
        *SC_PUSH(c.arena, &findings) = *earlier;
    diagnosis->findings = findings;
    return sc_verdict_of_standstill(&c, findings.items);
}

sc_diagnosis *sc_diagnose(sc_evidence *evidence) {
    sc_diagnosis *diagnosis = SC_NEW(evidence->arena, sc_diagnosis);
    *diagnosis = (sc_diagnosis){evidence, evidence->is_recording ? sc_whole_run_of(evidence) : NULL,
                                .traced.lead.busy_share = NAN};
    sc_strings_append(evidence->arena, &diagnosis->limits, &evidence->limits);
    if (evidence->is_recording || evidence->is_outside)
        diagnosis->standstill = sc_standstill_find(evidence);
    sc_steps_verdict verdict =
        evidence->is_outside ? judge_from_outside(diagnosis)
        : evidence->measured
            ? judge_steps(diagnosis)
            : (sc_steps_verdict){"No training step was seen.", sc_outcome_why_no_hook(evidence), SC_TONE_WARNING};
    if (evidence->measured && !evidence->is_recording)
        say_coverage(diagnosis, &verdict);
    if (evidence->failure)
        verdict = sc_verdict_of_failure(evidence);
    if (diagnosis->run)
        sc_caveats_add_recording(evidence, &diagnosis->limits);
    diagnosis->is_unfinished =
        diagnosis->run && (evidence->failure || evidence->run.outcome.end_reason == SC_END_UNSEEN);
    if (diagnosis->standstill.is_stuck)
        verdict = judge_standstill(diagnosis);
    else if (diagnosis->is_unfinished)
        sc_verdict_add_ending(diagnosis->run, &verdict);
    diagnosis->verdict = verdict.text;
    diagnosis->next_step = verdict.next_step;
    diagnosis->tone = verdict.tone;
    return diagnosis;
}
