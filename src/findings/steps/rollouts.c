/* Rules about training data that the model helps to make: by acting in an environment, or by generating text. */
#include <math.h>

#include "base/text.h"
#include "findings/steps/blame.h"

static const double notable_share = 0.15;

static sc_work_totals lead_work(const sc_case *c) {
    return sc_rank_work(c->evidence, c->evidence->ranks.items);
}

/* The innermost frame that is an environment's `step` or `reset`, or 0. */
static uint32_t environment_frame(const sc_process *process, uint32_t frame) {
    while (frame && !sc_strings_have(&process->facts.simulation.functions, process->frames.items[frame].function->name))
        frame = process->frames.items[frame].caller;
    return frame;
}

static bool is_in_environment(const sc_process *process, const sc_sample *sample, const void *wanted) {
    return sample->record.phase == SC_PHASE_DATA &&
           (environment_frame(process, sample->record.frame) != 0) == *(const bool *)wanted;
}

static sc_costs costs_of(const sc_case *c, bool in_environment) {
    sc_costs costs = {0};
    sc_costs_add_samples(c->arena, &costs, c->lead, is_in_environment, &in_environment);
    return costs;
}

/* Of the environment and its wrappers, the one whose own `step` or `reset` took most; and its part of them all. */
static const sc_function *costliest_layer(const sc_case *c, double *part) {
    const sc_process *lead = c->lead;
    double *seconds = SC_NEW_ARRAY(c->arena, double, lead->frames.count), total_s = 0, most_s = 0;
    SC_EACH (sample, &lead->samples)
        if (sample->record.phase == SC_PHASE_DATA)
            seconds[environment_frame(lead, sample->record.frame)] += sample->running_s + sample->waiting_s;
    const sc_function *costliest = NULL;
    for (uint32_t frame = 1; frame < lead->frames.count; frame++) {
        const sc_function *function = lead->frames.items[frame].function;
        double own_s = 0;
        for (uint32_t other = frame; seconds[frame] > 0 && other < lead->frames.count; other++)
            own_s += lead->frames.items[other].function == function ? seconds[other] : 0;
        total_s += seconds[frame];
        costliest = own_s > most_s ? function : costliest;
        most_s = fmax(most_s, own_s);
    }
    *part = most_s / total_s;
    return costliest;
}

static bool has_workers(const sc_costs *costs) {
    SC_EACH (line, &costs->lines)
        if (sc_stack_is_in(line->process, line->frame, "multiprocessing"))
            return true;
    return false;
}

static const char *environment_advice(const sc_case *c, const sc_costs *costs, double step_s, double copies) {
    static const double worth_a_process_s = 200e-6;
    const char *side_by_side = "in processes of their own (`SubprocVecEnv`, or Gymnasium's `AsyncVectorEnv`)";
    if (has_workers(costs))
        return "The environments already have their own processes, and each call waits for the slowest. Make their "
               "step cheaper; use no more of them than there are cores, and keep cheap ones in this process.";
    if (costs->waiting_s > costs->running_s)
        return sc_format(c->arena, "The environment mostly waits, so run several at once, %s.", side_by_side);
    if (step_s < worth_a_process_s)
        return "A step is too short to pay for another process. Step many environments at once with array operations "
               "(a natively vectorized environment), and drop the wrappers that training does not need.";
    if (c->cores < 2)
        return "Make the environment's step cheaper. With more cores, several could be stepped at once.";
    return sc_format(c->arena, "Make the environment's step cheaper, or step %s %s, with %s cores to use.",
                     copies > 1 ? "these copies of it" : "several copies of it", side_by_side,
                     sc_say_number(c->arena, c->cores));
}

