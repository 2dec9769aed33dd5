/* yyjson, with documents that live in an arena, output that is always strict JSON, and readers that accept anything. */
#ifndef SC_BASE_JSON_H
#define SC_BASE_JSON_H

#include <stdint.h>
#include <yyjson.h>

#include "base/error.h"
#include "base/vector.h"

/* An object or array being built. */
typedef struct {
    sc_arena *arena;
    yyjson_mut_doc *doc;
    yyjson_mut_val *value;
} sc_json;

/* An empty object. */
sc_json sc_json_new(sc_arena *arena);

/* Takes whatever is added, and keeps nothing. */
static inline sc_json sc_json_nowhere(sc_arena *arena) {
    return (sc_json){arena};
}

/* Each adds a member to an object, or, with a NULL key, an item to an array. Keys and strings are copied. */
sc_json sc_json_add_object(sc_json to, const char *key);
sc_json sc_json_add_array(sc_json to, const char *key);
void sc_json_add_null(sc_json to, const char *key);
void sc_json_add_bool(sc_json to, const char *key, bool value);
void sc_json_add_int(sc_json to, const char *key, int64_t value);
void sc_json_add_number(sc_json to, const char *key, double value);      /* 9 digits; null unless finite */
void sc_json_add_string(sc_json to, const char *key, const char *value); /* null for NULL; repairs UTF-8 */
void sc_json_add_strings(sc_json to, const char *key, const sc_strings *values);
void sc_json_add_read(sc_json to, const char *key, yyjson_val *value); /* a copy; null for NULL */
void sc_json_add_built(sc_json to, const char *key, sc_json value);    /* a copy */

/* Follows a key such as "torch.version", making objects on the way, and leaves its last part in `key`, which may point
 * to NULL. */
sc_json sc_json_descend(sc_json object, const char **key);

/* On one line, or indented by 2. No final newline. */
const char *sc_json_write(sc_json json, bool indented);
SC_MUST_USE sc_status sc_json_save(sc_json json, const char *path, sc_error *err);

/* What was built, in the form that the readers below take. */
yyjson_val *sc_json_freeze(sc_json json);

/* `name` says where the text came from, in an error. Nesting deeper than 200 is refused. */
SC_MUST_USE sc_status sc_json_parse(sc_arena *arena, const char *text, size_t length, const char *name,
                                    yyjson_val **out, sc_error *err);

/* A file of at most 256 MiB, in UTF-8 or UTF-16. */
SC_MUST_USE sc_status sc_json_load(sc_arena *arena, const char *path, yyjson_val **out, sc_error *err);

/* Members by a path such as "torch.version". A missing member, or one of another type, gives the fallback. */
yyjson_val *sc_json_get(yyjson_val *object, const char *path);
const char *sc_json_string(yyjson_val *object, const char *path, const char *fallback);
double sc_json_number(yyjson_val *object, const char *path, double fallback);
int64_t sc_json_int(yyjson_val *object, const char *path, int64_t fallback);
bool sc_json_bool(yyjson_val *object, const char *path, bool fallback);
sc_strings sc_json_strings(sc_arena *arena, yyjson_val *object, const char *path);

#endif
