#include "base/fields.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

typedef SC_VECTOR(char) any_list;

static double fallback_number(const sc_field *field) {
    return field->has_fallback || field->type != SC_FIELD_NUMBER ? field->fallback : NAN;
}

static int64_t read_integer(const sc_field *field, yyjson_val *value, int64_t least, int64_t most) {
    int64_t fallback = (int64_t)field->fallback, number = field->names ? fallback : sc_json_int(value, "", fallback);
    for (int i = 0; field->names && field->names[i]; i++)
        if (yyjson_equals_str(value, field->names[i]))
            return i;
    bool has_wrapped = yyjson_is_uint(value) && number < 0;
    return !has_wrapped && number >= least && number <= most ? number : fallback;
}

static void read_list(sc_arena *arena, const sc_field *field, yyjson_val *array, void *out) {
    size_t i, count = yyjson_arr_size(array);
    any_list list = {count ? sc_arena_alloc(arena, count, field->item_bytes) : NULL, count, count};
    yyjson_val *item;
    yyjson_arr_foreach (array, i, count, item)
        sc_fields_read(arena, field->fields, item, list.items + i * field->item_bytes);
    memcpy(out, &list, sizeof list);
}

void sc_fields_read(sc_arena *arena, const sc_field *fields, yyjson_val *object, void *out) {
    for (const sc_field *field = fields; field->key; field++) {
        yyjson_val *value = sc_json_get(object, field->key);
        void *member = (char *)out + field->offset;
        switch (field->type) {
        case SC_FIELD_BOOL:
            *(bool *)member = sc_json_bool(value, "", field->fallback != 0);
            break;
        case SC_FIELD_INT:
            *(int *)member = (int)read_integer(field, value, INT_MIN, INT_MAX);
            break;
        case SC_FIELD_UNSIGNED:
            *(unsigned *)member = (unsigned)read_integer(field, value, 0, UINT_MAX);
            break;
        case SC_FIELD_INT64:
        case SC_FIELD_SIZE:
            memcpy(member,
                   &(int64_t){read_integer(field, value, field->type == SC_FIELD_SIZE ? 0 : INT64_MIN, INT64_MAX)},
                   sizeof(int64_t));
            break;
        case SC_FIELD_NUMBER:
            *(double *)member = sc_json_number(value, "", fallback_number(field));
            break;
        case SC_FIELD_STRING:
            *(const char **)member = sc_json_string(value, "", field->text);
            break;
        case SC_FIELD_STRINGS:
            *(sc_strings *)member = sc_json_strings(arena, value, "");
            break;
        case SC_FIELD_RAW:
            *(yyjson_val **)member = value;
            break;
        case SC_FIELD_OBJECT:
            sc_fields_read(arena, field->fields, value, member);
            break;
        case SC_FIELD_LIST:
            read_list(arena, field, value, member);
        }
    }
}

static int64_t integer_of(const sc_field *field, const void *member) {
    int64_t number;
    if (field->type == SC_FIELD_INT64 || field->type == SC_FIELD_SIZE)
        memcpy(&number, member, sizeof number);
    else
        number = field->type == SC_FIELD_INT ? (int64_t)*(const int *)member : (int64_t)*(const unsigned *)member;
    return number;
}

static any_list list_of(const void *member) {
    any_list list;
    memcpy(&list, member, sizeof list);
    return list;
}

static bool is_fallback(const sc_field *field, const void *member) {
    switch (field->type) {
    case SC_FIELD_BOOL:
        return *(const bool *)member == (field->fallback != 0);
    case SC_FIELD_NUMBER:
        return isnan(*(const double *)member) || *(const double *)member == fallback_number(field);
    case SC_FIELD_STRING:
        return !*(const char *const *)member || sc_equal(*(const char *const *)member, field->text);
    case SC_FIELD_RAW:
        return !*(yyjson_val *const *)member;
    case SC_FIELD_STRINGS:
    case SC_FIELD_LIST:
        return !list_of(member).count;
    case SC_FIELD_OBJECT:
        for (const sc_field *inner = field->fields; inner->key; inner++)
            if (!is_fallback(inner, (const char *)member + inner->offset))
                return false;
        return true;
    default:
        return integer_of(field, member) == (int64_t)field->fallback;
    }
}

static void write_list(sc_json array, const sc_field *field, any_list list) {
    for (size_t i = 0; i < list.count; i++)
        sc_fields_write(*field->fields->key ? sc_json_add_object(array, NULL) : array, field->fields,
                        list.items + i * field->item_bytes);
}

void sc_fields_write(sc_json object, const sc_field *fields, const void *from) {
    for (const sc_field *field = fields; field->key; field++) {
        const void *member = (const char *)from + field->offset;
        if (field->is_optional && is_fallback(field, member))
            continue;
        const char *key = *field->key ? field->key : NULL;
        sc_json to = sc_json_descend(object, &key);
        switch (field->type) {
        case SC_FIELD_BOOL:
            sc_json_add_bool(to, key, *(const bool *)member);
            break;
        case SC_FIELD_NUMBER:
            sc_json_add_number(to, key, *(const double *)member);
            break;
        case SC_FIELD_STRING:
            sc_json_add_string(to, key, *(const char *const *)member);
            break;
        case SC_FIELD_STRINGS:
            sc_json_add_strings(to, key, member);
            break;
        case SC_FIELD_RAW:
            sc_json_add_read(to, key, *(yyjson_val *const *)member);
            break;
        case SC_FIELD_OBJECT:
            sc_fields_write(key ? sc_json_add_object(to, key) : to, field->fields, member);
            break;
        case SC_FIELD_LIST:
            write_list(sc_json_add_array(to, key), field, list_of(member));
            break;
        default:
            if (field->names)
                sc_json_add_string(to, key, field->names[integer_of(field, member)]);
            else
                sc_json_add_int(to, key, integer_of(field, member));
        }
    }
}
