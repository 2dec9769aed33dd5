#include "launch/bounded/overlay.h"

const char *sc_overlay_uncovered(sc_arena *arena, const char *path) {
    (void)arena, (void)path;
    return "macOS has no overlay";
}
