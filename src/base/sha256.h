/* SHA-256, as in FIPS 180-4, with the processor's SHA instructions where it has them. */
#ifndef SC_BASE_SHA256_H
#define SC_BASE_SHA256_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct {
    uint32_t state[8];
    uint64_t length;
    unsigned char pending[64];
    bool accelerated; /* may be cleared at any time */
} sc_hasher;

typedef struct {
    char digits[65]; /* lowercase hexadecimal */
} sc_hash;

/* For data that comes in parts. These allocate nothing. */
sc_hasher sc_hasher_start(void);
void sc_hasher_add(sc_hasher *hasher, const void *bytes, size_t length);
sc_hash sc_hasher_finish(sc_hasher *hasher);

/* The digits, for data that is at hand whole. */
const char *sc_sha256(sc_arena *arena, const void *bytes, size_t length);

#endif
