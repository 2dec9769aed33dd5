#include "base/sha256.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/text.h"

typedef struct {
    uint32_t state[8], round_constants[64];
} hasher;

static uint32_t fraction_bits(double root) {
    return (uint32_t)((root - floor(root)) * 4294967296.0);
}

/* The standard defines its constants as the fractional parts of the roots of the first primes. */
static void start(hasher *h) {
    for (int found = 0, candidate = 2; found < 64; candidate++) {
        int divisor = 2;
        while (candidate % divisor)
            divisor++;
        if (divisor < candidate)
            continue;
        if (found < 8)
            h->state[found] = fraction_bits(sqrt(candidate));
        h->round_constants[found++] = fraction_bits(cbrt(candidate));
    }
}

static uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static void absorb(hasher *h, const unsigned char *block) {
    uint32_t w[64], v[8];
    for (size_t t = 0; t < 16; t++, block += 4)
        w[t] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (size_t t = 16; t < 64; t++)
        w[t] = w[t - 16] + (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) + w[t - 7] +
               (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10);
    memcpy(v, h->state, sizeof v);
    for (size_t t = 0; t < 64; t++) {
        uint32_t choice = (v[4] & v[5]) ^ (~v[4] & v[6]), majority = (v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]);
        uint32_t first =
            v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) + choice + h->round_constants[t] + w[t];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) + majority;
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (size_t i = 0; i < 8; i++)
        h->state[i] += v[i];
}

const char *sc_sha256(sc_arena *arena, const void *bytes, size_t length) {
    hasher h;
    start(&h);
    size_t whole = length - length % 64, rest = length % 64;
    for (size_t at = 0; at < whole; at += 64)
        absorb(&h, (const unsigned char *)bytes + at);
    unsigned char tail[128] = {0};
    size_t tail_bytes = rest < 56 ? 64 : 128;
    memcpy(tail, (const char *)bytes + whole, rest);
    tail[rest] = 0x80;
    for (size_t i = 0; i < 8; i++)
        tail[tail_bytes - 1 - i] = (unsigned char)((uint64_t)length * 8 >> (8 * i));
    for (size_t at = 0; at < tail_bytes; at += 64)
        absorb(&h, tail + at);
    sc_text digits = {.arena = arena};
    for (size_t i = 0; i < 8; i++)
        sc_text_format(&digits, "%08x", h.state[i]);
    return digits.bytes;
}
