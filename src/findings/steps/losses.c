/* The rule about the losses themselves. Gradients that overflow under a GradScaler leave the loss finite, so the steps
 * that it skips while it seeks its scale are not counted. */
#include <math.h>

#include "base/text.h"
#include "findings/rule.h"

/* Of the steps, beyond which a loss that keeps recovering is no longer a matter of a few batches. */
static const double frequent_share = 0.10;

static bool is_lasting(const sc_non_finite_record *losses) {
    return losses->last_step == losses->latest_step;
}

/* A rank's NaN reaches the others through their gradients, so the first to have it is the one to look at. */
static bool is_worse(const sc_non_finite_record *a, const sc_non_finite_record *b) {
    return is_lasting(a) != is_lasting(b) ? is_lasting(a)
           : is_lasting(a)                ? a->since_step < b->since_step
                                          : a->bad_steps > b->bad_steps;
}

static const sc_rank *worst_rank(const sc_case *c) {
    const sc_rank *worst = NULL;
    SC_EACH (rank, &c->evidence->ranks) {
        const sc_non_finite_record *own = &rank->process->non_finite;
        if (own->bad_steps > 0 && (!worst || is_worse(own, &worst->process->non_finite)))
            worst = rank;
    }
    return worst;
}

static const char *say_step(const sc_case *c, const sc_rank *rank, double step) {
    return sc_format(c->arena, "%sstep %s%s", rank->process->non_finite.has_estimates ? "about " : "",
                     sc_say_number(c->arena, step),
                     c->evidence->ranks.count > 1 ? sc_format(c->arena, " of rank %d", rank->rank) : "");
}

static void describe_lasting(const sc_case *c, sc_finding *f, const sc_rank *rank, const char *what) {
    const sc_non_finite_record *losses = &rank->process->non_finite;
    const char *step = say_step(c, rank, losses->since_step);
    f->title = sc_format(c->arena, "The loss turned %s at %s", what, step);
    f->evidence = losses->since_step == losses->latest_step
                      ? sc_format(c->arena, "The loss was %s at %s, the last that was seen.", what, step)
                      : sc_format(c->arena, "No step has had a finite loss from %s to the last that was seen, %s.",
                                  step, sc_say_number(c->arena, losses->latest_step));
    if (losses->first_step < losses->since_step)
        f->evidence = sc_format(c->arena, "%s It had recovered before, first after step %s.", f->evidence,
                                sc_say_number(c->arena, losses->first_step));
    f->suggestion = "Go back to a checkpoint from before that step, and run it under "
                    "`torch.autograd.detect_anomaly()`, which names the operator. The usual causes are too high a "
                    "learning rate, unclipped gradients, an overflow in float16, a logarithm or a division of zero, "
                    "and a batch that holds a NaN.";
    f->expected_effect = "The steps from there on train again.";
}

static void describe_passing(const sc_case *c, sc_finding *f, const sc_rank *rank, const char *what) {
    const sc_non_finite_record *losses = &rank->process->non_finite;
    const char *step = say_step(c, rank, losses->first_step);
    f->title = losses->bad_steps == 1 ? sc_format(c->arena, "The loss was %s at %s, and recovered", what, step)
                                      : sc_format(c->arena, "The loss is now and then %s, from %s", what, step);
    f->evidence = sc_format(
        c->arena, "%s of %s steps had a loss that was not finite, and later ones are finite again.%s",
        sc_say_number(c->arena, losses->bad_steps), sc_say_number(c->arena, losses->steps),
        rank->process->facts.grad_scaler.enabled ? " GradScaler skips a step whose gradients are not finite." : "");
    f->suggestion = "Look at that step's batch for a NaN, for labels that are all ignored, and for values that "
                    "overflow in float16.";
    f->expected_effect = "No batch is wasted, and none can spoil the weights.";
}

static bool check_non_finite(const sc_case *c, sc_finding *f) {
    const sc_rank *rank = worst_rank(c);
    if (!rank)
        return false;
    const sc_non_finite_record *losses = &rank->process->non_finite;
    double share = fmin(1, losses->bad_steps / fmax(1, losses->steps));
    bool is_same = !is_lasting(losses) || losses->first_step == losses->since_step;
    const char *what = !is_same ? "NaN or infinite" : isnan(losses->first_loss) ? "NaN" : "infinite";
    (is_lasting(losses) ? describe_lasting : describe_passing)(c, f, rank, what);
    f->score = share;
    if (!is_lasting(losses) && share < frequent_share)
        sc_finding_prior(f, 0.95, f->expected_effect);
    sc_finding_number(f, "step", is_lasting(losses) ? losses->since_step : losses->first_step);
    sc_json_add_bool(f->numbers, "step_is_exact", !losses->has_estimates);
    sc_finding_number(f, "first_step", losses->first_step);
    sc_finding_number(f, "steps", losses->bad_steps);
    sc_json_add_bool(f->numbers, "recovered", !is_lasting(losses));
    sc_finding_number(f, "rank", rank->rank);
    return true;
}

const sc_rule sc_loss_rules[] = {
    {"non_finite", SC_HAS_STEPS, check_non_finite, "numbers", SC_RISK_MEDIUM, "Any fix changes what the model learns.",
     .is_fault = true,
     .trigger =
         "A training loss is NaN or infinite. If it stays so, or is so in 10% of the steps, the finding ranks first "
         "and its score is the share of those steps. A few bad batches that the loss recovers from are reported as "
         "general advice, and the verdict mentions them. `numbers` has `step`, `rank` and `recovered`.",
     .fix = "Run that step under `torch.autograd.detect_anomaly()`, which names the operator.",
     .not_reported = "Steps that GradScaler skips because only their gradients overflow, since their loss is finite."},
    {0},
};
