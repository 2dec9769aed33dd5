#include "document/document.h"

#include <assert.h>
#include <math.h>

#include "document/blocks.h"

static const char *or_empty(const char *text) {
    return text ? text : "";
}

sc_document *sc_document_new(sc_arena *arena, const char *title, const char *folder) {
    sc_document *document = SC_NEW(arena, sc_document);
    *document = (sc_document){.arena = arena, .title = or_empty(title), .folder = folder};
    return document;
}

void sc_document_show(sc_document *document, sc_audience audience) {
    document->audience = audience;
}

static sc_block *add_block(sc_document *document, sc_block_kind kind, const char *text) {
    sc_block *block = SC_PUSH(document->arena, &document->blocks);
    *block = (sc_block){.kind = kind, .audience = document->audience, .text = or_empty(text)};
    return block;
}

static void add_cells(sc_arena *arena, sc_block *block, const char *const *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        *SC_PUSH(arena, &block->cells) = or_empty(cells[i]);
}

static sc_block *last_block(sc_document *document) {
    return document->blocks.count ? &document->blocks.items[document->blocks.count - 1] : NULL;
}

void sc_document_verdict(sc_document *document, sc_tone tone, const char *text) {
    add_block(document, SC_BLOCK_VERDICT, text)->tone = tone;
}

void sc_document_heading(sc_document *document, const char *text) {
    add_block(document, SC_BLOCK_HEADING, text);
}

void sc_document_paragraph(sc_document *document, const char *text) {
    add_block(document, SC_BLOCK_PARAGRAPH, text);
}

void sc_document_fact(sc_document *document, const char *name, const char *value) {
    sc_block *block = last_block(document);
    if (!block || block->kind != SC_BLOCK_FACTS || block->audience != document->audience)
        block = add_block(document, SC_BLOCK_FACTS, NULL);
    add_cells(document->arena, block, (const char *[]){name, value}, 2);
}

void sc_document_list(sc_document *document, const char *prefix, const sc_strings *items) {
    if (items->count)
        add_cells(document->arena, add_block(document, SC_BLOCK_LIST, prefix), items->items, items->count);
}

void sc_document_table(sc_document *document, const char *const *headings, size_t columns) {
    assert(columns > 0);
    sc_block *block = add_block(document, SC_BLOCK_TABLE, NULL);
    block->columns = columns;
    add_cells(document->arena, block, headings, columns);
}

void sc_document_row(sc_document *document, const char *const *cells) {
    sc_block *block = last_block(document);
    assert(block && block->kind == SC_BLOCK_TABLE);
    add_cells(document->arena, block, cells, block->columns);
}

void sc_document_code(sc_document *document, const char *language, const char *text) {
    add_block(document, SC_BLOCK_CODE, text)->language = language ? language : "text";
}

void sc_document_findings(sc_document *document, const sc_findings *findings) {
    add_block(document, SC_BLOCK_FINDINGS, NULL)->findings = *findings;
}

void sc_document_shares(sc_document *document, const char *name, const sc_share *shares, size_t count) {
    sc_block *block = add_block(document, SC_BLOCK_SHARES, name);
    for (size_t i = 0; i < count; i++)
        if (isfinite(shares[i].share) && shares[i].share > 0)
            *SC_PUSH(document->arena, &block->shares) =
                (sc_share){shares[i].name, shares[i].share, shares[i].detail, i};
    if (!block->shares.count)
        document->blocks.count--;
}

void sc_document_plot(sc_document *document, const sc_plot *plot) {
    add_block(document, SC_BLOCK_PLOT, plot->title)->plot = *plot;
}

void sc_document_estimates(sc_document *document, const char *title, double reference, const sc_estimate *estimates,
                           size_t count) {
    if (!count)
        return;
    sc_block *block = add_block(document, SC_BLOCK_ESTIMATES, title);
    sc_arena *arena = document->arena;
    block->reference = reference;
    block->columns = 3;
    add_cells(arena, block, (const char *[]){title, ">estimate", ">interval"}, 3);
    for (const sc_estimate *each = estimates; each < estimates + count; each++) {
        *SC_PUSH(arena, &block->estimates) = *each;
        const char *point = isfinite(each->point) ? sc_format(arena, "%.3f", each->point) : "unknown";
        bool bare = isnan(each->low) || isnan(each->high);
        const char *interval = bare ? "" : sc_format(arena, "%.3f to %.3f", each->low, each->high);
        add_cells(arena, block, (const char *[]){each->label, point, interval}, 3);
    }
}

void sc_document_flame(sc_document *document, const char *title, const sc_flame_node *nodes, size_t count) {
    if (!count)
        return;
    sc_block *block = add_block(document, SC_BLOCK_FLAME, title);
    for (size_t i = 0; i < count; i++) {
        assert(nodes[i].parent < 0 || (size_t)nodes[i].parent < i);
        *SC_PUSH(document->arena, &block->nodes) = nodes[i];
    }
}

void sc_document_tree(sc_document *document, const sc_tree *tree) {
    add_block(document, SC_BLOCK_TREE, tree->title)->tree = *tree;
}
