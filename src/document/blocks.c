#include "document/blocks.h"

#include "base/file.h"

bool sc_block_follows_heading(const sc_document *document, const sc_block *block) {
    while (block > document->blocks.items)
        if ((--block)->audience != SC_SHOW_IN_TERMINAL)
            return block->kind == SC_BLOCK_HEADING;
    return false;
}

bool sc_block_column_is_right(const sc_block *table, size_t column) {
    return table->cells.items[column][0] == '>';
}

bool sc_block_column_is_code(const sc_block *table, size_t column) {
    return table->cells.items[column][0] == '$';
}

const char *sc_block_cell(const sc_block *table, size_t row, size_t column) {
    bool marked = row == 0 && (sc_block_column_is_right(table, column) || sc_block_column_is_code(table, column));
    return table->cells.items[row * table->columns + column] + marked;
}

const char *sc_finding_weight(sc_arena *arena, const sc_finding *finding) {
    if (finding->basis != SC_BASIS_MEASURED)
        return "cost not measured";
    if (!(finding->score > 0))
        return sc_basis_name(finding->basis);
    return sc_format(arena, "%s of the %s", sc_say_share(arena, finding->score),
                     finding->score_is_of_memory ? "memory" : "time");
}

const char *sc_document_path(const sc_document *document, const char *path) {
    const char *below = sc_path_below(path, document->folder);
    return below ? below : path ? path : "";
}

const char *sc_document_place(const sc_document *document, const sc_place *place) {
    return sc_format(document->arena, "%s:%d", sc_document_path(document, place->file), place->line);
}

const char *sc_place_detail(sc_arena *arena, const sc_place *place) {
    sc_strings parts = {0};
    if (place->function && *place->function && !sc_equal(place->function, "<module>"))
        *SC_PUSH(arena, &parts) = sc_format(arena, "in %s", place->function);
    if (place->share > 0)
        *SC_PUSH(arena, &parts) = sc_format(arena, "%s of the time", sc_say_share(arena, place->share));
    if (place->inside)
        *SC_PUSH(arena, &parts) = sc_format(arena, "mostly inside %s", place->inside);
    return sc_strings_join(arena, &parts, ", ");
}
