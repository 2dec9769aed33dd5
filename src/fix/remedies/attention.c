#include "fix/remedies/attention.h"

#include <string.h>

#include "fix/remedies/attention_chain.h"
#include "fix/remedies/expressions.h"

enum { LONGEST_LINE = 100 };

typedef struct {
    sc_proposal *proposal;
    sc_arena *arena;
    sc_attention_chain chain;
    const sc_ast *last;      /* the result's statement */
    const char *query, *key; /* as the call is given them */
    const char *mask;        /* the variable that masks are gathered in; or NULL */
    sc_strings *code;        /* for each of the chain's statements, and then for the lines above the last */
    sc_strings options;
} fusion;

static sc_strings *code_for(const fusion *f, const sc_ast *node) {
    size_t i = 0;
    while (i < f->chain.statements.count && f->chain.statements.items[i] != node->statement->node)
        i++;
    return &f->code[i];
}

static void add_code(const fusion *f, const sc_ast *at, const char *line) {
    sc_strings *code = code_for(f, at);
    *SC_PUSH(f->arena, code) = line;
}

/* With the query in place of an intermediate that lends its dtype or device. */
static const char *text_of(const fusion *f, const sc_ast *node, bool is_operand) {
    const char *whole = (is_operand ? sc_node_as_operand : sc_node_as_argument)(f->arena, node);
    size_t length = strlen(whole), brackets = (length - (node->span.end - node->span.start)) / 2;
    sc_edits edits = {0};
    SC_EACH (use, &f->chain.borrowers)
        if (sc_node_holds(node, *use))
            *SC_PUSH(f->arena, &edits) = (sc_edit){(*use)->span.start - node->span.start + brackets,
                                                   (*use)->span.end - node->span.start + brackets, f->query};
    return sc_edits_arrange(&edits, length) ? sc_edits_apply(f->arena, (sc_bytes){whole, length}, &edits).bytes : whole;
}

static const char *part_text(const fusion *f, const sc_attention_part *part) {
    return sc_format(f->arena, "%s%s", text_of(f, part->node, true), part->reordering);
}

/* Whether it has the same value at the last statement as where it stands. */
static bool can_move(const fusion *f, const sc_ast *node) {
    return !node || !sc_node_changed_within(node, (sc_extent){node->statement->span.start, f->last->span.start});
}

static const sc_ast *condition_of(const sc_link *link) {
    return sc_node_child(link->guard, "test");
}

static bool link_can_move(const fusion *f, const sc_link *link) {
    return (link->guard || !link->is_conditional) && can_move(f, link->operand) && can_move(f, link->training) &&
           can_move(f, condition_of(link));
}

static const char *guarded(const fusion *f, const sc_link *link, const char *value, const char *otherwise) {
    const sc_ast *test = condition_of(link);
    return !test
               ? value
               : sc_format(f->arena, "%s if %s else %s", value, text_of(f, test, sc_node_is(test, "IfExp")), otherwise);
}

static void add_option(fusion *f, const char *keyword, const char *value) {
    *SC_PUSH(f->arena, &f->options) = sc_format(f->arena, "%s=%s", keyword, value);
}

static const char *bind(const fusion *f, const sc_attention_part *part, const char *wanted) {
    const char *text = part_text(f, part);
    bool is_plain = true;
    SC_EACH_NODE (node, part->node)
        is_plain &= !sc_node_is(node, "Call NamedExpr");
    if (is_plain && can_move(f, part->node))
        return text;
    const char *name = sc_proposal_new_name(f->proposal, f->last, wanted);
    add_code(f, f->chain.scores, sc_format(f->arena, "%s = %s", name, text));
    return name;
}

/* `scale` takes no tensor, so a factor that may be one goes into the query. */
static const char *write_scale(fusion *f) {
    const char *scale = NULL, *query = f->query;
    SC_EACH (link, &f->chain.links) {
        if (link->kind != SC_LINK_MULTIPLY && link->kind != SC_LINK_DIVIDE)
            continue;
        const char *factor = text_of(f, link->operand, true), *sign = link->kind == SC_LINK_DIVIDE ? "/" : "*";
        factor = link->guard ? sc_format(f->arena, "(%s)", guarded(f, link, factor, "1")) : factor;
        if (!sc_expression_is_number(f->arena, link->operand))
            query = sc_format(f->arena, "%s %s %s", query, sign, factor);
        else if (scale || link->kind == SC_LINK_DIVIDE || link->guard)
            scale = sc_format(f->arena, "%s %s %s", scale ? scale : "1", sign, factor);
        else
            scale = text_of(f, link->operand, sc_node_is(link->operand, "IfExp BoolOp"));
    }
    add_option(f, "scale", scale ? scale : "1.0");
    return query == f->query || f->chain.dimensions != 3 ? query : sc_format(f->arena, "(%s)", query);
}

