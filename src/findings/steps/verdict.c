#include "findings/steps/verdict.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "findings/steps/real_work.h"

enum { MOST_RANKS_IN_VERDICT = 4 };

/* Below this, no measured finding makes a run unhealthy. */
static const double healthy_share = 0.10;

/* The finding's share must not pass for its first line's. */
static const char *say_where(sc_arena *arena, const sc_finding *finding) {
    if (!finding->where.count)
        return "";
    const sc_place *place = finding->where.items;
    const char *part = "";
    if (place->share < finding->score &&
        !sc_equal(sc_say_share(arena, place->share), sc_say_share(arena, finding->score)))
        part = place->share > finding->score / 2 ? "mostly " : "partly ";
    return sc_format(arena, ", %s%s", part, sc_place_say_where(arena, place));
}

static const char *advise_device_bound(const sc_case *c, const sc_findings *findings) {
    sc_strings ids = {0};
    SC_EACH (finding, findings)
        if (sc_strings_have(&finding->tags, "compute") && finding->risk != SC_RISK_HIGH)
            *SC_PUSH(c->arena, &ids) = finding->id;
    return sc_format(c->arena,
                     "Faster CPU code would gain little. Give the GPU less to do, with lower precision, "
                     "`torch.compile` or a cheaper model%s, and prove it with `stepscope compare`.",
                     ids.count ? sc_format(c->arena, " (see %s)", sc_strings_join(c->arena, &ids, ", ")) : "");
}

/* Whether most of the model's time was seen operator by operator, and set against the peak. */
static bool was_looked_into(const sc_case *c) {
    return (c->has & SC_HAS_GRAPH) && c->model->bound_share[SC_BOUND_UNSEEN] < 0.5 && !isnan(c->model->utilisation);
}

static const char *say_inside(const sc_case *c) {
    if (!was_looked_into(c))
        return "The model's modules were not profiled.";
    return sc_format(c->arena, "The step runs at %s of the hardware's measured peak FLOP/s, and is bound by %s.",
                     sc_say_share(c->arena, c->model->utilisation), sc_model_say_bound(c->model->bound));
}

static const char *say_no_change(const sc_case *c) {
    return was_looked_into(c) ? "Nothing needs changing."
           : c->evidence->is_recording
               ? "Nothing outside the model needs changing; `stepscope profile` also profiles its modules."
               : "Nothing that was checked needs changing.";
}

sc_steps_verdict sc_verdict_of_waste(const sc_case *c, const sc_findings *findings, double avoidable_share) {
    double worst = 0;
    SC_EACH (finding, findings)
        worst = fmax(worst, finding->basis == SC_BASIS_MEASURED ? finding->score : 0);
    if (!findings->items || !findings->count || (worst < healthy_share && avoidable_share < 2 * healthy_share))
        return (sc_steps_verdict){0};
    const sc_finding *top = findings->items;
    return (sc_steps_verdict){sc_format(c->arena, "%s: %s of the time%s.", top->title,
                                        sc_say_share(c->arena, top->score), say_where(c->arena, top)),
                              NULL, avoidable_share >= 0.3 ? SC_TONE_BAD : SC_TONE_WARNING};
}

