/* SHA-256, as in FIPS 180-4: reports name the exact scripts that they measured. */
#ifndef SC_BASE_SHA256_H
#define SC_BASE_SHA256_H

#include "base/arena.h"

/* 64 hexadecimal digits. */
const char *sc_sha256(sc_arena *arena, const void *bytes, size_t length);

#endif
