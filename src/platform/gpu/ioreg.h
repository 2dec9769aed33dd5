/* What macOS's `ioreg -r -d 1 -w 0 -c IOAccelerator` prints about a GPU. */
#ifndef SC_PLATFORM_GPU_IOREG_H
#define SC_PLATFORM_GPU_IOREG_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct {
    const char *name;   /* the model, or else the driver's class */
    double utilisation; /* 0 to 1 */
    int64_t used_bytes; /* -1 if it is not there */
} sc_ioreg_gpu;

/* Takes the first entry that states its utilisation, within the first 4 MiB. False if there is none. */
bool sc_ioreg_parse(sc_arena *arena, const char *text, sc_ioreg_gpu *out);

#endif
