#include "fix/remedies/attention_chain.h"

#include <math.h>
#include <string.h>

#include "fix/remedies/expressions.h"

enum { MOST_LINKS = 32 };
static const double mildest_fill = -1e4; /* whose exponential is 0 beside that of any real score */

/* `at @ other`, `at.name(...)`, `torch.name(at, ...)` or `module(at)`. */
typedef struct {
    const sc_ast *node, *module; /* the second is the call that built it */
    const char *name;
    const sc_ast *other;
    int skipped; /* positional arguments, up to and with `at` */
    bool is_reversed;
} operation;

static const sc_ast *argument(const operation *op, const char *keyword, int position) {
    return sc_node_argument(op->node, keyword, op->skipped + position);
}

static operation operation_on(sc_arena *arena, const sc_ast *at) {
    const sc_ast *parent = at->parent, *call = sc_node_method_call(at);
    if (sc_node_is(parent, "BinOp")) {
        bool is_right = sc_equal(at->role, "right");
        return (operation){parent, NULL, parent->name, sc_node_child(parent, is_right ? "left" : "right"), 0, is_right};
    }
    if (sc_node_serves(at, "AugAssign", "target"))
        return (operation){parent, NULL, parent->name, sc_node_child(parent, "value")};
    if (call)
        return (operation){call, NULL, parent->name, sc_node_argument(call, NULL, 0)};
    if (!sc_node_serves(at, "Call", "args") || sc_node_mention(sc_node_child(parent, "keywords"), "out"))
        return (operation){.name = ""};
    const sc_ast *callee = sc_node_child(parent, "func");
    const char *origin = sc_node_origin(arena, callee);
    int position = 0;
    while (position < 3 && sc_node_argument(parent, NULL, position) != at)
        position++;
    if (sc_starts_with(origin, "torch."))
        return (operation){parent,       NULL,        strrchr(origin, '.') + 1, sc_node_argument(parent, NULL, 1),
                           position + 1, position > 0};
    return (operation){parent, position ? NULL : sc_node_resolve(callee), ""};
}

static bool is_last_dimension(const sc_attention_chain *chain, const sc_ast *node, int from_end) {
    double given = sc_node_number(sc_node_resolve(node));
    return given == -1 - from_end || given == (chain->dimensions ? chain->dimensions : 4) - 1 - from_end;
}

static bool read_fill(const sc_ast *condition, const sc_ast *fill, sc_link_kind kind, sc_link *link) {
    double value = sc_expression_constant(fill);
    *link = (sc_link){kind, link->node, condition, .is_finite = isfinite(value)};
    return condition && value <= mildest_fill;
}

static bool read_module(sc_arena *arena, const sc_attention_chain *chain, const operation *op, sc_link *link) {
    const sc_ast *built = op->module;
    link->operand = sc_node_child(op->node, "func");
    link->kind = SC_LINK_SOFTMAX;
    if (sc_node_calls_torch(arena, built, "Softmax"))
        return is_last_dimension(chain, sc_node_argument(built, "dim", 0), 0);
    link->kind = sc_node_is(built, "IfExp") ? SC_LINK_DROP_OPTIONAL : SC_LINK_DROP_MODULE;
    if (link->kind == SC_LINK_DROP_MODULE)
        return sc_node_calls_torch(arena, built, "Dropout") && built != link->operand;
    SC_EACH_CHILD (choice, built)
        if (!sc_equal(choice->role, "test") && !sc_node_calls_torch(arena, choice, "Dropout Identity") &&
            !sc_node_is_named(choice, "Constant", "None"))
            return false;
    return true;
}

static bool is_cast(const operation *op) {
    if (sc_word_is_among(op->name, "float type_as contiguous"))
        return true;
    const sc_ast *dtype = sc_word_is_among(op->name, "to type") ? argument(op, "dtype", 0) : NULL;
    return sc_node_is_named(sc_node_resolve(dtype), "Attribute", "dtype float32 float");
}

