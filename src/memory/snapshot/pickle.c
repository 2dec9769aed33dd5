/* Python's unpickler is a stack machine, and so is this. Each step leaves `problem` set if it cannot go on. */
#include "memory/snapshot/pickle.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_HUGEPAGE
#define MADV_HUGEPAGE MADV_NORMAL
#endif

#include "base/encoding.h"
#include "base/input.h"
#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are read as they lie in the file");

enum {
    OP_MARK = '(',
    OP_EMPTY_TUPLE = ')',
    OP_STOP = '.',
    OP_BINFLOAT = 'G',
    OP_BININT = 'J',
    OP_BININT1 = 'K',
    OP_BININT2 = 'M',
    OP_NONE = 'N',
    OP_BINUNICODE = 'X',
    OP_EMPTY_LIST = ']',
    OP_APPEND = 'a',
    OP_APPENDS = 'e',
    OP_BINGET = 'h',
    OP_LONG_BINGET = 'j',
    OP_BINPUT = 'q',
    OP_LONG_BINPUT = 'r',
    OP_SETITEM = 's',
    OP_TUPLE = 't',
    OP_SETITEMS = 'u',
    OP_EMPTY_DICT = '}',
    OP_PROTO = 0x80,
    OP_TUPLE1 = 0x85,
    OP_TUPLE2 = 0x86,
    OP_TUPLE3 = 0x87,
    OP_NEWTRUE = 0x88,
    OP_NEWFALSE = 0x89,
    OP_LONG1 = 0x8a,
    OP_SHORT_BINUNICODE = 0x8c,
    OP_BINUNICODE8 = 0x8d,
    OP_MEMOIZE = 0x94,
    OP_FRAME = 0x95,
};

enum {
    READ_BYTES = 256 << 10,
    BUFFER_BYTES = SC_PICKLE_MAX_TEXT_BYTES + READ_BYTES,
    RESERVED_FOR_BYTES = 256 << 20,
    HUGE_BYTES = 16 << 20,
    TEXT_OVERHEAD_BYTES = 16,
};

static const char cut_short[] = "the pickle is cut short", damaged[] = "the pickle is damaged";

typedef struct {
    sc_values *values;
    const uint8_t *at, *end;
    sc_input *input; /* NULL for bytes in memory */
    sc_status input_status;
    sc_error *err;
    size_t text_bytes;
    uint8_t *buffer;
    SC_VECTOR(sc_ref) stack;
    SC_VECTOR(sc_ref) memo;
    size_t marks[SC_PICKLE_MAX_DEPTH + 1], depth; /* marks[0] is 0 */
    const char *problem;
} machine;

static void check_size(machine *m) {
    uint64_t held_bytes = m->text_bytes + m->values->all.count * sizeof(sc_value) +
                          (m->values->items.count + m->memo.count) * sizeof(sc_ref) +
                          m->values->lists.capacity * sizeof(sc_index_slot);
    if (m->stack.count > SC_PICKLE_MAX_STACK)
        m->problem = "the pickle has over a million values outside any container, which no snapshot has";
    else if (held_bytes >> 20 >= SC_PICKLE_MAX_HELD_MIB)
        m->problem = "the pickle holds over 4 GiB of values; record a shorter history, with max_entries";
    else if (m->input &&
             held_bytes > (SC_PICKLE_UNCHECKED_MIB << 20) + SC_PICKLE_MAX_GROWTH * sc_input_stored_bytes(m->input))
        m->problem = "its values take over 500 times its size, which no snapshot's do; if you trust it, unpack it with "
                     "gunzip first";
}

static bool refill(machine *m, size_t needed) {
    size_t kept = (size_t)(m->end - m->at), got;
    if (m->input && !m->problem) {
        memmove(m->buffer, m->at, kept);
        m->input_status = sc_input_read(m->input, m->buffer + kept,
                                        needed - kept > READ_BYTES ? needed - kept : READ_BYTES, &got, m->err);
        m->at = m->buffer;
        m->end = m->buffer + kept + got;
        check_size(m);
    }
    if (!m->problem && (m->input_status != SC_OK || (size_t)(m->end - m->at) < needed))
        m->problem = cut_short;
    return !m->problem;
}

static inline bool have(machine *m, size_t bytes) {
    return (size_t)(m->end - m->at) >= bytes || refill(m, bytes);
}

static inline uint64_t take_number(machine *m, size_t bytes) {
    uint64_t number = 0;
    if (m->end - m->at >= 8)
        memcpy(&number, m->at, 8);
    else if (have(m, bytes))
        memcpy(&number, m->at, bytes);
    else
        return 0;
    m->at += bytes;
    return bytes < 8 ? number & (((uint64_t)1 << 8 * bytes) - 1) : number;
}

static inline void push(machine *m, sc_ref ref) {
    *SC_PUSH(m->values->arena, &m->stack) = ref;
}

static inline void push_new(machine *m, sc_value value) {
    push(m, sc_values_add(m->values, value));
}

static void push_int(machine *m, int64_t number) {
    push_new(m, (sc_value){SC_VALUE_INT, .integer = number});
}