sc_steps_verdict sc_verdict_of_steps(const sc_case *c, const sc_findings *findings, double avoidable_share) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = evidence->arena;
    const sc_finding *top = findings->count ? findings->items : NULL, *safe = NULL;
    if (top && top->rule->is_fault && top->basis == SC_BASIS_MEASURED)
        return (sc_steps_verdict){sc_format(arena, "%s.", top->title),
                                  sc_format(arena, "Fix %s first: until then, speed does not matter.", top->id),
                                  SC_TONE_BAD};
    bool leaks = false;
    SC_EACH (finding, findings) {
        safe = safe || finding->risk == SC_RISK_HIGH || finding->rule->is_fault ? safe : finding;
        leaks = leaks || finding->rule->is_leak;
    }
    sc_steps_verdict verdict = {0}, waste = sc_verdict_of_waste(c, findings, avoidable_share);
    double model = sc_case_model_share(c, evidence->phase_share);
    bool is_device_bound = false, is_model_bound = false;
    if (c->device->source == SC_DEVICE_UNSEEN) {
        verdict.text = sc_format(arena, "A step takes %s. The GPU was not timed, so the bottleneck was not checked.",
                                 sc_say_seconds(arena, 1 / evidence->steps_per_s));
    } else if (waste.text) {
        verdict = waste;
    } else if (c->device->busy_share >= 0.8) {
        is_device_bound = true;
        verdict.tone = was_looked_into(c) ? SC_TONE_GOOD : SC_TONE_NEUTRAL;
        verdict.text = sc_format(arena, "The GPU is the bottleneck: it is busy %s of the time. %s",
                                 sc_say_share(arena, c->device->busy_share), say_inside(c));
    } else if (model >= 0.5 && c->device->source == SC_DEVICE_IS_HOST) {
        is_model_bound = true;
        verdict.tone = was_looked_into(c) ? SC_TONE_GOOD : SC_TONE_NEUTRAL;
        verdict.text = sc_format(arena, "%s%s of the time goes to forward, backward and the optimizer. %s",
                                 was_looked_into(c) ? "Healthy: " : "", sc_say_share(arena, model), say_inside(c));
    } else {
        verdict.text = sc_format(arena, "A step takes %s, and no large waste was found in what could be checked.",
                                 sc_say_seconds(arena, 1 / evidence->steps_per_s));
    }
    if (leaks) {
        verdict.text = sc_format(arena, "%s Memory grows from step to step.", verdict.text);
        verdict.tone = verdict.tone == SC_TONE_BAD ? SC_TONE_BAD : SC_TONE_WARNING;
        verdict.next_step = "Memory keeps growing: `stepscope memory profile` names the line that allocates it, and "
                            "what holds on to it.";
    } else if (is_device_bound)
        verdict.next_step = advise_device_bound(c, findings);
    else if (c->device->source == SC_DEVICE_UNSEEN)
        verdict.next_step = "Any finding is only a guess here. `stepscope compare` measures what its change gains, and "
                            "needs no timing of the GPU.";
    else if (!safe)
        verdict.next_step =
            sc_format(arena, "%s%s", say_no_change(c),
                      evidence->is_recording ? "" : " For rare stalls, `stepscope record` watches a whole run.");
    else if (is_model_bound)
        verdict.next_step =
            sc_format(arena, "%s To go further, try the change under %s, and prove it with `stepscope compare`.",
                      say_no_change(c), safe->id);
    else
        verdict.next_step = sc_format(arena,
                                      "Make the change under %s in a copy, and prove it with `stepscope compare`. "
                                      "`stepscope fix` tries the changes that are safe to automate.",
                                      safe->id);
    SC_EACH (finding, findings)
        if (finding->rule->is_fault)
            verdict.text = sc_format(arena, "%s %s.", verdict.text, finding->title);
    return verdict;
}

sc_steps_verdict sc_verdict_of_failure(const sc_evidence *evidence) {
    const sc_failure *failure = evidence->failure;
    size_t steps = evidence->lead->steps.count;
    const char *what = failure->timed_out ? "timed out" : failure->recorder_off ? "was stopped" : "failed";
    const char *when =
        steps ? sc_format(evidence->arena, "after %zu step%s", steps, steps == 1 ? "" : "s") : "before its first step";
    return (sc_steps_verdict){sc_format(evidence->arena, "The command %s %s.", what, when), failure->hint, SC_TONE_BAD};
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
            *SC_PUSH(arena, &parts) =
                sc_format(arena, "%s at %s", sc_positions_say_who(arena, &run->positions, position), place);
    }
    if (unsaid)
        *SC_PUSH(arena, &parts) = sc_format(arena, "and %zu more on those lines", unsaid);
    return parts.count ? sc_format(arena, "with %s", sc_strings_join(arena, &parts, ", ")) : NULL;
}

