/* SHA-256 of data that comes in parts, with the processor's SHA instructions where it has them. Allocates nothing. */
#ifndef SC_BUNDLE_DIGEST_H
#define SC_BUNDLE_DIGEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t state[8];
    uint64_t length;
    unsigned char pending[64];
    bool accelerated; /* may be cleared at any time */
} sc_hasher;

typedef struct {
    char digits[65]; /* lowercase hexadecimal */
} sc_hash;

sc_hasher sc_hasher_start(void);
void sc_hasher_add(sc_hasher *hasher, const void *bytes, size_t length);
sc_hash sc_hasher_finish(sc_hasher *hasher);

#endif
