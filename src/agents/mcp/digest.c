#include "agents/mcp/digest.h"

#include <string.h>

#include "base/text.h"

enum { BUDGET_BYTES = 16 * 1024, NARROW_ROWS_PER_ITEM = 4 };

typedef struct {
    size_t items, string_bytes;
} allowance;

/* A traceback matters at its end and a report at its start, so the middle goes. */
static const char *shorten_middle(sc_arena *arena, const char *text, size_t bytes) {
    size_t length = strlen(text);
    if (length <= bytes)
        return text;
    size_t head = bytes / 2, tail = length - bytes / 2;
    while (head && ((unsigned char)text[head] & 0xC0) == 0x80)
        head--;
    while (((unsigned char)text[tail] & 0xC0) == 0x80)
        tail++;
    return sc_format(arena, "%.*s [... %zu bytes left out ...] %s", (int)head, text, tail - head, text + tail);
}

static void copy_value(sc_json to, const char *key, yyjson_val *value, const char *path, allowance allowed,
                       sc_json left_out) {
    size_t i, n;
    yyjson_val *name, *item;
    if (yyjson_is_obj(value)) {
        sc_json object = sc_json_add_object(to, key);
        yyjson_obj_foreach (value, i, n, name, item) {
            const char *member = yyjson_get_str(name);
            copy_value(object, member, item, sc_format(to.arena, "%s.%s", path, member), allowed, left_out);
        }
    } else if (yyjson_is_arr(value)) {
        sc_json array = sc_json_add_array(to, key);
        /* Part of a command would be another command. */
        size_t kept = sc_contains(path, "command") ? SIZE_MAX : allowed.items;
        yyjson_arr_foreach (value, i, n, item)
            if (i < kept)
                copy_value(array, NULL, item, sc_format(to.arena, "%s[%zu]", path, i), allowed, left_out);
        if (n > kept)
            sc_json_add_int(left_out, path, (int64_t)(n - kept));
    } else if (yyjson_is_str(value)) {
        sc_json_add_string(to, key, shorten_middle(to.arena, yyjson_get_str(value), allowed.string_bytes));
    } else {
        sc_json_add_read(to, key, value);
    }
}

/* Whether `row` has one of the values that each column of the form name=a|b asks for. */
static bool is_wanted(sc_arena *arena, yyjson_val *row, const sc_strings *columns) {
    SC_EACH (column, columns) {
        const char *equals = strchr(*column, '=');
        if (!equals)
            continue;
        sc_strings values = sc_split(arena, equals + 1, '|');
        if (!sc_strings_have(&values, yyjson_get_str(yyjson_obj_getn(row, *column, (size_t)(equals - *column)))))
            return false;
    }
    return true;
}

static sc_json copy_members(sc_json copy, yyjson_val *row, const sc_strings *columns) {
    SC_EACH (column, columns) {
        const char *name = sc_copy_bytes(copy.arena, *column, strcspn(*column, "="));
        if (yyjson_obj_get(row, name))
            sc_json_add_read(copy, name, yyjson_obj_get(row, name));
    }
    return copy;
}

static yyjson_val *narrow(sc_arena *arena, yyjson_val *rows, const char *selection) {
    sc_strings columns = sc_split(arena, selection, ',');
    if (!yyjson_is_arr(rows))
        return yyjson_is_obj(rows) ? sc_json_freeze(copy_members(sc_json_new(arena), rows, &columns)) : rows;
    sc_json kept = sc_json_add_array(sc_json_new(arena), "rows");
    size_t i, n;
    yyjson_val *row;
    yyjson_arr_foreach (rows, i, n, row)
        if (is_wanted(arena, row, &columns))
            copy_members(sc_json_add_object(kept, NULL), row, &columns);
    return sc_json_freeze(kept);
}

static sc_strings keys_to_keep(sc_arena *arena, yyjson_val *answer, const char *keys) {
    sc_strings kept = {0}, wanted = sc_split(arena, keys ? keys : "", ' ');
    size_t i, n;
    yyjson_val *name, *item;
    if (!keys)
        yyjson_obj_foreach (answer, i, n, name, item)
            *SC_PUSH(arena, &wanted) = yyjson_get_str(name);
    sc_strings_add_once(arena, &kept, "next_step");
    SC_EACH (key, &wanted)
        sc_strings_add_once(arena, &kept, *key);
    sc_strings_add_once(arena, &kept, "report");
    return kept;
}

static sc_json digest_within(sc_arena *arena, yyjson_val *answer, const sc_strings *keys, allowance allowed) {
    sc_json digest = sc_json_new(arena), left_out = sc_json_new(arena);
    SC_EACH (key, keys) {
        const char *colon = strchr(*key, ':'), *name = sc_copy_bytes(arena, *key, strcspn(*key, ":"));
        yyjson_val *value = yyjson_obj_get(answer, name);
        allowance more = {NARROW_ROWS_PER_ITEM * allowed.items, allowed.string_bytes};
        if (value)
            copy_value(digest, name, colon ? narrow(arena, value, colon + 1) : value, name,
                       colon && yyjson_is_arr(value) ? more : allowed, left_out);
    }
    if (yyjson_mut_obj_size(left_out.value))
        sc_json_add_built(digest, "left_out", left_out);
    return digest;
}

sc_json sc_digest(sc_json answer, const char *keys) {
    static const allowance allowances[] = {{20, 12000}, {10, 6000}, {5, 2000}, {3, 1000}};
    yyjson_val *whole = sc_json_freeze(answer);
    sc_strings kept = keys_to_keep(answer.arena, whole, keys);
    for (size_t i = 0;; i++) {
        sc_json digest = digest_within(answer.arena, whole, &kept, allowances[i]);
        if (i + 1 == SC_COUNT(allowances) || strlen(sc_json_write(digest, false)) <= BUDGET_BYTES)
            return digest;
    }
}