static bool read_link(sc_arena *arena, const sc_attention_chain *chain, const operation *op, sc_link *link) {
    *link = (sc_link){SC_LINK_CAST, op->node, op->other};
    if (op->module)
        return read_module(arena, chain, op, link);
    if (sc_equal(op->name, "where")) {
        const sc_ast *condition = sc_node_argument(op->node, NULL, 0);
        return op->skipped != 1 && read_fill(condition, sc_node_argument(op->node, NULL, op->skipped == 2 ? 2 : 1),
                                             op->skipped == 3 ? SC_LINK_HIDE : SC_LINK_KEEP, link);
    }
    if (op->is_reversed && !sc_word_is_among(op->name, "Mult Add"))
        return false;
    if (sc_word_is_among(op->name, "masked_fill masked_fill_"))
        return read_fill(argument(op, "mask", 0), argument(op, "value", 1), SC_LINK_HIDE, link);
    if (sc_equal(op->name, "softmax")) {
        *link = (sc_link){SC_LINK_SOFTMAX, op->node};
        return is_last_dimension(chain, argument(op, "dim", 0), 0);
    }
    if (sc_equal(op->name, "dropout")) {
        *link = (sc_link){SC_LINK_DROP, op->node, argument(op, "p", 0), argument(op, "training", 1)};
        link->training = link->training ? link->training : argument(op, "train", 1);
        return link->operand;
    }
    if (is_cast(op)) {
        link->operand = NULL;
        return true;
    }
    if (!op->other || sc_node_count(op->node, "keywords"))
        return false;
    if (sc_word_is_among(op->name, "Add add add_")) {
        link->kind = SC_LINK_ADD;
        return !sc_expression_is_number(arena, op->other);
    }
    link->kind = sc_word_is_among(op->name, "Div div div_") ? SC_LINK_DIVIDE : SC_LINK_MULTIPLY;
    return sc_word_is_among(op->name, "Mult mul mul_ Div div div_") && sc_expression_is_scale(arena, op->other);
}

static bool has_link(const sc_attention_chain *chain, sc_link_kind first, sc_link_kind last) {
    SC_EACH (link, &chain->links)
        if (first <= link->kind && link->kind <= last)
            return true;
    return false;
}

/* A factor may follow a mask, which it leaves as it is, but not a bias. */
static bool is_in_order(const sc_attention_chain *chain, sc_link_kind kind) {
    if (kind == SC_LINK_CAST)
        return true;
    if (kind > SC_LINK_SOFTMAX)
        return has_link(chain, SC_LINK_SOFTMAX, SC_LINK_SOFTMAX) &&
               !has_link(chain, SC_LINK_DROP, SC_LINK_DROP_OPTIONAL);
    return !has_link(chain, kind <= SC_LINK_DIVIDE ? SC_LINK_ADD : SC_LINK_SOFTMAX, SC_LINK_SOFTMAX);
}

static bool is_product(sc_arena *arena, const sc_ast *node, const sc_ast **left, const sc_ast **right) {
    bool is_function = sc_node_calls_torch(arena, node, "matmul bmm mm einsum");
    int first = sc_node_calls(node, "einsum");
    *left = is_function ? sc_node_argument(node, NULL, first) : sc_node_receiver(node);
    *right = sc_node_argument(node, NULL, first + is_function);
    if (sc_node_is_named(node, "BinOp", "MatMult")) {
        *left = sc_node_child(node, "left");
        *right = sc_node_child(node, "right");
    } else if (!(is_function || sc_node_calls(node, "matmul bmm mm")) || sc_node_count(node, "keywords")) {
        return false;
    }
    return *left && *right;
}

