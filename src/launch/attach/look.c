/* One look at a process's threads: where each is, whether it runs, and whether it has got any further. */
#include "base/text.h"
#include "capture/format.h"
#include "launch/attach/watched.h"

enum { MOST_FRAMES = 1 << 19, MOST_MODULES = 1 << 16, CHECK_PERIOD_NS = 100000000, FEWEST_MOVED_BYTES = 64 << 10 };

/* Environments share no code, only the convention `step(self, action)`. */
static bool steps_environment(const sc_watched *process, const sc_code *code) {
    if (!sc_ends_with(code->name, ".step"))
        return false;
    sc_arena *scratch = sc_arena_new();
    sc_objects names = sc_object_items(scratch, &process->python, code->variables);
    bool does =
        sc_contains(code->name, "Env") ||
        (names.count > 1 && sc_starts_with(sc_object_text(scratch, &process->python, names.items[1]), "action"));
    sc_arena_free(scratch);
    return does;
}

static unsigned classify(const sc_watched *process, const sc_code *code) {
    static const struct {
        const char *file, *name;
        unsigned call;
    } known[] = {
        {"torch/utils/data/_utils/fetch.py", "_", SC_CALL_FETCH},
        {"torch/nn/modules/module.py", "Module._wrapped_call_impl", SC_CALL_MODULE},
        {"torch/autograd/__init__.py", "backward", SC_CALL_BACKWARD},
        {"threading.py", "Thread.join", SC_CALL_JOIN},
        {"threading.py", "_shutdown", SC_CALL_JOIN},
        {"torch/utils/data/_utils/worker.py", "_worker_loop", SC_CALL_WORKER},
        {"torch/multiprocessing/spawn.py", "_wrap", SC_CALL_SPAWNED},
        {"IPython/core/interactiveshell.py", "InteractiveShell.run_code", SC_CALL_CELL},
    };
    sc_origin origin = sc_origin_of(&process->libraries, code->file, code->name);
    for (size_t i = 0; i < SC_COUNT(known); i++)
        if (sc_origin_is_in(origin, known[i].file) && sc_starts_with(code->name, known[i].name))
            return known[i].call;
    return (origin.owner == SC_OWNER_USER ? SC_CALL_USERS : 0) |
           (steps_environment(process, code) ? SC_CALL_ENVIRONMENT : 0);
}

static unsigned calls_of(sc_watched *process, const sc_code *code) {
    while (process->calls.count <= code->number) {
        unsigned call = classify(process, process->codes.all.items[process->calls.count - 1]);
        *SC_PUSH(process->arena, &process->calls) = call;
    }
    return process->calls.items[code->number];
}

/* When the table is full, a new stack is known by its longest known prefix. */
static uint32_t identify(sc_watched *process, const sc_stack *stack) {
    uint32_t id = 0;
    for (size_t i = stack->depth; i--;) {
        const sc_stack_frame *frame = &stack->frames[i];
        uint64_t key = sc_index_mix((uint64_t)id << 32 | frame->code->number, (uint64_t)frame->line);
        uint32_t next = (uint32_t)sc_index_get(&process->frame_ids, key);
        if (!next && process->frames.count == MOST_FRAMES)
            break;
        if (!next) {
            sc_watched_frame added = {id, frame->code->number, frame->line,
                                      process->frames.items[id].calls | calls_of(process, frame->code)};
            *sc_index_at(&process->frame_ids, key) = next = (uint32_t)process->frames.count;
            *SC_PUSH(process->arena, &process->frames) = added;
        }
        id = next;
    }
    return id;
}

static const sc_stack_frame *outermost(sc_watched *process, const sc_stack *stack, unsigned call) {
    for (size_t i = stack->depth; i--;)
        if (calls_of(process, stack->frames[i].code) & call)
            return &stack->frames[i];
    return NULL;
}

