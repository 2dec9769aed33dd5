/* The rules about dropout and batch statistics that run in the wrong mode. */
#include "findings/rehearsal/words.h"

enum { FEWEST_TIMES = 2, FEWEST_STEPS_BETWEEN_EVALUATIONS = 3 };

static const char *say_layer(const sc_case *c, const sc_rehearsed *rank, const sc_act *mode) {
    const char *module = sc_say_module(c, rank, mode->record.subject);
    return sc_act_has(mode, SC_ACT_IS_FUNCTION) ? sc_format(c->arena, "the dropout in %s", module) : module;
}

/* ---- training_in_eval_mode ---- */

typedef struct {
    const sc_act *off, *first_off; /* its run in eval mode since its weights last changed, and the first that counted */
    const sc_act *chosen;          /* a run in eval mode that followed the call of `eval` directly */
    uint32_t times;
    size_t changed_at, on_at; /* the last act at which a weight in or below it changed, or a layer there was on */
    size_t changed_before;
    bool was_on, is_listed;
} layer;

static bool is_from_pretrained(const sc_rehearsed *rank, uint32_t frame) {
    const sc_frame *frames = rank->process->frames.items;
    for (; frame; frame = frames[frame].caller)
        if (sc_ends_with(frames[frame].function->name, "from_pretrained"))
            return true;
    return false;
}

/* It is meant where the user has picked out a part of what is trained, or has called `eval` just in order to train. */
static bool is_left_over(const sc_rehearsed *rank, layer *own, const sc_act *mode) {
    const sc_act_record *r = &mode->record;
    if (!r->other || sc_act_has(mode, SC_ACT_BY_TRAIN | SC_ACT_IN_TRAIN_MODE))
        return false;
    bool is_root = !rank->modules.items[r->other].parent, has_evaluated = mode->evaluated > r->digest;
    if (is_from_pretrained(rank, r->other_frame) || (is_root && !rank->has_trained_in_train_mode))
        return true;
    own->chosen = has_evaluated ? own->chosen : mode;
    bool is_chosen = own->chosen && (!own->was_on || own->chosen->record.other_frame == r->other_frame);
    return !is_chosen && (is_root || own->was_on);
}

/* The module whose training shows that the layer is no part of a frozen backbone. */
static uint32_t anchor_of(const sc_rehearsed *rank, const sc_act *mode) {
    const sc_rehearsed_module *module = &rank->modules.items[mode->record.subject];
    if (module->has_parameters || sc_act_has(mode, SC_ACT_IS_FUNCTION))
        return mode->record.subject;
    return sc_act_has(mode, SC_ACT_GETS_GRADIENT) ? module->parent : 0;
}

static void add_training_run(const sc_rehearsed *rank, layer *layers, const sc_act *mode, size_t at,
                             sc_numbers *waiting, sc_arena *arena) {
    layer *own = &layers[mode->record.subject];
    if (sc_act_has(mode, SC_ACT_IS_ON)) {
        own->was_on = true;
        for (uint32_t module = mode->record.subject; module; module = rank->modules.items[module].parent)
            layers[module].on_at = at;
    } else if (is_left_over(rank, own, mode) && anchor_of(rank, mode)) {
        if (!own->is_listed)
            *SC_PUSH(arena, waiting) = mode->record.subject;
        own->is_listed = true;
        own->off = mode;
    }
}

/* An attack on the input, or a discriminator in the generator's turn, runs in eval mode beside a run in train mode. */
static void settle(const sc_rehearsed *rank, layer *layers, layer *own, size_t at) {
    const sc_act *mode = own->off;
    if (!mode || layers[anchor_of(rank, mode)].changed_at != at)
        return;
    bool stands_alone = own->was_on || is_from_pretrained(rank, mode->record.other_frame);
    uint32_t scope = stands_alone ? mode->record.subject : mode->record.other;
    if (layers[scope].on_at <= layers[anchor_of(rank, mode)].changed_before && !own->times++)
        own->first_off = mode;
    own->off = NULL;
}

