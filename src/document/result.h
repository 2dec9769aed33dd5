/* A result, described once: each call adds a member to its JSON and says how people are shown it.
 *
 *     sc_result_number(result, "window.duration_s", "window", seconds, SC_UNIT_SECONDS);
 *
 * A NULL key leaves the field out of the JSON, and a NULL label out of the document. A key with dots names a member of
 * a nested object. A labelled field is a fact, or in a row a cell under that heading. Pictures, headings and other
 * things that only people see go straight to `document`. Strings that are shown are borrowed, as they are there. */
#ifndef SC_DOCUMENT_RESULT_H
#define SC_DOCUMENT_RESULT_H

#include "document/document.h"

/* The `schema` of every result. */
enum { SC_RESULT_SCHEMA = 1 };

/* The whole of a result, or one object, list or row in it. */
typedef struct {
    sc_json json;
    sc_document *document;
    struct sc_result_table *table; /* of a list, and of its rows */
    bool is_hidden;                /* its labels are ignored */
    const char *blank;             /* set on a list: the cell for NaN and NULL, if it is not to be empty */
} sc_result;

/* What a number in the JSON counts, which decides how it is written for people. */
typedef enum {
    SC_UNIT_NONE,
    SC_UNIT_COUNT, /* an integer */
    SC_UNIT_INDEX, /* an integer that names something, so it has no separators */
    SC_UNIT_SECONDS,
    SC_UNIT_MILLISECONDS,
    SC_UNIT_MICROSECONDS,
    SC_UNIT_BYTES, /* an integer */
    SC_UNIT_MIB,
    SC_UNIT_BARE_MIB, /* "412.5", so that a column can be compared at a glance */
    SC_UNIT_SHARE,    /* 0 to 1 */
    SC_UNIT_PERCENT,
} sc_unit;

/* Starts with `kind` and `schema`. `title` and `folder` are those of sc_document_new. */
sc_result sc_result_new(sc_arena *arena, const char *kind, const char *title, const char *folder);

/* NaN and NULL are null in the JSON, an empty cell, and no fact at all. */
void sc_result_number(sc_result to, const char *key, const char *label, double value, sc_unit unit);
void sc_result_text(sc_result to, const char *key, const char *label, const char *value);
void sc_result_flag(sc_result to, const char *key, const char *label, bool value);
void sc_result_strings(sc_result to, const char *key, const char *label, const sc_strings *values);

/* A fact or a cell that only people see, such as a sentence made of several fields. */
SC_PRINTF(3, 4) void sc_result_say(sc_result to, const char *label, const char *format, ...);

/* Only in the JSON: a copy of a value that was read, or null for NULL. */
void sc_result_raw(sc_result to, const char *key, yyjson_val *value);

/* The member's object, made if it is not there yet, so that several sections can add to it. */
sc_result sc_result_object(sc_result to, const char *key);

/* The same part, whose labels count only if `is_shown`. */
sc_result sc_result_if(sc_result to, bool is_shown);

/* The same part, whose keys are ignored: for showing it again, to another audience. */
sc_result sc_result_again(sc_result to);

/* A list of objects, and a table of their labelled fields, under `heading` unless that is NULL. Every row that is shown
 * must have the same labels. Without such a row there is neither table nor heading. Numbers are aligned to the right,
 * and a label may start with a mark of sc_document_table. */
sc_result sc_result_list(sc_result to, const char *key, const char *heading);
sc_result sc_result_row(sc_result list, bool is_shown);

/* A row that starts with the members of a place. The list must have a key. */
sc_result sc_result_place_row(sc_result list, const sc_place *place, bool is_shown);

/* A row's object, apart from its table: labelled fields are facts again, and a list is a table of its own. Without
 * this, a list inside a row is only in the JSON. */
sc_result sc_result_details(sc_result row, bool is_shown);

/* `verdict`, which opens the document. */
void sc_result_verdict(sc_result to, sc_tone tone, const char *text);

/* `findings`. */
void sc_result_findings(sc_result to, const sc_findings *findings);

/* `limits`, which the report files put under a heading. */
void sc_result_limits(sc_result to, const sc_strings *limits);

#endif
