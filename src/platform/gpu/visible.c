#include "platform/gpu/visible.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

/* An instance's name is its GPU's, and then " MIG" and its size. */
static size_t model_length(const char *name) {
    const char *size = strstr(name, " MIG ");
    return size ? (size_t)(size - name) : strlen(name);
}

static bool is_one_model(const sc_gpu_list *all) {
    SC_EACH (gpu, all) {
        size_t length = model_length(gpu->name);
        if (length != model_length(all->items[0].name) || strncmp(gpu->name, all->items[0].name, length) != 0)
            return false;
    }
    return true;
}

static bool names(sc_arena *arena, const char *entry, const sc_gpu *gpu) {
    if (isdigit((unsigned char)entry[0]))
        return strtol(entry, NULL, 10) == gpu->position;
    if (sc_starts_with(entry, "MIG-GPU-")) { /* the older form: the whole GPU, and the instance's numbers after it */
        const char *whole = entry + strlen("MIG-");
        return sc_starts_with(gpu->parent_uuid, sc_copy_bytes(arena, whole, strcspn(whole, "/")));
    }
    return strlen(entry) > strlen("GPU-") &&
           (sc_starts_with(gpu->uuid, entry) || sc_starts_with(gpu->parent_uuid, entry));
}

bool sc_gpu_may_be_visible(sc_arena *arena, const sc_gpu_list *all, const sc_gpu *gpu, const char *devices,
                           const char *order) {
    if (!devices)
        return true;
    bool numbers_agree = sc_equal(order, "PCI_BUS_ID") || is_one_model(all);
    sc_strings entries = sc_split(arena, devices, ',');
    SC_EACH (text, &entries) {
        const char *entry = sc_trim(arena, *text);
        bool is_valid = false;
        SC_EACH (any, all)
            is_valid = is_valid || names(arena, entry, any);
        if (!is_valid)
            return false; /* CUDA reads no further */
        if (names(arena, entry, gpu) || (!numbers_agree && isdigit((unsigned char)entry[0])))
            return true;
    }
    return false;
}
