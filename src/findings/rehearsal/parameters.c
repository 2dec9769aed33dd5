/* parameter_not_updated. Many parameters stay as they are on purpose, so most of this is about telling those apart. */
#include "evidence/stacks/calls.h"
#include "findings/rehearsal/words.h"

enum { FEWEST_TIMES = 2, FEWEST_REMADE = 3, FEWEST_UPDATES_OF_OTHERS = 8 };

/* In the order in which they are reported. */
typedef enum { REMADE, LEFT_OUT, NEVER_STEPPED, CLEARED_EARLY, CUT_OFF, NEVER_CALLED, FROZEN, FINE, FATES } fate;

typedef struct {
    const sc_case *c;
    const sc_rehearsed *rank;
    bool any_changed, has_masters;
    const sc_act *first_trained_run;
    sc_numbers changing_sums; /* the first checksums of those that changed, sorted */
    bool *is_trained;         /* by module: a parameter in or below it changed */
    bool *has_used_gradients; /* by optimizer */
    double optimized_values, unreached_values;
    uint32_t remade;
} survey;

static int by_number(const void *a, const void *b) {
    return SC_ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

static survey take_survey(const sc_case *c) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    const sc_rehearsed_module *modules = rank->modules.items;
    survey all = {c, rank, .is_trained = SC_NEW_ARRAY(c->arena, bool, rank->modules.count),
                  .has_used_gradients = SC_NEW_ARRAY(c->arena, bool, rank->optimizers.count)};
    SC_EACH (parameter, &rank->parameters) {
        const sc_act *run = modules[parameter->module].run_with_grad;
        all.optimized_values += parameter->optimizer && parameter->backwards ? parameter->values : 0;
        all.unreached_values +=
            parameter->optimizer && parameter->backwards && run && !parameter->had_gradient ? parameter->values : 0;
        /* An optimizer that holds float32 copies of the model's parameters gets their gradients by hand. */
        all.has_masters |=
            !parameter->module && parameter->steps_with_gradient && parameter->gradients < parameter->backwards;
        all.has_used_gradients[parameter->optimizer] |= parameter->steps_with_gradient > 0;
        all.remade += (parameter->flags & SC_ACT_MADE_IN_FORWARD) && !parameter->module && parameter->gradients &&
                      !parameter->optimizer;
        if (!parameter->has_changed)
            continue;
        all.any_changed = true;
        *SC_PUSH(c->arena, &all.changing_sums) = parameter->first_sum;
        if (run && (!all.first_trained_run || run < all.first_trained_run))
            all.first_trained_run = run;
        for (uint32_t at = parameter->module; at && !all.is_trained[at]; at = modules[at].parent)
            all.is_trained[at] = true;
    }
    SC_SORT(&all.changing_sums, by_number);
    return all;
}

static uint32_t root_of(const sc_rehearsed *rank, uint32_t module) {
    while (rank->modules.items[module].parent)
        module = rank->modules.items[module].parent;
    return module;
}

/* As a target network's is. Biases start alike anyway, so a group is judged by most of its values. */
static bool is_copy_of_trained(const survey *all, const sc_rehearsed_parameter *parameter) {
    const sc_numbers *sums = &all->changing_sums;
    return sums->count && bsearch(&parameter->first_sum, sums->items, sums->count, sizeof *sums->items, by_number);
}

/* Pretrained weights that the optimizer was not given: a whole other model, or the part before all that is trained. */
static bool is_pretrained_and_frozen(const survey *all, const sc_rehearsed_parameter *parameter) {
    const sc_rehearsed *rank = all->rank;
    uint32_t module = parameter->module;
    while (module && !rank->modules.items[module].run_with_grad)
        module = rank->modules.items[module].parent;
    const sc_act *run = rank->modules.items[module].run_with_grad;
    if (run && all->any_changed && !all->is_trained[module] && !sc_act_has(run, SC_ACT_IN_TRAIN_MODE) &&
        all->first_trained_run && sc_act_has(all->first_trained_run, SC_ACT_IN_TRAIN_MODE))
        return true;
    return (parameter->flags & SC_ACT_IS_LOADED) && !(parameter->flags & SC_ACT_MADE_LATE) && all->any_changed &&
           (!all->is_trained[root_of(rank, parameter->module)] ||
            (run && all->first_trained_run && run < all->first_trained_run));
}

/* One of several that a router or a task chooses from. */
static bool is_an_alternative(const sc_rehearsed *rank, uint32_t module) {
    for (const sc_rehearsed_module *at = &rank->modules.items[module]; at != rank->modules.items && !at->run;
         at = &rank->modules.items[at->parent])
        if (sc_ends_with(at->type, "List") || sc_ends_with(at->type, "Dict") || sc_contains(at->name, "expert"))
            return true;
    return false;
}

