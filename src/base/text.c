#include "base/text.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* A Python program may have chosen a locale with a decimal comma. Gives this thread's locale, to be put back. */
static locale_t use_c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    return uselocale(c_locale);
}

double sc_read_number(const char *text, char **end) {
    locale_t before = use_c_locale();
    double number = strtod(text, end);
    uselocale(before);
    return number;
}

static char *reserve(sc_text *text, size_t more) {
    if (!text->bytes || text->length + more + 1 > text->capacity) {
        size_t needed = text->length + more + 1;
        size_t capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        text->bytes = sc_arena_grow(text->arena, text->bytes, text->capacity, capacity);
        text->capacity = capacity;
    }
    return text->bytes + text->length;
}

void sc_text_add_bytes(sc_text *text, const void *bytes, size_t length) {
    char *end = reserve(text, length);
    if (length)
        memcpy(end, bytes, length);
    end[length] = '\0';
    text->length += length;
}

void sc_text_add(sc_text *text, const char *string) {
    sc_text_add_bytes(text, string, strlen(string));
}

void sc_text_vformat(sc_text *text, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    locale_t before = use_c_locale();
    int needed = vsnprintf(NULL, 0, format, args);
    size_t length = needed > 0 ? (size_t)needed : 0;
    vsnprintf(reserve(text, length), length + 1, format, again);
    uselocale(before);
    text->length += length;
    va_end(again);
}

void sc_text_format(sc_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    sc_text_vformat(text, format, args);
    va_end(args);
}

const char *sc_text_string(const sc_text *text) {
    return text->bytes ? text->bytes : "";
}

char *sc_format(sc_arena *arena, const char *format, ...) {
    sc_text text = {.arena = arena};
    va_list args;
    va_start(args, format);
    sc_text_vformat(&text, format, args);
    va_end(args);
    return text.bytes;
}

char *sc_copy_bytes(sc_arena *arena, const void *bytes, size_t length) {
    char *copy = sc_arena_alloc(arena, length + 1, 1);
    return length ? memcpy(copy, bytes, length) : copy;
}

char *sc_copy(sc_arena *arena, const char *string) {
    return sc_copy_bytes(arena, string, strlen(string));
}

