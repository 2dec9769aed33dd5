/* Strings in an arena, and the way quantities are written for people. Numbers have a decimal point in any locale. */
#ifndef SC_BASE_TEXT_H
#define SC_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/vector.h"

/* A string being built. Start with `{.arena = arena}`. */
typedef struct {
    sc_arena *arena;
    char *bytes;
    size_t length, capacity;
} sc_text;

void sc_text_add(sc_text *text, const char *string);
void sc_text_add_bytes(sc_text *text, const void *bytes, size_t length);
SC_PRINTF(2, 3) void sc_text_format(sc_text *text, const char *format, ...);
SC_PRINTF(2, 0) void sc_text_vformat(sc_text *text, const char *format, va_list args);

/* Never NULL. Valid until more is added. */
const char *sc_text_string(const sc_text *text);

SC_PRINTF(2, 3) __attribute__((returns_nonnull)) char *sc_format(sc_arena *arena, const char *format, ...);
__attribute__((returns_nonnull)) char *sc_copy(sc_arena *arena, const char *string);
__attribute__((returns_nonnull)) char *sc_copy_bytes(sc_arena *arena, const void *bytes, size_t length);

/* Like strtod. */
double sc_read_number(const char *text, char **end);

/* These four accept NULL, which matches nothing. */
bool sc_equal(const char *a, const char *b);
bool sc_starts_with(const char *string, const char *prefix);
bool sc_ends_with(const char *string, const char *suffix);
bool sc_contains(const char *string, const char *part);
bool sc_contains_any(const char *string, const char *const *parts); /* they end with NULL */

bool sc_strings_have(const sc_strings *strings, const char *string);

void sc_strings_append(sc_arena *arena, sc_strings *strings, const sc_strings *more);

/* Pushes `string` unless an equal one is there. */
void sc_strings_add_once(sc_arena *arena, sc_strings *strings, const char *string);

const char *sc_strings_join(sc_arena *arena, const sc_strings *strings, const char *separator);

/* Keeps empty pieces, except after a final separator. */
sc_strings sc_split(sc_arena *arena, const char *string, char separator);

const char *sc_trim(sc_arena *arena, const char *string);

/* The length of the well-formed UTF-8 character at `bytes`, or 0 if there is none. */
size_t sc_utf8_length(const char *bytes, size_t available);

/* `string`, or a copy with U+FFFD for each byte that is not UTF-8. */
const char *sc_utf8_repair(sc_arena *arena, const char *string);

/* At most `characters` long, ending in "..." if it was cut. */
const char *sc_shorten(sc_arena *arena, const char *string, size_t characters);

const char *sc_say_seconds(sc_arena *arena, double seconds); /* "350 us", "4.21 ms", "1.50 s" */
const char *sc_say_bytes(sc_arena *arena, double bytes);     /* "12.5 MiB" */
const char *sc_say_share(sc_arena *arena, double share);     /* "42%", "3.5%" */
const char *sc_say_number(sc_arena *arena, double number);   /* "12,345", "64", "1.25" */

/* The present moment, in a format of strftime. */
const char *sc_say_local_time(sc_arena *arena, const char *format);

#endif
