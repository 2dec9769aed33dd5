/* Small allocations are cut from shared chunks. A large one has a block to itself, so that a growing vector does not
 * leave its old copies behind. Under ASan every allocation is "large", which gives each its own red zones. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
enum { LARGE_BYTES = 0 };
#else
enum { LARGE_BYTES = 8 * 1024 };
#endif
enum { CHUNK_BYTES = 64 * 1024 };

typedef struct block {
    struct block *previous, *next;
    alignas(max_align_t) char bytes[];
} block;

typedef struct deferred {
    struct deferred *next;
    void (*release)(void *);
    void *what;
} deferred;

struct sc_arena {
    block *blocks;
    char *room;
    size_t room_bytes;
    deferred *deferred;
};

static _Noreturn void out_of_memory(void) {
    fputs("stepscope: out of memory\n", stderr);
    abort();
}

static void *link_block(sc_arena *arena, block *added) {
    if (!added)
        out_of_memory();
    added->previous = NULL;
    added->next = arena->blocks;
    if (added->next)
        added->next->previous = added;
    arena->blocks = added;
    return added->bytes;
}

sc_arena *sc_arena_new(void) {
    sc_arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        out_of_memory();
    return arena;
}

void sc_arena_free(sc_arena *arena) {
    if (!arena)
        return;
    for (deferred *d = arena->deferred; d; d = d->next)
        d->release(d->what);
    for (block *b = arena->blocks, *next; b; b = next) {
        next = b->next;
        free(b);
    }
    free(arena);
}

void *sc_arena_alloc(sc_arena *arena, size_t count, size_t item_bytes) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > SIZE_MAX / 2)
        out_of_memory();
    if (bytes + 1 > LARGE_BYTES)
        return link_block(arena, calloc(1, sizeof(block) + bytes));
    bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (bytes > arena->room_bytes || !arena->room) {
        arena->room = link_block(arena, calloc(1, sizeof(block) + CHUNK_BYTES));
        arena->room_bytes = CHUNK_BYTES;
    }
    void *taken = arena->room;
    arena->room += bytes;
    arena->room_bytes -= bytes;
    return taken;
}

void *sc_arena_grow(sc_arena *arena, void *old, size_t old_bytes, size_t new_bytes) {
    if (!old || old_bytes + 1 <= LARGE_BYTES) {
        void *moved = sc_arena_alloc(arena, new_bytes, 1);
        return old ? memcpy(moved, old, old_bytes) : moved;
    }
    if (new_bytes > SIZE_MAX / 2)
        out_of_memory();
    block *own = (block *)((char *)old - offsetof(block, bytes));
    *(own->previous ? &own->previous->next : &arena->blocks) = own->next;
    if (own->next)
        own->next->previous = own->previous;
    char *grown = link_block(arena, realloc(own, sizeof(block) + new_bytes));
    memset(grown + old_bytes, 0, new_bytes - old_bytes);
    return grown;
}

void sc_arena_defer(sc_arena *arena, void (*release)(void *), void *what) {
    deferred *added = SC_NEW(arena, deferred);
    *added = (deferred){arena->deferred, release, what};
    arena->deferred = added;
}