bool sc_equal(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

bool sc_starts_with(const char *string, const char *prefix) {
    return string && prefix && strncmp(string, prefix, strlen(prefix)) == 0;
}

bool sc_ends_with(const char *string, const char *suffix) {
    if (!string || !suffix)
        return false;
    size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && strcmp(string + length - tail, suffix) == 0;
}

bool sc_contains(const char *string, const char *part) {
    return string && part && strstr(string, part);
}

bool sc_contains_any(const char *string, const char *const *parts) {
    for (; *parts; parts++)
        if (sc_contains(string, *parts))
            return true;
    return false;
}

bool sc_strings_have(const sc_strings *strings, const char *string) {
    SC_EACH (item, strings)
        if (sc_equal(*item, string))
            return true;
    return false;
}

void sc_strings_append(sc_arena *arena, sc_strings *strings, const sc_strings *more) {
    SC_EACH (string, more)
        *SC_PUSH(arena, strings) = *string;
}

void sc_strings_add_once(sc_arena *arena, sc_strings *strings, const char *string) {
    if (!sc_strings_have(strings, string))
        *SC_PUSH(arena, strings) = string;
}

const char *sc_strings_join(sc_arena *arena, const sc_strings *strings, const char *separator) {
    sc_text text = {.arena = arena};
    for (size_t i = 0; i < strings->count; i++)
        sc_text_format(&text, "%s%s", i ? separator : "", strings->items[i]);
    return sc_text_string(&text);
}

sc_strings sc_split(sc_arena *arena, const char *string, char separator) {
    sc_strings pieces = {0};
    while (*string) {
        const char *end = strchr(string, separator);
        size_t length = end ? (size_t)(end - string) : strlen(string);
        *SC_PUSH(arena, &pieces) = sc_copy_bytes(arena, string, length);
        string += length + (end != NULL);
    }
    return pieces;
}

const char *sc_trim(sc_arena *arena, const char *string) {
    while (isspace((unsigned char)*string))
        string++;
    size_t length = strlen(string);
    while (length && isspace((unsigned char)string[length - 1]))
        length--;
    return sc_copy_bytes(arena, string, length);
}

size_t sc_utf8_length(const char *bytes, size_t available) {
    const unsigned char *b = (const unsigned char *)bytes;
    if (!available)
        return 0;
    if (b[0] < 0x80)
        return 1;
    size_t length = b[0] < 0xC2 ? 0 : b[0] < 0xE0 ? 2 : b[0] < 0xF0 ? 3 : b[0] < 0xF5 ? 4 : 0;
    if (!length || length > available)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((b[i] & 0xC0) != 0x80)
            return 0;
    bool overlong = (b[0] == 0xE0 && b[1] < 0xA0) || (b[0] == 0xF0 && b[1] < 0x90);
    bool no_character = (b[0] == 0xED && b[1] > 0x9F) || (b[0] == 0xF4 && b[1] > 0x8F);
    return overlong || no_character ? 0 : length;
}

const char *sc_utf8_repair(sc_arena *arena, const char *string) {
    sc_text text = {.arena = arena};
    size_t length = strlen(string), copied = 0;
    for (size_t at = 0; at < length;) {
        size_t step = sc_utf8_length(string + at, length - at);
        if (!step) {
            sc_text_add_bytes(&text, string + copied, at - copied);
            sc_text_add(&text, "\xEF\xBF\xBD");
            copied = at + 1;
        }
        at += step ? step : 1;
    }
    if (!copied)
        return string;
    sc_text_add(&text, string + copied);
    return text.bytes;
}

const char *sc_shorten(sc_arena *arena, const char *string, size_t characters) {
    size_t seen = 0, cut = 0;
    for (size_t at = 0; string[at]; at++) {
        if (((unsigned char)string[at] & 0xC0) == 0x80)
            continue;
        if (seen + 3 == characters)
            cut = at;
        if (++seen > characters)
            return sc_format(arena, "%.*s...", (int)cut, string);
    }
    return string;
}

/* Decimals that give three significant digits to a number of at least 1. */
static int decimals_for(double number) {
    return fabs(number) >= 99.95 ? 0 : fabs(number) >= 9.995 ? 1 : 2;
}

const char *sc_say_seconds(sc_arena *arena, double seconds) {
    if (!isfinite(seconds))
        return "unknown";
    double size = fabs(seconds);
    if (size >= 600)
        return sc_format(arena, size >= 7200 ? "%.1f h" : "%.1f min", seconds / (size >= 7200 ? 3600 : 60));
    double scaled = seconds * (size >= 0.9995 || size == 0 ? 1 : size >= 0.9995e-3 ? 1e3 : 1e6);
    const char *unit = size >= 0.9995 || size == 0 ? "s" : size >= 0.9995e-3 ? "ms" : "us";
    return sc_format(arena, "%.*f %s", size == 0 ? 0 : decimals_for(scaled), scaled, unit);
}

const char *sc_say_bytes(sc_arena *arena, double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    if (!isfinite(bytes))
        return "unknown";
    size_t unit = 0;
    for (; fabs(bytes) >= 1024 && unit + 1 < SC_COUNT(units); unit++)
        bytes /= 1024;
    return sc_format(arena, "%.*f %s", unit ? decimals_for(bytes) : 0, bytes, units[unit]);
}

const char *sc_say_share(sc_arena *arena, double share) {
    if (!isfinite(share))
        return "unknown";
    return sc_format(arena, "%.*f%%", fabs(share) < 0.0995 && share != 0, 100 * share);
}

const char *sc_say_number(sc_arena *arena, double number) {
    if (!isfinite(number))
        return isnan(number) ? "NaN" : number > 0 ? "inf" : "-inf";
    if (fabs(number) < 999.5 || fabs(number) >= 1e18)
        return sc_format(arena, "%.3g", number);
    const char *digits = sc_format(arena, "%.0f", fabs(number));
    sc_text text = {.arena = arena};
    sc_text_add(&text, number < 0 ? "-" : "");
    for (size_t left = strlen(digits); left; left--, digits++)
        sc_text_format(&text, "%c%s", *digits, left > 1 && left % 3 == 1 ? "," : "");
    return text.bytes;
}

const char *sc_say_local_time(sc_arena *arena, const char *format) {
    char text[64];
    struct tm parts;
    time_t now = time(NULL);
    return sc_copy_bytes(arena, text, strftime(text, sizeof text, format, localtime_r(&now, &parts)));
}
