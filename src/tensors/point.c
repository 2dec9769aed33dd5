#include "tensors/point.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "tensors/kernels/describe.h"

static int by_key(const void *a, const void *b) {
    const sc_tensor_observation *x = *(const sc_tensor_observation *const *)a;
    const sc_tensor_observation *y = *(const sc_tensor_observation *const *)b;
    int order = strcmp(x->name, y->name);
    return order ? order : SC_ORDER(x->invocation_index, y->invocation_index);
}

/* NOLINTBEGIN(bugprone-sizeof-expression) */

sc_status sc_tensor_point_index(sc_arena *arena, sc_tensor_point *point, sc_error *err) {
    size_t count = point->observations.count;
    point->by_key = SC_NEW_ARRAY(arena, const sc_tensor_observation *, count);
    for (size_t i = 0; i < count; i++)
        point->by_key[i] = &point->observations.items[i];
    qsort(point->by_key, count, sizeof *point->by_key, by_key);
    for (size_t i = 1; i < count; i++)
        if (by_key(&point->by_key[i - 1], &point->by_key[i]) == 0)
            return sc_fail(err, SC_ERR_INPUT, "%s: \"%.200s\" holds two tensors named \"%.200s\"",
                           point->bundle->origin, point->label, sc_tensor_observation_say(arena, point->by_key[i]));
    return SC_OK;
}

const sc_tensor_observation *sc_tensor_point_find(const sc_tensor_point *point, const char *name,
                                                  int64_t invocation_index) {
    const sc_tensor_observation *wanted = &(sc_tensor_observation){name, invocation_index};
    const sc_tensor_observation **found =
        bsearch(&wanted, point->by_key, point->observations.count, sizeof *point->by_key, by_key);
    return found ? *found : NULL;
}

/* NOLINTEND(bugprone-sizeof-expression) */

const char *sc_tensor_observation_say(sc_arena *arena, const sc_tensor_observation *observation) {
    if (!observation->invocation_index)
        return observation->name;
    return sc_format(arena, "%s[%" PRId64 "]", observation->name, observation->invocation_index);
}

void sc_tensor_observation_add_json(sc_json to, const char *key, const sc_tensor_observation *observation) {
    if (!observation || observation->record) {
        sc_json_add_read(to, key, observation ? observation->record : NULL);
        return;
    }
    sc_json record = sc_json_add_object(to, key);
    sc_json_add_string(record, "name", observation->name);
    sc_json_add_int(record, "invocation_index", observation->invocation_index);
    sc_describe_integers(record, "shape", observation->tensor.shape, observation->tensor.dimensions);
    sc_json_add_string(record, "dtype", observation->dtype);
    sc_json_add_int(record, "nbytes", (int64_t)sc_tensor_bytes(&observation->tensor));
    sc_json_add_string(record, "payload", observation->payload);
    if (observation->has_summary)
        sc_describe_summary(sc_json_add_object(record, "summary"), "", &observation->summary);
}