static bool check_training(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    layer *layers = SC_NEW_ARRAY(c->arena, layer, rank->modules.count);
    uint32_t *sums = SC_NEW_ARRAY(c->arena, uint32_t, rank->parameters.count);
    for (size_t i = 0; i < rank->parameters.count; i++)
        sums[i] = rank->parameters.items[i].first_sum;
    sc_numbers waiting = {0};
    SC_EACH (act, &rank->acts) {
        size_t at = (size_t)(act - rank->acts.items) + 1;
        if (sc_act_is(act, SC_ACT_MODE) && sc_act_has(act, SC_ACT_WITH_GRAD))
            add_training_run(rank, layers, act, at, &waiting, c->arena);
        sc_states states = sc_act_states(act);
        SC_EACH (state, &states) {
            const sc_rehearsed_parameter *parameter = &rank->parameters.items[state->parameter];
            if (!(state->flags & SC_STATE_HAS_WEIGHTS) || state->weight_sum == sums[state->parameter])
                continue;
            sums[state->parameter] = state->weight_sum;
            bool is_trained = sc_act_is(act, SC_ACT_STEP) || !rank->course.optimizers;
            for (uint32_t module = parameter->module; module && is_trained && layers[module].changed_at != at;
                 module = rank->modules.items[module].parent) {
                layers[module].changed_before = layers[module].changed_at;
                layers[module].changed_at = at;
            }
        }
        for (size_t i = 0; i < waiting.count && states.count; i++)
            settle(rank, layers, &layers[waiting.items[i]], at);
    }
    const sc_act *first = NULL;
    size_t count = 0;
    SC_EACH (module, &waiting) {
        const layer *own = &layers[*module];
        count += own->times >= FEWEST_TIMES;
        first = own->times >= FEWEST_TIMES && (!first || own->first_off < first) ? own->first_off : first;
    }
    if (!first)
        return false;
    const sc_act_record *r = &first->record;
    bool is_loaded = is_from_pretrained(rank, r->other_frame);
    sc_finding_add_calls(c, f, rank, r->other_frame);
    sc_finding_add_stack(c, f, rank, r->frame);
    sc_finding_number(f, "first_step", r->step);
    sc_finding_number(f, "modules", (double)count);
    sc_json_add_string(f->numbers, "module", rank->modules.items[r->subject].name);
    f->title = first->evaluated > r->digest && !is_loaded ? "Training goes on in eval mode after an evaluation"
                                                          : "The model is trained in eval mode";
    f->evidence =
        sc_format(c->arena,
                  "From step %u, %s%s ran in eval mode while being trained. %s%s put %s in that mode, "
                  "and no `train()` followed.",
                  r->step, say_layer(c, rank, first), count > 1 ? sc_format(c->arena, " and %zu more", count - 1) : "",
                  is_loaded                                ? "`from_pretrained`"
                  : sc_is_users_call(rank, r->other_frame) ? "The `eval()`"
                                                           : "An `eval()` within the call",
                  sc_say_at(c, rank, r->other_frame), sc_say_module(c, rank, r->other));
    f->suggestion = is_loaded ? "Call `.train()` on the model once it is loaded."
                              : "Call `model.train()` before training, and again after each evaluation.";
    f->expected_effect = "Dropout regularizes, and batch statistics follow the data.";
    return true;
}

/* ---- evaluation_in_train_mode ---- */

/* The calls from one stack that led to no training. */
typedef struct {
    uint32_t steps, last_step;
    unsigned uses;
    uint64_t digest;
    bool varies;       /* its input does, from step to step */
    bool is_sampled;   /* the same input ran twice in a row, as for Monte Carlo dropout */
    bool shares_input; /* with the training call before it */
} site;

static site *survey_sites(const sc_case *c, const sc_rehearsed *rank) {
    site *sites = SC_NEW_ARRAY(c->arena, site, rank->process->frames.count);
    const sc_act *last = NULL, *trained = NULL;
    SC_EACH (act, &rank->acts) {
        const sc_act_record *r = &act->record;
        if (sc_act_is(act, SC_ACT_USE) && last)
            sites[last->record.frame].uses |= r->flags;
        last = sc_act_is(act, SC_ACT_BACKWARD) || sc_act_is(act, SC_ACT_PASS) ? NULL : last;
        if (!sc_act_is(act, SC_ACT_CALL))
            continue;
        site *own = &sites[r->frame];
        own->is_sampled |= last && r->digest && last->record.digest == r->digest &&
                           last->record.subject == r->subject && last->record.frame == r->frame;
        own->shares_input |= trained && r->digest && trained->record.digest == r->digest;
        own->varies |= r->digest && own->digest && own->digest != r->digest;
        own->digest = r->digest ? r->digest : own->digest;
        own->steps += own->last_step != r->step;
        own->last_step = r->step;
        trained = sc_act_has(act, SC_ACT_WITH_GRAD) ? act : trained;
        last = act;
    }
    return sites;
}

/* A teacher, a target network and a generator's samples also run without gradients. An evaluation has a loader of its
 * own, or is scored against targets and is either rare or always of the same input. */
