/* The inside of a document, and the wording that its writers share. Private to this folder. */
#ifndef SC_DOCUMENT_BLOCKS_H
#define SC_DOCUMENT_BLOCKS_H

#include "base/text.h"
#include "document/content.h"

typedef enum {
    SC_BLOCK_VERDICT,
    SC_BLOCK_HEADING,
    SC_BLOCK_PARAGRAPH,
    SC_BLOCK_FACTS,
    SC_BLOCK_LIST,
    SC_BLOCK_TABLE,
    SC_BLOCK_CODE,
    SC_BLOCK_FINDINGS,
    SC_BLOCK_SHARES,
    SC_BLOCK_PLOT,
    SC_BLOCK_ESTIMATES,
    SC_BLOCK_FLAME,
    SC_BLOCK_TREE,
} sc_block_kind;

typedef struct {
    sc_block_kind kind;
    sc_audience audience;
    const char *text; /* its content, or its title; never NULL */
    const char *language;
    sc_tone tone;
    /* A list's items; facts as name, value, name, ...; a table's headings and then its rows. None is NULL.
     * Estimates are a table too, for the writers that cannot draw them. */
    sc_strings cells;
    size_t columns;
    sc_findings findings;
    sc_plot plot;
    sc_tree tree;
    double reference;
    SC_VECTOR(sc_share) shares;
    SC_VECTOR(sc_estimate) estimates;
    SC_VECTOR(sc_flame_node) nodes;
} sc_block;

struct sc_document {
    sc_arena *arena;
    const char *title, *folder;
    sc_audience audience;
    SC_VECTOR(sc_block) blocks;
};

/* Shares below this are left out of a line or a bar. */
#define SC_SMALLEST_SHARE 0.005

/* Whether the block just before this one in the report files is a heading. */
bool sc_block_follows_heading(const sc_document *document, const sc_block *block);

bool sc_block_column_is_right(const sc_block *table, size_t column);
bool sc_block_column_is_code(const sc_block *table, size_t column);

/* Row 0 holds the headings, here without their marks. */
const char *sc_block_cell(const sc_block *table, size_t row, size_t column);

/* "42% of the time", or why a finding has no share. */
const char *sc_finding_weight(sc_arena *arena, const sc_finding *finding);

/* `path`, relative if it is below the document's folder. */
const char *sc_document_path(const sc_document *document, const char *path);

/* "train.py:12". */
const char *sc_document_place(const sc_document *document, const sc_place *place);

/* "in main, 31%, mostly inside load", or "". */
const char *sc_place_detail(sc_arena *arena, const sc_place *place);

#endif
