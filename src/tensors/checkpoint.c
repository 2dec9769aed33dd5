#include "tensors/checkpoint.h"

#include <string.h>

#include "base/text.h"

/* Puts "layers.2" before "layers.10", so that the first difference is in the earliest layer. */
static int by_natural_name(const void *a, const void *b) {
    const char *first = ((const sc_tensor_observation *)a)->name, *second = ((const sc_tensor_observation *)b)->name;
    for (const char *x = first, *y = second;; x++, y++) {
        size_t x_digits = strspn(x, "0123456789"), y_digits = strspn(y, "0123456789");
        if (x_digits && y_digits && x_digits != y_digits)
            return SC_ORDER(x_digits, y_digits);
        int order = x_digits && y_digits ? strncmp(x, y, x_digits) : SC_ORDER((unsigned char)*x, (unsigned char)*y);
        if (order || !*x)
            return order;
        if (x_digits)
            x += x_digits - 1, y += y_digits - 1;
    }
}

static sc_status add_file(sc_arena *arena, const char *path, sc_bundle *bundle, sc_tensor_point *point, sc_error *err) {
    sc_safetensors *file = SC_NEW(arena, sc_safetensors);
    sc_status status = sc_safetensors_open(arena, path, file, err);
    if (status != SC_OK)
        return status;
    SC_EACH (entry, &file->entries) {
        *SC_PUSH(arena, &point->observations) = (sc_tensor_observation){
            .name = entry->name,
            .tensor = entry->tensor,
            .dtype = entry->stored_as ? entry->stored_as : sc_dtypes[entry->tensor.dtype].name,
            .payload = "full",
            .has_payload = true,
            .file = file,
            .entry = entry,
        };
        if (entry->stored_as && bundle->warnings.count < 10)
            sc_strings_add_once(arena, &bundle->warnings,
                                sc_format(arena, "Tensors of dtype %.20s are read as %s.", entry->stored_as,
                                          entry->tensor.dtype == SC_DTYPE_UINT8 ? "a row of bytes, with no tolerance"
                                                                                : "pairs of float32"));
    }
    return SC_OK;
}

/* Shards may be links, as they are in Hugging Face's cache. So an index only chooses among the folder's own files. */
static sc_status list_shards(sc_arena *arena, const char *folder, sc_strings *out, sc_error *err) {
    sc_strings names = sc_file_list(arena, folder), indexed = {0};
    SC_EACH (name, &names) {
        yyjson_val *index, *key, *shard;
        if (!sc_ends_with(*name, ".safetensors.index.json"))
            continue;
        sc_status status = sc_json_load(arena, sc_path_join(arena, folder, *name), &index, err);
        if (status != SC_OK)
            return status;
        yyjson_val *map = sc_json_get(index, "weight_map");
        size_t i, n;
        yyjson_obj_foreach (map, i, n, key, shard) {
            const char *file = sc_json_string(shard, "", "");
            if (!sc_strings_have(&names, file))
                return sc_fail(err, SC_ERR_INPUT, "%s/%s names the shard \"%.200s\", which is not in that folder",
                               folder, *name, file);
            sc_strings_add_once(arena, &indexed, file);
        }
    }
    SC_EACH (name, &names)
        if (indexed.count ? sc_strings_have(&indexed, *name) : sc_ends_with(*name, ".safetensors"))
            *SC_PUSH(arena, out) = sc_path_join(arena, folder, *name);
    if (!out->count)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s is not a bundle or a checkpoint: it has no manifest.json or .safetensors file", folder);
    return SC_OK;
}

sc_status sc_checkpoint_open(sc_arena *arena, const char *path, sc_tensor_point *out, sc_error *err) {
    sc_bundle *bundle = sc_bundle_of_file(arena, path, "checkpoint");
    *out = (sc_tensor_point){bundle, bundle->points.items[0].label};
    sc_strings files = {0};
    sc_status status = SC_OK;
    if (sc_file_is_folder(path))
        status = list_shards(arena, path, &files, err);
    else
        *SC_PUSH(arena, &files) = path;
    for (size_t i = 0; i < files.count && status == SC_OK; i++)
        status = add_file(arena, files.items[i], bundle, out, err);
    SC_SORT(&out->observations, by_natural_name);
    return status == SC_OK ? sc_tensor_point_index(arena, out, err) : status;
}
