/* The end of a command's stderr. */
#include "evidence/traceback.h"
#include "support.h"

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_traceback found = sc_traceback_find(arena, input.bytes, NULL);
    PROMISE(!found.exception == !found.where.count);
    SC_EACH (place, &found.where)
        PROMISE(place->file && place->function && place->line > 0);
}
