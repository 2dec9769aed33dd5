#include "fix/source/layout.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

enum { DEEPEST_NODE = 1000 };

static const sc_field span_fields[] = {{SC_FIELD(sc_extent, start)}, {SC_FIELD(sc_extent, end)}, {0}};

static const sc_field statement_fields[] = {
    {SC_OBJECT("", sc_statement, span, span_fields)},
    {SC_FIELD(sc_statement, indent)},
    {SC_FIELD(sc_statement, line_start)},
    {SC_FIELD(sc_statement, line_end)},
    {SC_FIELD(sc_statement, block)},
    {SC_FIELD(sc_statement, block_size)},
    {SC_FIELD_AS("loop", sc_statement, loop_index), SC_OR(-1)},
    {SC_FIELD(sc_statement, compound)},
    {SC_FIELD(sc_statement, assigns)},
    {SC_FIELD(sc_statement, has_long_string)},
    {SC_FIELD(sc_statement, targets)},
    {0},
};

static const sc_field argument_fields[] = {
    {SC_OBJECT("", sc_argument, span, span_fields)},
    {SC_FIELD(sc_argument, keyword)},
    {SC_FIELD(sc_argument, starred)},
    {SC_FIELD(sc_argument, is_atom)},
    {SC_FIELD(sc_argument, is_literal)},
    {SC_FIELD(sc_argument, is_name)},
    {0},
};

static const sc_field call_fields[] = {
    {SC_OBJECT("", sc_source_call, span, span_fields)},
    {SC_FIELD(sc_source_call, line)},
    {SC_FIELD(sc_source_call, last_line)},
    {SC_FIELD_AS("statement", sc_source_call, statement_index), SC_OR(-1)},
    {SC_FIELD(sc_source_call, callee)},
    {SC_FIELD(sc_source_call, origin)},
    {SC_FIELD(sc_source_call, name)},
    {SC_FIELD(sc_source_call, is_variable)},
    {SC_FIELD(sc_source_call, is_statement)},
    {SC_FIELD(sc_source_call, is_context)},
    {SC_LIST("arguments", sc_source_call, arguments, argument_fields)},
    {SC_FIELD(sc_source_call, tail)},
    {SC_FIELD(sc_source_call, trailing_comma)},
    {SC_FIELD(sc_source_call, tail_line_end)},
    {SC_FIELD(sc_source_call, argument_indent)},
    {0},
};

static const sc_field import_fields[] = {
    {SC_FIELD(sc_import, name)},
    {SC_FIELD(sc_import, origin)},
    {SC_FIELD_AS("end", sc_import, in_force.start)},
    {SC_FIELD_AS("scope.end", sc_import, in_force.end)},
    {0},
};

static const sc_field node_fields[] = {
    {SC_OBJECT("", sc_ast, span, span_fields)},
    {SC_FIELD(sc_ast, kind), .text = ""},
    {SC_FIELD(sc_ast, role), .text = ""},
    {SC_FIELD(sc_ast, name), .text = ""},
    {SC_FIELD(sc_ast, line)},
    {SC_FIELD(sc_ast, last_line)},
    {SC_FIELD(sc_ast, binds)},
    {SC_FIELD_AS("parent", sc_ast, parent_index), SC_OR(-1)},
    {SC_FIELD_AS("statement", sc_ast, statement_index), SC_OR(-1)},
    {0},
};

static const sc_field layout_fields[] = {
    {SC_LIST("statements", sc_source_file, statements, statement_fields)},
    {SC_LIST("calls", sc_source_file, calls, call_fields)},
    {SC_LIST("imports", sc_source_file, imports, import_fields)},
    {SC_LIST("nodes", sc_source_file, nodes, node_fields)},
    {0},
};

static bool lies_within(const sc_source_file *file, sc_extent span) {
    return span.start <= span.end && span.end <= file->content.length;
}

static sc_statement *statement_at(const sc_source_file *file, int64_t index) {
    return index >= 0 && (size_t)index < file->statements.count ? &file->statements.items[index] : NULL;
}

