/* Remedies for work whose result is not needed, or is there already. The step graph says which lines do nothing else,
 * and the source says what Python does besides. */
#include <string.h>

#include "fix/remedies/expressions.h"
#include "fix/remedies/proposal.h"

static const double least_part = 0.05; /* of the finding, for a line to be worth an edit */

typedef struct {
    bool has_marked, has_others, has_effects;
} work;

static work work_of(const sc_proposal *proposal, const sc_working_line *in_file_of, const sc_ast *statement) {
    work found = {0};
    SC_EACH (line, &proposal->finding->facts.graph.lines) {
        if (!sc_node_is_on_line(statement, line->line) || !sc_equal(line->file, in_file_of->file))
            continue;
        found.has_marked |= line->has_marked;
        found.has_others |= line->has_others;
        found.has_effects |= line->has_effects;
    }
    return found;
}

static const sc_working_line *caller_of(const sc_proposal *proposal, const sc_working_line *line) {
    return line->caller ? &proposal->finding->facts.graph.lines.items[line->caller - 1] : NULL;
}

static bool is_worthwhile(const sc_proposal *proposal, const sc_working_line *line) {
    double most = 0;
    SC_EACH (other, &proposal->finding->facts.graph.lines)
        most = other->seconds > most ? other->seconds : most;
    return line->has_marked && !line->has_others && line->seconds >= least_part * most;
}

static const sc_ast *open_statement(sc_proposal *proposal, const sc_working_line *line) {
    return line && sc_proposal_open(proposal, line->file, line->line) ? sc_node_statement_on(proposal->file, line->line)
                                                                      : NULL;
}

static bool may_be_random(const sc_ast *node) {
    return sc_contains(node->name, "rand") || sc_contains(node->name, "ropout") ||
           sc_word_is_among(node->name, "bernoulli multinomial normal sample");
}

/* ---- A constant ---- */

/* Statements that become a function. What they read from outside becomes its arguments, and so the key of its cache. */
typedef struct {
    sc_proposal *proposal;
    const sc_ast *first, *last;
    sc_nodes inputs;
    sc_strings parameters, outputs;
    sc_edits renamings;
} extraction;

static bool is_inside(const extraction *e, const sc_ast *node) {
    return e->first <= node && node < e->last->end;
}

static bool is_numeric_library(const char *origin) {
    return sc_word_is_among(origin, "torch math numpy") || sc_starts_with(origin, "torch.") ||
           sc_starts_with(origin, "math.") || sc_starts_with(origin, "numpy.");
}

static bool is_arithmetic(sc_arena *arena, const sc_ast *call) {
    const sc_ast *callee = sc_node_child(call, "func");
    const char *origin = sc_node_origin(arena, callee);
    if (origin)
        return is_numeric_library(origin);
    if (sc_node_is(callee, "Name"))
        return sc_word_is_among(callee->name, "range len int float min max abs pow") &&
               !sc_name_bindings(arena, callee).count;
    return sc_node_is(callee, "Attribute") && !sc_node_is_own_attribute(callee) &&
           !sc_starts_with(callee->name, "new_");
}

static bool can_be_extracted(sc_proposal *proposal, const sc_working_line *line, const sc_ast *statement) {
    work found = work_of(proposal, line, statement);
    if (!sc_node_is(statement, "Assign AugAssign For Return") || found.has_others || !statement->statement->indent ||
        !(found.has_marked || sc_expression_is_number(proposal->arena, sc_node_child(statement, "value"))))
        return false;
    SC_EACH_NODE (node, statement)
        if ((sc_node_is(node, "Call") && !is_arithmetic(proposal->arena, node)) || may_be_random(node) ||
            sc_ends_with(node->name, "_like") || node->statement->has_long_string ||
            sc_node_is(node, "Lambda NamedExpr Yield YieldFrom JoinedStr") ||
            (node != statement && sc_node_is(node, "Return")))
            return false;
    return true;
}

