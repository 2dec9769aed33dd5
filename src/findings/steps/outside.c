#include "findings/steps/outside.h"

#include "base/text.h"
#include "evidence/outside/window.h"
#include "findings/steps/gpus.h"
#include "findings/steps/real_work.h"

static const double notable_torn_share = 0.05, most = 0.5;

static void note_reading(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    SC_EACH (rank, &evidence->ranks) {
        const sc_outside_fact *seen = &rank->process->facts.outside;
        if (seen->has_ended)
            *SC_PUSH(c->arena, limits) =
                sc_format(c->arena, "Training process %d ended while it was watched.", rank->process->pid);
        if (seen->stacks_torn > notable_torn_share * seen->stacks_read)
            *SC_PUSH(c->arena, limits) =
                sc_format(c->arena, "%s of the stacks of process %d changed while they were read, and are left out.",
                          sc_say_share(c->arena, seen->stacks_torn / seen->stacks_read), rank->process->pid);
    }
    if (c->standstill->absent_ranks)
        *SC_PUSH(c->arena, limits) =
            sc_format(c->arena,
                      "%lld of the job's ranks are on other machines, and may hold it up. Attach there too within ten "
                      "minutes, with the same --out; the report then covers all of them.",
                      (long long)c->standstill->absent_ranks);
}

void sc_outside_add_limits(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = c->arena;
    const char *time = sc_say_seconds(arena, evidence->seconds);
    note_reading(c, limits);
    if (c->standstill->is_stuck) {
        *SC_PUSH(arena, limits) = sc_format(arena,
                                            "The job was watched for only %s. A slow save, download or step looks the "
                                            "same for that long, so attach again before you end it.",
                                            time);
        return;
    }
    sc_gpus_add_limits(evidence, limits);
    if (c->standstill->seconds > evidence->seconds / 2)
        *SC_PUSH(arena, limits) = sc_format(arena, "Nothing moved in the last %s. Attach again to see if it is stuck.",
                                            sc_say_seconds(arena, c->standstill->seconds));
    *SC_PUSH(arena, limits) = sc_format(arena,
                                        "The figures are of these %s alone, and come from stack samples. What comes "
                                        "less often is missed or overstated; --seconds watches for longer.",
                                        time);
    if (sc_evidence_on_accelerator(evidence))
        *SC_PUSH(arena, limits) = sc_format(
            arena,
            "Phases are timed on the CPU, and waits for the GPU are recognized only from a line's source text. %s",
            sc_device_was_seen(c->device) ? "A finding counts at most the idle time that the driver shows."
                                          : "The driver gave no readings, so findings are only general advice.");
    if (evidence->ranks.count > 1)
        *SC_PUSH(arena, limits) = "Lines are those of the first rank, except a straggler's.";
    *SC_PUSH(arena, limits) = "Not checked, because it cannot be seen from outside: step time, throughput, the loss, "
                              "memory, settings such as precision and compilation, and the model's modules.";
}

static const char *say_main_line(const sc_case *c, const sc_rank *rank) {
    sc_costs costs = sc_costs_of_process(c->evidence, rank->process);
    if (!costs.lines.count)
        return "";
    sc_place place = sc_place_of_cost(c->evidence, costs.lines.items);
    return sc_format(c->arena, " %s of the time is %s%s.",
                     sc_say_share(c->arena, sc_line_seconds(costs.lines.items) / c->evidence->seconds),
                     sc_place_say_where(c->arena, &place),
                     place.inside ? sc_format(c->arena, ", in `%s`", place.inside) : "");
}

/* It speaks of the first rank that is not just waiting for the others. */
static sc_steps_verdict without_training(const sc_case *c) {
    static const char *const activities[SC_PHASE_COUNT] = {[SC_PHASE_DATA] = "loading data",
                                                           [SC_PHASE_EVALUATION] = "evaluating",
                                                           [SC_PHASE_CHECKPOINT] = "saving",
                                                           [SC_PHASE_COMPILE] = "compiling"};
    const sc_rank *busy = NULL;
    sc_doubles waiting = {0};
    SC_EACH (rank, &c->evidence->ranks) {
        if (rank->phase_share[SC_PHASE_COMMUNICATION] > most)
            *SC_PUSH(c->arena, &waiting) = rank->rank;
        else if (!busy)
            busy = rank;
    }
    const char *activity = "running";
    for (sc_phase phase = 0; busy && phase < SC_PHASE_COUNT; phase++)
        activity = activities[phase] && busy->phase_share[phase] > most ? activities[phase] : activity;
    sc_text text = {c->arena};
    sc_text_format(&text, "The job is %s", activity);
    if (!sc_outside_saw_updates(c->evidence))
        sc_text_format(&text, ", and no PyTorch training step was seen in %s",
                       sc_say_seconds(c->arena, c->evidence->seconds));
    sc_text_format(&text, ".%s", say_main_line(c, busy ? busy : c->evidence->ranks.items));
    if (busy && waiting.count)
        sc_text_format(&text, " Meanwhile %s for rank %d.",
                       sc_format(c->arena, "%s wait%s", sc_say_ranks(c->arena, &waiting), waiting.count > 1 ? "" : "s"),
                       busy->rank);
    return (sc_steps_verdict){sc_text_string(&text),
                              "If it should be training, attach again later or with more --seconds.", SC_TONE_WARNING};
}

static sc_phase largest_outside_model(const double *share) {
    sc_phase largest = SC_PHASE_OTHER;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        if ((phase < SC_PHASE_FORWARD || phase > SC_PHASE_OPTIMIZER) && share[phase] > share[largest])
            largest = phase;
    return largest;
}

sc_steps_verdict sc_outside_verdict(const sc_case *c, const sc_findings *findings, double avoidable_share) {
    const sc_evidence *evidence = c->evidence;
    if (!evidence->ranks.count)
        return (sc_steps_verdict){"No process is running code of yours.",
                                  "Attach again once it trains. The stacks show where each thread is.",
                                  SC_TONE_WARNING};
    if (!sc_outside_saw_updates(evidence) || evidence->phase_share[SC_PHASE_COMPILE] > most)
        return without_training(c);
    sc_steps_verdict verdict = sc_verdict_of_waste(c, findings, avoidable_share);
    if (verdict.text) {
        verdict.next_step = sc_format(c->arena,
                                      "Make the change under %s for the next start, and prove it with `stepscope "
                                      "compare`.",
                                      findings->items->id);
        return verdict;
    }
    sc_phase largest = largest_outside_model(evidence->phase_share);
    double model = sc_case_model_share(c, evidence->phase_share);
    verdict.next_step = "`stepscope profile` on the same command also checks its settings and the model's modules.";
    if (c->device->source == SC_DEVICE_UNSEEN)
        verdict.text = "The job is training. The GPU was not timed, so the bottleneck was not checked.";
    else if (sc_device_was_seen(c->device))
        verdict.text = sc_format(c->arena, "The job is training, and its GPU is busy %s of the time.",
                                 sc_say_share(c->arena, c->device->busy_share));
    else if (model >= most)
        verdict.text = sc_format(c->arena,
                                 "The job is training: %s of the time goes to forward, backward and the optimizer. The "
                                 "model's modules were not profiled.",
                                 sc_say_share(c->arena, model));
    else
        verdict.text = sc_format(c->arena,
                                 "The job is training, but only %s of the time goes to forward, backward and the "
                                 "optimizer. The phase `%s` takes %s, and no single cause was found.",
                                 sc_say_share(c->arena, model), sc_phase_name(largest),
                                 sc_say_share(c->arena, evidence->phase_share[largest]));
    return verdict;
}