static fate judge_without_gradient(const survey *all, const sc_rehearsed_parameter *parameter) {
    const sc_rehearsed *rank = all->rank;
    const sc_rehearsed_module *module = &rank->modules.items[parameter->module];
    if (!parameter->module || parameter->backwards < FEWEST_TIMES || parameter->steps < FEWEST_TIMES ||
        all->has_masters)
        return FINE;
    if (module->run && !module->run_with_grad) /* reentrant checkpointing runs it so, and then forgets it */
        return sc_stack_is_in(rank->process, module->run->record.frame, "torch/utils/checkpoint.py") ? CUT_OFF : FINE;
    /* A library's model has parts that most uses of it leave idle, such as BERT's pooler. */
    bool is_own = sc_is_users_call(rank, parameter->frame);
    if (module->run)
        return is_own || all->unreached_values > all->optimized_values / 2 ? CUT_OFF : FINE;
    return is_own && !is_an_alternative(rank, parameter->module) ? NEVER_CALLED : FINE;
}

static fate judge(const survey *all, const sc_rehearsed_parameter *parameter) {
    const sc_rehearsed *rank = all->rank;
    if ((parameter->flags & SC_ACT_MADE_IN_FORWARD) && !parameter->module && !parameter->optimizer)
        return parameter->gradients && all->remade >= FEWEST_REMADE ? REMADE : FINE;
    if (parameter->has_changed || parameter->readings < FEWEST_TIMES)
        return FINE;
    if (!parameter->had_gradient)
        return parameter->optimizer ? judge_without_gradient(all, parameter) : FINE;
    if (parameter->gradients < FEWEST_TIMES || parameter->steps_with_gradient)
        return FINE;
    if (parameter->steps >= FEWEST_TIMES)
        return all->has_used_gradients[parameter->optimizer] ? FINE : CLEARED_EARLY;
    bool is_discarded = parameter->discards >= FEWEST_TIMES;
    if (parameter->optimizer) {
        bool had_its_turn = all->c->rehearsal->has_ended ||
                            (rank->course.epochs > 2 && rank->course.updates >= FEWEST_UPDATES_OF_OTHERS);
        return !rank->optimizers.items[parameter->optimizer].steps && (is_discarded || had_its_turn) ? NEVER_STEPPED
                                                                                                     : FINE;
    }
    if (all->has_masters || !(all->any_changed || is_discarded || rank->course.updates >= FEWEST_UPDATES_OF_OTHERS))
        return FINE;
    return is_pretrained_and_frozen(all, parameter) ? FROZEN : LEFT_OUT;
}

static bool is_mostly_copied(const survey *all, const sc_numbers *group) {
    double copied = 0, total = 0;
    SC_EACH (number, group) {
        const sc_rehearsed_parameter *parameter = &all->rank->parameters.items[*number];
        copied += is_copy_of_trained(all, parameter) ? parameter->values : 0;
        total += parameter->values;
    }
    return copied > 0.9 * total;
}

/* The one that is most likely to have been meant for them. */
static uint32_t optimizer_frame(const sc_rehearsed *rank, const sc_rehearsed_parameter *parameter) {
    uint32_t number = parameter->optimizer ? parameter->optimizer : rank->optimizers.count > 1;
    return rank->optimizers.items[number].frame;
}