/* From a variable to the number that is read of it: `x.size(1)`, `x.shape[1]`, `len(x)`, `self.config.width`. */
static const sc_ast *whole_input(const sc_ast *node) {
    while ((sc_node_serves(node, "Attribute", "value") && !sc_node_method_call(node)) ||
           (sc_node_serves(node, "Subscript", "value") && sc_node_is(sc_node_child(node->parent, "slice"), "Constant")))
        node = node->parent;
    if (sc_node_calls(sc_node_method_call(node), "size"))
        return sc_node_method_call(node);
    return sc_node_calls(node->parent, "len") ? node->parent : node;
}

static bool is_changed_in_place(const sc_ast *input) {
    const sc_ast *scope = sc_node_is(input, "Name") ? sc_name_scope(input) : input->file->nodes.items;
    SC_EACH_NODE (other, scope)
        if (*input->name && sc_equal(other->name, input->name) && sc_equal(other->kind, input->kind) &&
            (!other->binds || sc_node_is(other->parent, "AugAssign")) && sc_node_is_changed(other))
            return true;
    return false;
}

static bool add_input(extraction *e, const sc_ast *input) {
    sc_arena *arena = e->proposal->arena;
    if (sc_node_is_changed(input) || is_changed_in_place(input) || sc_node_is_named(input, "Name", "self"))
        return sc_proposal_refuse_at(e->proposal, input, "depends on `%s`, which may be changed in place",
                                     sc_node_text(arena, input));
    const sc_ast *method = sc_node_method_call(input);
    if (method && !sc_node_calls(method, "to float double type unsqueeze view expand repeat exp log sin cos pow outer"))
        return sc_proposal_refuse_at(e->proposal, input, "asks `%s` for something that may change",
                                     sc_node_text(arena, input));
    size_t i = 0;
    while (i < e->inputs.count && !sc_node_equals(e->inputs.items[i], input))
        i++;
    if (i == e->inputs.count) {
        const char *wanted = sc_node_is(input, "Call Subscript") ? "size" : sc_node_text(arena, input), *name;
        wanted = name = sc_node_is(input, "Attribute") ? input->name : wanted;
        for (int number = 2; !sc_node_is(input, "Name"); name = sc_format(arena, "%s_%d", wanted, number++)) {
            bool is_taken = sc_strings_have(&e->parameters, name);
            for (const sc_ast *node = e->first; node < e->last->end; node++)
                is_taken |= sc_node_is_named(node, "Name", name);
            if (!is_taken)
                break;
        }
        *SC_PUSH(arena, &e->inputs) = input;
        *SC_PUSH(arena, &e->parameters) = name;
    }
    *SC_PUSH(arena, &e->renamings) = (sc_edit){input->span.start, input->span.end, e->parameters.items[i]};
    return true;
}

static bool add_output(extraction *e, const sc_ast *binding) {
    sc_nodes uses = sc_name_uses(e->proposal->arena, binding);
    if (sc_name_scope(binding) != sc_node_function(binding) && !is_inside(e, sc_name_scope(binding)))
        return sc_proposal_refuse_at(e->proposal, binding, "sets a variable outside its function");
    SC_EACH (use, &uses) {
        if (is_inside(e, *use))
            continue;
        if (sc_node_is_changed(*use))
            return sc_proposal_refuse_at(e->proposal, *use, "changes `%s` in place", binding->name);
        sc_strings_add_once(e->proposal->arena, &e->outputs, sc_node_text(e->proposal->arena, binding));
    }
    return true;
}

