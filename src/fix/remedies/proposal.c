#include "fix/remedies/proposal.h"

#include <stdio.h>
#include <string.h>

void sc_proposal_set_refusal(sc_proposal *proposal, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(proposal->refusal.message, sizeof proposal->refusal.message, format, args);
    va_end(args);
}

void sc_proposal_set_refusal_at(sc_proposal *proposal, const sc_ast *node, const char *why, ...) {
    sc_text text = {.arena = proposal->arena};
    va_list args;
    va_start(args, why);
    sc_text_vformat(&text, why, args);
    va_end(args);
    sc_proposal_set_refusal(proposal, "%s:%d %s", node->file->relative, node->line, sc_text_string(&text));
}

void sc_proposal_note(sc_proposal *proposal, const char *format, ...) {
    sc_text text = {.arena = proposal->arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    sc_strings_add_once(proposal->arena, &proposal->notes, sc_text_string(&text));
}

bool sc_proposal_open(sc_proposal *proposal, const char *path, int line) {
    proposal->line = line;
    return sc_sources_open(proposal->sources, path, &proposal->file, &proposal->refusal) == SC_OK;
}

bool sc_proposal_open_first(sc_proposal *proposal) {
    if (!proposal->finding->where.count)
        return sc_proposal_refuse(proposal, "no line of your code sets it");
    return sc_proposal_open(proposal, proposal->finding->where.items[0].file, proposal->finding->where.items[0].line);
}

const sc_ast *sc_proposal_search(sc_proposal *proposal, bool (*test)(sc_arena *arena, const sc_ast *node)) {
    SC_EACH (path, &proposal->finding->facts.graph.files) {
        const sc_source_file *file;
        if (sc_sources_open(proposal->sources, *path, &file, NULL) != SC_OK)
            continue;
        SC_EACH (node, &file->nodes)
            if (test(proposal->arena, node))
                return node;
    }
    return NULL;
}

bool sc_call_is_on_line(const sc_source_call *call, int line) {
    return call->line <= line && line <= call->last_line;
}

/* A call that starts on the line beats one that only runs across it. */
const sc_source_call *sc_proposal_find_call(sc_proposal *proposal, sc_call_test *test, const char *what) {
    const sc_source_call *best = NULL;
    bool tied = false;
    SC_EACH (call, &proposal->file->calls) {
        if (!sc_call_is_on_line(call, proposal->line) || !test(call) || (best && call->line < best->line))
            continue;
        tied = best && call->line == best->line;
        best = call;
    }
    if (best && !tied)
        return best;
    sc_proposal_set_refusal(proposal, "%s:%d has %s call of %s", proposal->file->relative, proposal->line,
                            best ? "more than one" : "no", what);
    return NULL;
}

const sc_source_call *sc_proposal_only_call(const sc_proposal *proposal, sc_call_test *test) {
    const sc_source_call *found = NULL;
    SC_EACH (call, &proposal->file->calls) {
        if (!test(call))
            continue;
        if (found)
            return NULL;
        found = call;
    }
    return found;
}

bool sc_call_is_training_arguments(const sc_source_call *call) {
    return sc_ends_with(call->name, "TrainingArguments") ||
           (sc_starts_with(call->origin, "trl.") && sc_ends_with(call->name, "Config") &&
            !sc_equal(call->name, "ModelConfig"));
}

bool sc_call_is_lightning_trainer(const sc_source_call *call) {
    return sc_equal(call->name, "Trainer") &&
           (sc_starts_with(call->origin, "lightning.") || sc_starts_with(call->origin, "pytorch_lightning."));
}

const char *sc_proposal_text(const sc_proposal *proposal, const sc_argument *argument) {
    sc_extent span = argument->span;
    return sc_copy_bytes(proposal->arena, proposal->file->content.bytes + span.start, span.end - span.start);
}

void sc_proposal_take_back(sc_proposal *proposal, const sc_proposal *before) {
    proposal->change.count = before->change.count;
    proposal->steps.count = before->steps.count;
    proposal->notes.count = before->notes.count;
}

void sc_proposal_say(sc_proposal *proposal, size_t offset, const char *what) {
    int line = 1;
    for (size_t i = 0; i < offset; i++)
        line += proposal->file->content.bytes[i] == '\n';
    sc_strings_add_once(proposal->arena, &proposal->steps,
                        sc_format(proposal->arena, "%s at %s:%d", what, proposal->file->relative, line));
}

bool sc_proposal_set_argument(sc_proposal *proposal, const sc_source_call *call, const char *keyword, int position,
                              const char *value) {
    const sc_argument *present = sc_source_argument(call, keyword, position);
    size_t mappings = 0;
    SC_EACH (argument, &call->arguments)
        mappings += sc_equal(argument->keyword, "**");
    if (!present && mappings > 1)
        return sc_proposal_refuse(proposal, "%s:%d passes several ** mappings, and any may hold %s",
                                  proposal->file->relative, call->line, keyword);
    const char *before = present ? sc_proposal_text(proposal, present) : NULL;
    if (sc_equal(before, value))
        return sc_proposal_refuse(proposal, "%s:%d already has %s=%s", proposal->file->relative, call->line, keyword,
                                  value);
    if (present && !present->is_literal)
        sc_proposal_note(proposal, "`%s` no longer decides %s; you may prefer to set it there.",
                         sc_shorten(proposal->arena, before, 60), keyword);
    *SC_PUSH(proposal->arena, &proposal->change) = (sc_change_part){proposal->file, call, keyword, value, position};
    sc_proposal_say(proposal, call->span.start, sc_format(proposal->arena, "%s=%s", keyword, value));
    return true;
}

void sc_proposal_replace(sc_proposal *proposal, sc_extent span, const char *text) {
    *SC_PUSH(proposal->arena, &proposal->change) =
        (sc_change_part){proposal->file, .edit = {span.start, span.end, text}};
}

bool sc_proposal_insert(sc_proposal *proposal, const sc_statement *before, const char *code) {
    if (!before->indent)
        return sc_proposal_refuse(proposal, "the statement at %s:%d does not start a line", proposal->file->relative,
                                  proposal->line);
    sc_proposal_replace(proposal, (sc_extent){before->line_start, before->line_start},
                        sc_format(proposal->arena, "%s%s%s", before->indent, code, proposal->file->newline));
    return true;
}

bool sc_proposal_rewrite(sc_proposal *proposal, const sc_statement *statement, const sc_strings *code) {
    if (!statement->indent || !statement->line_end)
        return sc_proposal_refuse_at(proposal, statement->node, "has more than one statement");
    sc_extent lines = {statement->line_start, statement->line_end};
    sc_strings comments = sc_node_comments(proposal->arena, statement->node, lines);
    const char *newline = proposal->file->newline;
    const char *beside = code->count && comments.count == 1 ? comments.items[--comments.count] : NULL;
    sc_text text = {.arena = proposal->arena};
    SC_EACH (comment, &comments)
        sc_text_format(&text, "%s%s%s", statement->indent, *comment, newline);
    for (size_t i = 0; i < code->count; i++)
        sc_text_format(&text, "%s%s%s%s%s", statement->indent, code->items[i], beside && !i ? "  " : "",
                       beside && !i ? beside : "", newline);
    if (code->count) {
        sc_proposal_replace(proposal, lines, sc_text_string(&text));
        return true;
    }
    sc_proposal_replace(proposal, (sc_extent){lines.start, lines.start}, sc_text_string(&text));
    *SC_PUSH(proposal->arena, &proposal->change) = (sc_change_part){proposal->file, .removed = statement};
    return true;
}

const char *sc_proposal_indent_step(const sc_proposal *proposal) {
    SC_EACH (statement, &proposal->file->statements)
        if (statement->indent && *statement->indent)
            return statement->indent;
    return "    ";
}

bool sc_proposal_wrap(sc_proposal *proposal, const sc_statement *first, const sc_statement *last, const char *header) {
    if (!first->indent || !last->line_end)
        return sc_proposal_refuse_at(proposal, last->node, "has more than one statement");
    for (const sc_ast *node = first->node; node < last->node->end; node++)
        if (node->statement->has_long_string)
            return sc_proposal_refuse_at(proposal, node, "has a string of several lines, which cannot be indented");
    *SC_PUSH(proposal->arena, &proposal->change) =
        (sc_change_part){proposal->file, .first = first, .last = last, .header = header,
                         .indent_step = sc_proposal_indent_step(proposal)};
    return true;
}

const char *sc_proposal_new_name(const sc_proposal *proposal, const sc_ast *near, const char *wanted) {
    const char *name = wanted;
    for (int number = 2; sc_node_mention(sc_node_function(near), name); number++)
        name = sc_format(proposal->arena, "%s_%d", wanted, number);
    return name;
}

bool sc_proposal_add_to_top(sc_proposal *proposal, const sc_ast *user, const char *lines) {
    size_t at = 0;
    SC_EACH_CHILD (node, proposal->file->nodes.items)
        if (node < user && sc_node_is(node, "Import ImportFrom") && node->statement->line_end)
            at = node->statement->line_end;
    if (!at)
        return sc_proposal_refuse(proposal, "%s has no imports at its top to add to", proposal->file->relative);
    sc_text text = {.arena = proposal->arena};
    sc_strings split = sc_split(proposal->arena, lines, '\n');
    SC_EACH (line, &split) {
        const char *rest = *line;
        for (; *rest == '\t'; rest++)
            sc_text_add(&text, sc_proposal_indent_step(proposal));
        sc_text_format(&text, "%s%s", rest, proposal->file->newline);
    }
    size_t blank = strspn(proposal->file->content.bytes + at, "\r\n") / strlen(proposal->file->newline);
    for (; blank < 2; blank++)
        sc_text_add(&text, proposal->file->newline);
    sc_proposal_replace(proposal, (sc_extent){at, at}, sc_text_string(&text));
    return true;
}

/* It goes before the first import, which is where Python's own modules stand. */
const char *sc_proposal_import(sc_proposal *proposal, const sc_ast *user, const char *module) {
    SC_EACH_CHILD (node, proposal->file->nodes.items) {
        const char *name = node < user ? sc_source_name_of(proposal->file, module, node->span.end) : NULL;
        if (name)
            return name;
    }
    SC_EACH_CHILD (node, proposal->file->nodes.items)
        if (node < user && sc_node_is(node, "Import ImportFrom") &&
            !sc_starts_with(sc_node_text(proposal->arena, node), "from __future__"))
            return sc_proposal_insert(proposal, node->statement, sc_format(proposal->arena, "import %s", module))
                       ? module
                       : NULL;
    sc_proposal_set_refusal(proposal, "%s has no imports at its top to add to", proposal->file->relative);
    return NULL;
}

const char *sc_proposal_name_torch(sc_proposal *proposal, const sc_statement *at) {
    const char *name = sc_source_name_of(proposal->file, "torch", at->span.start);
    return name ? name : sc_proposal_insert(proposal, at, "import torch") ? "torch" : NULL;
}
