#include "fix/remedies/expressions.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Of names that are followed: they may go round in a circle. */
enum { DEEPEST = 12 };

static double constant(const sc_ast *node, int depth) {
    node = sc_node_resolve(node);
    if (!node || depth > DEEPEST)
        return NAN;
    if (sc_node_is_named(node, "UnaryOp", "USub"))
        return -constant(sc_node_child(node, "operand"), depth + 1);
    if (sc_node_is_named(node, "BinOp", "Mult"))
        return constant(sc_node_child(node, "left"), depth + 1) * constant(sc_node_child(node, "right"), depth + 1);
    if (sc_node_is_named(node, "Attribute Name", "inf"))
        return INFINITY;
    if (sc_node_is_named(node, "Attribute", "min max") && sc_node_calls(sc_node_child(node, "value"), "finfo"))
        return sc_equal(node->name, "min") ? -FLT_MAX : FLT_MAX;
    const sc_ast *first = sc_node_argument(node, NULL, 0);
    if (sc_node_calls(node, "float") && sc_node_is(first, "Constant") && *first->name == '\'')
        return sc_read_number(first->name + 1, NULL);
    if (sc_node_calls(node, "float tensor"))
        return constant(first, depth + 1);
    if (sc_node_calls(node, "full full_like"))
        return constant(sc_node_argument(node, "fill_value", 1), depth + 1);
    return sc_node_calls(node, "ones ones_like new_ones") ? 1 : sc_node_number(node);
}

double sc_expression_constant(const sc_ast *node) {
    return constant(node, 0);
}

/* What a constructor is given is taken for a number only under a root or a whole division, where sizes stand. */
static bool is_number(sc_arena *arena, const sc_ast *node, bool is_size, int depth) {
    node = sc_node_resolve(node);
    if (!node || depth > DEEPEST)
        return false;
    if (sc_node_is(node, "BinOp UnaryOp BoolOp IfExp")) {
        is_size |= sc_node_is_named(node, "BinOp", "FloorDiv Pow");
        SC_EACH_CHILD (operand, node)
            if (!sc_equal(operand->role, "test") && !is_number(arena, operand, is_size, depth + 2))
                return false;
        return true;
    }
    const char *origin = sc_node_origin(arena, sc_node_child(node, "func"));
    if (sc_node_is(node, "Call"))
        return sc_starts_with(origin, "math.") || sc_equal(origin, "numpy.sqrt") || sc_node_calls(node, "size item") ||
               (sc_node_calls(node, "float int len") && !sc_node_receiver(node));
    if (sc_node_is(node, "Subscript"))
        return sc_node_is_named(sc_node_child(node, "value"), "Attribute", "shape") ||
               sc_node_calls(sc_node_child(node, "value"), "size");
    const sc_ast *definition = sc_name_definition(sc_node_root(node));
    const sc_ast *whole = sc_node_serves(definition, "Tuple", "elts") ? sc_target_value(definition->parent) : NULL;
    return sc_node_is(node, "Constant") || sc_node_is_named(whole, "Attribute", "shape") ||
           sc_node_calls(whole, "size") ||
           (is_size && sc_node_is(definition, "arg") && !sc_equal(definition->name, "self") &&
            sc_equal(sc_node_function(definition)->name, "__init__"));
}

bool sc_expression_is_number(sc_arena *arena, const sc_ast *node) {
    return is_number(arena, node, false, 0);
}

bool sc_expression_is_scale(sc_arena *arena, const sc_ast *node) {
    if (sc_expression_is_number(arena, node))
        return true;
    const sc_ast *ways[] = {node, sc_node_resolve(node)};
    for (size_t i = 0; i < SC_COUNT(ways); i++)
        SC_EACH_NODE (part, ways[i])
            if (sc_contains(part->name, "scal") || sc_contains(part->name, "temp") ||
                sc_word_is_among(part->name, "sqrt rsqrt Pow tau"))
                return true;
    return false;
}

/* Whether an index keeps the corner where the diagonal starts. */
static bool keeps_corner(const sc_ast *index) {
    bool has_sliced = false;
    if (!sc_node_is(index, "Tuple"))
        return sc_node_is_named(index, "Constant", "None");
    SC_EACH_CHILD (part, index) {
        if (sc_node_is(part, "Slice") ? sc_node_child(part, "lower") || sc_node_child(part, "step")
                                      : has_sliced || !sc_node_is_named(part, "Constant", "None Ellipsis"))
            return false;
        has_sliced |= !sc_node_is_named(part, "Constant", "None");
    }
    return true;
}

