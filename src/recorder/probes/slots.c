#include "recorder/probes/slots.h"

#include <stdlib.h>
#include <string.h>

sc_slot_name *sc_slot_name_find(sc_probe *probe, const char *text) {
    size_t hash = 0, length = strlen(text);
    for (size_t i = 0; i < length; i++)
        hash = 31 * hash + (unsigned char)text[i];
    sc_slot_name **link = &probe->names[hash % SC_SLOT_NAME_BUCKETS];
    while (*link && strcmp((*link)->text, text) != 0)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link + length + 1)))
        memcpy((*link)->text, text, length + 1);
    return *link;
}

sc_status sc_slot_new(sc_probe *probe, const sc_cuda *cuda, sc_slot_name *name, const sc_probe_tensor *tensor,
                      sc_slot **out, sc_error *err) {
    size_t dimensions = tensor->values.dimensions, length = sc_tensor_bytes(&tensor->values);
    size_t shape_bytes = dimensions * sizeof(int64_t), device_bytes = strlen(tensor->device) + 1;
    sc_slot *slot = calloc(1, sizeof *slot + 2 * shape_bytes + device_bytes);
    if (!slot)
        return sc_fail_errno(err, "a probe could not allocate");
    sc_status status = cuda ? sc_pinned_new(cuda, length, &slot->pinned, err) : SC_OK;
    if (status == SC_OK && !(slot->bytes = cuda ? slot->pinned->bytes : calloc(1, length + 1)))
        status = sc_fail_errno(err, "a probe could not allocate %zu bytes for %s", length, name->text);
    if (status != SC_OK) {
        free(slot);
        return status;
    }
    slot->references = 1;
    slot->probe = probe;
    probe->references++;
    slot->name = name;
    slot->tensor = *tensor;
    slot->tensor.name = name->text;
    slot->tensor.values.data = slot->bytes;
    slot->tensor.values.shape = memcpy(slot->storage, tensor->values.shape, shape_bytes);
    slot->tensor.strides = memcpy(slot->storage + dimensions, tensor->strides, shape_bytes);
    slot->tensor.device = memcpy(slot->storage + 2 * dimensions, tensor->device, device_bytes);
    *out = slot;
    return SC_OK;
}

bool sc_slot_fits(const sc_slot *slot, const sc_slot_name *name, const sc_probe_tensor *tensor) {
    const sc_probe_tensor *own = &slot->tensor;
    return slot->name == name && own->values.dtype == tensor->values.dtype &&
           sc_tensor_same_shape(&own->values, &tensor->values) &&
           memcmp(own->strides, tensor->strides, own->values.dimensions * sizeof(int64_t)) == 0 &&
           strcmp(own->device, tensor->device) == 0 && own->summary_only == tensor->summary_only;
}

sc_status sc_slots_reserve(sc_slots *slots, sc_error *err) {
    if (slots->count < slots->capacity)
        return SC_OK;
    size_t capacity = 2 * slots->capacity + 8;
    sc_slot **items = realloc(slots->items, capacity * sizeof(sc_slot *));
    if (!items)
        return sc_fail_errno(err, "a probe could not allocate");
    *slots = (sc_slots){items, slots->count, capacity};
    return SC_OK;
}

void sc_slots_truncate(sc_slots *slots, size_t count) {
    while (slots->count > count)
        sc_slot_release(slots->items[--slots->count]);
}

void sc_slot_release(sc_slot *slot) {
    if (--slot->references)
        return;
    if (slot->pinned)
        sc_pinned_retire(slot->pinned);
    else
        free(slot->bytes);
    sc_slot_probe_release(slot->probe);
    free(slot);
}

void sc_slot_capture_release(void *capture) {
    sc_slot_capture *own = capture;
    if (--own->references)
        return;
    sc_slots_truncate(&own->slots, 0);
    free(own->slots.items);
    sc_pinned_retire(own->count);
    sc_slot_probe_release(own->probe);
    free(own);
}

void sc_slot_probe_release(sc_probe *probe) {
    if (--probe->references)
        return;
    for (size_t i = 0; i < SC_SLOT_NAME_BUCKETS; i++)
        for (sc_slot_name *name; (name = probe->names[i]); free(name))
            probe->names[i] = name->next;
    sc_pinned_retire(probe->total);
    sc_probe_actions_free(probe->actions);
    free(probe->eager.items);
    free(probe);
}
