/* Remedies for how gradients become updates. The first two write code that asks the optimizers themselves, so that it
 * stays right when a flag gives them other parameters or settings. */
#include "fix/remedies/scopes.h"

static bool is_optimizer_call(sc_arena *arena, const sc_ast *node) {
    const sc_ast *callee = sc_node_is(node, "Call") ? sc_node_child(node, "func") : NULL;
    bool is_chosen = sc_node_calls(callee, "getattr");
    const char *origin = sc_node_origin(arena, is_chosen ? sc_node_child(callee, "args") : callee);
    return is_chosen ? sc_equal(origin, "torch.optim")
                     : sc_starts_with(origin, "torch.optim.") && !sc_contains(origin, "lr_scheduler") &&
                           !sc_contains(origin, "swa_utils");
}

static bool adds_group(sc_arena *arena, const sc_ast *node) {
    (void)arena;
    return sc_node_is_named(node, "Attribute", "add_param_group");
}

/* ---- Freezing ---- */

static bool reads_gradients(sc_arena *arena, const sc_ast *node) {
    (void)arena;
    return sc_node_is_named(node, "Attribute", "grad register_hook register_full_backward_hook") && !node->binds;
}

/* One that is built while the anchor runs, or in a function that it may call, could be given what is frozen. */
static const sc_ast *later_optimizer(sc_proposal *proposal, const sc_ast *anchor, const sc_model_scope *scope) {
    SC_EACH (node, &proposal->file->nodes) {
        const sc_ast *function = sc_node_function(node);
        bool may_run =
            sc_node_holds(anchor, node) || (function && function->parent && sc_node_mention(anchor, function->name));
        if (may_run && is_optimizer_call(proposal->arena, node))
            return node;
    }
    SC_EACH (node, &proposal->file->nodes)
        SC_EACH (name, &scope->optimizers)
            if (sc_node_is(node, "Global Nonlocal") && sc_word_is_among(*name, node->name) &&
                !sc_node_holds(sc_node_function(node), anchor))
                return node;
    return NULL;
}

static bool ends_script(const sc_ast *anchor) {
    return !anchor->parent->parent && anchor->end == anchor->parent->end;
}

/* They are thawed after the loop, for whatever trains them next. */
static bool write_freezing(sc_proposal *proposal, const sc_ast *anchor, const sc_model_scope *scope) {
    sc_arena *arena = proposal->arena;
    const sc_statement *at = anchor->statement;
    const char *step = sc_proposal_indent_step(proposal), *newline = proposal->file->newline;
    const char *trained = sc_proposal_new_name(proposal, anchor, "optimized");
    const char *each = sc_proposal_new_name(proposal, anchor, "parameter");
    const char *idle = sc_proposal_new_name(
        proposal, anchor,
        sc_format(arena, "idle_in_%s", scope->model + (sc_starts_with(scope->model, "self.") ? 5 : 0)));
    const char *loop = sc_format(arena, "for %s in %s:", each, idle);
    const char *lines[] = {
        sc_format(arena, "%s = {p for group in %s.param_groups for p in group[\"params\"]}", trained,
                  sc_strings_join(arena, &scope->optimizers, ".param_groups + ")),
        sc_format(arena, "%s = [p for p in %s.parameters() if p.requires_grad and p not in %s]", idle, scope->model,
                  trained),
        loop,
        sc_format(arena, "%s%s.requires_grad_(False)", step, each),
    };
    if (!at->line_end)
        return sc_proposal_refuse_at(proposal, anchor, "has more than one statement");
    for (size_t i = 0; i < SC_COUNT(lines); i++)
        if (!sc_proposal_insert(proposal, at, lines[i]))
            return false;
    bool is_ended = proposal->file->content.bytes[at->line_end - 1] == '\n';
    if (!ends_script(anchor))
        sc_proposal_replace(proposal, (sc_extent){at->line_end, at->line_end},
                            sc_format(arena, "%s%s%s%s%s%s%s.requires_grad_(True)%s", is_ended ? "" : newline,
                                      at->indent, loop, newline, at->indent, step, each, newline));
    sc_proposal_say(proposal, anchor->span.start,
                    sc_format(arena, "freeze what no optimizer holds of `%s`", scope->model));
    return true;
}

