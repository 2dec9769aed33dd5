#include "launch/attach/interpreter/objects.h"

#include "base/text.h"

enum { LONGEST_TEXT = 4096, LARGEST_BYTES = 1 << 20, MOST_ITEMS = 1 << 14, DIGIT_BITS = 30, WORD = sizeof(uint64_t) };

/* Of a type. */
enum {
    HAS_INLINE_VALUES = 1 << 2,
    HAS_MANAGED_DICT = 1 << 4,
    IS_INT = 1 << 24,
    IS_LIST = 1 << 25,
    IS_TUPLE = 1 << 26,
    IS_BYTES = 1 << 27,
    IS_STR = 1 << 28,
    IS_DICT = 1 << 29,
};

static uint64_t word(const sc_python *python, uint64_t object, uint64_t offset) {
    return object ? sc_foreign_word(&python->memory, object + offset) : 0;
}

static uint64_t flags_of(const sc_python *python, uint64_t object) {
    return word(python, word(python, object, SC_OBJECT_TYPE), SC_TYPE_FLAGS);
}

static size_t at_most(uint64_t count, size_t most) {
    return count < most ? (size_t)count : most;
}

/* With a NUL after it; NULL if it cannot be read. */
static void *copy_of(sc_arena *arena, const sc_python *python, uint64_t address, size_t bytes) {
    void *copy = sc_arena_alloc(arena, bytes + 1, 1);
    return sc_foreign_read(&python->memory, address, copy, bytes) ? copy : NULL;
}

sc_bytes sc_object_bytes(sc_arena *arena, const sc_python *python, uint64_t object) {
    if (!(flags_of(python, object) & IS_BYTES))
        return (sc_bytes){0};
    size_t length = at_most(word(python, object, SC_OBJECT_SIZE), LARGEST_BYTES);
    const char *copy = copy_of(arena, python, object + SC_BYTES_CONTENT, length);
    return (sc_bytes){copy, copy ? length : 0};
}

/* Python keeps a byte of a file's name that is not UTF-8 as a surrogate. */
static void add_character(sc_text *text, uint32_t point) {
    bool is_byte = point < 0x80 || (point >= 0xdc80 && point <= 0xdcff);
    size_t more = is_byte ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    unsigned char bytes[4] = {(unsigned char)(is_byte ? point : 0xff80u >> more | point >> 6 * more)};
    for (size_t i = 1; i <= more; i++)
        bytes[i] = 0x80 | (point >> 6 * (more - i) & 0x3f);
    sc_text_add_bytes(text, bytes, more + 1);
}

const char *sc_object_text(sc_arena *arena, const sc_python *python, uint64_t object) {
    enum { KIND_SHIFT = 2, IS_COMPACT = 1 << 5, IS_ASCII = 1 << 6 };
    if (!(flags_of(python, object) & IS_STR))
        return sc_object_bytes(arena, python, object).bytes;
    uint64_t state = word(python, object, SC_STRING_STATE);
    size_t length = at_most(word(python, object, SC_OBJECT_SIZE), LONGEST_TEXT), width = state >> KIND_SHIFT & 7;
    if (width != 1 && width != 2 && width != 4)
        return NULL;
    if ((state & IS_COMPACT) && (state & IS_ASCII))
        return copy_of(arena, python, object + python->layout.ascii_bytes, length);
    uint64_t after = object + python->layout.compact_bytes;
    const char *points = copy_of(arena, python, state & IS_COMPACT ? after : word(python, after, 0), length * width);
    sc_text text = {.arena = arena};
    for (size_t i = 0; points && i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, points + i * width, width);
        add_character(&text, point);
    }
    return points ? sc_text_string(&text) : NULL;
}

int64_t sc_object_count(const sc_python *python, uint64_t object) {
    enum { NEGATIVE = 2, TAG_BITS = 3 };
    uint64_t size = word(python, object, SC_OBJECT_SIZE), value = 0;
    uint64_t count = python->minor == 11 ? size : size & NEGATIVE ? UINT64_MAX : size >> TAG_BITS;
    uint32_t digits[3] = {0};
    if (!(flags_of(python, object) & IS_INT) || count > SC_COUNT(digits) ||
        !sc_foreign_read(&python->memory, object + SC_INTEGER_DIGITS, digits, count * sizeof *digits))
        return -1;
    for (size_t i = count; i--;)
        value = value << DIGIT_BITS | digits[i];
    return (int64_t)(value & INT64_MAX);
}

