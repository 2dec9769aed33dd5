#include "trace/names.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "run/origin.h"

static sc_name_role role_of(const char *text) {
    static const struct {
        const char *prefix;
        sc_name_role role;
    } prefixes[] = {
        {"autograd::engine::evaluate_function: ", SC_NAME_BACKWARD},
        {"c10d::", SC_NAME_COLLECTIVE_OPERATOR},
        {"_c10d_functional::", SC_NAME_COLLECTIVE_OPERATOR},
        {"ProfilerStep#", SC_NAME_STEP},
        {"enumerate(DataLoader)#", SC_NAME_LOADER},
        {"Optimizer.", SC_NAME_OPTIMIZER},
        {"nccl", SC_NAME_NCCL},
        {"gloo:", SC_NAME_HOST_COLLECTIVE},
        {"mpi:", SC_NAME_HOST_COLLECTIVE},
        {"Memcpy HtoD (Pageable", SC_NAME_PAGEABLE_UPLOAD},
        {"Memcpy DtoH (Device -> Pageable", SC_NAME_PAGEABLE_DOWNLOAD},
    };
    static const char *const blocking[] = {"cudaMemcpy", "cudaFree", "hipMemcpy", "hipMemcpyWithStream", "hipFree"};
    for (size_t i = 0; i < SC_COUNT(prefixes); i++)
        if (sc_starts_with(text, prefixes[i].prefix))
            return prefixes[i].role;
    for (size_t i = 0; i < SC_COUNT(blocking); i++)
        if (sc_equal(text, blocking[i]))
            return SC_NAME_SYNC;
    bool is_runtime = sc_starts_with(text, "cu") || sc_starts_with(text, "hip");
    return is_runtime && sc_contains(text, "Synchronize") ? SC_NAME_SYNC : SC_NAME_PLAIN;
}

/* A word at a time: kernel names run to thousands of characters. */
static uint64_t hash_of(const char *text, size_t length) {
    uint64_t hash = length, word;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    word = 0;
    memcpy(&word, text, length);
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

static uint32_t *slot_for(const sc_trace_names *names, const sc_trace_name *name) {
    for (size_t at = name->hash;; at++) {
        uint32_t *slot = &names->slots[at & (names->slot_count - 1)];
        const sc_trace_name *known = &names->list.items[*slot];
        if (!*slot || (known->hash == name->hash && known->length == name->length &&
                       memcmp(known->text, name->text, name->length) == 0))
            return slot;
    }
}

static void make_room(sc_trace_names *names) {
    if (!names->list.count)
        *SC_PUSH(names->arena, &names->list) = (sc_trace_name){""};
    if (2 * names->list.count < names->slot_count)
        return;
    names->slot_count = names->slot_count ? 2 * names->slot_count : 256;
    names->slots = SC_NEW_ARRAY(names->arena, uint32_t, names->slot_count);
    for (uint32_t id = 1; id < names->list.count; id++)
        *slot_for(names, &names->list.items[id]) = id;
}

uint32_t sc_trace_names_add(sc_trace_names *names, const char *text, size_t length) {
    make_room(names);
    if (!length)
        return 0;
    sc_trace_name name = {text, length, hash_of(text, length)};
    uint32_t *slot = slot_for(names, &name);
    if (!*slot) {
        name.text = sc_copy_bytes(names->arena, text, length);
        name.role = role_of(name.text);
        names->bytes += length + sizeof name;
        *slot = (uint32_t)names->list.count;
        *SC_PUSH(names->arena, &names->list) = name;
    }
    return *slot;
}

/* The bracket that opens the line number, or NULL. */
static const char *end_of_file(const char *frame, size_t length) {
    const char *close = memmem(frame, length, "): ", 3);
    while (close && close > frame && *close != '(')
        close--;
    return close == frame ? NULL : close;
}

bool sc_trace_frame_is_users(const char *frame, size_t length) {
    const char *end = end_of_file(frame, length);
    return end && sc_origin_owner_in_trace(frame, (size_t)(end - frame)) == SC_OWNER_USER;
}

sc_place sc_trace_frame_place(sc_arena *arena, const char *frame) {
    const char *open = end_of_file(frame, strlen(frame));
    if (!open) /* a NUL inside the name hides the rest */
        return (sc_place){.file = sc_copy(arena, frame), .function = "?", .share = NAN};
    long line = strtol(open + 1, NULL, 10);
    return (sc_place){.file = sc_copy_bytes(arena, frame, (size_t)(open - frame)),
                      .line = line > 0 && line < INT32_MAX ? (int)line : 0,
                      .function = sc_copy(arena, strstr(open, "): ") + 3),
                      .share = NAN};
}
