/* Stands in for libFuzzer: runs a target once on each file in a folder. */
#include <stdio.h>

#include "support.h"

enum { MOST_BYTES = 1 << 20 };

int main(int count, char **arguments) {
    PROMISE(count == 2);
    sc_arena *arena = sc_arena_new();
    sc_strings names = sc_file_list(arena, arguments[1]);
    PROMISE(names.count);
    SC_EACH (name, &names) {
        sc_bytes input;
        fprintf(stderr, "%s\n", *name);
        PROMISE(sc_file_read(arena, sc_path_join(arena, arguments[1], *name), MOST_BYTES, &input, NULL) == SC_OK);
        LLVMFuzzerTestOneInput((const uint8_t *)input.bytes, input.length);
    }
    sc_arena_free(arena);
    return 0;
}
