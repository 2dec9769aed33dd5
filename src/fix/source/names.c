#include "fix/source/names.h"

#include <string.h>

enum { LONGEST_ALIAS_CHAIN = 8 };

#define COMPREHENSIONS "ListComp SetComp DictComp GeneratorExp"
#define FUNCTIONS "FunctionDef AsyncFunctionDef Lambda"

/* Defaults, decorators, bases and a comprehension's first iterable are evaluated outside. */
static const sc_ast *scope_around(const sc_ast *node) {
    bool escapes = sc_node_serves(node, "NamedExpr", "target");
    for (const sc_ast *at = node; at->parent; at = at->parent) {
        const sc_ast *scope = at->parent;
        if (sc_node_is(scope, FUNCTIONS " ClassDef") && (sc_equal(at->role, "body") || sc_node_is(node, "arg")))
            return scope;
        if (sc_node_is(scope, COMPREHENSIONS) && !escapes &&
            !sc_node_holds(sc_node_child(sc_node_child(scope, "generators"), "iter"), node))
            return scope;
    }
    return node->file->nodes.items;
}

static bool binds_name(const sc_ast *node, const char *name) {
    return node->binds && sc_equal(node->name, name) && !sc_node_is(node, "Attribute");
}

static bool is_declared(const sc_ast *scope, const char *name) {
    SC_EACH_NODE (node, scope)
        if (sc_word_is_among(name, node->name) && sc_node_is(node, "Global Nonlocal") && scope_around(node) == scope)
            return true;
    return false;
}

static bool has_variable(const sc_ast *scope, const char *name) {
    SC_EACH_NODE (node, scope)
        if (binds_name(node, name) && scope_around(node) == scope)
            return !is_declared(scope, name);
    return false;
}

const sc_ast *sc_name_scope(const sc_ast *name) {
    const sc_ast *own = name ? scope_around(name) : NULL, *scope = own;
    while (scope && scope->parent &&
           ((scope != own && sc_node_is(scope, "ClassDef")) || !has_variable(scope, name->name)))
        scope = scope_around(scope);
    return scope;
}

static bool binds_variable(const sc_ast *node, const char *name, const sc_ast *scope) {
    return binds_name(node, name) && sc_name_scope(node) == scope;
}

sc_nodes sc_name_bindings(sc_arena *arena, const sc_ast *name) {
    const sc_ast *scope = sc_name_scope(name);
    sc_nodes found = {0};
    SC_EACH_NODE (node, scope)
        if (binds_variable(node, name->name, scope))
            *SC_PUSH(arena, &found) = node;
    return found;
}

static bool is_assigned(const sc_ast *binding) {
    return sc_node_is(binding->statement->node, "Assign AugAssign AnnAssign") &&
           !sc_node_serves(binding, "NamedExpr", "target") &&
           !sc_node_is(scope_around(binding), COMPREHENSIONS " Lambda");
}

static size_t takes_effect(const sc_ast *binding) {
    if (sc_node_is(scope_around(binding), COMPREHENSIONS))
        return scope_around(binding)->span.start;
    if (is_assigned(binding))
        return binding->statement->span.end;
    const sc_ast *iterable = sc_node_child(binding->statement->node, "iter");
    return iterable ? iterable->span.end : binding->span.end;
}

/* Whether it may run at any time after it is defined. */
static bool is_deferred(const sc_ast *node, const sc_ast *scope) {
    for (const sc_ast *at = scope_around(node); at != scope && at->parent; at = scope_around(at))
        if (sc_node_is(at, FUNCTIONS))
            return true;
    return false;
}

/* Whether no way leads to the use but through the binding. */
static bool dominates(const sc_ast *binding, const sc_ast *use) {
    if (takes_effect(binding) > use->span.start || sc_node_serves(binding, "NamedExpr", "target"))
        return false;
    if (sc_node_is(binding, "arg") || sc_node_is(scope_around(binding), COMPREHENSIONS))
        return true;
    const sc_ast *statement = binding->statement->node;
    if (sc_node_is(statement, "For AsyncFor"))
        return sc_node_beside(use, sc_node_child(statement, "body"));
    while (!sc_node_beside(use, statement) && sc_node_is(statement->parent, "With"))
        statement = statement->parent;
    return sc_node_beside(use, statement);
}

static bool are_in_rival_branches(const sc_ast *a, const sc_ast *b) {
    while (a->parent && !sc_node_holds(a->parent, b))
        a = a->parent;
    return sc_node_is(a->parent, "If") && !sc_equal(a->role, "test") && !sc_node_beside(b, a) &&
           !sc_node_holds(sc_node_child(a->parent, "test"), b);
}

static bool reaches(const sc_ast *binding, const sc_ast *use, const sc_ast *scope) {
    if (is_deferred(use, scope) || is_deferred(binding, scope))
        return true;
    const sc_ast *loop = sc_node_loop(binding);
    while (loop && !sc_node_holds(loop, use))
        loop = sc_node_loop(loop);
    bool is_ahead = takes_effect(binding) <= use->span.start && !are_in_rival_branches(binding, use);
    if (!is_ahead && !loop)
        return false;
    SC_EACH_NODE (other, scope)
        if (other != binding && binds_variable(other, binding->name, scope) && dominates(other, use) &&
            (is_ahead ? takes_effect(other) > takes_effect(binding) : sc_node_holds(loop, other)))
            return false;
    return true;
}

