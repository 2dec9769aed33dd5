#include "document/amend.h"

#include <string.h>

#include "document/blocks.h"

void sc_document_restate(sc_document *document, const char *name, const char *value) {
    SC_EACH (block, &document->blocks)
        for (size_t i = 0; block->kind == SC_BLOCK_FACTS && i < block->cells.count; i += 2)
            if (sc_equal(block->cells.items[i], name))
                block->cells.items[i + 1] = value;
}

static size_t end_of_opening(const sc_document *document) {
    size_t at = 0;
    for (; at < document->blocks.count; at++) {
        const sc_block *block = &document->blocks.items[at];
        bool is_short = block->kind == SC_BLOCK_VERDICT || block->kind == SC_BLOCK_FACTS ||
                        block->kind == SC_BLOCK_SHARES || block->kind == SC_BLOCK_CODE;
        if (!is_short || block->audience != SC_SHOW_EVERYWHERE)
            break;
    }
    return at;
}

static size_t start_of_sections(const sc_document *document) {
    size_t at = 0;
    for (size_t i = 0; i < document->blocks.count; i++)
        at = document->blocks.items[i].kind == SC_BLOCK_FINDINGS ? i : at;
    while (at < document->blocks.count && document->blocks.items[at].kind != SC_BLOCK_HEADING)
        at++;
    return at;
}

void sc_document_insert(sc_document *document, sc_document_spot spot, const sc_document *part) {
    size_t at = spot == SC_AFTER_OPENING ? end_of_opening(document) : start_of_sections(document);
    SC_EACH (added, &part->blocks) {
        *SC_PUSH(document->arena, &document->blocks) = *added;
        sc_block *place = &document->blocks.items[at++];
        memmove(place + 1, place, (document->blocks.count - at) * sizeof *place);
        *place = *added;
    }
}
