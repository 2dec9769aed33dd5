/* The memory of a process that goes on running. Whatever is read may be torn, stale or garbage. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_MEMORY_H
#define SC_LAUNCH_ATTACH_INTERPRETER_MEMORY_H

#include <string.h>

#include "platform/remote.h"

/* `read` is as sc_remote_read. */
typedef struct {
    void *context;
    size_t (*read)(void *context, const uint64_t *addresses, size_t count, size_t bytes, void *to);
} sc_foreign;

static inline bool sc_foreign_read(const sc_foreign *memory, uint64_t address, void *to, size_t bytes) {
    return address && memory->read(memory->context, &address, 1, bytes, to) == 1;
}

/* 0 if it cannot be read. */
static inline uint64_t sc_foreign_word(const sc_foreign *memory, uint64_t address) {
    uint64_t word;
    return sc_foreign_read(memory, address, &word, sizeof word) ? word : 0;
}

/* From a copy that has been read. */
static inline uint64_t sc_foreign_word_in(const void *copy, uint64_t offset) {
    uint64_t word;
    memcpy(&word, (const char *)copy + offset, sizeof word);
    return word;
}

#endif
