/* The memory of a process that `attach` reads: an ELF image at its start, and a Python behind it.
 *
 * An address is taken modulo the input's length if its top bits are clear, so that most damaged pointers still lead
 * somewhere. The last byte says after how many reads the memory shifts, as a running process's does. */
#include "launch/attach/about.h"
#include "launch/attach/interpreter/stack.h"
#include "support.h"

enum { IMAGE = 1 << 20, MOST_READ_THREADS = 4 };

typedef struct {
    sc_bytes content;
    size_t reads, shifts_after;
} memory;

static size_t read_memory(void *context, const uint64_t *addresses, size_t count, size_t bytes, void *to) {
    memory *m = context;
    m->reads++;
    uint64_t shift = m->shifts_after && m->reads > m->shifts_after ? sizeof shift : 0;
    for (size_t i = 0; i < count; i++) {
        if (addresses[i] < IMAGE || addresses[i] >> 40)
            return i;
        size_t from = (addresses[i] - IMAGE + shift) % m->content.length, left = m->content.length - from;
        memset((char *)to + i * bytes, 0, bytes);
        memcpy((char *)to + i * bytes, m->content.bytes + from, bytes < left ? bytes : left);
    }
    return count;
}

static void read_frame(sc_arena *arena, sc_stack *stack, const sc_stack_frame *frame) {
    const sc_python *python = stack->python;
    uint64_t self = sc_stack_local_named(arena, stack, frame, "self");
    PROMISE(sc_object_count(python, self) >= -1);
    sc_object_follow(arena, python, self, "training");
    sc_object_dict(arena, python, sc_stack_globals(stack, frame));
    sc_cell_pieces pieces = sc_about_cell(arena, python, self, frame->code->file);
    SC_EACH (piece, &pieces)
        fuzz_json(arena, sc_json_write(*piece, false));
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    static sc_stack stack;
    sc_python python;
    if (!input.length)
        return;
    memory m = {input, 0, 4 * (size_t)(unsigned char)input.bytes[input.length - 1]};
    if (sc_python_find(arena, (sc_foreign){&m, read_memory}, &(uint64_t){IMAGE}, 1, &python) != SC_PYTHON_FOUND)
        return;
    sc_about about = sc_about_read(arena, &python);
    fuzz_json(arena, sc_json_write(about.python, false));
    PROMISE(about.rank >= -1 && about.rank <= INT32_MAX);
    sc_python_is_in_gil(&python, sc_python_gil_holder(&python) + sc_python_is_collecting(&python));
    sc_codes codes = {arena, &python, .by_address.arena = arena};
    sc_python_threads threads = sc_python_list_threads(arena, &python);
    for (size_t i = 0; i < threads.count && i < MOST_READ_THREADS; i++) {
        sc_stack_pages pages = {0};
        sc_about_thread_name(arena, &python, &about, threads.items[i].id);
        for (int look = 0; look < 2; look++)
            PROMISE(sc_stack_read(&stack, &codes, &threads.items[i], &pages) || !stack.depth);
        for (size_t at = 0; at < stack.depth; at++)
            PROMISE(stack.frames[at].line >= 0 && stack.frames[at].code->name && stack.frames[at].code->file);
        if (stack.depth)
            read_frame(arena, &stack, stack.frames);
    }
}
