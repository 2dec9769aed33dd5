/* A table of an analysis. Each call on a row adds a member to its JSON, and says how people are shown it:
 *
 *     sc_row_number(row, "size_bytes", ">size", bytes, SC_UNIT_BYTES);
 *
 * A NULL key leaves the value out of the JSON and the CSV, and a NULL heading out of the document. Unlike the lists of
 * document/result.h, several tables may be filled at once, rows need not have the same columns, and integers keep all
 * 64 bits. */
#ifndef SC_BUNDLE_TABLE_H
#define SC_BUNDLE_TABLE_H

#include "document/result.h"

typedef struct {
    const char *heading, *text;
} sc_row_cell;

typedef struct {
    sc_json json;
    SC_VECTOR(sc_row_cell) cells;
    bool is_hidden; /* from people */
    bool is_detail; /* hidden unless the table `shows_details` */
    bool is_urgent; /* comes first in the terminal, if the table has a `limit` */
} sc_row;

typedef struct {
    const char *key;   /* in the JSON, and the name of its CSV file */
    const char *title; /* without one, people are not shown it */
    sc_audience audience;
    bool lacks_json, lacks_csv, shows_details;
    size_t limit;    /* of the rows in the terminal, or 0 */
    size_t left_out; /* rows that the caller hid to keep a limit of its own */
    sc_json parent, list;
    SC_VECTOR(sc_row *) rows;
} sc_table;

/* Puts the table in its parent's JSON, even if it gets no row. */
void sc_table_start(sc_table *table);

sc_row *sc_table_row(sc_table *table);

/* A column is shown if some row has a text for it, and other rows get "-". Headings are those of sc_document_table. */
void sc_row_text(sc_row *row, const char *key, const char *heading, const char *text);

/* `unit` is SC_UNIT_COUNT, SC_UNIT_INDEX or SC_UNIT_BYTES. */
void sc_row_number(sc_row *row, const char *key, const char *heading, int64_t value, sc_unit unit);
const char *sc_say_integer(sc_arena *arena, int64_t value, sc_unit unit);

const char *sc_say_change(sc_arena *arena, int64_t bytes);                   /* "+1.5 MiB" */
const char *sc_say_several(sc_arena *arena, size_t count, const char *noun); /* "1 tensor", "2 tensors" */

void sc_table_show(const sc_table *table, sc_document *document);

/* Every member of every row, unrounded. The table must have a row. */
const char *sc_table_csv(const sc_table *table);

#endif