/* A module is asked for its own rate and mode, since a script may set either for it alone. */
static void write_dropout(fusion *f, const sc_link *link) {
    const char *operand = text_of(f, link->operand, true), *rate = operand;
    const char *training = link->training ? text_of(f, link->training, true) : NULL;
    if (link->kind != SC_LINK_DROP) {
        rate = sc_format(f->arena, link->kind == SC_LINK_DROP_MODULE ? "%s.p" : "getattr(%s, \"p\", 0.0)", operand);
        training = sc_format(f->arena, "%s.training", operand);
    }
    if (training)
        rate = sc_format(f->arena, link->guard ? "(%s if %s else 0.0)" : "%s if %s else 0.0", rate, training);
    add_option(f, "dropout_p", guarded(f, link, rate, "0.0"));
    sc_proposal_note(f->proposal,
                     "With a rate above 0, attention's dropout may draw other numbers from the same seed.");
}

static const char *opposite(const fusion *f, const sc_ast *mask) {
    const sc_ast *inner = sc_node_child(mask, "operand"), *left = sc_node_child(mask, "left"),
                 *right = sc_node_child(mask, "comparators");
    if (inner && sc_equal(mask->name, "Invert"))
        return text_of(f, inner, true);
    if (left && right && sc_equal(mask->name, "Eq"))
        return sc_format(f->arena, "%s != %s", text_of(f, left, true), text_of(f, right, true));
    return sc_format(f->arena, "~%s", text_of(f, mask, true));
}

/* With a cache there are more keys than queries, and `is_causal` would give one new query the first key alone. */
static bool may_have_more_keys(const sc_ast *function) {
    if (sc_node_count(sc_node_child(function, "args"), "args") != 2 || !sc_node_is(function->parent, "ClassDef"))
        return true;
    SC_EACH_NODE (node, function)
        if (sc_contains(node->name, "cache") || sc_contains(node->name, "past") ||
            sc_word_is_among(node->name, "cat concat") ||
            (sc_node_is_own_attribute(node) && sc_node_is_changed(node)) ||
            (sc_node_is(node, "arg") && !sc_equal(node->role, "args")))
            return true;
    return false;
}

/* A fused kernel takes a mask of two dimensions or of four. */
static const char *widened(const fusion *f, const char *mask) {
    return f->chain.dimensions != 3 ? mask
                                    : sc_format(f->arena,
                                                strpbrk(mask, " ~") ? "(%s).expand(len(%s), -1, -1)[None]"
                                                                    : "%s.expand(len(%s), -1, -1)[None]",
                                                mask, f->query);
}

static const char *as_bias(const fusion *f, const sc_link *link) {
    return sc_format(f->arena, "%s.to(%s.dtype)", text_of(f, link->operand, true), f->query);
}

static void write_only_mask(fusion *f, const sc_link *link) {
    int wanted = link->kind == SC_LINK_KEEP ? 1 : -1;
    if (link->kind != SC_LINK_ADD && sc_expression_triangle(f->arena, link->operand) == wanted &&
        !may_have_more_keys(sc_node_function(f->last))) {
        add_option(f, "is_causal",
                   link->guard ? sc_format(f->arena, "bool(%s)", text_of(f, condition_of(link), false)) : "True");
        sc_proposal_note(f->proposal,
                         "`is_causal` stands for `%s`, which is no longer read. It is wrong for a cache of keys, "
                         "should you add one.",
                         sc_shorten(f->arena, text_of(f, link->operand, false), 60));
        return;
    }
    const char *mask = link->kind == SC_LINK_ADD    ? as_bias(f, link)
                       : link->kind == SC_LINK_HIDE ? opposite(f, link->operand)
                                                    : text_of(f, link->operand, true);
    add_option(f, "attn_mask", guarded(f, link, widened(f, mask), "None"));
}

