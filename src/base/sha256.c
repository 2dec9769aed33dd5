#include "base/sha256.h"

#include <stdatomic.h>
#include <string.h>

#include "base/text.h"

enum { BLOCK_BYTES = 64 };

/* FIPS 180-4, section 4.2.2. */
static const uint32_t round_constants[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static inline uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static void absorb_plainly(uint32_t *state, const unsigned char *block) {
    uint32_t w[64];
    for (size_t t = 0; t < 16; t++, block += 4)
        w[t] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (size_t t = 16; t < 64; t++)
        w[t] = w[t - 16] + (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) + w[t - 7] +
               (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
#pragma GCC unroll 8
    for (size_t t = 0; t < 64; t++) {
        uint32_t first =
            h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + round_constants[t] + w[t];
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t result[] = {a, b, c, d, e, f, g, h};
    for (size_t i = 0; i < 8; i++)
        state[i] += result[i];
}

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

/* Asked once, because a hypervisor makes the question slow. */
static bool has_instructions(void) {
    static atomic_int answer = -1;
    if (answer < 0) {
        unsigned a, b, c, d;
        answer = __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA) && __builtin_cpu_supports("ssse3");
    }
    return answer;
}

/* The instructions keep the eight working words as (a, b, e, f) and (c, d, g, h), and do two rounds each. */
__attribute__((target("sha,ssse3"))) static void absorb_quickly(uint32_t *state, const unsigned char *blocks,
                                                                size_t count) {
    const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
    uint32_t words[] = {state[5], state[4], state[1], state[0], state[7], state[6], state[3], state[2]};
    __m128i abef = _mm_loadu_si128((const void *)words), cdgh = _mm_loadu_si128((const void *)(words + 4));
    for (; count; count--, blocks += BLOCK_BYTES) {
        __m128i w[4], abef_before = abef, cdgh_before = cdgh;
#pragma GCC unroll 16
        for (size_t i = 0; i < 16; i++) {
            if (i < 4) {
                w[i] = _mm_shuffle_epi8(_mm_loadu_si128((const void *)(blocks + 16 * i)), big_endian);
            } else {
                __m128i newest = w[(i + 3) % 4], seven_back = _mm_alignr_epi8(newest, w[(i + 2) % 4], 4);
                w[i % 4] = _mm_sha256msg2_epu32(
                    _mm_add_epi32(_mm_sha256msg1_epu32(w[i % 4], w[(i + 1) % 4]), seven_back), newest);
            }
            __m128i input = _mm_add_epi32(w[i % 4], _mm_loadu_si128((const void *)(round_constants + 4 * i)));
            cdgh = _mm_sha256rnds2_epu32(cdgh, abef, input);
            abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_unpackhi_epi64(input, input));
        }
        abef = _mm_add_epi32(abef, abef_before);
        cdgh = _mm_add_epi32(cdgh, cdgh_before);
    }
    _mm_storeu_si128((void *)words, abef);
    _mm_storeu_si128((void *)(words + 4), cdgh);
    const uint32_t result[] = {words[3], words[2], words[7], words[6], words[1], words[0], words[5], words[4]};
    memcpy(state, result, sizeof result);
}
#endif

static void absorb(sc_hasher *hasher, const unsigned char *blocks, size_t count) {
#ifdef __x86_64__
    if (hasher->accelerated) {
        absorb_quickly(hasher->state, blocks, count);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++)
        absorb_plainly(hasher->state, blocks + i * BLOCK_BYTES);
}

sc_hasher sc_hasher_start(void) {
    sc_hasher hasher = {
        {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
#ifdef __x86_64__
    hasher.accelerated = has_instructions();
#endif
    return hasher;
}

void sc_hasher_add(sc_hasher *hasher, const void *bytes, size_t length) {
    for (const unsigned char *at = bytes; length;) {
        size_t held = hasher->length % BLOCK_BYTES, taken = length - length % BLOCK_BYTES;
        if (held || !taken) {
            taken = length < BLOCK_BYTES - held ? length : BLOCK_BYTES - held;
            memcpy(hasher->pending + held, at, taken);
            absorb(hasher, hasher->pending, (held + taken) / BLOCK_BYTES);
        } else {
            absorb(hasher, at, taken / BLOCK_BYTES);
        }
        hasher->length += taken;
        at += taken;
        length -= taken;
    }
}

sc_hash sc_hasher_finish(sc_hasher *hasher) {
    unsigned char tail[BLOCK_BYTES + 8] = {0x80};
    size_t padding = BLOCK_BYTES - (hasher->length + 8) % BLOCK_BYTES;
    for (size_t i = 0; i < 8; i++)
        tail[padding + i] = (unsigned char)(hasher->length * 8 >> (56 - 8 * i));
    sc_hasher_add(hasher, tail, padding + 8);
    sc_hash hash = {0};
    for (size_t i = 0; i < 64; i++)
        hash.digits[i] = "0123456789abcdef"[hasher->state[i / 8] >> (28 - 4 * (i % 8)) & 15];
    return hash;
}

const char *sc_sha256(sc_arena *arena, const void *bytes, size_t length) {
    sc_hasher hasher = sc_hasher_start();
    sc_hasher_add(&hasher, bytes, length);
    return sc_copy(arena, sc_hasher_finish(&hasher).digits);
}