static uint64_t argument(sc_watched *process, sc_stack *stack, unsigned call, const char *name) {
    const sc_stack_frame *frame = outermost(process, stack, call);
    if (!frame)
        return 0;
    sc_arena *scratch = sc_arena_new();
    uint64_t object = sc_stack_local_named(scratch, stack, frame, name);
    sc_arena_free(scratch);
    return object;
}

static void note_arguments(sc_watched *process, sc_stack *stack, unsigned calls) {
    if ((calls & SC_CALL_WORKER) && process->workers < 0)
        process->workers = sc_object_count(&process->python, argument(process, stack, SC_CALL_WORKER, "num_workers"));
    if ((calls & SC_CALL_SPAWNED) && process->spawned_as < 0)
        process->spawned_as = sc_object_count(&process->python, argument(process, stack, SC_CALL_SPAWNED, "i"));
    if ((calls & SC_CALL_CELL) && !process->shell)
        process->shell = argument(process, stack, SC_CALL_CELL, "self");
}

/* Only `training` tells a validation's forward pass from a step's. */
static void note_mode(sc_watched *process, sc_stack *stack, sc_watched_sample *look) {
    const sc_python *python = &process->python;
    const sc_stack_frame *frame = outermost(process, stack, SC_CALL_MODULE);
    uint64_t module = frame ? sc_stack_local(stack, frame, 0) : 0;
    if (!module || process->mode_slots.count >= MOST_MODULES)
        return;
    uint64_t *slot = sc_index_at(&process->mode_slots, module), mode = sc_foreign_word(&python->memory, *slot);
    if (mode != python->true_object && mode != python->false_object) {
        sc_arena *scratch = sc_arena_new();
        sc_object_entries vars = sc_object_vars(scratch, python, module);
        sc_object_entry entry = sc_object_find(scratch, python, &vars, "training");
        sc_arena_free(scratch);
        *slot = entry.value_at;
        mode = entry.value;
    }
    look->module = module;
    if (mode && mode == python->false_object)
        look->flags |= SC_SAMPLE_EVAL_MODE;
    else if (mode)
        *sc_index_at(&process->trained_modules, module) = true;
}

/* A loop that spends nearly all of its time in one sleep looks like a hang. But its variables are bound to other
 * objects as it goes on. Those of libraries are left out, since their waits keep deadlines. */
static bool has_new_variables(sc_watched *process, sc_watched_thread *thread, sc_stack *stack) {
    uint64_t calls = 0, variables = 0;
    sc_arena *scratch = sc_arena_new();
    for (const sc_stack_frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        if (!(calls_of(process, frame->code) & (SC_CALL_USERS | SC_CALL_FETCH)))
            continue;
        calls = sc_index_mix(calls, frame->code->number);
        for (size_t i = 0; i < frame->code->variable_count; i++)
            variables = sc_index_mix(variables, sc_stack_local(stack, frame, i));
        sc_object_entries globals = sc_equal(frame->code->name, "<module>")
                                        ? sc_object_dict(scratch, &process->python, sc_stack_globals(stack, frame))
                                        : (sc_object_entries){0};
        SC_EACH (entry, &globals)
            variables = sc_index_mix(variables, entry->value);
    }
    sc_arena_free(scratch);
    bool has = calls == thread->calls_hash && variables != thread->variables_hash;
    thread->calls_hash = calls;
    thread->variables_hash = variables;
    return has;
}

/* And a slow save or download moves bytes. */
static bool has_progressed(sc_watched *process, sc_watched_thread *thread, sc_stack *stack, int64_t now_ns) {
    if (now_ns < thread->next_check_ns)
        return false;
    int64_t bytes = sc_remote_thread_moved_bytes(&thread->system);
    bool is_first = !thread->next_check_ns, has_moved_bytes = bytes - thread->moved_bytes >= FEWEST_MOVED_BYTES;
    thread->moved_bytes = is_first || has_moved_bytes ? bytes : thread->moved_bytes;
    thread->next_check_ns = now_ns + CHECK_PERIOD_NS;
    return has_new_variables(process, thread, stack) || (has_moved_bytes && !is_first);
}

