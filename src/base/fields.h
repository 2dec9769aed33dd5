/* A struct and its JSON, described once. A table of fields both reads a stored file and writes it, so the rest of the
 * program sees only the struct, and a misspelt member does not compile.
 *
 *     static const sc_field loader_fields[] = {
 *         {SC_FIELD(sc_loader, batch_size)},
 *         {SC_FIELD_AS("num_workers", sc_loader, workers), SC_OR(-1)},
 *         {0},
 *     };
 *
 * A key with dots names a member of a nested object, so `machine.cpu` needs no table of its own. */
#ifndef SC_BASE_FIELDS_H
#define SC_BASE_FIELDS_H

#include <stddef.h>

#include "base/json.h"

typedef enum {
    SC_FIELD_BOOL,
    SC_FIELD_INT,
    SC_FIELD_UNSIGNED, /* and enums */
    SC_FIELD_INT64,
    SC_FIELD_SIZE, /* and uint64_t */
    SC_FIELD_NUMBER,
    SC_FIELD_STRING,
    SC_FIELD_STRINGS,
    SC_FIELD_RAW, /* a yyjson_val that is only ever passed on */
    SC_FIELD_OBJECT,
    SC_FIELD_LIST,
} sc_field_type;

/* A member that is missing, of another type or out of range reads as its fallback: by default false, 0, NULL, empty,
 * or for a double NaN. */
typedef struct sc_field {
    const char *key;
    size_t offset;
    sc_field_type type;
    const struct sc_field *fields; /* of an object, or of a list's items */
    size_t item_bytes;
    const char *const *names; /* ended by NULL: an enum is stored as its name */
    const char *text;         /* a string's fallback */
    bool has_fallback;
    double fallback;
    bool is_optional; /* not written while it equals its fallback */
} sc_field;

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression) */
#define SC_FIELD_AS(key, type, member)                                                                                 \
    key, offsetof(type, member),                                                                                       \
    _Generic(((type *)0)->member, bool: SC_FIELD_BOOL, int: SC_FIELD_INT, unsigned: SC_FIELD_UNSIGNED,                 \
             long: SC_FIELD_INT64, long long: SC_FIELD_INT64, unsigned long: SC_FIELD_SIZE,                            \
             unsigned long long: SC_FIELD_SIZE, double: SC_FIELD_NUMBER, const char *: SC_FIELD_STRING,                \
             sc_strings: SC_FIELD_STRINGS, yyjson_val *: SC_FIELD_RAW)
#define SC_FIELD(type, member) SC_FIELD_AS(#member, type, member)

/* A struct, and an SC_VECTOR of structs. A table whose one key is "" describes items that are not objects. */
#define SC_OBJECT(key, type, member, fields) key, offsetof(type, member), SC_FIELD_OBJECT, fields
#define SC_LIST(key, type, member, fields)                                                                             \
    key, offsetof(type, member), SC_FIELD_LIST, fields, sizeof *((type *)0)->member.items

#define SC_OR(value) .has_fallback = true, .fallback = (value)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */
/* clang-format on */

/* Sets every member that the table names. Accepts NULL, or any other value, for `object`. Strings are borrowed. */
void sc_fields_read(sc_arena *arena, const sc_field *fields, yyjson_val *object, void *out);

void sc_fields_write(sc_json object, const sc_field *fields, const void *from);

#endif