static bool check_environment(const sc_case *c, sc_finding *f) {
    sc_work_totals work = lead_work(c);
    sc_finding_claim(c, f, SC_PHASE_DATA, work.environment_s / c->evidence->seconds);
    if (f->score < notable_share || !work.environment_calls)
        return false;
    double step_s = work.environment_s / work.environment_steps, part;
    double copies = work.environment_steps / work.environment_calls;
    sc_costs costs = costs_of(c, true);
    const sc_function *layer = costliest_layer(c, &part);
    if (layer && !layer->is_user_code)
        sc_finding_blame_fact(c, f, &c->facts->simulation.noted);
    sc_finding_blame(c, f, &costs, f->score);
    sc_finding_number(f, "environment_share", f->score);
    sc_finding_number(f, "environment_ms_per_step", 1e3 * step_s);
    sc_finding_number(f, "environments", copies);
    f->title = "Training waits for its environment";
    sc_text evidence = {.arena = c->arena};
    sc_text_format(&evidence,
                   "Stepping the environment takes %s of the time: %s for each of its %s steps, %s at a time.",
                   sc_say_share(c->arena, f->score), sc_say_seconds(c->arena, step_s),
                   sc_say_number(c->arena, work.environment_steps), sc_say_number(c->arena, copies));
    if (layer && !layer->is_user_code)
        sc_text_format(&evidence, " `%s` takes %s of the time.", layer->name, sc_say_share(c->arena, part * f->score));
    f->evidence = sc_text_string(&evidence);
    f->suggestion = environment_advice(c, &costs, step_s, copies);
    return true;
}

static bool claim_acting(const sc_case *c, sc_finding *f, const sc_work_totals *work) {
    sc_finding_claim(c, f, SC_PHASE_DATA, work->acting_s / c->evidence->seconds);
    if (f->score < notable_share)
        return false;
    sc_costs costs = costs_of(c, false);
    if (work->environment_calls)
        sc_finding_blame_fact(c, f, &c->facts->simulation.noted);
    sc_finding_blame(c, f, &costs, f->score);
    return true;
}

static bool check_acting(const sc_case *c, sc_finding *f) {
    enum { MANY_ENVIRONMENTS = 64 };
    sc_work_totals work = lead_work(c);
    double copies = work.environment_steps / work.environment_calls;
    if (!(copies < MANY_ENVIRONMENTS) || !claim_acting(c, f, &work))
        return false;
    sc_finding_number(f, "acting_share", f->score);
    sc_finding_number(f, "acting_ms_per_call", 1e3 * work.acting_s / work.environment_calls);
    sc_finding_number(f, "environments", copies);
    f->title = copies < 2 ? "The policy chooses one action at a time" : "The policy chooses few actions at a time";
    f->evidence =
        sc_format(c->arena,
                  "Choosing actions and storing their results takes %s of the time: %s between two calls of "
                  "the environment, which steps %s at a time.",
                  sc_say_share(c->arena, f->score), sc_say_seconds(c->arena, work.acting_s / work.environment_calls),
                  sc_say_number(c->arena, copies));
    f->suggestion = "Step more environments for each forward pass, which costs little more for many than for one "
                    "(`make_vec_env(..., n_envs=)`, or `gymnasium.make_vec`). Take fewer steps in each, so that an "
                    "update sees as much as before.";
    return true;
}

static bool check_generation(const sc_case *c, sc_finding *f) {
    sc_work_totals work = lead_work(c);
    if (work.environment_calls || work.environment_s > 0 || !claim_acting(c, f, &work))
        return false;
    sc_finding_number(f, "generation_share", f->score);
    f->title = "Training waits while the model generates its data";
    f->evidence = sc_format(c->arena, "`generate` takes %s.", sc_case_say_share(c, f->score));
    f->suggestion = "Generate for more prompts in one call, with the key-value cache on and a tighter limit on new "
                    "tokens; or hand generation to an inference engine, as TRL's `use_vllm` does.";
    return true;
}

const sc_rule sc_rollout_rules[] = {
    {"environment_bound", SC_HAS_HOOKS, check_environment, "data", SC_RISK_LOW,
     "More environments change what each update sees, and each needs its own seed.",
     .trigger = "The environment's `step` and `reset` take 15% of the time or more. For a library's environment, the "
                "finding names the costliest function and the line that created the environment.",
     .fix = "Make the step cheaper. Run slow environments in processes of their own, and vectorize fast ones."},
    {"acting_bound", SC_HAS_HOOKS, check_acting, "data compute", SC_RISK_MEDIUM,
     "Shorter rollouts from more environments change what the model learns, so check the return.",
     .trigger = "Choosing actions between calls of the environment takes 15% of the time or more, and fewer than 64 "
                "environments are stepped at once.",
     .fix = "Step more environments for each forward pass."},
    {"generation_bound", SC_HAS_HOOKS, check_generation, "data compute", SC_RISK_MEDIUM,
     "Another engine, or a shorter limit, changes the text that is trained on.",
     .trigger = "Hugging Face's `generate`, called on training batches, takes 15% of the time or more.",
     .fix = "Pass more prompts in each call, generate fewer new tokens, or use an inference engine."},
    {0},
};