/* In the innermost function that has a loop to do it around. */
static bool freeze(sc_proposal *proposal, const sc_model_variables *model) {
    sc_proposal_set_refusal(proposal, "no function of yours has a variable for the model and for each optimizer");
    const sc_model_scope *best = NULL;
    const sc_ast *anchor = NULL;
    SC_EACH (scope, &model->scopes) {
        const sc_ast *found =
            scope->model && scope->optimizers.count ? sc_scope_anchor(proposal, scope, &scope->optimizers) : NULL;
        if (!found || (!sc_node_is(found, "For While") && scope == model->scopes.items))
            continue;
        best = scope;
        anchor = found;
        break;
    }
    if (!anchor)
        return false;
    const sc_ast *later = later_optimizer(proposal, anchor, best);
    if (later)
        return sc_proposal_refuse_at(proposal, later, "may give them to another optimizer during training");
    return write_freezing(proposal, anchor, best);
}

static bool propose_freezing(sc_proposal *proposal) {
    const sc_ast *obstacle = sc_proposal_search(proposal, adds_group);
    if (obstacle)
        return sc_proposal_refuse_at(proposal, obstacle, "may give them to the optimizer later");
    if ((obstacle = sc_proposal_search(proposal, reads_gradients)))
        return sc_proposal_refuse_at(proposal, obstacle, "may look at their gradients");
    sc_proposal_set_refusal(proposal, "it is not known which model holds them");
    SC_EACH (model, &proposal->finding->facts.models)
        if (model->idle_tensors && !freeze(proposal, model))
            return false;
    return proposal->change.count > 0;
}

/* ---- Equal groups ---- */

static const char merging_function[] =
    "\n\ndef %s(groups):\n"
    "\t\"\"\"Joins the parameter groups that have the same settings.\"\"\"\n"
    "\tmerged = {}\n"
    "\tfor group in groups:\n"
    "\t\tgroup = group if isinstance(group, dict) else {\"params\": [group]}\n"
    "\t\tparams = [group[\"params\"]] if hasattr(group[\"params\"], \"grad\") else group[\"params\"]\n"
    "\t\tsettings = {key: value for key, value in group.items() if key != \"params\" and \"name\" not in key}\n"
    "\t\tmerged.setdefault(repr(settings), {**settings, \"params\": []})[\"params\"].extend(params)\n"
    "\treturn list(merged.values())\n";

static bool looks_into_group(const sc_ast *root) {
    SC_EACH_NODE (node, root)
        if (sc_node_is(node, "Constant") && (sc_contains(node->name, "name") || sc_equal(node->name, "'params'")))
            return true;
    return false;
}

/* It is harmless to treat them all alike, or to read a setting of the first. */
static bool tells_groups_apart(sc_arena *arena, const sc_ast *node) {
    if (!sc_node_is_named(node, "Attribute", "param_groups"))
        return adds_group(arena, node);
    const sc_ast *parent = node->parent;
    if (sc_equal(node->role, "iter"))
        return looks_into_group(sc_node_is(parent, "For") ? parent : parent->parent);
    return !sc_node_serves(node, "Subscript", "value") || sc_node_number(sc_node_child(parent, "slice")) != 0 ||
           !sc_node_serves(parent, "Subscript", "value") || sc_node_is_changed(node) ||
           looks_into_group(parent->parent);
}

/* An optimizer keeps the dictionaries that it is given, so a script can still steer it through them. */
static const sc_ast *later_mention(const sc_ast *groups) {
    const sc_ast *scope = sc_node_is(groups, "Name") ? sc_name_scope(groups) : groups->file->nodes.items;
    for (const sc_ast *node = groups->statement->node->end; sc_node_is(groups, "Name Attribute") && node < scope->end;
         node++)
        if (!node->binds && sc_node_equals(node, groups) && !sc_node_serves(node, "Call", "args"))
            return node;
    return NULL;
}

