/* A safetensors file, through the kernels, and written out again.
 *
 * An input of two parts is a header and the data, and gets the right length put before it. */
#include <string.h>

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

static void check_stored(sc_arena *arena, const sc_safetensors *parsed, const char *path) {
    sc_safetensors opened;
    PROMISE(sc_safetensors_open(arena, path, &opened, NULL) == SC_OK && opened.entries.count == parsed->entries.count);
    SC_EACH (entry, &parsed->entries) {
        const sc_safetensors_entry *found = sc_safetensors_find(&opened, entry->name);
        PROMISE(found && sc_tensor_same_shape(&found->tensor, &entry->tensor));
        size_t bytes = sc_tensor_bytes(&entry->tensor);
        void *data = sc_arena_alloc(arena, bytes, 1);
        PROMISE(sc_safetensors_read(&opened, found, 0, sc_tensor_count(&found->tensor), data, NULL) == SC_OK);
        PROMISE(memcmp(data, entry->tensor.data, bytes) == 0);
    }
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes content = as_file(arena, input);
    sc_safetensors file;
    sc_error err;
    if (sc_safetensors_parse(arena, content.bytes, content.length, "in", &file, &err) != SC_OK)
        return;
    sc_json json = sc_json_new(arena);
    SC_EACH (entry, &file.entries)
        measure(json, &entry->tensor, &file.entries.items[0].tensor);
    fuzz_json(arena, sc_json_write(json, false));
    check_stored(arena, &file, fuzz_write(arena, "in", content));
    const char *copy = sc_path_join(arena, fuzz_folder(arena), "copy");
    if (sc_safetensors_write(arena, copy, file.entries.items, file.entries.count, NULL, &err) == SC_OK)
        check_stored(arena, &file, copy);
}