/* By any object in the file that has something of this name. Cropping it is no change. */
static bool is_ever_changed(const sc_ast *name, const sc_ast *value) {
    SC_EACH (other, &name->file->nodes) {
        if (!sc_equal(other->name, name->name) || !sc_equal(other->kind, name->kind) || !sc_node_is_changed(other))
            continue;
        const sc_ast *given = sc_target_value(other);
        if (sc_node_is(name, "Name") && (other->binds || sc_name_scope(other) != sc_name_scope(name)))
            continue;
        if (given != value &&
            !(sc_node_is(given, "Subscript") && sc_node_equals(sc_node_child(given, "value"), other) &&
              keeps_corner(sc_node_child(given, "slice"))))
            return true;
    }
    return false;
}

static bool only_adds_dimensions(const sc_ast *call) {
    size_t count = sc_node_count(call, "args");
    if (sc_node_calls(call, "unsqueeze"))
        return sc_node_number(sc_node_child(call, "args")) == 0;
    return sc_node_calls(call, "view reshape") && count > 2 &&
           sc_node_equals(sc_node_child_at(call, "args", count - 1), sc_node_child_at(call, "args", count - 2));
}

static int triangle(sc_arena *arena, const sc_ast *node, int depth) {
    if (!node || depth > DEEPEST)
        return 0;
    const sc_ast *value = sc_node_value(node);
    if (value)
        return is_ever_changed(node, value) ? 0 : triangle(arena, value, depth + 1);
    if (sc_node_is_named(node, "UnaryOp", "Invert"))
        return -triangle(arena, sc_node_child(node, "operand"), depth + 1);
    if (sc_node_is_named(node, "Compare", "Eq NotEq")) {
        double other = sc_node_number(sc_node_child(node, "comparators"));
        int sign = (other == 1) - (other == 0);
        return (sc_equal(node->name, "Eq") ? sign : -sign) * triangle(arena, sc_node_child(node, "left"), depth + 1);
    }
    if (sc_node_is(node, "Subscript"))
        return keeps_corner(sc_node_child(node, "slice")) ? triangle(arena, sc_node_child(node, "value"), depth + 1)
                                                          : 0;
    if (sc_node_calls(node, "bool to cuda") || only_adds_dimensions(node))
        return triangle(arena, sc_node_receiver(node), depth + 1);
    bool is_function = sc_node_calls_torch(arena, node, "tril triu");
    const sc_ast *ones = is_function ? sc_node_argument(node, NULL, 0) : sc_node_receiver(node);
    const sc_ast *given = sc_node_argument(node, "diagonal", is_function);
    double diagonal = given ? sc_node_number(given) : 0;
    if (!sc_node_calls(ones, "ones new_ones"))
        return 0;
    return (sc_node_calls(node, "tril") && diagonal == 0) - (sc_node_calls(node, "triu") && diagonal == 1);
}

int sc_expression_triangle(sc_arena *arena, const sc_ast *node) {
    return triangle(arena, node, 0);
}

bool sc_einsum_read(sc_arena *arena, const sc_ast *call, sc_einsum *out) {
    const sc_ast *equation = sc_node_argument(call, NULL, 0);
    if (!sc_node_is(equation, "Constant") || sc_node_count(call, "args") != 3)
        return false;
    sc_text text = {.arena = arena};
    for (const char *at = equation->name; *at; at++)
        if (!strchr("' -", *at) && !sc_starts_with(at, ".."))
            sc_text_add_bytes(&text, *at == '>' ? "," : at, 1);
    sc_strings parts = sc_split(arena, sc_text_string(&text), ',');
    if (parts.count != 3)
        return false;
    SC_EACH (part, &parts)
        if (strlen(*part) < 2 || strchr(*part + 1, '.'))
            return false;
    *out = (sc_einsum){parts.items[0], parts.items[1], parts.items[2]};
    out->summed = out->left[strspn(out->left, out->result)];
    return out->summed;
}

const char *sc_einsum_reordering(sc_arena *arena, const char *from, const char *to) {
    sc_strings places = {0};
    for (const char *letter = to; *letter; letter++) {
        if (!strchr(from, *letter) || strchr(letter + 1, *letter))
            return NULL;
        *SC_PUSH(arena, &places) = sc_format(arena, "%td", strchr(from, *letter) - from);
    }
    if (sc_equal(from, to))
        return "";
    return strlen(from) != places.count || strchr(from, '.')
               ? NULL
               : sc_format(arena, ".permute(%s)", sc_strings_join(arena, &places, ", "));
}
