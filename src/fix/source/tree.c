#include "fix/source/tree.h"

#include <math.h>
#include <string.h>

bool sc_word_is_among(const char *word, const char *words) {
    size_t length = word ? strlen(word) : 0;
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

bool sc_nodes_have(const sc_nodes *nodes, const sc_ast *node) {
    SC_EACH (known, nodes)
        if (*known == node)
            return true;
    return false;
}

bool sc_node_is(const sc_ast *node, const char *kinds) {
    return node && sc_word_is_among(node->kind, kinds);
}

bool sc_node_is_named(const sc_ast *node, const char *kinds, const char *names) {
    return node && sc_word_is_among(node->name, names) && sc_node_is(node, kinds);
}

bool sc_node_serves(const sc_ast *node, const char *kinds, const char *role) {
    return node && sc_equal(node->role, role) && sc_node_is(node->parent, kinds);
}

bool sc_node_holds(const sc_ast *outer, const sc_ast *inner) {
    return outer && inner && outer->file == inner->file && outer <= inner && inner < outer->end;
}

bool sc_node_is_on_line(const sc_ast *node, int line) {
    return node && node->line <= line && line <= node->last_line;
}

bool sc_node_equals(const sc_ast *a, const sc_ast *b) {
    if (!a || !b || a->end - a != b->end - b)
        return false;
    for (ptrdiff_t i = 0; i < a->end - a; i++)
        if (!sc_equal(a[i].kind, b[i].kind) || !sc_equal(a[i].name, b[i].name) ||
            (i && !sc_equal(a[i].role, b[i].role)) || a[i].end - a != b[i].end - b)
            return false;
    return true;
}

const sc_ast *sc_node_child_at(const sc_ast *node, const char *role, size_t index) {
    SC_EACH_CHILD (child, node)
        if (sc_equal(child->role, role) && !index--)
            return child;
    return NULL;
}

const sc_ast *sc_node_child(const sc_ast *node, const char *role) {
    return sc_node_child_at(node, role, 0);
}

size_t sc_node_count(const sc_ast *node, const char *role) {
    size_t count = 0;
    SC_EACH_CHILD (child, node)
        count += sc_equal(child->role, role);
    return count;
}

const sc_ast *sc_node_around(const sc_ast *node, const char *kinds) {
    while (node && (node = node->parent))
        if (sc_node_is(node, kinds))
            return node;
    return NULL;
}

const sc_ast *sc_node_function(const sc_ast *node) {
    return sc_node_around(node, "FunctionDef AsyncFunctionDef Module");
}

const sc_ast *sc_node_loop(const sc_ast *node) {
    const sc_ast *loop = sc_node_around(node, "For AsyncFor While");
    return sc_node_holds(sc_node_function(node), loop) ? loop : NULL;
}

const sc_ast *sc_node_beside(const sc_ast *node, const sc_ast *statement) {
    for (; node && statement; node = node->parent)
        if (node->parent == statement->parent)
            return sc_equal(node->role, statement->role) ? node : NULL;
    return NULL;
}

const sc_ast *sc_node_mention(const sc_ast *root, const char *names) {
    SC_EACH_NODE (node, root)
        if (sc_word_is_among(node->name, names) && (node->binds || sc_node_is(node, "Name Attribute keyword")))
            return node;
    return NULL;
}

const sc_ast *sc_node_root(const sc_ast *node) {
    while (sc_node_is(node, "Attribute Subscript Call"))
        node = sc_node_child(node, sc_node_is(node, "Call") ? "func" : "value");
    return node;
}

const sc_ast *sc_node_statement_on(const sc_source_file *file, int line) {
    const sc_ast *found = NULL;
    SC_EACH (statement, &file->statements)
        if (sc_node_is_on_line(statement->node, line))
            found = statement->node;
    return found;
}

bool sc_node_calls(const sc_ast *node, const char *names) {
    return sc_node_is(node, "Call") && sc_node_is_named(sc_node_child(node, "func"), "Name Attribute", names);
}

const sc_ast *sc_node_receiver(const sc_ast *call) {
    const sc_ast *callee = sc_node_child(call, "func");
    return sc_node_is(callee, "Attribute") ? sc_node_child(callee, "value") : NULL;
}

const sc_ast *sc_node_method_call(const sc_ast *receiver) {
    bool is_called = sc_node_serves(receiver, "Attribute", "value") && sc_node_serves(receiver->parent, "Call", "func");
    return is_called ? receiver->parent->parent : NULL;
}

const sc_ast *sc_node_argument(const sc_ast *call, const char *keyword, int position) {
    SC_EACH_CHILD (child, call) {
        if (sc_node_is(child, "Starred"))
            position = -1;
        if (sc_equal(child->role, "args") && position-- == 0)
            return child;
        if (sc_node_is(child, "keyword") && sc_equal(child->name, keyword))
            return sc_node_child(child, "value");
    }
    return NULL;
}

const sc_source_call *sc_node_as_call(const sc_ast *call) {
    if (call)
        SC_EACH (known, &call->file->calls)
            if (known->span.start == call->span.start && known->span.end == call->span.end)
                return known;
    return NULL;
}

double sc_node_number(const sc_ast *node) {
    if (sc_node_is_named(node, "UnaryOp", "USub"))
        return -sc_node_number(sc_node_child(node, "operand"));
    char *end = NULL;
    double number = sc_node_is(node, "Constant") ? sc_read_number(node->name, &end) : NAN;
    return end && end != node->name && !*end ? number : NAN;
}

const char *sc_node_text(sc_arena *arena, const sc_ast *node) {
    return sc_copy_bytes(arena, node->file->content.bytes + node->span.start, node->span.end - node->span.start);
}

const char *sc_node_as_argument(sc_arena *arena, const sc_ast *node) {
    bool is_broken = node->line != node->last_line || sc_node_is(node, "NamedExpr Yield YieldFrom Tuple");
    return sc_format(arena, is_broken ? "(%s)" : "%s", sc_node_text(arena, node));
}

const char *sc_node_as_operand(sc_arena *arena, const sc_ast *node) {
    return sc_node_is(node, "Name Attribute Subscript Call Constant List ListComp")
               ? sc_node_as_argument(arena, node)
               : sc_format(arena, "(%s)", sc_node_text(arena, node));
}

static bool is_in_string(const sc_ast *root, size_t offset) {
    SC_EACH_NODE (node, root)
        if (node->span.start <= offset && offset < node->span.end && sc_node_is(node, "Constant JoinedStr"))
            return true;
    return false;
}

sc_strings sc_node_comments(sc_arena *arena, const sc_ast *node, sc_extent stretch) {
    const char *bytes = node->file->content.bytes;
    sc_strings comments = {0};
    for (size_t at = stretch.start; at < stretch.end; at++) {
        if (bytes[at] != '#' || is_in_string(node, at))
            continue;
        size_t length = strcspn(bytes + at, "\r\n");
        *SC_PUSH(arena, &comments) = sc_copy_bytes(arena, bytes + at, length);
        at += length;
    }
    return comments;
}