static bool swaps_last_two(const sc_attention_chain *chain, const sc_ast *call, int skipped) {
    size_t count = sc_node_count(call, "args");
    if (count < 2 + (size_t)skipped)
        return false;
    const sc_ast *a = sc_node_child_at(call, "args", count - 2), *b = sc_node_child_at(call, "args", count - 1);
    if (sc_node_calls(call, "permute")) {
        for (size_t i = skipped; i < count - 2; i++)
            if (sc_node_number(sc_node_child_at(call, "args", i)) != (double)i - skipped)
                return false;
    } else if (!sc_node_calls(call, "transpose swapaxes")) {
        return false;
    } else if (is_last_dimension(chain, a, 1) && is_last_dimension(chain, b, 0)) {
        return true;
    }
    return is_last_dimension(chain, a, 0) && is_last_dimension(chain, b, 1);
}

static void read_key(sc_arena *arena, sc_attention_chain *chain, const sc_ast *right) {
    bool is_function = sc_node_calls_torch(arena, right, "transpose swapaxes");
    const sc_ast *inner = is_function ? sc_node_argument(right, NULL, 0) : sc_node_receiver(right);
    if (sc_node_is_named(right, "Attribute", "mT"))
        inner = sc_node_child(right, "value");
    else if (!swaps_last_two(chain, right, is_function))
        inner = NULL;
    chain->key = inner ? (sc_attention_part){inner, ""} : (sc_attention_part){right, ".transpose(-2, -1)"};
}

static bool read_scores(sc_arena *arena, sc_attention_chain *chain) {
    const sc_ast *left, *right;
    if (!is_product(arena, chain->scores, &left, &right))
        return false;
    if (sc_node_calls(chain->scores, "bmm"))
        chain->dimensions = 3;
    chain->query = (sc_attention_part){left, ""};
    if (!sc_node_calls(chain->scores, "einsum")) {
        read_key(arena, chain, right);
        return true;
    }
    sc_einsum sum;
    if (!sc_einsum_read(arena, chain->scores, &sum))
        return false;
    size_t count = strlen(sum.result);
    chain->dimensions = strchr(sum.result, '.') ? chain->dimensions : (int)count;
    char row = sum.result[count - 2], column = sum.result[count - 1];
    bool is_swapped = !strchr(sum.left, row);
    const char *batch = sc_copy_bytes(arena, sum.result, count - 2);
    chain->query = (sc_attention_part){is_swapped ? right : left,
                                       sc_einsum_reordering(arena, is_swapped ? sum.right : sum.left,
                                                            sc_format(arena, "%s%c%c", batch, row, sum.summed))};
    chain->key = (sc_attention_part){is_swapped ? left : right,
                                     sc_einsum_reordering(arena, is_swapped ? sum.left : sum.right,
                                                          sc_format(arena, "%s%c%c", batch, column, sum.summed))};
    return chain->query.reordering && chain->key.reordering;
}

static bool read_mix(sc_arena *arena, sc_attention_chain *chain, const sc_ast *mix, const sc_ast *weights) {
    const sc_ast *left, *right;
    if (!has_link(chain, SC_LINK_SOFTMAX, SC_LINK_SOFTMAX) || !is_product(arena, mix, &left, &right))
        return false;
    chain->value = (sc_attention_part){left == weights ? right : left, ""};
    chain->result = (sc_attention_part){mix, ""};
    if (!sc_node_calls(mix, "einsum"))
        return left == weights;
    sc_einsum sum;
    if (!sc_einsum_read(arena, mix, &sum))
        return false;
    const char *own = left == weights ? sum.left : sum.right, *values = left == weights ? sum.right : sum.left;
    int count = (int)strlen(own);
    char feature = values[strspn(values, own)];
    chain->value.reordering =
        sc_einsum_reordering(arena, values, sc_format(arena, "%.*s%c%c", count - 2, own, sum.summed, feature));
    chain->result.reordering =
        sc_einsum_reordering(arena, sc_format(arena, "%.*s%c", count - 1, own, feature), sum.result);
    return own[count - 1] == sum.summed && chain->value.reordering && chain->result.reordering;
}

