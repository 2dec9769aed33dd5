/* Remedies that lower the peak of memory by letting go of something. */
#include <string.h>

#include "fix/remedies/checkpointing.h"

static const char *last_name(const char *dotted) {
    const char *dot = strrchr(dotted, '.');
    return dot ? dot + 1 : dotted;
}

static const sc_ast *open_statement(sc_proposal *proposal, const sc_place *place) {
    return sc_proposal_open(proposal, place->file, place->line) ? sc_node_statement_on(proposal->file, place->line)
                                                                : NULL;
}

/* The outermost call goes first, since a function further in may serve training too. */
static bool propose_no_grad(sc_proposal *proposal) {
    sc_proposal_set_refusal(proposal, "no statement of yours was seen to do only the evaluation");
    SC_EACH (place, &proposal->finding->facts.memory.evaluation) {
        const sc_ast *statement = open_statement(proposal, place);
        bool is_plain = statement && !statement->statement->compound && statement->statement->indent &&
                        !sc_node_mention(statement, "backward grad");
        SC_EACH_NODE (node, statement)
            is_plain &= !sc_node_is(node, "Yield YieldFrom Await");
        if (!is_plain)
            continue;
        const char *context =
            sc_format(proposal->arena, "%s.no_grad()", sc_proposal_name_torch(proposal, statement->statement));
        sc_proposal_say(proposal, statement->span.start, context);
        return sc_proposal_wrap(proposal, statement->statement, statement->statement,
                                sc_format(proposal->arena, "with %s:", context));
    }
    return false;
}

/* ---- A kept loss ---- */

static bool is_differentiated(const sc_source_file *file, const char *name) {
    SC_EACH (node, &file->nodes)
        if (sc_node_calls(node, "backward manual_backward grad") && sc_node_mention(node, name))
            return true;
    return false;
}

/* As in `loss.backward()` and `accelerator.backward(loss)`, or `scaler.scale(loss).backward()`. */
static bool is_loss(const sc_source_file *file, const char *name) {
    SC_EACH (node, &file->nodes) {
        const sc_ast *given = sc_node_child(node, "args");
        const sc_ast *loss = given ? given : sc_node_receiver(node);
        if (sc_node_calls(node, "backward manual_backward") &&
            sc_node_is_named(sc_node_calls(loss, "scale") ? sc_node_child(loss, "args") : loss, "Name", name))
            return true;
    }
    return false;
}

/* By name alone, through any number of assignments and returns. A script may train on what it kept only now and then.
 */
static bool may_reach_backward(sc_arena *arena, const sc_source_file *file, const char *holder) {
    sc_strings names = {0};
    *SC_PUSH(arena, &names) = holder;
    for (size_t i = 0; i < names.count; i++) {
        if (is_differentiated(file, names.items[i]))
            return true;
        SC_EACH (node, &file->nodes) {
            const sc_ast *value = sc_node_child(node, sc_node_is(node, "For") ? "iter" : "value");
            if (!sc_node_is(node, "Assign AugAssign AnnAssign For Return") || !sc_node_mention(value, names.items[i]) ||
                sc_node_calls(value, "item float detach"))
                continue;
            if (sc_node_is(node, "Return"))
                sc_strings_add_once(arena, &names, sc_node_function(node)->name);
            const sc_ast *target = sc_node_child(node, sc_node_is(node, "Assign") ? "targets" : "target");
            SC_EACH_NODE (part, target)
                if (sc_node_is(part, "Name Attribute") && !sc_equal(part->name, "self"))
                    sc_strings_add_once(arena, &names, part->name);
        }
    }
    return false;
}

static const sc_ast *stored_value(const sc_ast *statement, const char *holder) {
    const sc_ast *value = sc_node_child(statement, "value");
    if (sc_node_is(statement, "Assign AugAssign"))
        return sc_node_mention(sc_node_child(statement, sc_node_is(statement, "Assign") ? "targets" : "target"), holder)
                   ? value
                   : NULL;
    bool appends = sc_node_calls(value, "append appendleft") && sc_node_mention(sc_node_receiver(value), holder);
    return appends ? sc_node_child(value, "args") : NULL;
}

