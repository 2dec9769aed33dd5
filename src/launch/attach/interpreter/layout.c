/* tests/attach/test_interpreters.py checks every figure here against the interpreters' own headers. */
#include "launch/attach/interpreter/layout.h"

#include <string.h>

/* From 3.13, the figures in the first five members are not offsets, but the words of _Py_DebugOffsets that hold them.
 * That lacks a frame's globals. */
static const sc_python_layout layouts[] = {
    {.interpreters = 40,
     .interpreter = {0, 16, 888, 904, 848, 360},
     .thread = {8, 16, 152, 160, 56},
     .frame = {48, 32, 56, 69, 8, 72},
     .code = {112, 128, 136, 72, 96, 184},
     .c_frame = 8,
     .ascii_bytes = 48,
     .compact_bytes = 72,
     .tuple_items = 24,
     .shared_keys = 872},
    {.interpreters = 40,
     .interpreter = {0, 72, 944, 352, 312, 1040},
     .thread = {8, 16, 136, 144, 56},
     .frame = {8, 0, 56, 70, 24, 72},
     .code = {112, 128, 136, 68, 96, 192},
     .ascii_bytes = 40,
     .compact_bytes = 56,
     .tuple_items = 24,
     .shared_keys = 880},
    {.interpreters = 5,
     .interpreter = {8, 9, 11, 12, 10, 15},
     .thread = {21, 22, 24, 25, 23},
     .frame = {29, 30, 31, 33, 24, 32},
     .code = {35, 37, 38, 39, 41, 43},
     .ascii_bytes = 40,
     .compact_bytes = 56,
     .tuple_items = 24,
     .shared_keys = 880,
     .split_values = 8},
    {.interpreters = 5,
     .interpreter = {8, 9, 12, 13, 11, 16},
     .thread = {24, 25, 27, 28, 26},
     .frame = {32, 33, 34, 36, 24, 35},
     .code = {40, 42, 43, 44, 46, 48},
     .ascii_bytes = 40,
     .compact_bytes = 56,
     .tuple_items = 32,
     .shared_keys = 880,
     .split_values = 8},
};

enum { FIRST_WITH_TABLE = 13, TABLE_WORDS = 84, FREE_THREADED_WORD = 2, LARGEST_OFFSET = 1 << 24 };

/* The word that says where the collector's state has its flag. */
static const size_t collecting_words[] = {72, 82};

static bool look_up(const uint64_t *table, uint64_t *const *members, size_t count, uint64_t largest) {
    bool is_sound = true;
    for (size_t i = 0; i < count; i++) {
        *members[i] = table[*members[i]];
        is_sound = is_sound && *members[i] <= largest;
    }
    return is_sound;
}

bool sc_python_layout_find(const sc_foreign *memory, uint64_t runtime, int minor, sc_python_layout *out) {
    *out = layouts[minor - SC_OLDEST_MINOR];
    if (minor < FIRST_WITH_TABLE)
        return true;
    uint64_t table[TABLE_WORDS];
    uint64_t *const far[] = {&out->interpreters,        &out->interpreter.next, &out->interpreter.threads,
                             &out->interpreter.modules, &out->interpreter.sys,  &out->interpreter.collecting,
                             &out->interpreter.gil};
    uint64_t *const near[] = {
        &out->thread.next,  &out->thread.interpreter, &out->thread.id,      &out->thread.native_id,
        &out->thread.frame, &out->frame.previous,     &out->frame.code,     &out->frame.instruction,
        &out->frame.owner,  &out->frame.locals,       &out->code.file,      &out->code.name,
        &out->code.lines,   &out->code.first_line,    &out->code.variables, &out->code.instructions};
    if (!sc_foreign_read(memory, runtime, table, sizeof table) || memcmp(table, "xdebugpy", sizeof *table) != 0 ||
        !look_up(table, far, SC_COUNT(far), LARGEST_OFFSET) ||
        !look_up(table, near, SC_COUNT(near), SC_LAYOUT_MOST_BYTES - sizeof(uint64_t)))
        return false;
    out->interpreter.collecting += table[collecting_words[minor - FIRST_WITH_TABLE]];
    return true;
}

bool sc_python_is_free_threaded(const sc_foreign *memory, uint64_t runtime, int minor) {
    return minor >= FIRST_WITH_TABLE && sc_foreign_word(memory, runtime + FREE_THREADED_WORD * sizeof(uint64_t));
}