/* An unsigned 64-bit number, such as a stream's handle, keeps its bits. */
static void push_long(machine *m) {
    size_t bytes = take_number(m, 1), low = bytes < 8 ? bytes : 8;
    uint64_t number = take_number(m, low);
    if (low && low < 8 && number >> (8 * low - 1))
        number |= UINT64_MAX << 8 * low;
    if (bytes > 9 || (bytes == 9 && take_number(m, 1)))
        m->problem = "the pickle holds a number of more than 64 bits";
    push_int(m, (int64_t)number);
}

static void push_float(machine *m) {
    uint64_t bits = __builtin_bswap64(take_number(m, 8));
    sc_value value = {SC_VALUE_FLOAT};
    memcpy(&value.real, &bits, sizeof bits);
    push_new(m, value);
}

static void push_text(machine *m, uint64_t bytes) {
    if (bytes > SC_PICKLE_MAX_TEXT_BYTES)
        m->problem = "the pickle holds a string of more than 1 MiB";
    if (m->problem || !have(m, bytes))
        return;
    push_new(m, (sc_value){SC_VALUE_TEXT, 0, bytes, .text = sc_copy_bytes(m->values->arena, m->at, bytes)});
    m->at += bytes;
    m->text_bytes += bytes + TEXT_OVERHEAD_BYTES;
}

static inline void recall(machine *m, uint64_t number) {
    if (number < m->memo.count)
        push(m, m->memo.items[number]);
    else if (!m->problem)
        m->problem = damaged;
}

/* Frames are runs of memo look-ups, which are most of a large file. */
static inline void recall_run(machine *m) {
    const uint8_t *at = m->at, *end = m->end;
    size_t count = m->stack.count, capacity = m->stack.capacity, known = m->memo.count;
    sc_ref *stack = m->stack.items;
    const sc_ref *memo = m->memo.items;
    while (end - at >= 5 && count < capacity) {
        uint32_t number;
        memcpy(&number, at + 1, sizeof number);
        if (at[0] == OP_LONG_BINGET && number < known) {
            stack[count++] = memo[number];
            at += 5;
        } else if (at[0] == OP_BINGET && at[1] < known) {
            stack[count++] = memo[at[1]];
            at += 2;
        } else {
            break;
        }
    }
    m->at = at;
    m->stack.count = count;
}

static bool holds(machine *m, size_t count) {
    if (m->stack.count - m->marks[m->depth] < count && !m->problem)
        m->problem = damaged;
    return !m->problem;
}

/* Picklers number their memo from 0 or 1, without gaps. */
static void remember(machine *m, uint64_t number) {
    if (number > m->memo.count + 1)
        m->problem = damaged;
    if (!holds(m, 1))
        return;
    while (m->memo.count <= number)
        *SC_PUSH(m->values->arena, &m->memo) = 0;
    m->memo.items[number] = m->stack.items[m->stack.count - 1];
}

static size_t close_mark(machine *m) {
    if (m->depth)
        return m->stack.count - m->marks[m->depth--];
    m->problem = damaged;
    return 0;
}

static void fill(machine *m, sc_value_kind kind, size_t count) {
    if (!holds(m, count + 1))
        return;
    m->stack.count -= count;
    sc_ref container = m->stack.items[m->stack.count - 1];
    if (sc_value_of(m->values, container)->kind != kind || (kind == SC_VALUE_DICT && count % 2))
        m->problem = damaged;
    else
        sc_values_extend(m->values, container, m->stack.items + m->stack.count, count);
}

static void push_tuple(machine *m, size_t count) {
    if (!holds(m, count))
        return;
    sc_ref tuple = sc_values_add(m->values, (sc_value){SC_VALUE_LIST});
    m->stack.count -= count;
    if (count)
        sc_values_extend(m->values, tuple, m->stack.items + m->stack.count, count);
    push(m, tuple);
}

static void open_mark(machine *m) {
    if (m->depth == SC_PICKLE_MAX_DEPTH)
        m->problem = "the pickle is nested more than 200 deep";
    else
        m->marks[++m->depth] = m->stack.count;
}

