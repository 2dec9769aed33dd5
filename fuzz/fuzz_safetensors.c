/* A safetensors file, through the kernels, and written out again.
 *
 * An input of two parts is a header and the data, and gets the right length put before it. */
#include <string.h>

#include "bundle/payload.h"
#include "support.h"
#include "tensors/kernels/describe.h"
#include "tensors/safetensors.h"

static sc_bytes as_file(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[2];
    if (fuzz_split(arena, input, parts, SC_COUNT(parts)) == 1)
        return input;
    sc_text file = {.arena = arena};
    sc_text_add_bytes(&file, &(uint64_t){parts[0].length}, sizeof(uint64_t));
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        sc_text_add_bytes(&file, parts[i].bytes, parts[i].length);
    return (sc_bytes){sc_copy_bytes(arena, file.bytes, file.length), file.length};
}

static void measure(sc_json json, const sc_tensor *tensor, const sc_tensor *other) {
    sc_tensor_summary summary = sc_tensor_summarise(tensor);
    PROMISE(summary.finite_count + summary.nan_count + summary.pos_inf_count + summary.neg_inf_count ==
            sc_tensor_count(tensor));
    sc_describe_summary(sc_json_add_object(json, "summary"), "", &summary);
    PROMISE(!sc_tensor_compare(tensor, tensor, (sc_tolerance){.exact = true}).mismatch_count);
    if (sc_tensor_count(tensor) != sc_tensor_count(other))
        return;
    sc_tensor_difference difference = sc_tensor_compare(tensor, other, SC_TOLERANCE_DEFAULT);
    sc_describe_difference(sc_json_add_object(json, "difference"), &difference, tensor);
}

/* Opens a file, and reads its tensors. */
static bool load(sc_arena *arena, const char *path, sc_safetensors *out) {
    sc_error err;
    if (sc_safetensors_open(arena, path, out, &err) != SC_OK)
        return false;
    SC_EACH (entry, &out->entries) {
        size_t bytes = sc_tensor_bytes(&entry->tensor);
        void *data = sc_arena_alloc(arena, bytes, 1);
        PROMISE(sc_payload_read(out->fd, path, entry->offset, data, bytes, NULL) == SC_OK);
        entry->tensor.data = data;
    }
    return true;
}

static void check_copy(sc_arena *arena, const sc_safetensors *original, const char *path) {
    sc_safetensors copy;
    PROMISE(load(arena, path, &copy) && copy.entries.count == original->entries.count);
    SC_EACH (entry, &original->entries) {
        const sc_safetensors_entry *found = sc_safetensors_find(&copy, entry->name);
        PROMISE(found && sc_tensor_same_shape(&found->tensor, &entry->tensor));
        PROMISE(memcmp(found->tensor.data, entry->tensor.data, sc_tensor_bytes(&entry->tensor)) == 0);
    }
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_safetensors file;
    if (!load(arena, fuzz_write(arena, "in", as_file(arena, input)), &file))
        return;
    sc_json json = sc_json_new(arena);
    SC_EACH (entry, &file.entries)
        measure(json, &entry->tensor, &file.entries.items[0].tensor);
    fuzz_json(arena, sc_json_write(json, false));
    const char *copy = sc_path_join(arena, fuzz_folder(arena), "copy");
    sc_error err;
    if (sc_safetensors_write(arena, copy, file.entries.items, file.entries.count, NULL, &err) == SC_OK)
        check_copy(arena, &file, copy);
}