static const char *say_when(sc_arena *arena, double steps) {
    return steps ? sc_format(arena, "after %s step%s", sc_say_number(arena, steps), steps == 1 ? "" : "s")
                 : "before its first step";
}

static const char *say_ending(const sc_evidence *evidence) {
    int number = evidence->run.outcome.signal;
    if (!evidence->failure)
        return "The recording was cut short";
    if (number > 0 && number < 128)
        return sc_format(evidence->arena, "The command was ended by signal %d (%s)", number, strsignal(number));
    return sc_format(evidence->arena, "The command failed with code %d", evidence->failure->exit_code);
}

sc_steps_verdict sc_verdict_of_standstill(const sc_case *c, const sc_finding *cause) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = c->arena;
    const char *time = sc_say_seconds(arena, c->standstill->seconds);
    const char *when = say_when(arena, (double)sc_process_total_steps(evidence->lead));
    const char *opening = evidence->is_outside ? sc_format(arena, "The job has been stuck for at least %s.", time)
                          : evidence->is_live
                              ? sc_format(arena, "The run has been stuck for %s, %s.", time, when)
                              : sc_format(arena, "%s %s. It had been stuck for %s.", say_ending(evidence), when, time);
    const sc_place *place = cause->where.count ? cause->where.items : NULL;
    return (sc_steps_verdict){
        sc_format(arena, "%s %s%s%s.", opening, cause->title,
                  place ? sc_format(arena, ", at %s", sc_place_say(arena, place)) : "",
                  place && place->source ? sc_format(arena, ": `%s`", sc_shorten(arena, place->source, 80)) : ""),
        sc_format(arena, "Fix the cause under %s.%s", cause->id,
                  evidence->is_outside || evidence->is_live
                      ? " stepscope leaves the job as it is; ending it loses what it has not saved."
                      : ""),
        SC_TONE_BAD};
}

void sc_verdict_add_ending(const sc_whole_run *run, sc_steps_verdict *verdict) {
    const sc_evidence *evidence = run->evidence;
    sc_arena *arena = evidence->arena;
    const sc_position *stuck = NULL;
    bool all_finished = run->positions.count;
    SC_EACH (position, &run->positions) {
        stuck = stuck || !position->is_stuck ? stuck : position;
        all_finished = all_finished && position->has_finished;
    }
    double steps = (double)run->history->steps;
    const char *when = say_when(arena, steps);
    const sc_fact *raised = &evidence->lead->facts.exception.noted;
    const char *where = say_positions(run);
    if (!stuck && run->positions.count <= 1 && raised->file)
        where = sc_format(arena, "at %s:%d", sc_path_name(raised->file), raised->line);
    else if (!stuck && all_finished) /* the last sample says nothing of why it then chose to end */
        where = NULL;
    const char *rest = where ? sc_format(arena, ", %s.", where) : ".";
    if (stuck) {
        const char *silence = sc_say_seconds(arena, stuck->silent_s);
        verdict->tone = SC_TONE_BAD;
        verdict->text =
            evidence->is_live
                ? sc_format(arena, "The run seems to hang %s: it has been stuck for %s%s", when, silence, rest)
                : sc_format(arena, "%s %s. It had been stuck for %s%s", say_ending(evidence), when, silence, rest);
        verdict->next_step = run->positions.count > 1
                                 ? "Look first at the rank whose line differs from the others': they may all be "
                                   "waiting for it in a collective."
                                 : "Find out what that line waits for.";
    } else if (evidence->is_live) {
        verdict->text = steps ? sc_format(arena, "Still running, %s. %s", when, verdict->text)
                              : sc_format(arena, "Still running, %s%s", when, rest);
    } else if (evidence->failure || !all_finished) {
        verdict->tone = SC_TONE_BAD;
        verdict->text = sc_format(arena, "%s %s%s", say_ending(evidence), when, rest);
    }
}
