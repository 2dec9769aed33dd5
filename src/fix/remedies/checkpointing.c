#include "fix/remedies/checkpointing.h"

#include <string.h>

#define CHECKPOINT "torch.utils.checkpoint.checkpoint"

static bool imports_torch(const sc_ast *statement) {
    const char *text = statement->file->content.bytes + statement->span.start;
    return sc_node_is(statement, "Import ImportFrom") && statement->statement->line_end &&
           (sc_starts_with(text, "import torch") || sc_starts_with(text, "from torch"));
}

/* Beside the file's first import of PyTorch, since a script may have to set the environment before that. */
static bool add_imports(sc_proposal *proposal, const sc_ast *user, bool needs_partial) {
    const char *newline = proposal->file->newline;
    SC_EACH_CHILD (statement, proposal->file->nodes.items) {
        if (!imports_torch(statement) || statement > user)
            continue;
        size_t at = statement->statement->line_end;
        if (needs_partial && !sc_equal(sc_source_name_of(proposal->file, "functools", user->span.start), "functools") &&
            !sc_proposal_insert(proposal, statement->statement, "import functools"))
            return false;
        if (!sc_contains(proposal->file->content.bytes, "\nimport torch.utils.checkpoint"))
            sc_proposal_replace(proposal, (sc_extent){at, at},
                                sc_format(proposal->arena, "import torch.utils.checkpoint%s", newline));
        return true;
    }
    return sc_proposal_refuse(proposal, "%s does not import PyTorch at its top", proposal->file->relative);
}

static const sc_ast *own_forward(sc_proposal *proposal, const sc_place *place) {
    if (!place->file || !sc_proposal_open(proposal, place->file, place->line))
        return NULL;
    SC_EACH (node, &proposal->file->nodes)
        if (sc_node_is_named(node, "FunctionDef", "forward") && sc_node_serves(node, "ClassDef", "body") &&
            node->line == place->line && !sc_node_child(node, "decorator_list") && node->statement->indent &&
            sc_starts_with(proposal->file->content.bytes + node->span.start, "def forward"))
            return node;
    return NULL;
}

/* A new `forward` calls the old one, so it works in whatever container holds the blocks. */
static bool wrap_forward(sc_proposal *proposal, const sc_ast *forward) {
    sc_arena *arena = proposal->arena;
    SC_EACH_NODE (node, forward)
        if (sc_node_is(node, "Global Nonlocal") || (sc_node_is_own_attribute(node) && sc_node_is_changed(node)))
            return sc_proposal_refuse_at(proposal, node, "changes the block's state, which would then happen twice");
    if (!add_imports(proposal, forward, false))
        return false;
    const char *name = sc_proposal_new_name(proposal, forward, "_plain_forward"), *newline = proposal->file->newline;
    const char *indent = forward->statement->indent;
    sc_proposal_replace(proposal, (sc_extent){forward->span.start, forward->span.start + strlen("def forward")},
                        sc_format(arena,
                                  "def forward(self, *args, **kwargs):%s%s%sreturn " CHECKPOINT
                                  "(self.%s, *args, use_reentrant=False, **kwargs)%s%s%sdef %s",
                                  newline, indent, sc_proposal_indent_step(proposal), name, newline, newline, indent,
                                  name));
    sc_proposal_say(proposal, forward->span.start, sc_format(arena, "checkpointing of `%s`", forward->parent->name));
    return true;
}

/* The `model` of `model.parameters()`, where the optimizer is built. */
static const sc_ast *find_model(sc_proposal *proposal) {
    const sc_place *place = &proposal->finding->facts.memory.optimizer;
    const sc_ast *found = NULL;
    bool is_open = place->file && sc_proposal_open(proposal, place->file, place->line);
    const sc_ast *statement = is_open ? sc_node_statement_on(proposal->file, place->line) : NULL;
    SC_EACH_NODE (node, statement) {
        const sc_ast *receiver = sc_node_calls(node, "parameters named_parameters") ? sc_node_receiver(node) : NULL;
        if (receiver && found && !sc_node_equals(receiver, found))
            return NULL;
        found = receiver ? receiver : found;
    }
    return found && sc_node_is(found, "Name Attribute") && !found->statement->compound && !sc_node_loop(found) ? found
                                                                                                               : NULL;
}

/* A library's blocks, by their container if they have just one, and by their class. */
static bool wrap_instances(sc_proposal *proposal, const sc_ast *model) {
    sc_arena *arena = proposal->arena;
    const char *type = proposal->finding->facts.memory.block.type,
               *pattern = proposal->finding->facts.memory.block.name;
    const char *star = strchr(pattern, '*'), *name = sc_node_text(arena, model);
    bool has_container = star && !star[1] && (star == pattern || star[-1] == '.') && !strpbrk(pattern, ":\"\\");
    if (!has_container && sc_equal(type, "Sequential"))
        return sc_proposal_refuse(proposal, "`%s` cannot be told from the model's other Sequentials", pattern);
    const char *blocks = !has_container    ? sc_format(arena, "%s.modules()", name)
                         : star == pattern ? sc_format(arena, "%s.children()", name)
                                           : sc_format(arena, "%s.get_submodule(\"%.*s\").children()", name,
                                                       (int)(star - pattern - 1), pattern);
    const char *block = sc_proposal_new_name(proposal, model, "block"), *step = sc_proposal_indent_step(proposal);
    const char *const lines[] = {
        sc_format(arena, "for %s in %s:", block, blocks),
        sc_format(arena, "%sif type(%s).__name__ == \"%s\":", step, block, type),
        sc_format(arena, "%s%s%s.forward = functools.partial(" CHECKPOINT ", %s.forward, use_reentrant=False)", step,
                  step, block, block),
    };
    bool fits = add_imports(proposal, model, true);
    for (size_t i = 0; i < SC_COUNT(lines); i++)
        fits = fits && sc_proposal_insert(proposal, model->statement, lines[i]);
    sc_proposal_say(proposal, model->statement->span.start, sc_format(arena, "checkpointing of `%s`", type));
    return fits;
}

bool sc_checkpointing_propose(sc_proposal *proposal) {
    const sc_remedy_facts *facts = &proposal->finding->facts;
    if (!facts->memory.block.type)
        return false;
    if (facts->memory.block.keeps_statistics)
        return sc_proposal_refuse(proposal, "`%s` keeps running statistics, which recomputing would update twice",
                                  facts->memory.block.type);
    const sc_ast *forward = own_forward(proposal, &facts->memory.block.forward);
    if (forward)
        return wrap_forward(proposal, forward);
    const sc_source_call *arguments = facts->memory.block.has_switch && sc_proposal_open_first(proposal)
                                          ? sc_proposal_only_call(proposal, sc_call_is_training_arguments)
                                          : NULL;
    if (arguments)
        return sc_proposal_set_argument(proposal, arguments, "gradient_checkpointing", -1, "True");
    const sc_ast *model = find_model(proposal);
    if (!model)
        return sc_proposal_refuse(proposal, "it is not clear which name is the model, where the optimizer is built");
    if (!facts->memory.block.has_switch)
        return wrap_instances(proposal, model);
    const char *code = sc_format(proposal->arena, "%s.gradient_checkpointing_enable({\"use_reentrant\": False})",
                                 sc_node_text(proposal->arena, model));
    sc_proposal_say(proposal, model->statement->span.start, code);
    return sc_proposal_insert(proposal, model->statement, code);
}
