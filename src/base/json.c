#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/encoding.h"
#include "base/text.h"

enum { MAX_DEPTH = 200, MAX_FILE_BYTES = 256 << 20 };

static void *arena_malloc(void *arena, size_t bytes) {
    return sc_arena_alloc(arena, bytes, 1);
}

static void *arena_realloc(void *arena, void *old, size_t old_bytes, size_t new_bytes) {
    return sc_arena_grow(arena, old, old_bytes, new_bytes);
}

static void arena_keep(void *arena, void *unused) {
    (void)arena;
    (void)unused;
}

static yyjson_alc allocator(sc_arena *arena) {
    return (yyjson_alc){arena_malloc, arena_realloc, arena_keep, arena};
}

sc_json sc_json_new(sc_arena *arena) {
    yyjson_alc alc = allocator(arena);
    yyjson_mut_doc *doc = yyjson_mut_doc_new(&alc);
    return (sc_json){arena, doc, yyjson_mut_obj(doc)};
}

static yyjson_mut_val *string_value(sc_json json, const char *string) {
    return yyjson_mut_strcpy(json.doc, sc_utf8_repair(json.arena, string));
}

static sc_json add(sc_json to, const char *key, yyjson_mut_val *value) {
    if (!to.doc)
        return to;
    if (!value)
        value = yyjson_mut_null(to.doc);
    if (key)
        yyjson_mut_obj_add(to.value, string_value(to, key), value);
    else
        yyjson_mut_arr_append(to.value, value);
    return (sc_json){to.arena, to.doc, value};
}

sc_json sc_json_add_object(sc_json to, const char *key) {
    return add(to, key, yyjson_mut_obj(to.doc));
}

sc_json sc_json_add_array(sc_json to, const char *key) {
    return add(to, key, yyjson_mut_arr(to.doc));
}

void sc_json_add_null(sc_json to, const char *key) {
    add(to, key, NULL);
}

void sc_json_add_bool(sc_json to, const char *key, bool value) {
    add(to, key, yyjson_mut_bool(to.doc, value));
}

void sc_json_add_int(sc_json to, const char *key, int64_t value) {
    add(to, key, yyjson_mut_sint(to.doc, value));
}

void sc_json_add_number(sc_json to, const char *key, double value) {
    if (!isfinite(value)) {
        add(to, key, NULL);
        return;
    }
    char digits[32];
    snprintf(digits, sizeof digits, "%.9g", value);
    add(to, key, yyjson_mut_real(to.doc, value == rint(value) ? value : strtod(digits, NULL)));
}

void sc_json_add_string(sc_json to, const char *key, const char *value) {
    add(to, key, value ? string_value(to, value) : NULL);
}

void sc_json_add_strings(sc_json to, const char *key, const sc_strings *values) {
    sc_json array = sc_json_add_array(to, key);
    SC_EACH (value, values)
        sc_json_add_string(array, NULL, *value);
}

void sc_json_add_read(sc_json to, const char *key, yyjson_val *value) {
    add(to, key, yyjson_val_mut_copy(to.doc, value));
}

void sc_json_add_built(sc_json to, const char *key, sc_json value) {
    add(to, key, yyjson_mut_val_mut_copy(to.doc, value.value));
}

sc_json sc_json_descend(sc_json object, const char **key) {
    for (const char *dot; *key && (dot = strchr(*key, '.')); *key = dot + 1) {
        const char *name = sc_copy_bytes(object.arena, *key, (size_t)(dot - *key));
        yyjson_mut_val *inner = yyjson_mut_obj_get(object.value, name);
        object.value = inner ? inner : sc_json_add_object(object, name).value;
    }
    return object;
}

const char *sc_json_write(sc_json json, bool indented) {
    yyjson_alc alc = allocator(json.arena);
    yyjson_write_flag flags = YYJSON_WRITE_INF_AND_NAN_AS_NULL | (indented ? YYJSON_WRITE_PRETTY_TWO_SPACES : 0);
    const char *text = yyjson_mut_val_write_opts(json.value, flags, &alc, NULL, NULL);
    return text ? text : "null";
}