static bool is_evaluation(const sc_rehearsed *rank, const sc_act *call, const site *own) {
    bool is_scored = own->uses & SC_ACT_IS_SCORED;
    if (own->is_sampled || sc_act_has(call, SC_ACT_IN_ROLLOUT))
        return false;
    if (rank->passes.items[call->pass].evaluates)
        return call->updates ? own->uses : is_scored;
    bool is_between_epochs = !call->pass && rank->course.epochs;
    bool is_rare = own->steps * FEWEST_STEPS_BETWEEN_EVALUATIONS <= rank->steps;
    return !sc_act_has(call, SC_ACT_WITH_GRAD) && is_scored && !own->shares_input &&
           (is_between_epochs || is_rare || (own->digest && !own->varies));
}

static bool is_on_by_mistake(const sc_rehearsed *rank, const sc_act *call, const sc_act *mode) {
    const sc_act_record *r = &mode->record;
    if (!sc_act_has(mode, SC_ACT_IS_ON))
        return false;
    if (sc_act_has(mode, SC_ACT_IS_FUNCTION) && !sc_act_has(mode, SC_ACT_IN_TRAIN_MODE))
        return sc_is_users_call(rank, r->frame) && !sc_contains(sc_source_at(rank, r->frame), "True");
    return sc_act_has(call, SC_ACT_IN_TRAIN_MODE) || r->other != r->subject;
}

static bool check_evaluation(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    const site *sites = survey_sites(c, rank);
    const sc_act *call = NULL;
    SC_EACH (mode, &rank->acts) {
        call = sc_act_is(mode, SC_ACT_CALL) ? mode : call;
        if (!sc_act_is(mode, SC_ACT_MODE) || !call || !is_on_by_mistake(rank, call, mode) ||
            !is_evaluation(rank, call, &sites[call->record.frame]))
            continue;
        bool ignores_mode = !sc_act_has(mode, SC_ACT_IN_TRAIN_MODE), is_apart = !sc_act_has(call, SC_ACT_IN_TRAIN_MODE);
        sc_finding_add_stack(c, f, rank, ignores_mode ? mode->record.frame : 0);
        bool was_switched = sc_is_users_call(rank, mode->record.other_frame) && sc_act_has(call, SC_ACT_IN_EVALUATION);
        sc_finding_add_stack(c, f, rank, was_switched ? mode->record.other_frame : 0);
        sc_finding_add_calls(c, f, rank, call->record.frame);
        sc_finding_number(f, "step", call->record.step);
        sc_json_add_string(f->numbers, "module", rank->modules.items[mode->record.subject].name);
        f->title = "The model is evaluated in train mode";
        f->evidence = sc_format(c->arena, "In the evaluation%s, %s %s.", sc_say_at(c, rank, call->record.frame),
                                say_layer(c, rank, mode),
                                sc_act_has(mode, SC_ACT_OF_STATISTICS)
                                    ? "normalized by each batch, and updated its running statistics from that data"
                                    : "dropped values at random");
        f->suggestion =
            ignores_mode ? "Pass `training=self.training` to the function, or build an `nn.Dropout` in `__init__`."
            : is_apart   ? "Make sure that `eval()` reaches that layer, and that nothing calls `train()` after it."
                         : "Call `model.eval()` before evaluating, and `model.train()` afterwards.";
        f->expected_effect = "The metrics are those of the model as it will be used.";
        return true;
    }
    return false;
}

const sc_rule sc_mode_rules[] = {
    {"training_in_eval_mode", SC_HAS_REHEARSAL, check_training, "numbers", SC_RISK_MEDIUM,
     "Any fix changes what the model learns.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_UPDATES | SC_HAS_RETURN,
     .trigger = "Dropout or batch normalization runs in eval mode while its part of the model is being trained, after "
                "an evaluation or `from_pretrained`.",
     .fix = "Call `model.train()` before training, and again after each evaluation.",
     .not_reported =
         "`eval()` on a chosen part of the model, frozen parts, and a pass in eval mode alongside one in train mode."},
    {"evaluation_in_train_mode", SC_HAS_REHEARSAL, check_evaluation, "numbers", SC_RISK_LOW,
     "Metrics are then not comparable with earlier runs'.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_EVALUATION,
     .trigger = "Dropout or batch normalization runs in train mode during an evaluation. That includes `F.dropout` "
                "without `training=`.",
     .fix = "Call `model.eval()` before evaluating, and pass `training=self.training` to `F.dropout`.",
     .not_reported = "Monte Carlo dropout, `update_bn`, teacher models, pseudo-labels, and sampling from a generator."},
    {0},
};
