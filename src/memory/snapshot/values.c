#include "memory/snapshot/values.h"

#include <string.h>

sc_values *sc_values_new(sc_arena *arena) {
    sc_values *values = SC_NEW(arena, sc_values);
    values->arena = values->lists.arena = arena;
    sc_values_add(values, (sc_value){0});
    return values;
}

static size_t take_room(sc_values *values, size_t count) {
    size_t first = values->items.count, before = values->items.capacity;
    if (first + count > before) {
        values->items.capacity = first + count + before / 4 + 256;
        values->items.items = sc_arena_grow(values->arena, values->items.items, before * sizeof(sc_ref),
                                            values->items.capacity * sizeof(sc_ref));
    }
    values->items.count += count;
    return first;
}

static size_t store(sc_values *values, const sc_ref *items, size_t count) {
    size_t first = take_room(values, count);
    memcpy(values->items.items + first, items, count * sizeof *items);
    return first;
}

/* Most of a snapshot is the same few stacks, written out again for every event. */
static size_t store_once(sc_values *values, const sc_ref *items, size_t count) {
    uint64_t sum = 0, weighted = count;
    for (size_t i = 0; i < count; i++)
        weighted += sum += (uint64_t)items[i] * items[i];
    uint64_t *known = sc_index_at(&values->lists, sc_index_mix(sum, weighted));
    if (!*known || *known - 1 + count > values->items.count ||
        memcmp(values->items.items + *known - 1, items, count * sizeof *items) != 0)
        *known = store(values, items, count) + 1;
    return *known - 1;
}

void sc_values_extend(sc_values *values, sc_ref container, const sc_ref *items, size_t count) {
    sc_value *value = &values->all.items[container];
    size_t total = value->count + count;
    if (!count)
        return;
    if (!value->count) {
        value->first = value->kind == SC_VALUE_LIST ? store_once(values, items, count) : store(values, items, count);
        value->count = (uint32_t)count;
        return;
    }
    if (total > (size_t)1 << value->room_log2) {
        while (total > (size_t)1 << value->room_log2)
            value->room_log2++;
        size_t first = take_room(values, (size_t)1 << value->room_log2);
        memcpy(values->items.items + first, values->items.items + value->first, value->count * sizeof *items);
        value->first = first;
    }
    memcpy(values->items.items + value->first + value->count, items, count * sizeof *items);
    value->count = (uint32_t)total;
}

typedef SC_VECTOR(sc_ref) refs;

static sc_ref convert(sc_values *values, yyjson_val *json, refs *pending) {
    if (yyjson_is_bool(json))
        return sc_values_add(values, (sc_value){SC_VALUE_BOOL, .integer = yyjson_get_bool(json)});
    if (yyjson_is_int(json))
        return sc_values_add(values, (sc_value){SC_VALUE_INT, .integer = yyjson_get_sint(json)});
    if (yyjson_is_real(json))
        return sc_values_add(values, (sc_value){SC_VALUE_FLOAT, .real = yyjson_get_real(json)});
    if (yyjson_is_str(json))
        return sc_values_add(values, (sc_value){SC_VALUE_TEXT, 0, yyjson_get_len(json), .text = yyjson_get_str(json)});
    if (!yyjson_is_ctn(json))
        return 0;
    size_t base = pending->count, i, n;
    yyjson_val *key, *item;
    yyjson_arr_foreach (json, i, n, item) {
        sc_ref ref = convert(values, item, pending);
        *SC_PUSH(values->arena, pending) = ref;
    }
    yyjson_obj_foreach (json, i, n, key, item) {
        sc_ref name = convert(values, key, pending), ref = convert(values, item, pending);
        *SC_PUSH(values->arena, pending) = name;
        *SC_PUSH(values->arena, pending) = ref;
    }
    sc_ref container = sc_values_add(values, (sc_value){yyjson_is_arr(json) ? SC_VALUE_LIST : SC_VALUE_DICT});
    if (pending->count > base)
        sc_values_extend(values, container, pending->items + base, pending->count - base);
    pending->count = base;
    return container;
}

sc_values *sc_values_from_json(sc_arena *arena, yyjson_val *json) {
    sc_values *values = sc_values_new(arena);
    values->root = convert(values, json, &(refs){0});
    return values;
}