static inline void step(machine *m, unsigned opcode) {
    switch (opcode) {
    case OP_BINGET:
        recall(m, take_number(m, 1));
        break;
    case OP_LONG_BINGET:
        recall(m, take_number(m, 4));
        break;
    case OP_MEMOIZE:
        remember(m, m->memo.count);
        break;
    case OP_BINPUT:
        remember(m, take_number(m, 1));
        break;
    case OP_LONG_BINPUT:
        remember(m, take_number(m, 4));
        break;
    case OP_MARK:
        open_mark(m);
        break;
    case OP_FRAME:
        take_number(m, 8);
        break;
    case OP_NONE:
        push(m, 0);
        break;
    case OP_NEWTRUE:
    case OP_NEWFALSE:
        push_new(m, (sc_value){SC_VALUE_BOOL, .integer = opcode == OP_NEWTRUE});
        break;
    case OP_BININT1:
        push_int(m, (int64_t)take_number(m, 1));
        break;
    case OP_BININT2:
        push_int(m, (int64_t)take_number(m, 2));
        break;
    case OP_BININT:
        push_int(m, (int32_t)take_number(m, 4));
        break;
    case OP_LONG1:
        push_long(m);
        break;
    case OP_BINFLOAT:
        push_float(m);
        break;
    case OP_SHORT_BINUNICODE:
        push_text(m, take_number(m, 1));
        break;
    case OP_BINUNICODE:
        push_text(m, take_number(m, 4));
        break;
    case OP_BINUNICODE8:
        push_text(m, take_number(m, 8));
        break;
    case OP_EMPTY_DICT:
        push_new(m, (sc_value){SC_VALUE_DICT});
        break;
    case OP_EMPTY_LIST:
    case OP_EMPTY_TUPLE:
        push_new(m, (sc_value){SC_VALUE_LIST});
        break;
    case OP_TUPLE1:
    case OP_TUPLE2:
    case OP_TUPLE3:
        push_tuple(m, opcode - OP_TUPLE1 + 1);
        break;
    case OP_TUPLE:
        push_tuple(m, close_mark(m));
        break;
    case OP_APPEND:
        fill(m, SC_VALUE_LIST, 1);
        break;
    case OP_APPENDS:
        fill(m, SC_VALUE_LIST, close_mark(m));
        break;
    case OP_SETITEM:
        fill(m, SC_VALUE_DICT, 2);
        break;
    case OP_SETITEMS:
        fill(m, SC_VALUE_DICT, close_mark(m));
        break;
    default:
        m->problem = sc_format(m->values->arena,
                               "refused, because the pickle holds more than plain data (opcode "
                               "0x%02x); an allocator snapshot never does",
                               opcode);
    }
}

static sc_status run(machine *m, const char *name, sc_values **out, sc_error *err) {
    if (have(m, 2) && sc_is_utf16((const char *)m->at, (size_t)(m->end - m->at)))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s: it is UTF-16 text, which a redirect in Windows PowerShell makes even of a pickle; copy the "
                       "original file",
                       name);
    uint64_t opening = take_number(m, 2);
    if (m->input_status != SC_OK)
        return m->input_status;
    if ((opening & 0xff) != OP_PROTO || opening >> 8 < 2 || opening >> 8 > 5)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s: not a pickle of protocol 2 to 5, as torch.cuda.memory._dump_snapshot() writes", name);
    for (size_t steps = 0; !m->problem; steps++) {
        recall_run(m);
        unsigned opcode = have(m, 1) ? *m->at++ : OP_STOP;
        if (opcode == OP_STOP)
            break;
        step(m, opcode);
        if (steps % 256 == 0)
            check_size(m);
    }
    size_t got;
    if (m->input && !m->problem) /* gzip's checksum may lie just past what was read */
        m->input_status = sc_input_read(m->input, m->buffer, 1, &got, err);
    if (m->input_status != SC_OK)
        return m->input_status;
    if (m->problem || m->depth || m->stack.count != 1)
        return sc_fail(err, SC_ERR_INPUT, "%s: %s", name, m->problem ? m->problem : damaged);
    m->values->root = m->stack.items[0];
    *out = m->values;
    return SC_OK;
}

/* Room that is never touched costs nothing, whereas growing a vector touches all of it. Huge pages, where the system
 * has them, save most of the page faults. */
static void *reserve(sc_arena *arena, size_t count, size_t item_bytes) {
    char *room = sc_arena_alloc(arena, count, item_bytes);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)room % page;
    if (count * item_bytes > HUGE_BYTES)
        madvise(room + skipped, (count * item_bytes - skipped) / page * page, MADV_HUGEPAGE);
    return room;
}

#define RESERVE(arena, vector, count)                                                                                  \
    ((vector).capacity = (count), (vector).items = reserve((arena), (count), sizeof *(vector).items))

static void reserve_for(machine *m, const char *path) {
    struct stat about;
    if (stat(path, &about) != 0 || about.st_size < READ_BYTES)
        return;
    size_t bytes = about.st_size < RESERVED_FOR_BYTES ? about.st_size : RESERVED_FOR_BYTES;
    RESERVE(m->values->arena, m->values->all, bytes / 16); /* its only value so far, None, is all zeros */
    RESERVE(m->values->arena, m->values->items, bytes / 4);
    RESERVE(m->values->arena, m->memo, bytes / 32);
}

sc_status sc_pickle_parse(sc_arena *arena, const void *bytes, size_t length, const char *name, sc_values **out,
                          sc_error *err) {
    machine m = {.values = sc_values_new(arena), .at = bytes, .end = (const uint8_t *)bytes + length};
    return run(&m, name, out, err);
}

sc_status sc_pickle_load(sc_arena *arena, const char *path, sc_values **out, sc_error *err) {
    machine m = {.values = sc_values_new(arena), .err = err};
    sc_arena *scratch = sc_arena_new();
    sc_status status = sc_input_open(scratch, path, &m.input, err);
    if (status == SC_OK) {
        reserve_for(&m, path);
        m.at = m.end = m.buffer = sc_arena_alloc(scratch, BUFFER_BYTES, 1);
        status = run(&m, path, out, err);
    }
    sc_arena_free(scratch);
    return status;
}
