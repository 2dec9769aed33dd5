#include "fix/remedies/scopes.h"

const sc_model_variables *sc_main_model(const sc_finding *finding) {
    const sc_model_variables *best = NULL;
    SC_EACH (model, &finding->facts.models)
        if (!best || model->tensors > best->tensors)
            best = model;
    return best;
}

static bool sets_any(sc_arena *arena, const sc_ast *root, const char *model, const sc_strings *others) {
    SC_EACH_NODE (node, root) {
        const char *name = node->binds && sc_node_is(node, "Name Attribute") ? sc_node_text(arena, node) : NULL;
        if (name && (sc_equal(name, model) || (others && sc_strings_have(others, name))))
            return true;
    }
    return false;
}

const sc_ast *sc_scope_anchor(sc_proposal *proposal, const sc_model_scope *scope, const sc_strings *others) {
    if (!sc_proposal_open(proposal, scope->file, scope->line))
        return NULL;
    const sc_ast *anchor = NULL, *next = sc_node_statement_on(proposal->file, scope->line);
    if (sc_node_is(next, "FunctionDef ClassDef"))
        return NULL;
    for (; next && !sets_any(proposal->arena, next, scope->model, others); next = sc_node_loop(next))
        anchor = next;
    return anchor;
}
