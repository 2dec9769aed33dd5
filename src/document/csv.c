#include "document/csv.h"

#include <string.h>

#include "document/blocks.h"
#include "document/printable.h"

static bool is_negative_number(const char *cell) {
    size_t digits = cell[0] == '-' ? strspn(cell + 1, "0123456789.") : 0;
    if (!digits)
        return false;
    const char *rest = cell + 1 + digits;
    if (*rest != 'e')
        return !*rest;
    rest += rest[1] == '-' || rest[1] == '+' ? 2 : 1;
    return *rest && !rest[strspn(rest, "0123456789")];
}

static bool looks_like_formula(const char *cell) {
    const char *start = cell + strspn(cell, " \t\n");
    return *start && strchr("=+-@", *start) && !is_negative_number(cell);
}

static void add_cell(sc_text *out, const char *cell) {
    const char *quote = strpbrk(cell, "\",;\t\n") ? "\"" : "";
    sc_text_add(out, quote);
    sc_text_add(out, looks_like_formula(cell) ? "'" : "");
    for (const char *at; (at = strchr(cell, '"')); cell = at + 1) {
        sc_text_add_bytes(out, cell, at - cell);
        sc_text_add(out, "\"\"");
    }
    sc_text_add(out, cell);
    sc_text_add(out, quote);
}

static const char *write_table(sc_arena *arena, const sc_block *table) {
    sc_text out = {.arena = arena};
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t column = i % table->columns;
        add_cell(&out, sc_printable_lines(arena, sc_block_cell(table, i / table->columns, column)));
        sc_text_add(&out, column + 1 < table->columns ? "," : "\r\n");
    }
    return sc_text_string(&out);
}

sc_csv_tables sc_document_csv(const sc_document *document) {
    sc_csv_tables tables = {0};
    const char *heading = document->title;
    SC_EACH (block, &document->blocks) {
        if (block->kind == SC_BLOCK_HEADING)
            heading = block->text;
        if (block->kind == SC_BLOCK_TABLE && block->audience != SC_SHOW_IN_TERMINAL)
            *SC_PUSH(document->arena, &tables) = (sc_csv_table){heading, write_table(document->arena, block)};
    }
    return tables;
}