const sc_ast *sc_name_definition(const sc_ast *use) {
    const sc_ast *scope = sc_node_is(use, "Name") ? sc_name_scope(use) : NULL, *found = NULL;
    SC_EACH_NODE (node, scope) {
        if (!binds_variable(node, use->name, scope) || !reaches(node, use, scope))
            continue;
        if (found)
            return NULL;
        found = node;
    }
    return found;
}

sc_nodes sc_name_uses(sc_arena *arena, const sc_ast *binding) {
    const sc_ast *scope = sc_name_scope(binding);
    sc_nodes found = {0};
    SC_EACH_NODE (node, scope)
        if (sc_equal(node->name, binding->name) && sc_node_is(node, "Name") &&
            (!node->binds || sc_node_is(node->parent, "AugAssign Delete")) && sc_name_scope(node) == scope &&
            reaches(binding, node, scope))
            *SC_PUSH(arena, &found) = node;
    return found;
}

const sc_ast *sc_target_value(const sc_ast *target) {
    if (sc_node_serves(target, "Assign", "targets") || sc_node_serves(target, "AnnAssign", "target"))
        return sc_node_child(target->parent, "value");
    const sc_ast *values = sc_node_serves(target, "Tuple", "elts") ? sc_target_value(target->parent) : NULL;
    if (!sc_node_is(values, "Tuple") || sc_node_count(values, "elts") != sc_node_count(target->parent, "elts"))
        return NULL;
    size_t index = 0;
    while (sc_node_child_at(target->parent, "elts", index) != target)
        index++;
    return sc_node_child_at(values, "elts", index);
}

bool sc_node_is_own_attribute(const sc_ast *node) {
    return sc_node_is(node, "Attribute") && sc_node_is_named(sc_node_child(node, "value"), "Name", "self") &&
           sc_node_around(node, "ClassDef");
}

static bool registers(const sc_ast *call, const char *name) {
    const sc_ast *key = sc_node_calls(call, "register_buffer") ? sc_node_argument(call, "name", 0) : NULL;
    size_t length = strlen(name);
    return key && sc_node_is(key, "Constant") && strlen(key->name) == length + 2 &&
           strncmp(key->name + 1, name, length) == 0;
}

const sc_ast *sc_node_value(const sc_ast *node) {
    if (!sc_node_is_own_attribute(node))
        return sc_target_value(sc_name_definition(node));
    const sc_ast *owner = sc_node_around(node, "ClassDef"), *value = NULL;
    size_t count = 0;
    SC_EACH_NODE (other, owner) {
        bool assigns = other->binds && sc_node_equals(other, node);
        if (!assigns && !registers(other, node->name))
            continue;
        value = assigns ? sc_target_value(other) : sc_node_argument(other, "tensor", 1);
        count++;
    }
    return count == 1 ? value : NULL;
}

const sc_ast *sc_node_resolve(const sc_ast *node) {
    const sc_ast *value;
    for (int i = 0; i < LONGEST_ALIAS_CHAIN && (value = sc_node_value(node)); i++)
        node = value;
    return node;
}

const char *sc_node_origin(sc_arena *arena, const sc_ast *node) {
    if (sc_node_is(node, "Attribute")) {
        const char *owner = sc_node_origin(arena, sc_node_child(node, "value"));
        return owner ? sc_format(arena, "%s.%s", owner, node->name) : NULL;
    }
    if (!sc_node_is(node, "Name"))
        return NULL;
    SC_EACH (import, &node->file->imports) {
        if (!sc_equal(import->name, node->name) || node->span.start >= import->in_force.end)
            continue;
        sc_nodes bindings = sc_name_bindings(arena, node);
        SC_EACH (binding, &bindings)
            if (!sc_node_is(*binding, "alias"))
                return NULL;
        return import->origin;
    }
    return NULL;
}

bool sc_node_calls_torch(sc_arena *arena, const sc_ast *call, const char *names) {
    const char *origin = sc_node_origin(arena, sc_node_child(call, "func"));
    return sc_starts_with(origin, "torch.") && sc_word_is_among(strrchr(origin, '.') + 1, names);
}

bool sc_node_is_changed(const sc_ast *mention) {
    for (const sc_ast *at = mention; at; at = at->parent) {
        if (at->binds || (sc_node_serves(at, "keyword", "value") && sc_equal(at->parent->name, "out")))
            return true;
        if (at != mention && sc_node_serves(at, "Call", "func") &&
            ((sc_ends_with(at->name, "_") && !sc_ends_with(at->name, "__")) ||
             sc_word_is_among(at->name, "append extend insert pop remove clear update sort")))
            return true;
        if (!sc_node_serves(at, "Attribute Subscript", "value"))
            break;
    }
    return false;
}

const sc_ast *sc_node_changed_within(const sc_ast *expression, sc_extent stretch) {
    const sc_ast *function = sc_node_function(expression);
    SC_EACH_NODE (other, function) {
        if (other->span.start < stretch.start || other->span.end > stretch.end || !sc_node_is_changed(other))
            continue;
        SC_EACH_NODE (read, expression)
            if ((sc_node_is(read, "Name") ? !sc_equal(read->name, "self") : sc_node_is_own_attribute(read)) &&
                sc_node_equals(read, other))
                return other;
    }
    return NULL;
}
