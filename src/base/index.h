/* Looking things up: a hash table, and a search in a sorted vector. */
#ifndef SC_BASE_INDEX_H
#define SC_BASE_INDEX_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct {
    uint64_t key, value;
    bool taken;
} sc_index_slot;

/* From one 64-bit number to another. Start with `{.arena = arena}`. Nothing is ever removed. */
typedef struct {
    sc_arena *arena;
    sc_index_slot *slots;
    size_t count, capacity;
} sc_index;

/* Folds `value` into a hash. */
static inline uint64_t sc_index_mix(uint64_t hash, uint64_t value) {
    hash = (hash + 0x9E3779B97F4A7C15U) * 0xBF58476D1CE4E5B9U;
    hash = (hash ^ hash >> 29 ^ value) * 0x94D049BB133111EBU;
    return hash ^ hash >> 32;
}

uint64_t sc_index_mix_text(uint64_t hash, const char *text);

/* Where the key's value is kept; 0 for a new key. Valid until the next call. */
__attribute__((returns_nonnull)) uint64_t *sc_index_at(sc_index *index, uint64_t key);

/* 0 for a key that is not there. */
uint64_t sc_index_get(const sc_index *index, uint64_t key);

/* How many items of a sorted vector come before `key`, or, with `or_equal`, do not come after it. */
#define SC_BISECT(vector, key, order, or_equal)                                                                        \
    sc_bisect((vector)->items, (vector)->count, sizeof *(vector)->items, (key), (order), (or_equal))
size_t sc_bisect(const void *items, size_t count, size_t item_bytes, const void *key,
                 int (*order)(const void *item, const void *key), bool or_equal);

#endif