static bool only_borrows(const sc_ast *use) {
    return sc_node_is_named(use->parent, "Attribute", "dtype device");
}

/* Those that only look at it are left for later. */
static const sc_ast *next_use(const sc_ast *variable, const sc_ast *statement) {
    const sc_ast *function = sc_node_function(statement);
    for (const sc_ast *node = statement->end; function && node < function->end; node++)
        if (sc_node_is(node, "Name") && sc_equal(node->name, variable->name) &&
            (!node->binds || sc_node_is(node->parent, "AugAssign")) && !only_borrows(node) &&
            !sc_node_is_named(node->parent, "Attribute", "shape size") &&
            !sc_node_calls(node->parent, "ones_like full_like type_as"))
            return node;
    return NULL;
}

/* Notes under what condition the links from `first` on run. They are those of `statement`. */
static bool read_condition(sc_attention_chain *chain, size_t first, const sc_ast *statement) {
    const sc_ast *home = chain->scores->statement->node, *outer = sc_node_beside(statement, home),
                 *guard = statement->parent;
    for (const sc_ast *at = statement; at != outer; at = at->parent)
        if (!outer || !sc_node_is(at->parent, "If"))
            return false;
    bool is_alone = guard == outer && sc_node_count(guard, "body") == 1 && !sc_node_child(guard, "orelse");
    for (size_t i = first; outer != statement && i < chain->links.count; i++) {
        sc_link *link = &chain->links.items[i];
        link->is_conditional = true;
        link->guard = is_alone ? guard : NULL;
        if (link->kind == SC_LINK_SOFTMAX || !(is_alone || sc_link_is_mask(link)))
            return false;
    }
    return true;
}

/* The variable that holds `at` once its statement has run, if that does nothing else. */
static const sc_ast *holder_of(const sc_ast *at, const sc_ast *variable) {
    const sc_ast *statement = at->statement->node, *target = sc_node_child(statement, "targets");
    if (at == statement)
        return sc_node_child(statement, "target");
    if (sc_node_serves(at, "Assign AnnAssign", "value") && sc_node_count(statement, "targets") < 2) {
        target = target ? target : sc_node_child(statement, "target");
        return sc_node_is(target, "Name") ? target : NULL;
    }
    if (!sc_node_serves(at, "Expr", "value"))
        return NULL;
    for (; sc_node_is(at, "Call"); at = sc_node_receiver(at))
        if (!sc_node_calls(at, "masked_fill_ mul_ div_ add_"))
            return NULL;
    return sc_node_is(at, "Name") ? variable : NULL;
}

/* Gives the node that it could not go past, or NULL at the end of a whole chain. */
static const sc_ast *follow(sc_arena *arena, sc_attention_chain *chain, sc_nodes *variables) {
    const sc_ast *at = chain->scores, *variable = NULL, *home = at->statement->node;
    for (size_t first = 0; chain->links.count + variables->count < MOST_LINKS;) {
        const sc_ast *statement = at->statement->node, *holder = holder_of(at, variable);
        if (holder) {
            bool is_renamed = variable && !sc_equal(holder->name, variable->name);
            if (!read_condition(chain, first, statement) ||
                (is_renamed && sc_node_beside(statement, home) != statement))
                return statement;
            first = chain->links.count;
            *SC_PUSH(arena, &chain->statements) = statement;
            *SC_PUSH(arena, variables) = variable = holder;
            if (!(at = next_use(variable, statement)))
                return statement;
            continue;
        }
        operation op = operation_on(arena, at);
        sc_link link;
        if (op.node && read_mix(arena, chain, op.node, at)) {
            bool is_nested = sc_node_holds(statement, sc_node_around(at, "Lambda IfExp BoolOp ListComp GeneratorExp"));
            return is_nested || at->statement->compound || sc_node_beside(statement, home) != statement ? op.node
                                                                                                        : NULL;
        }
        if (!op.node || !read_link(arena, chain, &op, &link) || !is_in_order(chain, link.kind))
            return op.node ? op.node : statement;
        *SC_PUSH(arena, &chain->links) = link;
        at = op.node;
    }
    return at;
}