/* What was done to the scores is done to zeros instead, in the same places. */
static void gather_masks(fusion *f) {
    const char *name = f->mask = sc_proposal_new_name(f->proposal, f->last, "attn_bias");
    add_code(f, f->chain.scores, sc_format(f->arena, "%s = %s.new_zeros(1, 1)", name, f->query));
    SC_EACH (link, &f->chain.links) {
        if (link->kind == SC_LINK_ADD)
            add_code(f, link->node, sc_format(f->arena, "%s = %s + %s", name, name, as_bias(f, link)));
        else if (sc_link_is_mask(link))
            add_code(
                f, link->node,
                sc_format(f->arena, "%s = %s.masked_fill(%s, float(\"-inf\"))", name, name,
                          link->kind == SC_LINK_HIDE ? text_of(f, link->operand, false) : opposite(f, link->operand)));
    }
    add_option(f, "attn_mask", widened(f, name));
}

static void write_masks(fusion *f) {
    const sc_link *only = NULL;
    size_t count = 0;
    bool has_finite = false;
    SC_EACH (link, &f->chain.links) {
        only = sc_link_is_mask(link) ? link : only;
        count += sc_link_is_mask(link);
        has_finite |= link->is_finite || link->kind == SC_LINK_ADD;
    }
    if (count == 1 && link_can_move(f, only))
        write_only_mask(f, only);
    else if (count)
        gather_masks(f);
    if (has_finite && !sc_starts_with(f->options.items[0], "is_causal"))
        sc_proposal_note(f->proposal, "A query whose keys are all masked, as in an empty sequence, may now give zeros "
                                      "and other gradients. It gave an average of the values.");
}

static const char *name_functional(const fusion *f) {
    const sc_source_file *file = f->proposal->file;
    const char *name = sc_source_name_of(file, "torch.nn.functional", f->last->span.start);
    const sc_ast *mention = name ? sc_node_mention(sc_node_function(f->last), name) : NULL;
    if (name && (!mention || sc_node_origin(f->arena, mention)))
        return name;
    name = sc_proposal_name_torch(f->proposal, f->last->statement);
    return name ? sc_format(f->arena, "%s.nn.functional", name) : NULL;
}

/* A product is contiguous, and a fused kernel's result need not be. */
static bool is_viewed(const fusion *f, const sc_ast *result) {
    const sc_ast *target = sc_node_serves(result, "Assign", "value") ? sc_node_child(result->parent, "targets") : NULL;
    sc_nodes uses = sc_name_uses(f->arena, sc_node_is(target, "Name") ? target : NULL);
    bool found = sc_node_calls(sc_node_method_call(result), "view view_as");
    SC_EACH (use, &uses)
        found |= sc_node_calls(sc_node_method_call(*use), "view view_as");
    return found;
}

/* With the brackets that only an operator needed. */
static sc_extent bracketed(const sc_ast *node) {
    const char *bytes = node->file->content.bytes;
    bool has_brackets = node->span.start && bytes[node->span.start - 1] == '(' && bytes[node->span.end] == ')' &&
                        !sc_node_is(node->parent, "Call Tuple");
    return (sc_extent){node->span.start - has_brackets, node->span.end + has_brackets};
}

static void write_call(fusion *f, const char *functional, const char *query) {
    sc_arena *arena = f->arena;
    const sc_ast *result = f->chain.result.node;
    const char *more = f->chain.dimensions == 3 ? "[None]" : "", *newline = f->proposal->file->newline;
    sc_strings arguments = {0}, comments = sc_node_comments(arena, result, result->span);
    *SC_PUSH(arena, &arguments) =
        sc_format(arena, "%s%s, %s%s, %s%s", query, more, f->key, more, part_text(f, &f->chain.value), more);
    sc_strings_append(arena, &arguments, &f->options);
    sc_strings_append(arena, code_for(f, result), &comments);
    const char *start = sc_format(arena, "%s.scaled_dot_product_attention(", functional),
               *inside = sc_strings_join(arena, &arguments, ", ");
    if (result->span.start - f->last->statement->line_start + strlen(start) + strlen(inside) >= LONGEST_LINE) {
        const char *indent = f->last->statement->indent;
        const char *next = sc_format(arena, "%s%s%s", newline, indent, sc_proposal_indent_step(f->proposal));
        if (strlen(next) + strlen(inside) > LONGEST_LINE)
            inside = sc_format(arena, "%s,", sc_strings_join(arena, &arguments, sc_format(arena, ",%s", next)));
        inside = sc_format(arena, "%s%s%s%s", next, inside, newline, indent);
    }
    sc_proposal_replace(f->proposal, bracketed(result),
                        sc_format(arena, "%s%s)%s%s%s", start, inside, *more ? ".squeeze(0)" : "",
                                  f->chain.result.reordering, is_viewed(f, result) ? ".contiguous()" : ""));
}

