#include "bundle/table.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "document/csv.h"

enum { MAX_ROWS_IN_FILES = 10000 };

typedef SC_VECTOR(const sc_row *) row_list;

void sc_table_start(sc_table *table) {
    sc_arena *arena = table->parent.arena;
    if (table->list.arena)
        return;
    sc_json home = !table->lacks_json ? table->parent : table->lacks_csv ? sc_json_nowhere(arena) : sc_json_new(arena);
    table->list = sc_json_add_array(home, table->key ? table->key : "");
}

sc_row *sc_table_row(sc_table *table) {
    sc_table_start(table);
    sc_row *row = SC_NEW(table->parent.arena, sc_row);
    *row = (sc_row){sc_json_add_object(table->list, NULL), .is_hidden = !table->title};
    return *SC_PUSH(table->parent.arena, &table->rows) = row;
}

void sc_row_text(sc_row *row, const char *key, const char *heading, const char *text) {
    if (key)
        sc_json_add_string(row->json, key, text);
    if (heading && text && !row->is_hidden)
        *SC_PUSH(row->json.arena, &row->cells) = (sc_row_cell){heading, text};
}

void sc_row_number(sc_row *row, const char *key, const char *heading, int64_t value, sc_unit unit) {
    if (key)
        sc_json_add_int(row->json, key, value);
    if (heading && !row->is_hidden)
        sc_row_text(row, NULL, heading, sc_say_integer(row->json.arena, value, unit));
}

const char *sc_say_integer(sc_arena *arena, int64_t value, sc_unit unit) {
    if (unit == SC_UNIT_BYTES)
        return value < 0 ? sc_say_change(arena, value) : sc_say_bytes(arena, (double)value);
    return unit == SC_UNIT_COUNT ? sc_say_number(arena, (double)value) : sc_format(arena, "%" PRId64, value);
}

const char *sc_say_change(sc_arena *arena, int64_t bytes) {
    return sc_format(arena, "%s%s", bytes < 0 ? "-" : "+",
                     sc_say_bytes(arena, bytes < 0 ? -(double)bytes : (double)bytes));
}

const char *sc_say_several(sc_arena *arena, size_t count, const char *noun) {
    return sc_format(arena, "%s %s%s", sc_say_number(arena, (double)count), noun, count == 1 ? "" : "s");
}

/* Where the column is, or SIZE_MAX. The search starts at `expected`, which is just after its neighbour in the row. */
static size_t find_column(const sc_strings *columns, const char *name, size_t expected) {
    for (size_t i = 0; i < columns->count; i++)
        if (sc_equal(columns->items[(expected + i) % columns->count], name))
            return (expected + i) % columns->count;
    return SIZE_MAX;
}

/* The same, but a new column is put there. */
static size_t place_column(sc_arena *arena, sc_strings *columns, const char *name, size_t expected) {
    size_t found = find_column(columns, name, expected);
    if (found != SIZE_MAX)
        return found;
    *SC_PUSH(arena, columns) = NULL;
    memmove(columns->items + expected + 1, columns->items + expected, (columns->count - 1 - expected) * sizeof name);
    columns->items[expected] = name;
    return expected;
}

static void show_rows(const sc_table *table, sc_document *document, sc_audience audience, const row_list *rows,
                      size_t limit) {
    sc_arena *arena = table->parent.arena;
    size_t shown = rows->count < limit ? rows->count : limit, left_out = table->left_out + rows->count - shown;
    sc_strings columns = {0};
    SC_EACH (row, rows)
        for (size_t i = 0, next = 0; i < (*row)->cells.count; i++)
            next = place_column(arena, &columns, (*row)->cells.items[i].heading, next) + 1;
    if (!columns.count)
        return;
    sc_document_show(document, audience);
    sc_document_heading(document, table->title);
    sc_document_table(document, columns.items, columns.count);
    const char **texts = SC_NEW_ARRAY(arena, const char *, columns.count);
    for (size_t i = 0; i < shown; i++) {
        for (size_t column = 0; column < columns.count; column++)
            texts[column] = "-";
        SC_EACH (cell, &rows->items[i]->cells)
            texts[find_column(&columns, cell->heading, 0)] = cell->text;
        sc_document_row(document, texts);
    }
    if (left_out)
        sc_document_paragraph(document, sc_format(arena, "Not shown: %s. %s", sc_say_several(arena, left_out, "row"),
                                                  limit == MAX_ROWS_IN_FILES && audience == SC_SHOW_IN_FILES
                                                      ? "The JSON has all."
                                                      : "`--limit` shows more, and the JSON has all."));
    sc_document_show(document, SC_SHOW_EVERYWHERE);
}

void sc_table_show(const sc_table *table, sc_document *document) {
    sc_arena *arena = table->parent.arena;
    row_list visible = {0}, urgent_first = {0};
    SC_EACH (row, &table->rows)
        if (table->title && !(*row)->is_hidden && (!(*row)->is_detail || table->shows_details))
            *SC_PUSH(arena, &visible) = *row;
    if (!table->limit) {
        show_rows(table, document, table->audience, &visible, SIZE_MAX);
        return;
    }
    for (int urgent = 1; urgent >= 0; urgent--)
        SC_EACH (row, &visible)
            if ((*row)->is_urgent == urgent)
                *SC_PUSH(arena, &urgent_first) = *row;
    show_rows(table, document, SC_SHOW_IN_TERMINAL, &urgent_first, table->limit);
    show_rows(table, document, SC_SHOW_IN_FILES, &visible, MAX_ROWS_IN_FILES);
}

const char *sc_table_csv(const sc_table *table) {
    sc_arena *arena = table->parent.arena;
    sc_strings columns = {0}, texts = {0};
    size_t i, n;
    yyjson_mut_val *key, *value;
    SC_EACH (row, &table->rows) {
        yyjson_mut_obj_foreach ((*row)->json.value, i, n, key, value)
            if (find_column(&columns, yyjson_mut_get_str(key), i) == SIZE_MAX)
                *SC_PUSH(arena, &columns) = yyjson_mut_get_str(key);
    }
    SC_EACH (column, &columns) /* torch-cudagraph-debug's name for that column */
        *SC_PUSH(arena, &texts) = sc_equal(*column, "stack_frames") ? "stack_frames_json" : *column;
    sc_document *sheet = sc_document_new(arena, "", NULL);
    sc_document_table(sheet, texts.items, texts.count);
    SC_EACH (row, &table->rows) {
        SC_EACH (text, &texts)
            *text = "";
        yyjson_mut_obj_foreach ((*row)->json.value, i, n, key, value) {
            texts.items[find_column(&columns, yyjson_mut_get_str(key), i)] =
                yyjson_mut_is_str(value) || yyjson_mut_is_null(value)
                    ? yyjson_mut_get_str(value)
                    : sc_json_write((sc_json){arena, (*row)->json.doc, value}, false);
        }
        sc_document_row(sheet, texts.items);
    }
    return sc_document_csv(sheet).items[0].text;
}