static bool read_variables(extraction *e) {
    sc_arena *arena = e->proposal->arena;
    for (const sc_ast *node = e->first; node < e->last->end; node++) {
        if (!sc_node_is(node, "Name"))
            continue;
        sc_nodes bindings = sc_name_bindings(arena, node);
        size_t inside = 0, outside = 0;
        SC_EACH (binding, &bindings) {
            sc_nodes uses = sc_name_uses(arena, *binding);
            *(is_inside(e, *binding) ? &inside : &outside) += sc_nodes_have(&uses, node);
        }
        if (inside && outside)
            return sc_proposal_refuse_at(e->proposal, node, "reads `%s`, which is set in more than one way",
                                         node->name);
        if (node->binds && outside)
            return sc_proposal_refuse_at(e->proposal, node, "changes `%s` in place", node->name);
        if (node->binds && !add_output(e, node))
            return false;
        if (node->binds || !outside ||
            (is_numeric_library(sc_node_origin(arena, node)) && !sc_name_scope(node)->parent))
            continue;
        if (!add_input(e, whole_input(node)))
            return false;
        node = whole_input(node)->end - 1;
    }
    return true;
}

static const char *extracted_body(extraction *e) {
    sc_arena *arena = e->proposal->arena;
    size_t start = e->first->statement->line_start, length = e->last->statement->line_end - start;
    SC_EACH (edit, &e->renamings) {
        edit->start -= start;
        edit->end -= start;
    }
    if (e->last->statement->line_end <= start || !sc_edits_arrange(&e->renamings, length))
        return NULL;
    sc_bytes text = sc_edits_apply(arena, (sc_bytes){e->proposal->file->content.bytes + start, length}, &e->renamings);
    sc_strings lines = sc_split(arena, text.bytes, '\n');
    sc_text body = {.arena = arena};
    SC_EACH (line, &lines) {
        const char *indent = e->first->statement->indent,
                   *rest = *line + (sc_starts_with(*line, indent) ? strlen(indent) : 0);
        int kept = (int)strcspn(rest, "\r");
        sc_text_format(&body, "%s%.*s\n", kept ? "\t" : "", kept, rest);
    }
    return sc_text_string(&body);
}

/* A tensor that is made in inference mode, as by a validation that comes first, could not be used in training. */
static bool write_extraction(extraction *e) {
    sc_proposal *proposal = e->proposal;
    sc_arena *arena = proposal->arena;
    bool returns = sc_node_is(e->last, "Return");
    const char *body = extracted_body(e), *outputs = sc_strings_join(arena, &e->outputs, ", ");
    const char *torch = sc_source_name_of(proposal->file, "torch", e->first->span.start);
    if (!body || !torch || !(returns || e->outputs.count))
        return sc_proposal_refuse_at(proposal, e->first, "cannot be moved into a function");
    const char *functools = sc_proposal_import(proposal, e->first, "functools");
    const char *wanted = sc_format(arena, "cached_%s",
                                   returns ? sc_node_function(e->first)->name : e->outputs.items[e->outputs.count - 1]);
    const char *name = sc_proposal_new_name(proposal, proposal->file->nodes.items + 1, wanted);
    sc_strings arguments = {0};
    SC_EACH (input, &e->inputs)
        *SC_PUSH(arena, &arguments) = sc_node_text(arena, *input);
    if (!functools || !sc_proposal_add_to_top(
                          proposal, e->first,
                          sc_format(arena, "\n\n@%s.lru_cache(maxsize=8)\n@%s.inference_mode(False)\ndef %s(%s):\n%s%s",
                                    functools, torch, name, sc_strings_join(arena, &e->parameters, ", "), body,
                                    returns ? "" : sc_format(arena, "\treturn %s\n", outputs))))
        return false;
    sc_proposal_replace(proposal, (sc_extent){e->first->span.start, e->last->statement->line_end},
                        sc_format(arena, "%s%s%s(%s)%s", returns ? "return" : outputs, returns ? " " : " = ", name,
                                  sc_strings_join(arena, &arguments, ", "), proposal->file->newline));
    sc_proposal_say(proposal, e->first->span.start, sc_format(arena, "keep the result in `%s`", name));
    return true;
}

static const sc_ast *statement_before(const sc_ast *statement) {
    return sc_node_beside(statement - 1, statement);
}

