/* Memory that is freed all at once. A command's results live in one arena, so analyses have no cleanup paths.
 *
 * Running out of memory aborts, with a message. That is why the recorder, which must never harm training, does not
 * use arenas. */
#ifndef SC_BASE_ARENA_H
#define SC_BASE_ARENA_H

#include <stddef.h>

typedef struct sc_arena sc_arena;

__attribute__((returns_nonnull)) sc_arena *sc_arena_new(void);

/* Accepts NULL. */
void sc_arena_free(sc_arena *arena);

/* Zeroed room for `count` items, aligned for any type. */
__attribute__((returns_nonnull)) void *sc_arena_alloc(sc_arena *arena, size_t count, size_t item_bytes);

/* Makes an allocation larger, keeping its content and zeroing the rest. `old` may be NULL, and is invalid afterwards.
 */
__attribute__((returns_nonnull)) void *sc_arena_grow(sc_arena *arena, void *old, size_t old_bytes, size_t new_bytes);

/* Calls `release(what)` when the arena is freed, latest first, while its memory is still valid. */
void sc_arena_defer(sc_arena *arena, void (*release)(void *), void *what);

#define SC_NEW(arena, type) ((type *)sc_arena_alloc((arena), 1, sizeof(type)))
#define SC_NEW_ARRAY(arena, type, count) ((type *)sc_arena_alloc((arena), (count), sizeof(type)))

#endif