static void detach(sc_proposal *proposal, const sc_ast *value) {
    sc_proposal_replace(proposal, value->span,
                        sc_format(proposal->arena, "%s.detach()", sc_node_as_operand(proposal->arena, value)));
    sc_proposal_say(proposal, value->span.start, "detach()");
}

/* The loss is the one variable that is known to be a tensor. Without it, the whole value is taken for one. */
static void detach_stored(sc_proposal *proposal, const sc_ast *value, const char *holder) {
    size_t before = proposal->change.count;
    SC_EACH_NODE (node, value)
        if (sc_node_is(node, "Name") && !sc_node_serves(node, "Attribute Subscript", "value") &&
            is_loss(proposal->file, node->name))
            detach(proposal, node);
    if (proposal->change.count == before && !sc_node_mention(value, "item float detach") &&
        sc_node_is(value, "Name Attribute Subscript Call BinOp") &&
        (!sc_node_mention(value, holder) || sc_node_is(value, "BinOp")))
        detach(proposal, value);
}

static bool propose_detach(sc_proposal *proposal) {
    const sc_strings *holders = &proposal->finding->facts.memory.holders;
    const char *holder = holders->count ? last_name(holders->items[0]) : "";
    sc_proposal_set_refusal(proposal, "no line was found that adds a tensor to `%s`", holder);
    SC_EACH (place, &proposal->finding->where) {
        const sc_ast *value = stored_value(open_statement(proposal, place), holder);
        if (value && may_reach_backward(proposal->arena, proposal->file, holder))
            return sc_proposal_refuse_at(proposal, value, "keeps a value that a backward pass may need");
        if (value)
            detach_stored(proposal, value, holder);
    }
    return proposal->change.count;
}

/* ---- Unused tensors ---- */

/* The assignment to that name on the proposal's line; or else the only one in the file. */
static const sc_ast *find_binding(const sc_proposal *proposal, const char *name) {
    const sc_ast *elsewhere = NULL;
    size_t count = 0;
    SC_EACH (node, &proposal->file->nodes) {
        if (!sc_node_is_named(node, "Name", name) || !sc_node_serves(node, "Assign", "targets"))
            continue;
        if (sc_node_is_on_line(node->parent, proposal->line))
            return node;
        elsewhere = node;
        count++;
    }
    return count == 1 ? elsewhere : NULL;
}

/* The last statement that needs a variable, in the innermost block that has all its uses. */
typedef struct {
    const sc_ast *last;
    bool is_always_bound;
} life;

/* A value that the variable is given on the way must live to its own last use. */
static bool find_life(sc_proposal *proposal, const sc_ast *binding, life *out) {
    const sc_ast *level = binding->parent;
    *out = (life){level, true};
    sc_nodes bindings = sc_name_bindings(proposal->arena, binding);
    SC_EACH (given, &bindings) {
        if (*given < binding || *given >= out->last->end)
            continue;
        sc_nodes uses = sc_name_uses(proposal->arena, *given);
        SC_EACH (use, &uses) {
            if (sc_node_function(*use) != sc_node_function(binding) || sc_node_around(*use, "GeneratorExp Lambda") ||
                *use < binding)
                return sc_proposal_refuse_at(proposal, *use, "may use `%s` at any time", binding->name);
            for (; level->parent->statement && !sc_node_beside(*use, level); level = level->parent)
                out->is_always_bound &= sc_node_is(level->parent, "With");
            out->is_always_bound &= !sc_node_serves(*use, "Delete", "targets");
            out->last = sc_node_beside(*use > out->last ? *use : out->last, level);
            if (!out->last)
                return sc_proposal_refuse_at(proposal, *use, "uses `%s` in another block", binding->name);
        }
    }
    return true;
}