static void describe(const sc_case *c, sc_finding *f, fate why, const sc_numbers *group) {
    static const char *const reasons[] = {"made_in_forward",     "in_no_optimizer", "optimizer_never_stepped",
                                          "cleared_before_step", "no_gradient",     "never_called"};
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    const sc_rehearsed_parameter *first = &rank->parameters.items[group->items[0]];
    const sc_act *run = rank->modules.items[first->module].run;
    const char *names = sc_say_parameters(c, f, rank, group), *made = sc_say_at(c, rank, first->frame);
    const char *optimizer = sc_say_at(c, rank, optimizer_frame(rank, first));
    bool is_late = why == LEFT_OUT && (first->flags & SC_ACT_MADE_LATE), is_one = group->count == 1;
    const char *they = is_one ? "it" : "them";
    sc_json_add_string(f->numbers, "reason", reasons[why]);
    sc_finding_add_stack(c, f, rank,
                         why == CLEARED_EARLY    ? first->discard_frame
                         : why == CUT_OFF && run ? run->record.frame
                                                 : 0);
    sc_finding_add_stack(c, f, rank,
                         (why == LEFT_OUT && !is_late) || why == NEVER_STEPPED ? optimizer_frame(rank, first) : 0);
    sc_finding_add_stack(c, f, rank, why == CLEARED_EARLY || why == NEVER_STEPPED ? 0 : first->frame);
    sc_finding_add_stack(c, f, rank, optimizer_frame(rank, first));
    f->expected_effect = sc_format(c->arena, "Training changes %s.", they);
    f->title = why == REMADE ? "A layer is rebuilt in every forward pass"
                             : sc_format(c->arena, "%s never %s%s", names, why < CUT_OFF ? "change" : "get",
                                         why < CUT_OFF ? is_one ? "s" : ""
                                         : is_one      ? "s a gradient"
                                                       : " a gradient");
    const char *seen = sc_format(c->arena, "%u backward passes gave a gradient to %s, and the values stayed the same.",
                                 first->gradients, names);
    const char *unseen =
        sc_format(c->arena, "The optimizer%s holds %s, and none of %u backward passes gave %s a gradient.", optimizer,
                  names, first->backwards, they);
    switch (why) {
    case REMADE:
        f->evidence =
            sc_format(c->arena, "Each call makes new parameters%s, which get a gradient and are thrown away.", made);
        f->suggestion = "Build the layer in `__init__`, before the optimizer.";
        break;
    case LEFT_OUT:
        f->evidence = sc_format(
            c->arena, "%s No optimizer holds %s%s.", seen, they,
            is_late ? sc_format(c->arena, ": the optimizer%s was built before the layer%s", optimizer, made) : "");
        f->suggestion = is_late
                            ? "Build the optimizer after the model has its last layers."
                            : "Give the optimizer these parameters, and keep any list of layers in an `nn.ModuleList`. "
                              "If they are meant to stay, call `requires_grad_(False)` on them.";
        break;
    case NEVER_STEPPED:
        f->evidence = sc_format(c->arena, "%s The optimizer%s holds %s, and never stepped.", seen, optimizer, they);
        f->suggestion = "Call that optimizer's `step()` after the backward pass.";
        break;
    case CLEARED_EARLY:
        f->evidence = sc_format(c->arena, "%s Each gradient was cleared%s before the step.", seen,
                                sc_say_at(c, rank, first->discard_frame));
        f->suggestion = "Call `zero_grad()` after `step()` or before `backward()`, and not between the two.";
        break;
    case CUT_OFF:
        f->evidence = sc_format(c->arena, "%s The module runs%s, but no gradient gets back to it.", unseen,
                                sc_say_at(c, rank, run ? run->record.frame : 0));
        f->suggestion = "Look after that call for a `detach()`, `.data`, `torch.tensor()` or a result that is dropped. "
                        "With activation checkpointing, pass `use_reentrant=False`.";
        break;
    default:
        f->evidence = sc_format(c->arena, "%s The module that was built%s was never called.", unseen, made);
        f->suggestion = "Call the layer in `forward`, or remove it.";
    }
}

static bool check_parameters(const sc_case *c, sc_finding *f) {
    survey all = take_survey(c);
    sc_numbers groups[FATES] = {0};
    for (uint32_t number = 1; number < all.rank->parameters.count; number++) {
        sc_numbers *group = &groups[judge(&all, &all.rank->parameters.items[number])];
        *SC_PUSH(c->arena, group) = number;
    }
    if (groups[FROZEN].count && !c->rank)
        *SC_PUSH(c->arena, c->notes) =
            sc_format(c->arena, "Assumed to be frozen on purpose, although gradients are computed for them: %s.",
                      sc_say_parameters(c, NULL, all.rank, &groups[FROZEN]));
    if (all.has_masters && !c->rank)
        *SC_PUSH(c->arena, c->notes) =
            "An optimizer seems to hold copies of the parameters, so one that it lacks would not show.";
    for (fate why = 0; why < FROZEN; why++) {
        if (!groups[why].count || (why != REMADE && is_mostly_copied(&all, &groups[why])))
            continue;
        describe(c, f, why, &groups[why]);
        return true;
    }
    return false;
}

const sc_rule sc_parameter_rules[] = {
    {"parameter_not_updated", SC_HAS_REHEARSAL, check_parameters, "numbers", SC_RISK_MEDIUM,
     "An optimizer with other parameters cannot load an older state.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_UPDATES,
     .trigger = "A parameter gets a gradient but never changes: no optimizer holds it, its optimizer never steps, "
                "`zero_grad` comes just before the step, or its layer is built again in every forward pass. Or an "
                "optimizer holds a parameter that never gets a gradient.",
     .fix = "It depends on the cause, which the finding names. Most often, give the parameter to the optimizer, or "
            "remove a `detach()`.",
     .not_reported =
         "`requires_grad=False`, `no_grad`, a learning rate of zero, a copy of a trained network, idle experts, unused "
         "parts of a library's model, and a pretrained backbone or teacher that the optimizer was not given."},
    {0},
};
