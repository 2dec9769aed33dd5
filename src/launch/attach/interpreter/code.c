#include "launch/attach/interpreter/code.h"

#include "base/text.h"
#include "launch/attach/interpreter/objects.h"

enum { MOST_CODES = 1 << 17, LONGEST_CODE = 1 << 20, MOST_INSTRUCTIONS = 1 << 25 };

/* Six bits in each byte, the lowest first, with the sign in the lowest of all. */
static int64_t read_difference(const unsigned char *at, const unsigned char *end) {
    uint64_t value = 0;
    for (unsigned shift = 0; at < end && shift <= 30; shift += 6) {
        value |= (uint64_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* An entry's first byte is its only one with the high bit. It has the entry's form, and how many instructions it
 * covers. */
static void read_lines(sc_code *code, sc_bytes table) {
    enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LINE = 15 };
    const unsigned char *first = (const unsigned char *)table.bytes, *end = first + table.length;
    int64_t line = code->first_line;
    size_t done = 0;
    for (const unsigned char *at = first; at < end; at++) {
        if (!(*at & 0x80))
            continue;
        int form = *at >> 3 & 15;
        if (form >= SAME_LINE && form != NO_LINE)
            line += form < NO_COLUMNS ? form - SAME_LINE : read_difference(at + 1, end);
        for (int left = (*at & 7) + 1; left && done < code->instructions; left--)
            code->lines[done++] = form == NO_LINE || line < 0 || line > INT32_MAX ? 0 : (int)line;
    }
}

static sc_code *read_code(sc_codes *codes, sc_arena *scratch, const char *copy) {
    const sc_python *python = codes->python;
    const sc_python_layout *layout = &python->layout;
    uint64_t instructions = sc_foreign_word_in(copy, SC_OBJECT_SIZE);
    const char *name = sc_object_text(scratch, python, sc_foreign_word_in(copy, layout->code.name));
    const char *file = sc_object_text(scratch, python, sc_foreign_word_in(copy, layout->code.file));
    sc_bytes table = sc_object_bytes(scratch, python, sc_foreign_word_in(copy, layout->code.lines));
    if (!name || !file || !table.bytes || instructions > LONGEST_CODE || codes->all.count == MOST_CODES ||
        codes->instructions + instructions > MOST_INSTRUCTIONS)
        return NULL;
    sc_code *code = SC_NEW(codes->arena, sc_code);
    *code = (sc_code){.name = sc_copy(codes->arena, name),
                      .file = sc_copy(codes->arena, file),
                      .first_line = (int)(sc_foreign_word_in(copy, layout->code.first_line) & INT32_MAX),
                      .number = (uint32_t)codes->all.count + 1,
                      .variables = sc_foreign_word_in(copy, layout->code.variables),
                      .instructions = instructions,
                      .lines = SC_NEW_ARRAY(codes->arena, int, instructions)};
    code->variable_count = sc_object_items(scratch, python, code->variables).count;
    codes->instructions += instructions;
    read_lines(code, table);
    return *SC_PUSH(codes->arena, &codes->all) = code;
}

static uint64_t fingerprint_of(const sc_python_layout *layout, const char *copy) {
    const uint64_t members[] = {SC_OBJECT_SIZE, layout->code.name, layout->code.file, layout->code.lines};
    uint64_t fingerprint = 0;
    for (size_t i = 0; i < SC_COUNT(members); i++)
        fingerprint = sc_index_mix(fingerprint, sc_foreign_word_in(copy, members[i]));
    return fingerprint;
}

const sc_code *sc_codes_find(sc_codes *codes, uint64_t address) {
    const sc_python *python = codes->python;
    uint64_t number = sc_index_get(&codes->by_address, address);
    sc_code *code = number ? codes->all.items[number - 1] : NULL;
    if (code && code->checked_in == codes->era)
        return code;
    char copy[SC_LAYOUT_MOST_BYTES] = {0};
    if (!sc_foreign_read(&python->memory, address, copy, python->layout.code.instructions) ||
        sc_foreign_word_in(copy, SC_OBJECT_TYPE) != python->code_type)
        return NULL;
    uint64_t fingerprint = fingerprint_of(&python->layout, copy);
    if (!code || code->fingerprint != fingerprint) {
        sc_arena *scratch = sc_arena_new();
        code = read_code(codes, scratch, copy);
        sc_arena_free(scratch);
        if (!code)
            return NULL;
        code->fingerprint = fingerprint;
        *sc_index_at(&codes->by_address, address) = code->number;
    }
    code->checked_in = codes->era;
    return code;
}
