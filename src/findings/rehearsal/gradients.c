/* The rules about what happens to gradients between the backward pass and the step. */
#include <math.h>

#include "findings/rehearsal/words.h"

enum { FEWEST_TIMES = 2, MOST_SITES = 64 };
static const double measuring_limit = 1e6; /* a limit this high only asks for the norm */

/* ---- gradients_not_cleared ---- */

typedef struct {
    uint32_t stretch; /* of unbroken watching, in which a step used this gradient; 0 if none has */
    uint32_t address, clips, weight_sum;
    float norm;
    bool is_carried; /* into a later backward pass */
    uint32_t reuses;
} gradient;

/* Returns whether a step has used it again. Without an optimizer, a step shows as a change of the weights. */
static bool follow(gradient *own, const sc_parameter_state *state, const sc_act *act, gradient now, bool is_manual) {
    bool is_same =
        sc_state_has_gradient(state) && own->stretch == now.stretch && own->address == state->gradient_address;
    bool is_reused = false;
    if (sc_act_is(act, SC_ACT_BACKWARD) && is_same && !own->is_carried)
        is_same = own->is_carried = own->norm == state->gradient_norm || own->clips != now.clips;
    if (is_manual && sc_act_is(act, SC_ACT_BACKWARD)) {
        is_reused = is_same && own->weight_sum != state->weight_sum;
        own->weight_sum = state->weight_sum;
    }
    if (sc_act_is(act, is_manual ? SC_ACT_BACKWARD_END : SC_ACT_STEP) && state->gradient_norm > 0) {
        is_reused = is_same && own->is_carried && !is_manual;
        *own = (gradient){now.stretch,     state->gradient_address, now.clips,
                          own->weight_sum, state->gradient_norm,    .reuses = own->reuses};
    } else if (!is_same) {
        own->stretch = 0;
    }
    own->reuses += is_reused;
    return is_reused;
}

static bool check_cleared(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    gradient *gradients = SC_NEW_ARRAY(c->arena, gradient, rank->parameters.count), now = {1};
    const sc_act *first = NULL, *backward = NULL, *first_backward = NULL, *clear = NULL;
    sc_numbers reused = {0};
    SC_EACH (act, &rank->acts) {
        sc_states states = sc_act_states(act);
        backward = sc_act_is(act, SC_ACT_BACKWARD) ? act : backward;
        clear = sc_act_is(act, SC_ACT_CLEAR) ? act : clear;
        now.stretch += sc_act_is(act, SC_ACT_BACKWARD) && !states.count;
        now.clips += sc_act_is(act, SC_ACT_CLIP);
        SC_EACH (state, &states) {
            gradient *own = &gradients[state->parameter];
            if (!follow(own, state, act, now, !rank->course.optimizers))
                continue;
            first_backward = first ? first_backward : backward;
            first = first ? first : act;
            if (own->reuses == FEWEST_TIMES)
                *SC_PUSH(c->arena, &reused) = state->parameter;
        }
    }
    if (!reused.count || !first || !first_backward)
        return false;
    uint32_t built = rank->optimizers.items[rank->parameters.items[reused.items[0]].optimizer].frame;
    sc_finding_add_stack(c, f, rank, sc_is_users_call(rank, first_backward->record.frame) ? 0 : built);
    sc_finding_add_stack(c, f, rank, first_backward->record.frame);
    sc_finding_add_stack(c, f, rank, clear ? clear->record.frame : 0);
    sc_finding_add_calls(c, f, rank, first->record.frame);
    sc_finding_number(f, "first_step", first->record.step);
    f->title = "Gradients are not cleared between steps";
    f->evidence = sc_format(
        c->arena, "From step %u, the backward pass%s adds to the gradients that the step before used, for %s. %s",
        first->record.step, sc_say_at(c, rank, first_backward->record.frame), sc_say_parameters(c, f, rank, &reused),
        clear ? sc_format(c->arena, "The `zero_grad`%s does not clear them in between.",
                          sc_say_at(c, rank, clear->record.frame))
              : "`zero_grad` was never called.");
    f->suggestion = "Call `zero_grad()` on the optimizer that holds them, after each of its steps.";
    f->expected_effect = "Each step follows its own batch's gradient, and not the sum of all so far.";
    return true;
}

/* ---- misplaced_clipping ---- */

typedef struct {
    const sc_act *first;
    uint32_t calls, idle, scaled; /* the idle ones found no new gradient */
    bool is_before_backward, has_led_to_step;
    bool awaits_step, awaits_unscaling;
    double scale;
} clip_site;

typedef struct {
    clip_site sites[MOST_SITES];
    size_t count;
    bool has_gradients, is_scaled, has_forward;
} clipping;

