#include "base/index.h"

uint64_t sc_index_mix_text(uint64_t hash, const char *text) {
    uint64_t letters = 0xCBF29CE484222325U;
    for (; *text; text++)
        letters = (letters ^ (unsigned char)*text) * 0x100000001B3U;
    return sc_index_mix(hash, letters);
}

static sc_index_slot *find(const sc_index *index, uint64_t key) {
    size_t at = sc_index_mix(0, key) & (index->capacity - 1);
    while (index->slots[at].taken && index->slots[at].key != key)
        at = (at + 1) & (index->capacity - 1);
    return &index->slots[at];
}

uint64_t *sc_index_at(sc_index *index, uint64_t key) {
    if (2 * index->count >= index->capacity) {
        sc_index old = *index;
        index->capacity = old.capacity ? 2 * old.capacity : 16;
        index->slots = SC_NEW_ARRAY(index->arena, sc_index_slot, index->capacity);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.slots[i].taken)
                *find(index, old.slots[i].key) = old.slots[i];
    }
    sc_index_slot *slot = find(index, key);
    index->count += !slot->taken;
    slot->taken = true;
    slot->key = key;
    return &slot->value;
}

uint64_t sc_index_get(const sc_index *index, uint64_t key) {
    return index->count ? find(index, key)->value : 0;
}

size_t sc_bisect(const void *items, size_t count, size_t item_bytes, const void *key,
                 int (*order)(const void *item, const void *key), bool or_equal) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (order((const char *)items + middle * item_bytes, key) < (or_equal ? 1 : 0))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