/* The `state` of `state = checkpoint["model"]`, which holds on to a part, if it goes on to `load_state_dict`. */
static const sc_ast *loaded_part(sc_arena *arena, const sc_ast *use) {
    if (!sc_node_serves(use, "Subscript", "value") || !sc_node_serves(use->parent, "Assign", "value"))
        return NULL;
    const sc_ast *alias = sc_node_child(use->parent->parent, "targets");
    sc_nodes uses = sc_name_uses(arena, sc_node_is(alias, "Name") ? alias : NULL);
    return uses.count && sc_node_calls(uses.items[uses.count - 1]->parent, "load_state_dict") ? alias : NULL;
}

static bool release(sc_proposal *proposal, const sc_ast *binding, sc_strings *released) {
    sc_arena *arena = proposal->arena;
    life needed;
    if (sc_strings_have(released, binding->name))
        return true;
    if (sc_node_loop(binding) || sc_name_scope(binding) != sc_node_function(binding))
        return sc_proposal_refuse_at(proposal, binding, "sets `%s` in a loop, or for another scope", binding->name);
    if (!find_life(proposal, binding, &needed))
        return false;
    const sc_statement *last = needed.last->statement;
    if (!last->indent || !last->line_end || last->line_end == proposal->file->content.length ||
        sc_node_is(needed.last, "While Return") || sc_node_mention(needed.last, "backward"))
        return sc_proposal_refuse_at(proposal, binding, "sets `%s`, which is used until training is over",
                                     binding->name);
    const char *code = sc_format(arena, needed.is_always_bound ? "del %s" : "%s = None", binding->name);
    sc_proposal_replace(proposal, (sc_extent){last->line_end, last->line_end},
                        sc_format(arena, "%s%s%s", last->indent, code, proposal->file->newline));
    sc_proposal_say(proposal, last->line_end, code);
    *SC_PUSH(arena, released) = binding->name;
    sc_nodes uses = sc_name_uses(arena, binding);
    SC_EACH (use, &uses) {
        const sc_ast *part = loaded_part(arena, *use);
        if (part)
            release(proposal, part, released);
    }
    return true;
}

static bool propose_release(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    sc_strings released = {0};
    SC_EACH (holder, &proposal->finding->facts.memory.holders) {
        const sc_ast *binding = find_binding(proposal, *holder);
        if (binding)
            release(proposal, binding, &released);
        else
            sc_proposal_set_refusal(proposal, "`%s` is no plain variable of %s", *holder, proposal->file->relative);
    }
    return released.count;
}

/* Without such attention there is no reason to give: the finding is about something else. */
static bool propose_fusing(sc_proposal *proposal) {
    const sc_remedy *for_speed = sc_attention_remedies;
    sc_proposal_note(proposal, "%s", for_speed->caution);
    return proposal->finding->facts.graph.attention.count && for_speed->propose(proposal);
}

const sc_remedy sc_memory_remedies[] = {
    {
        .id = "no_grad",
        .title = "Evaluate without gradients",
        .findings = {"grad_in_evaluation"},
        .caution = "Nothing that this statement calls can compute a gradient any more, at any step.",
        .propose = propose_no_grad,
    },
    {
        .id = "detach",
        .title = "Keep values without their graphs",
        .findings = {"retained_graph"},
        .caution = "No gradient flows through the kept values any more.",
        .propose = propose_detach,
    },
    {
        .id = "free_unused",
        .title = "Let go of tensors that training does not use",
        .findings = {"unused_tensors"},
        .caution = "Uses of the freed variable were sought only in its own file.",
        .propose = propose_release,
    },
    {
        .id = "fused_attention",
        .title = "Fuse the attention",
        .findings = {"activation_memory"},
        .propose = propose_fusing,
    },
    {
        .id = "activation_checkpointing",
        .title = "Recompute the largest block in the backward pass",
        .findings = {"activation_memory"},
        .caution = "The block's forward code now runs twice in a step, and so does anything that it logs or counts.",
        .propose = sc_checkpointing_propose,
    },
    {0},
};
