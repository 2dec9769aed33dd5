#include "document/printable.h"

#include <stdint.h>
#include <string.h>

/* Reads one character; a byte that is not UTF-8 gives U+FFFD. */
static uint32_t decode(const char *at, size_t available, size_t *length) {
    size_t bytes = sc_utf8_length(at, available);
    *length = bytes ? bytes : 1;
    if (!bytes)
        return 0xFFFD;
    uint32_t code = (unsigned char)at[0] & (bytes == 1 ? 0x7FU : 0xFFU >> (bytes + 1));
    for (size_t i = 1; i < bytes; i++)
        code = code << 6 | ((unsigned char)at[i] & 0x3F);
    return code;
}

static bool is_control(uint32_t code) {
    bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || reorders;
}

/* The length of a sequence such as "ESC [ 1 ; 31 m", or 0. */
static size_t sequence_length(const char *at) {
    if (at[0] != '\033' || at[1] != '[')
        return 0;
    size_t end = 2 + strspn(at + 2, "0123456789;:?");
    return at[end] >= '@' && at[end] <= '~' ? end + 1 : 0;
}

static const char *clean(sc_arena *arena, const char *text, bool keep_lines) {
    sc_text out = {.arena = arena};
    size_t total = text ? strlen(text) : 0;
    for (size_t at = 0, length; at < total; at += length) {
        if ((length = sequence_length(text + at)))
            continue;
        uint32_t code = decode(text + at, total - at, &length);
        if (code == '\r' && text[at + 1] == '\n')
            continue;
        if (code == '\n' || code == '\r' || code == '\t')
            sc_text_add(&out, !keep_lines ? " " : code == '\t' ? "\t" : "\n");
        else if (is_control(code) || code == 0xFFFD)
            sc_text_add(&out, "\xEF\xBF\xBD");
        else
            sc_text_add_bytes(&out, text + at, length);
    }
    return sc_text_string(&out);
}

const char *sc_printable_lines(sc_arena *arena, const char *text) {
    return clean(arena, text, true);
}

const char *sc_printable(sc_arena *arena, const char *text) {
    return clean(arena, text, false);
}

static size_t columns_of(uint32_t code) {
    static const uint32_t wide[][2] = {{0x1100, 0x115F}, {0x2E80, 0xA4CF},   {0xAC00, 0xD7A3},  {0xF900, 0xFAFF},
                                       {0xFF00, 0xFF60}, {0x1F300, 0x1FAFF}, {0x20000, 0x3FFFD}};
    for (size_t i = 0; i < SC_COUNT(wide); i++)
        if (code >= wide[i][0] && code <= wide[i][1])
            return 2;
    return code >= 0x300 && code <= 0x36F ? 0 : 1;
}

size_t sc_printable_width(const char *text, size_t length) {
    size_t width = 0;
    for (size_t at = 0, step; at < length; at += step)
        width += columns_of(decode(text + at, length - at, &step));
    return width;
}

const char *sc_printable_fit(sc_arena *arena, const char *text, size_t columns) {
    size_t length = strlen(text), at = 0;
    if (sc_printable_width(text, length) <= columns)
        return text;
    for (size_t width = 3, step; at < length; at += step)
        if ((width += columns_of(decode(text + at, length - at, &step))) > columns)
            break;
    return sc_format(arena, "%.*s...", (int)at, text);
}

size_t sc_code_span_length(const char *at) {
    const char *end = at[0] == '`' ? strchr(at + 1, '`') : NULL;
    return end && end > at + 1 && end[1] != '`' ? (size_t)(end - at) + 1 : 0;
}