sc_objects sc_object_items(sc_arena *arena, const sc_python *python, uint64_t object) {
    uint64_t flags = flags_of(python, object);
    if (!(flags & (IS_LIST | IS_TUPLE)))
        return (sc_objects){0};
    size_t count = at_most(word(python, object, SC_OBJECT_SIZE), MOST_ITEMS);
    uint64_t first = flags & IS_LIST ? word(python, object, SC_LIST_ITEMS) : object + python->layout.tuple_items;
    uint64_t *items = copy_of(arena, python, first, count * WORD);
    return (sc_objects){items, items ? count : 0};
}

/* `values` is 0 unless the keys are shared, and so lack them. */
static sc_object_entries entries_of(sc_arena *arena, const sc_python *python, uint64_t keys, uint64_t values) {
    enum { MOST_SHARED_KEYS = 64, LARGEST_LOG = 40 };
    sc_object_entries entries = {0};
    unsigned char header[SC_KEYS_INDICES];
    if (!sc_foreign_read(&python->memory, keys, header, sizeof header) || header[SC_KEYS_LOG_INDEX_BYTES] > LARGEST_LOG)
        return entries;
    size_t count = at_most(sc_foreign_word_in(header, SC_KEYS_ENTRIES), values ? MOST_SHARED_KEYS : MOST_ITEMS);
    size_t width = header[SC_KEYS_KIND] ? 2 : 3; /* keys that need not be strings have their hash first */
    uint64_t first = keys + SC_KEYS_INDICES + ((uint64_t)1 << header[SC_KEYS_LOG_INDEX_BYTES]);
    const uint64_t *words = copy_of(arena, python, first, count * width * WORD);
    for (size_t i = 0; words && i < count; i++) {
        size_t last = (i + 1) * width - 1;
        uint64_t at = values ? values + python->layout.split_values + i * WORD : first + last * WORD;
        uint64_t value = values ? word(python, at, 0) : words[last];
        if (value && words[last - 1])
            *SC_PUSH(arena, &entries) = (sc_object_entry){words[last - 1], value, at};
    }
    return entries;
}

sc_object_entries sc_object_dict(sc_arena *arena, const sc_python *python, uint64_t dict) {
    if (!(flags_of(python, dict) & IS_DICT))
        return (sc_object_entries){0};
    return entries_of(arena, python, word(python, dict, SC_DICT_KEYS), word(python, dict, SC_DICT_VALUES));
}

/* An instance has no dict until something asks for one. Each version keeps its values elsewhere meanwhile. */
sc_object_entries sc_object_vars(sc_arena *arena, const sc_python *python, uint64_t object) {
    uint64_t type = word(python, object, SC_OBJECT_TYPE), flags = flags_of(python, object);
    if (!(flags & HAS_MANAGED_DICT)) {
        uint64_t offset = word(python, type, SC_TYPE_DICT_OFFSET);
        return sc_object_dict(arena, python, offset ? word(python, object, offset) : 0);
    }
    uint64_t dict = word(python, object - 3 * (uint64_t)WORD, 0), values = 0;
    if (python->minor == 11 && !dict)
        values = word(python, object - 4 * (uint64_t)WORD, 0);
    else if (python->minor == 12 && (dict & 1))
        values = dict + 1;
    else if (python->minor > 12 && !dict && (flags & HAS_INLINE_VALUES))
        values = object + word(python, type, SC_TYPE_BASIC_SIZE);
    return values ? entries_of(arena, python, word(python, type, python->layout.shared_keys), values)
                  : sc_object_dict(arena, python, dict);
}

sc_object_entry sc_object_find(sc_arena *arena, const sc_python *python, const sc_object_entries *entries,
                               const char *key) {
    SC_EACH (entry, entries)
        if (word(python, entry->key, SC_OBJECT_SIZE) == strlen(key) &&
            sc_equal(sc_object_text(arena, python, entry->key), key))
            return *entry;
    return (sc_object_entry){0};
}

uint64_t sc_object_follow(sc_arena *arena, const sc_python *python, uint64_t object, const char *path) {
    sc_strings names = sc_split(arena, path, '.');
    SC_EACH (name, &names) {
        sc_object_entries vars = sc_object_vars(arena, python, object);
        object = sc_object_find(arena, python, &vars, *name).value;
    }
    return object;
}