sc_status sc_json_save(sc_json json, const char *path, sc_error *err) {
    const char *text = sc_format(json.arena, "%s\n", sc_json_write(json, true));
    return sc_file_write(path, text, strlen(text), err);
}

yyjson_val *sc_json_freeze(sc_json json) {
    yyjson_alc alc = allocator(json.arena);
    return yyjson_doc_get_root(yyjson_mut_val_imut_copy(json.value, &alc));
}

/* yyjson reads without recursion, but copies with it. */
static bool too_deep(yyjson_val *value, int depth) {
    if (!yyjson_is_ctn(value))
        return false;
    if (depth >= MAX_DEPTH)
        return true;
    size_t i, n;
    yyjson_val *key, *item;
    yyjson_arr_foreach (value, i, n, item)
        if (too_deep(item, depth + 1))
            return true;
    yyjson_obj_foreach (value, i, n, key, item)
        if (too_deep(item, depth + 1))
            return true;
    return false;
}

sc_status sc_json_parse(sc_arena *arena, const char *text, size_t length, const char *name, yyjson_val **out,
                        sc_error *err) {
    size_t bom = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    yyjson_alc alc = allocator(arena);
    yyjson_read_err why;
    yyjson_doc *doc = yyjson_read_opts((char *)text + bom, length - bom, 0, &alc, &why);
    if (!doc && sc_is_utf16(text, length))
        return sc_fail(err, SC_ERR_INPUT, "%s: " SC_UTF16_CAUSE, name);
    if (!doc)
        return sc_fail(err, SC_ERR_INPUT, "%s: not valid JSON (%s, at byte %zu)", name, why.msg, why.pos + bom);
    if (too_deep(yyjson_doc_get_root(doc), 0))
        return sc_fail(err, SC_ERR_INPUT, "%s: JSON nested more than %d deep", name, MAX_DEPTH);
    *out = yyjson_doc_get_root(doc);
    return SC_OK;
}

sc_status sc_json_load(sc_arena *arena, const char *path, yyjson_val **out, sc_error *err) {
    sc_bytes content;
    sc_status status = sc_file_read(arena, path, MAX_FILE_BYTES, &content, err);
    if (status != SC_OK)
        return status;
    content = sc_as_utf8(arena, content);
    return sc_json_parse(arena, content.bytes, content.length, path, out, err);
}

yyjson_val *sc_json_get(yyjson_val *object, const char *path) {
    while (object && *path) {
        size_t length = strcspn(path, ".");
        object = yyjson_obj_getn(object, path, length);
        path += length + (path[length] == '.');
    }
    return object;
}

const char *sc_json_string(yyjson_val *object, const char *path, const char *fallback) {
    const char *string = yyjson_get_str(sc_json_get(object, path));
    return string ? string : fallback;
}

double sc_json_number(yyjson_val *object, const char *path, double fallback) {
    yyjson_val *value = sc_json_get(object, path);
    return yyjson_is_num(value) ? yyjson_get_num(value) : fallback;
}

int64_t sc_json_int(yyjson_val *object, const char *path, int64_t fallback) {
    yyjson_val *value = sc_json_get(object, path);
    if (yyjson_is_int(value))
        return yyjson_get_sint(value);
    return yyjson_is_real(value) && fabs(yyjson_get_real(value)) < 9e18 ? (int64_t)yyjson_get_real(value) : fallback;
}

bool sc_json_bool(yyjson_val *object, const char *path, bool fallback) {
    yyjson_val *value = sc_json_get(object, path);
    return yyjson_is_bool(value) ? yyjson_get_bool(value) : fallback;
}

sc_strings sc_json_strings(sc_arena *arena, yyjson_val *object, const char *path) {
    sc_strings strings = {0};
    yyjson_val *array = sc_json_get(object, path), *item;
    size_t i, n;
    yyjson_arr_foreach (array, i, n, item)
        if (yyjson_is_str(item))
            *SC_PUSH(arena, &strings) = yyjson_get_str(item);
    return strings;
}
