/* Finds the other parts of the wheel that this executable came in. */
#ifndef SC_LAUNCH_INSTALLATION_H
#define SC_LAUNCH_INSTALLATION_H

#include "base/arena.h"
#include "base/error.h"

typedef struct {
    const char *executable; /* with links resolved */
    const char *package;    /* the `stepscope` Python package's folder */
    const char *boot;       /* the folder that holds only sitecustomize.py */
    const char *overlay;    /* the preloaded library; NULL on a system that has none */
} sc_installation;

SC_MUST_USE sc_status sc_installation_find(sc_arena *arena, sc_installation *out, sc_error *err);

#endif