static bool is_kept(const sc_attention_chain *chain, const sc_ast *use) {
    SC_EACH (link, &chain->links)
        if (sc_node_holds(link->operand, use) || sc_node_holds(link->training, use))
            return true;
    bool goes = sc_node_holds(chain->result.node, use);
    SC_EACH (statement, &chain->statements)
        goes |= sc_node_holds(*statement, use);
    return !goes || sc_node_holds(chain->value.node, use) || sc_node_holds(chain->query.node, use) ||
           sc_node_holds(chain->key.node, use);
}

static bool check_variable(sc_proposal *proposal, sc_attention_chain *chain, const sc_ast *variable) {
    const sc_ast *last = chain->result.node->statement->node;
    sc_nodes bindings = sc_name_bindings(proposal->arena, variable), uses = sc_name_uses(proposal->arena, variable);
    SC_EACH (binding, &bindings)
        if (*binding > variable && *binding < last && is_kept(chain, *binding))
            return sc_proposal_refuse_at(proposal, *binding, "sets `%s` in a way that is not understood",
                                         variable->name);
    if (sc_name_scope(variable) != sc_node_function(variable))
        return sc_proposal_refuse_at(proposal, variable, "keeps `%s` outside the function", variable->name);
    SC_EACH (use, &uses) {
        if (!is_kept(chain, *use))
            continue;
        if (!only_borrows(*use) || *use < variable || *use >= last->end)
            return sc_proposal_refuse_at(proposal, *use, "uses `%s`, which a fused kernel does not make",
                                         variable->name);
        if (!sc_nodes_have(&chain->borrowers, *use))
            *SC_PUSH(proposal->arena, &chain->borrowers) = *use;
    }
    return true;
}

static bool check_variables(sc_proposal *proposal, sc_attention_chain *chain, const sc_nodes *variables) {
    SC_EACH (variable, variables)
        if (!check_variable(proposal, chain, *variable))
            return false;
    const sc_ast *cast = sc_node_mention(chain->scores, "float double half bfloat16");
    return !sc_node_is(cast, "Attribute") ||
           sc_proposal_refuse_at(proposal, cast, "computes the scores in a dtype of their own");
}

static bool touches(const sc_attention_chain *chain, const sc_ast *last, int line) {
    bool found = sc_node_is_on_line(last->statement->node, line);
    SC_EACH (statement, &chain->statements)
        found |= sc_node_is_on_line(*statement, line);
    return found;
}

bool sc_attention_chain_read(sc_proposal *proposal, int dimensions, sc_attention_chain *out) {
    sc_arena *arena = proposal->arena;
    const sc_ast *function = sc_node_function(sc_node_statement_on(proposal->file, proposal->line));
    size_t furthest = 0;
    sc_proposal_set_refusal(proposal,
                            "%s:%d is not on a way from one product of matrices to another that is understood",
                            proposal->file->relative, proposal->line);
    SC_EACH_NODE (node, function) {
        sc_nodes variables = {0};
        *out = (sc_attention_chain){node, .dimensions = dimensions};
        if (!node->statement || sc_node_function(node) != function || !read_scores(arena, out))
            continue;
        const sc_ast *obstacle = follow(arena, out, &variables);
        if (!obstacle && out->result.node && touches(out, out->result.node, proposal->line))
            return check_variables(proposal, out, &variables);
        size_t reached = 1 + out->links.count;
        if (!obstacle || reached <= furthest || node->line > proposal->line)
            continue;
        furthest = reached;
        const char *text = sc_node_text(arena, obstacle);
        sc_proposal_set_refusal_at(proposal, obstacle, "has `%s`, which is not understood as a part of attention",
                                   sc_shorten(arena, sc_copy_bytes(arena, text, strcspn(text, "\r\n")), 60));
    }
    return false;
}