static bool keep_constant(sc_proposal *proposal, const sc_working_line *line, const sc_ast *statement) {
    for (const sc_ast *loop; (loop = sc_node_loop(statement)) && can_be_extracted(proposal, line, loop);)
        statement = loop;
    if (!can_be_extracted(proposal, line, statement))
        return sc_proposal_refuse_at(proposal, statement, "does more than arithmetic on sizes and numbers");
    extraction e = {proposal, statement, statement};
    while (can_be_extracted(proposal, line, statement_before(e.first)))
        e.first = statement_before(e.first);
    while (e.last->end < e.last->parent->end && can_be_extracted(proposal, line, sc_node_beside(e.last->end, e.last)))
        e.last = e.last->end;
    while (e.first != statement && !work_of(proposal, line, e.first).has_marked)
        e.first = e.first->end;
    while (e.last != statement && !work_of(proposal, line, e.last).has_marked)
        e.last = statement_before(e.last);
    return read_variables(&e) && write_extraction(&e);
}

/* The costliest one. */
static bool propose_constant(sc_proposal *proposal) {
    const sc_working_line *best = NULL;
    SC_EACH (line, &proposal->finding->facts.graph.lines) {
        bool is_innermost = true;
        SC_EACH (other, &proposal->finding->facts.graph.lines)
            is_innermost &= caller_of(proposal, other) != line;
        if (is_innermost && is_worthwhile(proposal, line) && (!best || line->seconds > best->seconds))
            best = line;
    }
    sc_proposal_set_refusal(proposal, "its line also computes what does vary; give the constant a line of its own");
    const sc_ast *statement = open_statement(proposal, best);
    return statement && keep_constant(proposal, best, statement);
}

/* ---- A discarded result ---- */

/* The first thing in `root` that Python may do besides computing values. */
static const sc_ast *side_effect(sc_arena *arena, const sc_ast *root) {
    SC_EACH_NODE (node, root) {
        const char *origin = sc_node_is(node, "Call") ? sc_node_origin(arena, sc_node_child(node, "func")) : NULL;
        if (sc_node_is(node, "Global Nonlocal Yield YieldFrom NamedExpr") ||
            sc_node_calls(node, "next print setattr") || (node->binds && sc_node_is(node, "Attribute Subscript")) ||
            sc_contains(origin, "rand") ||
            (sc_node_is(node, "Call") && (sc_node_is_changed(sc_node_receiver(node)) ||
                                          (node->parent != root && sc_node_is(node->parent, "Expr")))))
            return node;
    }
    return NULL;
}

static bool has_no_effects(sc_proposal *proposal, const sc_working_line *line, const sc_ast *statement) {
    if (work_of(proposal, line, statement).has_effects)
        return sc_proposal_refuse_at(
            proposal, statement,
            "also draws random numbers or updates statistics, so training would change without it");
    const sc_ast *effect = side_effect(proposal->arena, statement);
    SC_EACH (inner, &proposal->finding->facts.graph.lines) {
        const sc_working_line *outer = inner;
        for (size_t i = 0; outer && outer != line && i < proposal->finding->facts.graph.lines.count; i++)
            outer = caller_of(proposal, outer);
        const sc_ast *called = outer == line && inner != line && !effect ? open_statement(proposal, inner) : NULL;
        effect = called ? side_effect(proposal->arena, sc_node_function(called)) : effect;
    }
    proposal->file = statement->file;
    return !effect || sc_proposal_refuse_at(proposal, effect, "may do more than compute the result");
}

/* Whether it is returned in a tuple, to a line that unpacks it into a variable which nothing reads. */
static bool is_returned_in_vain(sc_proposal *proposal, const sc_working_line *line, const sc_ast *use) {
    if (!sc_node_serves(use, "Tuple", "elts") || !sc_node_is(use->parent->parent, "Return") ||
        !sc_equal(sc_node_function(use)->name, "forward"))
        return false;
    size_t index = 0;
    while (sc_node_child_at(use->parent, "elts", index) != use)
        index++;
    const sc_ast *caller = open_statement(proposal, caller_of(proposal, line)),
                 *targets = sc_node_child(caller, "targets");
    const sc_ast *target = sc_node_child_at(targets, "elts", index);
    proposal->file = use->file;
    return sc_node_is(target, "Name") && sc_node_count(caller, "targets") == 1 &&
           sc_node_is(sc_node_child(caller, "value"), "Call") &&
           sc_node_count(targets, "elts") == sc_node_count(use->parent, "elts") &&
           !sc_name_uses(proposal->arena, target).count;
}

