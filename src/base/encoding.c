#include "base/encoding.h"

#include <stdint.h>

#include "base/text.h"

enum { MARK = 0xFEFF, REPLACEMENT = 0xFFFD, HIGH_HALF = 0xD800, LOW_HALF = 0xDC00 };

static uint32_t unit_at(const char *bytes, bool big_endian) {
    return (uint32_t)(uint8_t)bytes[!big_endian] << 8 | (uint8_t)bytes[big_endian];
}

static bool opens_as(const char *bytes, size_t length, bool big_endian) {
    if (length < 4)
        return length >= 2 && unit_at(bytes, big_endian) == MARK;
    uint32_t first = unit_at(bytes, big_endian), second = unit_at(bytes + 2, big_endian);
    return second && (first == MARK || (first && first < 0x80 && second < 0x80)); /* a 0 would be UTF-32's */
}

bool sc_is_utf16(const char *bytes, size_t length) {
    return opens_as(bytes, length, false) || opens_as(bytes, length, true);
}

static void add_character(sc_text *text, uint32_t code) {
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    size_t more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = {(uint8_t)(leads[more] | code >> 6 * more)};
    for (size_t i = 1; i <= more; i++)
        bytes[i] = 0x80 | (code >> 6 * (more - i) & 0x3F);
    sc_text_add_bytes(text, bytes, more + 1);
}

sc_bytes sc_as_utf8(sc_arena *arena, sc_bytes content) {
    if (!sc_is_utf16(content.bytes, content.length))
        return content;
    bool big_endian = opens_as(content.bytes, content.length, true);
    sc_text text = {.arena = arena};
    for (size_t at = unit_at(content.bytes, big_endian) == MARK ? 2 : 0; at + 2 <= content.length; at += 2) {
        uint32_t code = unit_at(content.bytes + at, big_endian);
        uint32_t next = at + 4 <= content.length ? unit_at(content.bytes + at + 2, big_endian) : 0;
        if ((code & 0xFC00) == HIGH_HALF && (next & 0xFC00) == LOW_HALF) {
            code = 0x10000 + ((code - HIGH_HALF) << 10) + (next - LOW_HALF);
            at += 2;
        }
        add_character(&text, code >> 11 == HIGH_HALF >> 11 ? REPLACEMENT : code);
    }
    return (sc_bytes){sc_text_string(&text), text.length};
}
