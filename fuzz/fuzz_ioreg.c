/* What macOS's ioreg prints about a GPU. */
#include "platform/gpu/ioreg.h"
#include "support.h"

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_ioreg_gpu gpu;
    if (sc_ioreg_parse(arena, input.bytes, &gpu))
        PROMISE(gpu.name && gpu.utilisation >= 0 && gpu.utilisation <= 1 && gpu.used_bytes >= -1);
}
