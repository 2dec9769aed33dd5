/* A stack that is read frame by frame changes under the reader, and costs a system call for each. But it tends to stay
 * on the same few pages. So those are copied in one call, and the walk goes through the copy. */
#include "launch/attach/interpreter/stack.h"

#include "base/text.h"
#include "launch/attach/interpreter/objects.h"

enum { ATTEMPTS = 3, MOST_STEPS = 4 * SC_DEEPEST_STACK, INSTRUCTION_BYTES = 2 };

/* Frames that Python itself does not show either have this owner or a higher one. */
enum { FIRST_HIDDEN_OWNER = 3, LAST_OWNER = 4 };

/* From 3.14, a frame's references carry a flag here. */
static const uint64_t reference_tag = 1;

static bool read_bytes(sc_stack *stack, uint64_t address, void *to, size_t bytes) {
    uint64_t offset = address % SC_STACK_PAGE_BYTES, page = address - offset;
    if (offset + bytes > SC_STACK_PAGE_BYTES)
        return false;
    size_t at = 0;
    while (at < stack->copied.count && stack->copied.addresses[at] != page)
        at++;
    if (at == SC_REMOTE_MOST_BLOCKS)
        return sc_foreign_read(&stack->python->memory, address, to, bytes);
    if (at == stack->copied.count) {
        if (!sc_foreign_read(&stack->python->memory, page, stack->content[at], SC_STACK_PAGE_BYTES))
            return false;
        stack->copied.addresses[stack->copied.count++] = page;
    }
    stack->is_used[at] = true;
    memcpy(to, stack->content[at] + offset, bytes);
    return true;
}

static bool read_word(sc_stack *stack, uint64_t address, uint64_t *word) {
    return read_bytes(stack, address, word, sizeof *word);
}

static bool find_top(sc_stack *stack, const sc_python_thread *thread, uint64_t *frame) {
    const sc_python *python = stack->python;
    const sc_python_layout *layout = &python->layout;
    uint64_t id, interpreter;
    return read_word(stack, thread->address + layout->thread.id, &id) && id == thread->id &&
           read_word(stack, thread->address + layout->thread.interpreter, &interpreter) &&
           interpreter == python->interpreter && read_word(stack, thread->address + layout->thread.frame, frame) &&
           (python->minor > 12 || read_word(stack, *frame + layout->c_frame, frame));
}

static bool add_frame(sc_stack *stack, sc_codes *codes, uint64_t frame) {
    const sc_python_layout *layout = &stack->python->layout;
    uint64_t address, instruction;
    unsigned char owner;
    if (!read_bytes(stack, frame + layout->frame.owner, &owner, 1) || owner > LAST_OWNER ||
        !read_word(stack, frame + layout->frame.code, &address) ||
        !read_word(stack, frame + layout->frame.instruction, &instruction))
        return false;
    if (owner >= FIRST_HIDDEN_OWNER)
        return stack->python->minor > 11;
    address &= ~reference_tag;
    const sc_code *code = sc_codes_find(codes, address);
    if (!code)
        return false;
    if (sc_equal(code->file, "__init__")) /* the interpreter's own, around a constructor */
        return true;
    /* Before 3.13, a frame that has not begun points just before its code. */
    uint64_t next = (instruction + INSTRUCTION_BYTES - address - layout->code.instructions) / INSTRUCTION_BYTES;
    if (next > code->instructions)
        return false;
    int line = next ? code->lines[next - 1] : 0;
    stack->frames[stack->depth++] = (sc_stack_frame){frame, code, line ? line : code->first_line};
    return true;
}

static bool walk(sc_stack *stack, sc_codes *codes, const sc_python_thread *thread) {
    uint64_t frame, landmark = 0; /* which moves on at each power of two, and so is met again in any circle */
    stack->depth = 0;
    if (!find_top(stack, thread, &frame))
        return false;
    for (size_t steps = 1; frame && stack->depth < SC_DEEPEST_STACK; steps++) {
        if (frame == landmark || steps > MOST_STEPS || !add_frame(stack, codes, frame))
            return false;
        landmark = steps & (steps - 1) ? landmark : frame;
        if (!read_word(stack, frame + stack->python->layout.frame.previous, &frame))
            return false;
    }
    return true;
}

/* A page that has just been left is kept while there is room, since the stack is likely to grow into it again. */
static void remember_pages(const sc_stack *stack, sc_stack_pages *pages) {
    enum { MOST_UNUSED = 3 };
    size_t unused = 0;
    pages->count = 0;
    for (size_t i = 0; i < stack->copied.count; i++)
        if (stack->is_used[i])
            pages->addresses[pages->count++] = stack->copied.addresses[i];
    for (size_t i = 0; i < stack->copied.count; i++)
        if (!stack->is_used[i] && unused++ < MOST_UNUSED)
            pages->addresses[pages->count++] = stack->copied.addresses[i];
}

bool sc_stack_read(sc_stack *stack, sc_codes *codes, const sc_python_thread *thread, sc_stack_pages *pages) {
    const sc_foreign *memory = &codes->python->memory;
    stack->python = codes->python;
    for (int attempt = 1; attempt <= ATTEMPTS; attempt++) {
        stack->copied = *pages;
        stack->copied.count =
            memory->read(memory->context, pages->addresses, pages->count, SC_STACK_PAGE_BYTES, stack->content);
        memset(stack->is_used, 0, sizeof stack->is_used);
        bool is_whole = walk(stack, codes, thread);
        remember_pages(stack, pages);
        if (is_whole)
            return true;
        codes->era++; /* a code object may have given way to another */
    }
    stack->depth = 0;
    return false;
}

static uint64_t reference_at(sc_stack *stack, uint64_t address) {
    uint64_t word;
    return read_word(stack, address, &word) ? word & ~reference_tag : 0;
}

uint64_t sc_stack_local(sc_stack *stack, const sc_stack_frame *frame, size_t index) {
    uint64_t first = frame->address + stack->python->layout.frame.locals;
    return index < frame->code->variable_count ? reference_at(stack, first + index * sizeof first) : 0;
}

uint64_t sc_stack_globals(sc_stack *stack, const sc_stack_frame *frame) {
    return reference_at(stack, frame->address + stack->python->layout.frame.globals);
}

uint64_t sc_stack_local_named(sc_arena *arena, sc_stack *stack, const sc_stack_frame *frame, const char *name) {
    sc_objects names = sc_object_items(arena, stack->python, frame->code->variables);
    for (size_t i = 0; i < names.count; i++)
        if (sc_equal(sc_object_text(arena, stack->python, names.items[i]), name))
            return sc_stack_local(stack, frame, i);
    return 0;
}
