#include "evidence/graph/patterns.h"

#include <string.h>

const char *sc_module_pattern(sc_arena *arena, const char *name) {
    char *pattern = SC_NEW_ARRAY(arena, char, strlen(name) + 1), *end = pattern;
    while (*name) {
        size_t length = strcspn(name, ".");
        if (length && strspn(name, "0123456789") == length) {
            *end++ = '*';
        } else {
            memcpy(end, name, length);
            end += length;
        }
        name += length;
        if (*name)
            *end++ = *name++;
    }
    return pattern;
}
