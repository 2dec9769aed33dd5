/* Plain data, as a pickle or a JSON file holds it. Values refer to each other by number, so one may be shared, or even
 * hold itself: walk them only to a known depth. */
#ifndef SC_MEMORY_SNAPSHOT_VALUES_H
#define SC_MEMORY_SNAPSHOT_VALUES_H

#include "base/index.h"
#include "base/json.h"

typedef uint32_t sc_ref; /* 0 is None, which also stands for anything that is missing */

typedef enum {
    SC_VALUE_NONE,
    SC_VALUE_BOOL,
    SC_VALUE_INT,
    SC_VALUE_FLOAT,
    SC_VALUE_TEXT,
    SC_VALUE_LIST, /* or a tuple */
    SC_VALUE_DICT, /* its items are key, value, key, ... */
} sc_value_kind;

typedef struct {
    uint8_t kind;
    uint8_t room_log2; /* 0 if the items have no spare room after them, and so may be shared */
    uint32_t count;    /* of items, or of a text's bytes */
    union {
        int64_t integer;
        double real;
        const char *text;
        size_t first; /* in sc_values.items; equal short lists have the same */
    };
} sc_value;

typedef struct {
    sc_arena *arena;
    SC_VECTOR(sc_value) all;
    SC_VECTOR(sc_ref) items;
    sc_index lists; /* hash of a list's items -> where they are, plus 1 */
    sc_ref root;
} sc_values;

sc_values *sc_values_new(sc_arena *arena);

/* Its strings are borrowed. */
sc_values *sc_values_from_json(sc_arena *arena, yyjson_val *json);

static inline sc_ref sc_values_add(sc_values *values, sc_value value) {
    *SC_PUSH(values->arena, &values->all) = value;
    return (sc_ref)(values->all.count - 1);
}

/* Adds items to a list or dict. They must not lie in `values->items`. */
void sc_values_extend(sc_values *values, sc_ref container, const sc_ref *items, size_t count);

static inline const sc_value *sc_value_of(const sc_values *values, sc_ref ref) {
    return &values->all.items[ref];
}

/* 0 for anything but a list. */
static inline size_t sc_value_length(const sc_values *values, sc_ref list) {
    return sc_value_of(values, list)->kind == SC_VALUE_LIST ? sc_value_of(values, list)->count : 0;
}

static inline sc_ref sc_value_item(const sc_values *values, sc_ref container, size_t at) {
    return values->items.items[sc_value_of(values, container)->first + at];
}

static inline const char *sc_value_text(const sc_values *values, sc_ref ref, const char *fallback) {
    return sc_value_of(values, ref)->kind == SC_VALUE_TEXT ? sc_value_of(values, ref)->text : fallback;
}

/* A bool counts as 0 or 1. */
static inline int64_t sc_value_int(const sc_values *values, sc_ref ref, int64_t fallback) {
    const sc_value *value = sc_value_of(values, ref);
    return value->kind == SC_VALUE_INT || value->kind == SC_VALUE_BOOL ? value->integer : fallback;
}

#endif