typedef struct {
    sc_nodes removed, skipped; /* the second only in training */
} droppings;

static bool drop(sc_proposal *proposal, const sc_working_line *line, const sc_ast *statement, droppings *done) {
    const sc_ast *target = sc_node_child(statement, "targets"), *value = sc_node_child(statement, "value");
    if (!value || work_of(proposal, line, statement).has_others ||
        !(sc_node_is(statement, "Expr") || (sc_node_is(target, "Name") && sc_node_count(statement, "targets") == 1)))
        return sc_proposal_refuse_at(proposal, statement, "does not just put the result in a variable");
    sc_nodes uses = sc_name_uses(proposal->arena, target);
    bool is_for_evaluation = false;
    SC_EACH (use, &uses) {
        const sc_ast *user = (*use)->statement->node;
        if (sc_nodes_have(&done->removed, user))
            continue;
        if (!sc_nodes_have(&done->skipped, user) && !is_returned_in_vain(proposal, line, *use))
            return sc_proposal_refuse_at(proposal, *use, "may use `%s` in another step", (*use)->name);
        is_for_evaluation = true;
    }
    if (!has_no_effects(proposal, line, statement))
        return false;
    *SC_PUSH(proposal->arena, is_for_evaluation ? &done->skipped : &done->removed) = statement;
    sc_proposal_say(proposal, statement->span.start,
                    is_for_evaluation ? "skip an unused result in training" : "drop an unused result");
    if (!is_for_evaluation)
        return sc_proposal_rewrite(proposal, statement->statement, &(sc_strings){0});
    sc_proposal_replace(proposal, (sc_extent){value->span.start, value->span.start}, "None if self.training else ");
    sc_proposal_note(proposal, "In training mode, `forward` now returns None for what its caller ignored.");
    return true;
}

/* The last first, since dropping it may leave an earlier one without a use. */
static bool propose_dropping(sc_proposal *proposal) {
    droppings done = {0};
    bool is_worth_it = false;
    sc_error reason = {0};
    for (size_t i = proposal->finding->facts.graph.lines.count; i--;) {
        const sc_working_line *line = &proposal->finding->facts.graph.lines.items[i],
                              *caller = caller_of(proposal, line);
        const sc_ast *statement = line->has_marked && !line->has_others && !(caller && !caller->has_others)
                                      ? open_statement(proposal, line)
                                      : NULL;
        if (!statement || sc_nodes_have(&done.removed, statement) || sc_nodes_have(&done.skipped, statement))
            continue;
        sc_proposal before = *proposal;
        droppings known = done;
        if (drop(proposal, line, statement, &done)) {
            is_worth_it |= is_worthwhile(proposal, line);
            continue;
        }
        sc_proposal_take_back(proposal, &before);
        done.removed.count = known.removed.count;
        reason = *reason.message ? reason : proposal->refusal;
    }
    return is_worth_it ||
           sc_proposal_refuse(proposal, "%s", *reason.message ? reason.message : "its line also computes what is used");
}

const sc_remedy sc_waste_remedies[] = {
    {
        .id = "keep_constant",
        .title = "Compute a constant once",
        .findings = {"rebuilt_constant"},
        .caution = "The last eight results are kept, by their arguments. No caller may change one in place, and a "
                   "tensor among the arguments counts as the same even if its values are changed.",
        .propose = propose_constant,
    },
    {
        .id = "drop_result",
        .title = "Stop computing a result that nothing uses",
        .findings = {"discarded_output"},
        .caution = "Check that the result was not meant to be part of the loss. A hook on its modules no longer runs.",
        .propose = propose_dropping,
    },
    {0},
};
