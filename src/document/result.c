#include "document/result.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "document/blocks.h"

struct sc_result_table {
    const char *heading;
    size_t rows;             /* that are shown */
    size_t block, first_row; /* the block exists once a row has a cell */
    bool has_block, has_json;
};

sc_result sc_result_new(sc_arena *arena, const char *kind, const char *title, const char *folder) {
    sc_result result = {sc_json_new(arena), sc_document_new(arena, title, folder)};
    sc_json_add_string(result.json, "kind", kind);
    sc_json_add_int(result.json, "schema", SC_RESULT_SCHEMA);
    return result;
}

/* The first row brings the headings, which a table keeps before its cells. */
static void add_cell(sc_result row, const char *heading, const char *text) {
    sc_document *document = row.document;
    struct sc_result_table *table = row.table;
    if (!table->has_block) {
        if (table->heading)
            sc_document_heading(document, table->heading);
        table->has_block = true;
        table->block = document->blocks.count;
        table->first_row = table->rows;
        *SC_PUSH(document->arena, &document->blocks) = (sc_block){SC_BLOCK_TABLE, document->audience, ""};
    }
    sc_block *block = &document->blocks.items[table->block];
    sc_strings *cells = &block->cells;
    if (table->rows == table->first_row) {
        *SC_PUSH(document->arena, cells) = NULL;
        memmove(cells->items + block->columns + 1, cells->items + block->columns, block->columns * sizeof(char *));
        cells->items[block->columns++] = heading;
    } else {
        assert(block->columns && sc_equal(cells->items[cells->count % block->columns], heading));
    }
    *SC_PUSH(document->arena, cells) = text ? text : row.blank ? row.blank : "";
}

static bool is_marked(const char *label) {
    return *label == '>' || *label == '$';
}

static void show(sc_result to, const char *label, const char *text) {
    if (to.table)
        add_cell(to, label, text);
    else if (text)
        sc_document_fact(to.document, label + is_marked(label), text);
}

static const char *say(sc_arena *arena, double value, sc_unit unit) {
    switch (unit) {
    case SC_UNIT_INDEX:
        return sc_format(arena, "%.0f", value);
    case SC_UNIT_SECONDS:
        return sc_say_seconds(arena, value);
    case SC_UNIT_MILLISECONDS:
        return sc_say_seconds(arena, value / 1e3);
    case SC_UNIT_MICROSECONDS:
        return sc_say_seconds(arena, value / 1e6);
    case SC_UNIT_BYTES:
        return sc_say_bytes(arena, value);
    case SC_UNIT_MIB:
        return sc_say_bytes(arena, value * (1 << 20));
    case SC_UNIT_BARE_MIB:
        return sc_format(arena, "%.1f", fabs(value) < 0.05 ? 0 : value);
    case SC_UNIT_SHARE:
        return sc_say_share(arena, value);
    case SC_UNIT_PERCENT:
        return sc_say_share(arena, value / 100);
    default:
        return sc_say_number(arena, value);
    }
}

void sc_result_number(sc_result to, const char *key, const char *label, double value, sc_unit unit) {
    sc_arena *arena = to.json.arena;
    bool is_integer = unit == SC_UNIT_COUNT || unit == SC_UNIT_INDEX || unit == SC_UNIT_BYTES;
    sc_json object = sc_json_descend(to.json, &key);
    if (key && is_integer && value == rint(value) && fabs(value) < 9e18)
        sc_json_add_int(object, key, (int64_t)value);
    else if (key)
        sc_json_add_number(object, key, value);
    if (label && !to.is_hidden)
        show(to, is_marked(label) ? label : sc_format(arena, ">%s", label),
             isnan(value) ? NULL : say(arena, value, unit));
}

void sc_result_text(sc_result to, const char *key, const char *label, const char *value) {
    sc_json object = sc_json_descend(to.json, &key);
    if (key)
        sc_json_add_string(object, key, value);
    if (label && !to.is_hidden)
        show(to, label, value);
}

void sc_result_flag(sc_result to, const char *key, const char *label, bool value) {
    sc_json object = sc_json_descend(to.json, &key);
    if (key)
        sc_json_add_bool(object, key, value);
    if (label && !to.is_hidden)
        show(to, label, value ? "yes" : "no");
}

void sc_result_strings(sc_result to, const char *key, const char *label, const sc_strings *values) {
    sc_json object = sc_json_descend(to.json, &key);
    if (key)
        sc_json_add_strings(object, key, values);
    if (label && !to.is_hidden)
        show(to, label, values->count ? sc_strings_join(object.arena, values, ", ") : NULL);
}

void sc_result_say(sc_result to, const char *label, const char *format, ...) {
    if (!label || to.is_hidden)
        return;
    sc_text text = {.arena = to.json.arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    show(to, label, sc_text_string(&text));
}

void sc_result_raw(sc_result to, const char *key, yyjson_val *value) {
    sc_json object = sc_json_descend(to.json, &key);
    sc_json_add_read(object, key, value);
}

sc_result sc_result_object(sc_result to, const char *key) {
    if (!key)
        return sc_result_again(to);
    key = sc_format(to.json.arena, "%s.", key);
    to.json = sc_json_descend(to.json, &key);
    return to;
}

sc_result sc_result_if(sc_result to, bool is_shown) {
    to.is_hidden = to.is_hidden || !is_shown;
    return to;
}

sc_result sc_result_again(sc_result to) {
    to.json = sc_json_nowhere(to.json.arena);
    return to;
}

sc_result sc_result_list(sc_result to, const char *key, const char *heading) {
    sc_json parent = sc_json_descend(to.json, &key);
    to = sc_result_if(to, !to.table); /* a table has no room for another */
    to.json = key ? sc_json_add_array(parent, key) : parent;
    to.table = SC_NEW(parent.arena, struct sc_result_table);
    *to.table = (struct sc_result_table){.heading = heading, .has_json = key};
    return to;
}

static sc_result start_row(sc_result list, sc_json object, bool is_shown) {
    list = sc_result_if(list, is_shown);
    list.json = object;
    list.table->rows += !list.is_hidden;
    return list;
}

sc_result sc_result_row(sc_result list, bool is_shown) {
    return start_row(list, list.table->has_json ? sc_json_add_object(list.json, NULL) : sc_result_again(list).json,
                     is_shown);
}

sc_result sc_result_place_row(sc_result list, const sc_place *place, bool is_shown) {
    assert(list.table->has_json);
    return start_row(list, sc_place_add_json(list.json, place), is_shown);
}

sc_result sc_result_details(sc_result row, bool is_shown) {
    return (sc_result){row.json, row.document, .is_hidden = !is_shown};
}

void sc_result_verdict(sc_result to, sc_tone tone, const char *text) {
    sc_json_add_string(to.json, "verdict", text);
    if (!to.is_hidden)
        sc_document_verdict(to.document, tone, text);
}

void sc_result_findings(sc_result to, const sc_findings *findings) {
    sc_findings_add_json(to.json, "findings", findings);
    if (findings->count && !to.is_hidden)
        sc_document_findings(to.document, findings);
}

void sc_result_limits(sc_result to, const sc_strings *limits) {
    sc_json_add_strings(to.json, "limits", limits);
    if (!limits->count || to.is_hidden)
        return;
    sc_audience audience = to.document->audience;
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    if (audience != SC_SHOW_IN_TERMINAL)
        sc_document_heading(to.document, "Limits");
    sc_document_show(to.document, audience);
    sc_document_list(to.document, "limit", limits);
}