/* An `if` goes with its only statement. */
static bool write_statements(fusion *f, sc_nodes *gone) {
    SC_EACH (statement, &f->chain.statements) {
        const sc_strings *code = code_for(f, *statement);
        const sc_ast *whole = *statement, *parent = whole->parent;
        if (!code->count && !sc_node_holds(parent, f->last) && sc_node_count(parent, "body") == 1 &&
            !sc_node_child(parent, "orelse") && parent->statement->indent)
            whole = parent;
        if (!sc_proposal_rewrite(f->proposal, whole->statement, code))
            return false;
        *SC_PUSH(f->arena, gone) = whole;
    }
    SC_EACH (line, code_for(f, f->last))
        if (!sc_proposal_insert(f->proposal, f->last->statement, *line))
            return false;
    return true;
}

static bool fuse(fusion *f) {
    sc_proposal *proposal = f->proposal;
    f->last = f->chain.result.node->statement->node;
    f->code = SC_NEW_ARRAY(f->arena, sc_strings, f->chain.statements.count + 1);
    if (!f->last->statement->indent)
        return sc_proposal_refuse_at(proposal, f->last, "has more than one statement");
    f->query = "";
    f->query = bind(f, &f->chain.query, "queries");
    f->key = bind(f, &f->chain.key, "keys");
    write_masks(f);
    SC_EACH (link, &f->chain.links) {
        if (!sc_link_is_mask(link) && !link_can_move(f, link))
            return sc_proposal_refuse_at(proposal, link->node,
                                         "reads something that changes before the values are mixed");
        if (link->kind >= SC_LINK_DROP && link->kind <= SC_LINK_DROP_OPTIONAL)
            write_dropout(f, link);
    }
    const char *query = write_scale(f), *functional = name_functional(f);
    if (!functional)
        return false;
    write_call(f, functional, query);
    sc_nodes gone = {0};
    *SC_PUSH(f->arena, &gone) = f->chain.result.node;
    if (!write_statements(f, &gone))
        return false;
    SC_EACH (use, &f->chain.borrowers) {
        bool stays = true;
        SC_EACH (node, &gone)
            stays &= !sc_node_holds(*node, *use);
        if (stays)
            sc_proposal_replace(proposal, (*use)->span, f->query);
    }
    sc_proposal_say(proposal, f->chain.scores->span.start, "scaled_dot_product_attention");
    return true;
}

bool sc_attention_fuse(sc_proposal *proposal, int dimensions) {
    fusion f = {proposal, proposal->arena};
    sc_proposal before = *proposal;
    if (!sc_attention_chain_read(proposal, dimensions, &f.chain))
        return false;
    SC_EACH (part, &proposal->change)
        if (part->file == proposal->file && part->edit.end == bracketed(f.chain.result.node).end)
            return true;
    if (fuse(&f))
        return true;
    sc_proposal_take_back(proposal, &before);
    return false;
}

/* `self.attention(q, k, v)`, where nothing looks at the second of its results. */
static bool ignores_weights(sc_arena *arena, const sc_ast *call) {
    if (sc_node_serves(call, "Subscript", "value"))
        return sc_node_number(sc_node_child(call->parent, "slice")) == 0;
    const sc_ast *target = sc_node_count(call->parent, "targets") == 1 ? sc_node_child(call->parent, "targets") : NULL;
    const sc_ast *weights = sc_node_child_at(target, "elts", 1);
    return sc_node_is(weights, "Name") && !sc_name_uses(arena, weights).count;
}

static bool takes_three(const sc_source_call *call) {
    return !call->origin && sc_source_argument(call, "value", 2) &&
           !sc_word_is_among(call->name, "view reshape permute expand repeat");
}