static bool propose_merging(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_ast *statement = sc_node_statement_on(proposal->file, proposal->line), *groups = NULL;
    size_t calls = 0;
    SC_EACH_NODE (node, statement) {
        if (!is_optimizer_call(proposal->arena, node))
            continue;
        groups = sc_node_argument(node, "params", 0);
        calls++;
    }
    if (calls != 1 || !groups)
        return sc_proposal_refuse(proposal, "%s:%d does not give its groups to one optimizer of torch.optim",
                                  proposal->file->relative, proposal->line);
    const sc_ast *obstacle = sc_proposal_search(proposal, tells_groups_apart);
    obstacle = obstacle ? obstacle : later_mention(groups);
    if (obstacle)
        return sc_proposal_refuse_at(proposal, obstacle, "tells the groups apart, or adds to them");
    const char *name = sc_proposal_new_name(proposal, proposal->file->nodes.items + 1, "merge_equal_groups");
    bool is_bare = sc_node_is(groups, "GeneratorExp");
    sc_proposal_replace(proposal, (sc_extent){groups->span.start, groups->span.start},
                        sc_format(proposal->arena, is_bare ? "(%s" : "%s(", name));
    sc_proposal_replace(proposal, (sc_extent){groups->span.end, groups->span.end}, ")");
    sc_proposal_say(proposal, groups->span.start, "merge equal groups");
    return sc_proposal_add_to_top(proposal, groups, sc_format(proposal->arena, merging_function, name));
}

/* ---- Accumulation ---- */

static bool steps_optimizer(const sc_ast *node) {
    return sc_node_calls(node, "step") && sc_node_receiver(node);
}

static const sc_ast *first_step(const sc_ast *from, const sc_ast *end) {
    for (; from < end; from++)
        if (steps_optimizer(from))
            return from;
    return NULL;
}

/* Whether it can be evaluated once more, at the start of `first`, with the same result as at `until`. */
static bool is_known_early(const sc_ast *expression, const sc_ast *first, size_t until) {
    SC_EACH_NODE (node, expression)
        if (sc_node_is(node, "NamedExpr") || (sc_node_is(node, "Call") && !sc_node_calls(node, "len")))
            return false;
    return expression && !sc_node_changed_within(expression, (sc_extent){first->span.start, until});
}

/* `if (i + 1) % n == 0: optimizer.step()`, later in the same block. Leftovers that a second call applies would not have
 * been reduced. */
static const char *unless_stepping(sc_proposal *proposal, const sc_ast *first, const sc_ast *step) {
    const sc_ast *branch = sc_node_beside(step, first), *test = sc_node_child(branch, "test"),
                 *function = sc_node_function(first);
    if (!sc_node_is(branch, "If") || !sc_node_beside(step, sc_node_child(branch, "body")) ||
        !is_known_early(test, first, branch->span.start))
        return NULL;
    SC_EACH_NODE (node, function)
        if (steps_optimizer(node) && !sc_node_beside(node, sc_node_child(branch, "body")) &&
            sc_node_equals(sc_node_receiver(node), sc_node_receiver(step)))
            return NULL;
    return sc_format(proposal->arena, "not %s", sc_node_as_operand(proposal->arena, test));
}

/* `for i in range(n)` or `for i, batch in enumerate(batches)`, with the step after it. */
static const char *unless_last(sc_proposal *proposal, const sc_ast *first, const sc_ast *loop) {
    const sc_ast *iterable = sc_node_child(loop, "iter"), *count = sc_node_child(iterable, "args"),
                 *index = sc_node_child(loop, "target");
    bool is_range = sc_node_calls(iterable, "range");
    index = is_range ? index : sc_node_child(index, "elts");
    const sc_ast *body = sc_node_child(loop, "body");
    if (first->parent != loop || !body || !(is_range || sc_node_calls(iterable, "enumerate")) || !count ||
        count->end != iterable->end || !sc_node_is(index, "Name") || !is_known_early(count, body, loop->span.end) ||
        !is_known_early(index, body, loop->span.end))
        return NULL;
    return sc_format(proposal->arena, is_range ? "%s < %s - 1" : "%s < len(%s) - 1",
                     sc_node_text(proposal->arena, index), sc_node_as_operand(proposal->arena, count));
}