static void add_clip(clipping *all, const sc_act *act) {
    size_t at = 0;
    while (at < all->count && all->sites[at].first->record.frame != act->record.frame)
        at++;
    if (at == MOST_SITES || !(act->record.value < measuring_limit))
        return;
    if (at == all->count)
        all->sites[all->count++] = (clip_site){act, .is_before_backward = all->has_forward};
    clip_site *site = &all->sites[at];
    site->calls++;
    site->idle += !all->has_gradients;
    site->awaits_step = true;
    site->awaits_unscaling = all->has_gradients && all->is_scaled;
}

static void follow_clipping(clipping *all, const sc_act *act) {
    bool is_step = sc_act_is(act, SC_ACT_STEP), is_backward = sc_act_is(act, SC_ACT_BACKWARD);
    if (sc_act_is(act, SC_ACT_CLIP))
        add_clip(all, act);
    for (clip_site *site = all->sites; site < all->sites + all->count; site++) {
        /* A limit that has been multiplied by the scale is right as it is. */
        if (sc_act_is(act, SC_ACT_UNSCALE) && site->awaits_unscaling && act->record.value > 1 &&
            site->first->record.value < fmax(100, 0.01 * act->record.value) && !site->scaled++)
            site->scale = act->record.value;
        site->has_led_to_step |= is_step && site->awaits_step;
        site->awaits_step &= !is_step && !is_backward;
        site->awaits_unscaling &= site->awaits_step && !sc_act_is(act, SC_ACT_UNSCALE);
    }
    all->has_gradients = sc_act_is(act, SC_ACT_BACKWARD_END) || (all->has_gradients && !is_step);
    all->has_forward = sc_act_is(act, SC_ACT_CALL) || (all->has_forward && !is_step);
    all->is_scaled =
        is_backward ? sc_act_has(act, SC_ACT_IS_SCALED) : all->is_scaled && !sc_act_is(act, SC_ACT_UNSCALE);
}

static bool check_clipping(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    clipping *all = SC_NEW(c->arena, clipping);
    SC_EACH (act, &rank->acts)
        follow_clipping(all, act);
    for (const clip_site *site = all->sites; site < all->sites + all->count; site++) {
        bool is_idle = !site->has_led_to_step && site->idle >= FEWEST_TIMES;
        const char *at = sc_say_at(c, rank, site->first->record.frame);
        if (!is_idle && site->scaled < FEWEST_TIMES)
            continue;
        sc_finding_add_calls(c, f, rank, site->first->record.frame);
        sc_finding_number(f, "calls", site->calls);
        sc_json_add_string(f->numbers, "placement",
                           !is_idle                   ? "scaled"
                           : site->is_before_backward ? "before_backward"
                                                      : "after_step");
        if (is_idle) {
            f->title = site->is_before_backward ? "Gradients are clipped before the backward pass"
                                                : "Gradients are clipped after the step";
            f->evidence = sc_format(c->arena,
                                    "None of the %u calls%s came between a backward pass and its step, so every "
                                    "step used gradients that it had not clipped.",
                                    site->calls, at);
            f->suggestion = "Move the call to just before `optimizer.step()`, after the last `backward()`.";
            f->expected_effect = "The limit applies to the gradients that each step uses.";
            return true;
        }
        sc_finding_number(f, "scale", site->scale);
        f->title = "Gradients are clipped while they are still scaled";
        f->evidence = sc_format(c->arena,
                                "The call%s clips to %g while GradScaler has the gradients multiplied by %s, so "
                                "the true limit is %.2g.",
                                at, site->first->record.value, sc_say_number(c->arena, site->scale),
                                site->first->record.value / site->scale);
        f->suggestion = "Call `scaler.unscale_(optimizer)` before clipping.";
        f->expected_effect = "Gradients below the limit keep their size.";
        return true;
    }
    return false;
}

const sc_rule sc_gradient_rules[] = {
    {"gradients_not_cleared", SC_HAS_REHEARSAL, check_cleared, "numbers", SC_RISK_MEDIUM,
     "A learning rate that was tuned with the bug may no longer suit.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_UPDATES,
     .trigger =
         "A backward pass adds to gradients that an optimizer step has already used, and the next step uses the sum.",
     .fix = "Call `zero_grad()` after each optimizer step.",
     .not_reported = "Gradient accumulation, and gradients that are cleared later but still in time, as in a GAN."},
    {"misplaced_clipping", SC_HAS_REHEARSAL, check_clipping, "numbers", SC_RISK_MEDIUM,
     "A learning rate that was tuned with the bug may no longer suit.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_UPDATES,
     .trigger = "A call of `clip_grad_norm_` or `clip_grad_value_` never comes between a backward pass and its "
                "optimizer step, or comes before GradScaler's `unscale_`.",
     .fix = "Clip just before `optimizer.step()`, and after `scaler.unscale_(optimizer)`.",
     .not_reported = "A limit of a million or more, such as infinity, which only measures the norm."},
    {0},
};
