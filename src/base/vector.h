/* Growable arrays in an arena. A zeroed vector is empty. Pushing may move the items. */
#ifndef SC_BASE_VECTOR_H
#define SC_BASE_VECTOR_H

#include <stdlib.h>

#include "base/arena.h"

#define SC_VECTOR(type)                                                                                                \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        size_t count, capacity;                                                                                        \
    }

typedef SC_VECTOR(const char *) sc_strings;
typedef SC_VECTOR(double) sc_doubles;

/* Returns `items`, moved if that was needed to make room for one more. */
static inline void *sc_vector_reserve(sc_arena *arena, void *items, size_t count, size_t *capacity, size_t item_bytes) {
    if (items && count < *capacity)
        return items;
    size_t before = *capacity;
    *capacity = before ? 2 * before : 8;
    return sc_arena_grow(arena, items, before * item_bytes, *capacity * item_bytes);
}

/* NOLINTBEGIN(bugprone-sizeof-expression, bugprone-macro-parentheses) */

/* Adds one item and gives its address: `*SC_PUSH(arena, &names) = name`. The value must not read the same vector. */
#define SC_PUSH(arena, vector)                                                                                         \
    ((vector)->items =                                                                                                 \
         sc_vector_reserve((arena), (vector)->items, (vector)->count, &(vector)->capacity, sizeof *(vector)->items),   \
     &(vector)->items[(vector)->count++])

/* Loops with `item` pointing at each item in turn. */
#define SC_EACH(item, vector)                                                                                          \
    for (__typeof__(*(vector)->items) *item = (vector)->items; item && item < (vector)->items + (vector)->count; item++)

#define SC_SORT(vector, compare)                                                                                       \
    ((vector)->count > 1 ? qsort((vector)->items, (vector)->count, sizeof *(vector)->items, (compare)) : (void)0)

/* NOLINTEND(bugprone-sizeof-expression, bugprone-macro-parentheses) */

/* -1, 0 or 1, for comparison functions. */
#define SC_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