/* When the gradients need no reducing yet. */
static const char *may_wait(sc_proposal *proposal, const sc_ast *first, const sc_ast *last) {
    const sc_ast *loop = sc_node_loop(first), *step = loop ? first_step(last->end, sc_node_function(loop)->end) : NULL;
    if (!step || first_step(first, last->end))
        return NULL;
    bool is_inside = sc_node_holds(loop, step);
    const sc_ast *end = is_inside ? sc_node_beside(step, first) : loop->end;
    for (const sc_ast *node = is_inside ? first : loop; end && node < end; node++)
        if (sc_node_is(node, "Break Continue Return") ||
            sc_word_is_among(node->name, "grad clip_grad_norm_ clip_grad_value_"))
            return NULL;
    return is_inside ? unless_stepping(proposal, first, step) : unless_last(proposal, first, loop);
}

static bool is_always_ddp(const sc_ast *statement, const char *model) {
    const sc_ast *value = sc_node_value(sc_node_mention(statement, model));
    return sc_node_calls(value, "DistributedDataParallel DDP");
}

/* DDP decides in the forward pass whether the backward pass will reduce, so both go inside. */
static bool skip_reductions(sc_proposal *proposal, const sc_model_scope *scope, const sc_ast *backward) {
    sc_arena *arena = proposal->arena;
    const sc_ast *forward = sc_node_statement_on(proposal->file, scope->line), *last = backward->statement->node;
    while (last->parent && !(sc_node_beside(forward, last) && sc_node_is(last->parent, "For While")))
        last = last->parent;
    const sc_ast *first = sc_node_beside(forward, last);
    const char *condition = first && first <= last ? may_wait(proposal, first, last) : NULL;
    if (!condition)
        return sc_proposal_refuse_at(proposal, backward,
                                     "is in a loop whose last micro-batch cannot be told in advance");
    const char *contextlib = sc_proposal_import(proposal, first, "contextlib");
    if (!contextlib)
        return false;
    if (!is_always_ddp(forward, scope->model))
        condition = sc_format(arena, "%s and hasattr(%s, \"no_sync\")", condition, scope->model);
    sc_proposal_say(proposal, first->span.start, "no_sync()");
    return sc_proposal_wrap(
        proposal, first->statement, last->statement,
        sc_format(arena, "with %s.no_sync() if %s else %s.nullcontext():", scope->model, condition, contextlib));
}

static bool propose_no_sync(sc_proposal *proposal) {
    const sc_model_variables *model = sc_main_model(proposal->finding);
    for (size_t i = 0; model && i < model->scopes.count; i++) {
        const sc_model_scope *scope = &model->scopes.items[i];
        if (!scope->model || !sc_proposal_open(proposal, scope->file, scope->line))
            continue;
        const sc_ast *loop = sc_node_loop(sc_node_statement_on(proposal->file, scope->line)), *backward = NULL;
        SC_EACH_NODE (node, loop)
            backward = sc_node_calls(node, "backward") ? node : backward;
        if (backward)
            return skip_reductions(proposal, scope, backward);
    }
    return sc_proposal_refuse(proposal, "no loop of yours has the model, its forward pass and `backward()`");
}

const sc_remedy sc_update_remedies[] = {
    {
        .id = "freeze_untrained",
        .title = "Freeze what no optimizer trains",
        .findings = {"needless_backward"},
        .caution = "If those parameters were meant to learn, give them to the optimizer instead. While the loop runs "
                   "they have no gradient, for a logger or for an optimizer that other code builds.",
        .propose = propose_freezing,
    },
    {
        .id = "merge_groups",
        .title = "Merge the optimizer's equal groups",
        .findings = {"many_optimizer_groups"},
        .caution =
            "An optimizer state that was saved before this change no longer loads, and the groups lose their names.",
        .propose = propose_merging,
    },
    {
        .id = "no_sync",
        .title = "Reduce the gradients once a step",
        .findings = {"ddp_accumulation_without_no_sync"},
        .caution =
            "Gradients are summed in another order, and buffers such as batch statistics are broadcast once a step.",
        .propose = propose_no_sync,
    },
    {0},
};