static bool link_nodes(sc_source_file *file) {
    sc_ast *nodes = file->nodes.items;
    SC_EACH (node, &file->nodes) {
        node->file = file;
        node->end = nodes + file->nodes.count;
        if (!lies_within(file, node->span))
            return false;
        if (node == nodes)
            continue;
        sc_ast *parent = node - 1;
        for (; parent != nodes && parent - nodes != node->parent_index; parent = nodes + parent->parent_index)
            parent->end = node;
        sc_statement *own = statement_at(file, node->statement_index);
        node->parent = parent;
        node->depth = parent->depth + 1;
        node->statement = own ? own : parent->statement;
        if (parent - nodes != node->parent_index || !node->statement || node->depth > DEEPEST_NODE)
            return false;
        if (own)
            own->node = node;
    }
    return nodes && sc_equal(nodes->kind, "Module");
}

/* Whether it has the children that Python always gives its kind, and is a statement if its kind is one. */
static bool is_whole(const sc_ast *node) {
    static const struct {
        const char *kind, *roles[2];
        bool is_statement;
    } shapes[] = {
        {"BinOp", {"left", "right"}},
        {"Compare", {"left", "comparators"}},
        {"UnaryOp", {"operand"}},
        {"Call", {"func"}},
        {"Attribute", {"value"}},
        {"Subscript", {"value", "slice"}},
        {"Assign", {"targets", "value"}, true},
        {"AugAssign", {"target", "value"}, true},
        {"Expr", {"value"}, true},
        {"For", {"iter", "body"}, true},
        {"If", {"test", "body"}, true},
        {"FunctionDef", {"body"}, true},
    };
    for (size_t i = 0; i < SC_COUNT(shapes); i++) {
        if (!sc_equal(node->kind, shapes[i].kind))
            continue;
        bool found[] = {false, !shapes[i].roles[1]};
        for (const sc_ast *child = node + 1; child < node->end; child = child->end)
            for (size_t role = 0; role < SC_COUNT(found); role++)
                found[role] |= sc_equal(child->role, shapes[i].roles[role]);
        return found[0] && found[1] && (!shapes[i].is_statement || node->statement->node == node);
    }
    return true;
}

/* Returns whether all that is used to look into the content is sound. Edits are checked when they are arranged. */
static bool link_and_check(sc_source_file *file) {
    bool is_sound = link_nodes(file);
    SC_EACH (node, &file->nodes)
        is_sound = is_sound && is_whole(node);
    SC_EACH (statement, &file->statements) {
        statement->loop = statement_at(file, statement->loop_index);
        is_sound &=
            statement->node && lies_within(file, statement->span) && statement->line_end <= file->content.length;
    }
    SC_EACH (call, &file->calls) {
        call->statement = statement_at(file, call->statement_index);
        is_sound &= call->statement && lies_within(file, call->span) && (call->callee || !call->is_variable);
        SC_EACH (argument, &call->arguments)
            is_sound &= lies_within(file, argument->span);
    }
    return is_sound;
}

sc_status sc_source_read_layout(sc_arena *arena, sc_source_file *file, yyjson_val *layout, sc_error *err) {
    const char *error = sc_json_string(layout, "error", NULL), *first = strpbrk(file->content.bytes, "\r\n");
    if (error)
        return sc_fail(err, SC_ERR_INPUT, "%s is not valid Python: %s", file->relative, error);
    file->newline = !first || *first == '\n' ? "\n" : first[1] == '\n' ? "\r\n" : "\r";
    sc_fields_read(arena, layout_fields, layout, file);
    return link_and_check(file) ? SC_OK
                                : sc_fail(err, SC_ERR_INPUT, "the calls in %s could not be located", file->relative);
}

const char *sc_source_name_of(const sc_source_file *file, const char *module, size_t offset) {
    SC_EACH (import, &file->imports)
        if (sc_equal(import->origin, module) && import->in_force.start <= offset && offset < import->in_force.end)
            return import->name;
    return NULL;
}

const sc_argument *sc_source_argument(const sc_source_call *call, const char *keyword, int position) {
    bool counted = true;
    SC_EACH (argument, &call->arguments) {
        counted &= !argument->starred;
        if (argument->keyword ? sc_equal(argument->keyword, keyword)
                              : counted && argument - call->arguments.items == position)
            return argument;
    }
    return NULL;
}