static bool ask_for_no_weights(sc_proposal *proposal) {
    const sc_source_call *call = sc_proposal_find_call(proposal, takes_three, "nn.MultiheadAttention");
    if (!call)
        return false;
    SC_EACH_NODE (node, call->statement->node)
        if (sc_node_is(node, "Call") && sc_node_as_call(node) == call && !ignores_weights(proposal->arena, node))
            return sc_proposal_refuse_at(proposal, node, "may use the attention weights");
    return sc_proposal_set_argument(proposal, call, "need_weights", 4, "False");
}

static bool wants_weights(sc_arena *arena, const sc_ast *node) {
    (void)arena;
    return sc_node_is_named(node, "keyword Attribute", "output_attentions attentions") &&
           !sc_node_is_named(sc_node_child(node, "value"), "Constant", "False");
}

static bool chooses_eager(sc_arena *arena, const sc_ast *node) {
    (void)arena;
    const sc_ast *statement = node->statement ? node->statement->node : NULL;
    if (!sc_node_is_named(node, "Constant", "'eager'") || sc_node_is(node->parent, "Compare List Tuple Set"))
        return false;
    SC_EACH_NODE (part, statement)
        if (sc_contains(part->name, "attn_implementation") || sc_contains(part->name, "attn-implementation"))
            return true;
    return false;
}

static bool unfuses_timm(sc_arena *arena, const sc_ast *node) {
    return sc_node_is_named(node, "Constant", "False") &&
           sc_starts_with(sc_node_origin(arena, sc_node_child(node->parent, "func")), "timm.") &&
           sc_node_calls(node->parent, "set_fused_attn");
}

static bool flip_switch(sc_proposal *proposal, bool is_timm) {
    const sc_ast *reader = sc_proposal_search(proposal, wants_weights);
    const sc_ast *setting = sc_proposal_search(proposal, is_timm ? unfuses_timm : chooses_eager);
    if (reader)
        return sc_proposal_refuse_at(proposal, reader, "asks for the attention weights");
    if (!setting)
        return sc_proposal_refuse(proposal,
                                  "the attention is a library's, and no line of yours was found that chooses it");
    proposal->file = setting->file;
    SC_EACH (part, &proposal->change)
        if (part->file == setting->file && part->edit.start == setting->span.start)
            return true;
    if (!is_timm)
        sc_proposal_note(proposal,
                         "\"sdpa\" leaves out the capping of scores that a few models have, such as Gemma 2.");
    char quote = setting->file->content.bytes[setting->span.start] == '\'' ? '\'' : '"';
    sc_proposal_replace(proposal, setting->span,
                        is_timm ? "True" : sc_format(proposal->arena, "%csdpa%c", quote, quote));
    sc_proposal_say(proposal, setting->span.start, is_timm ? "set_fused_attn(True)" : "attn_implementation=\"sdpa\"");
    return true;
}

static bool fuse_site(sc_proposal *proposal, const sc_attention_site *site) {
    if (site->cause == SC_UNFUSED_FALLBACK)
        return sc_proposal_refuse(proposal, "`scaled_dot_product_attention` is called already");
    if (site->cause == SC_UNFUSED_EAGER || site->cause == SC_UNFUSED_IN_LIBRARY)
        return flip_switch(proposal, site->cause == SC_UNFUSED_IN_LIBRARY);
    return sc_proposal_open(proposal, site->file, site->line) &&
           (site->cause == SC_UNFUSED_BY_HAND ? sc_attention_fuse(proposal, site->dimensions)
                                              : ask_for_no_weights(proposal));
}

static bool propose_attention(sc_proposal *proposal) {
    sc_proposal_set_refusal(proposal, "no line of your code runs it");
    SC_EACH (site, &proposal->finding->facts.graph.attention)
        if (!fuse_site(proposal, site))
            sc_proposal_note(proposal, "Some attention is left as it is: %s.", proposal->refusal.message);
    return proposal->change.count > 0;
}

const sc_remedy sc_attention_remedies[] = {
    {
        .id = "fused_attention",
        .title = "Run attention in a fused kernel",
        .findings = {"unfused_attention"},
        .caution = "A fused kernel rounds differently and has no second derivative, and no hook sees its weights.",
        .propose = propose_attention,
    },
    {0},
};