/* Fills in `latest`. A thread that has slept since the last look is where it was, which one read of /proc shows. */
static bool see(sc_watched *process, sc_watched_thread *thread, sc_stack *stack, uint64_t holder, int64_t now_ns) {
    int64_t turns = thread->has_latest && thread->latest.is_running ? 0 : sc_remote_thread_turns(&thread->system);
    if (turns && turns == thread->turns) {
        thread->latest.flags &= ~SC_SAMPLE_PROGRESSED;
        return true;
    }
    thread->turns = 0;
    char state = sc_remote_thread_state(&thread->system);
    if (!state) {
        thread->is_gone = true;
        sc_remote_thread_close(&thread->system);
        return false;
    }
    process->stacks_read++;
    if (!sc_stack_read(stack, &process->codes, &thread->python, &thread->pages)) {
        process->stacks_torn++;
        return false;
    }
    sc_watched_sample look = {.frame = identify(process, stack), .is_running = state == 'R'};
    unsigned calls = process->frames.items[look.frame].calls;
    if (holder == thread->python.address && sc_python_is_collecting(&process->python))
        look.flags |= SC_SAMPLE_COLLECTING;
    look.awaits_gil = !look.is_running && holder && holder != thread->python.address &&
                      sc_python_is_in_gil(&process->python, sc_remote_thread_awaited(&thread->system));
    if (calls & SC_CALL_ENVIRONMENT)
        look.flags |= SC_SAMPLE_ENVIRONMENT;
    if (calls & SC_CALL_MODULE)
        note_mode(process, stack, &look);
    note_arguments(process, stack, calls);
    if (has_progressed(process, thread, stack, now_ns))
        look.flags |= SC_SAMPLE_PROGRESSED;
    thread->latest = look;
    thread->state = state;
    thread->turns = look.is_running ? 0 : turns;
    return true;
}

static void keep(sc_watched *process, sc_watched_thread *thread, const sc_watched_thread *holder, int64_t now_ns) {
    sc_watched_sample look = thread->latest,
                      *last = thread->looks.count ? &thread->looks.items[thread->looks.count - 1] : NULL;
    look.at_ns = now_ns;
    look.ticks = 1;
    /* Only a thread that may be the trainer needs to know. */
    bool may_train = process->frames.items[look.frame].calls & SC_CALL_USERS;
    if (holder && holder != thread && may_train) {
        look.holder = holder;
        look.holder_frame = holder->latest.frame;
    }
    look.awaits_gil = look.awaits_gil && look.holder;
    if (last && last->frame == look.frame && last->flags == look.flags && last->is_running == look.is_running &&
        last->awaits_gil == look.awaits_gil && last->module == look.module && last->holder == look.holder &&
        last->holder_frame == look.holder_frame && last->ticks < UINT16_MAX) {
        last->at_ns = now_ns;
        last->ticks++;
    } else {
        *SC_PUSH(process->arena, &thread->looks) = look;
    }
}

void sc_watched_look(sc_watched *process, sc_stack *stack, int64_t now_ns) {
    uint64_t holder_address = sc_python_gil_holder(&process->python);
    const sc_watched_thread *holder = NULL;
    SC_EACH (entry, &process->threads) {
        sc_watched_thread *thread = *entry;
        thread->has_latest = !thread->is_gone && see(process, thread, stack, holder_address, now_ns);
        holder = thread->has_latest && thread->python.address == holder_address ? thread : holder;
    }
    SC_EACH (thread, &process->threads) {
        if (!(*thread)->has_latest)
            continue;
        keep(process, *thread, holder, now_ns);
        process->first_ns = process->first_ns ? process->first_ns : now_ns;
        process->last_ns = now_ns;
    }
}
