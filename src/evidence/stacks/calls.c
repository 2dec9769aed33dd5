#include "evidence/stacks/calls.h"

#include "base/text.h"

static bool is_recorders(const sc_function *function) {
    return sc_origin_is_in(function->origin, "stepscope/_recorder");
}

bool sc_function_is_plumbing(const sc_function *function) {
    return is_recorders(function) || sc_ends_with(function->name, "_call_impl") ||
           sc_contains(function->name, ".<locals>.") || sc_starts_with(function->file, "<frozen importlib._bootstrap");
}

const sc_frame *sc_library_entry(const sc_process *process, uint32_t frame) {
    const sc_frame *frames = process->frames.items, *entry = NULL, *plumbing = NULL;
    for (uint32_t at = frame; at != frames[frame].user; at = frames[at].caller) {
        if (!sc_function_is_plumbing(frames[at].function))
            entry = &frames[at];
        else if (!is_recorders(frames[at].function))
            plumbing = &frames[at];
    }
    return entry ? entry : plumbing;
}

const char *sc_function_say(sc_arena *arena, const sc_function *function) {
    const char *module = function->origin.module;
    if (!module)
        return function->name;
    return sc_format(arena, "%.*s.%s", (int)strcspn(module, "/."), module, function->name);
}

bool sc_stack_is_in(const sc_process *process, uint32_t frame, const char *path) {
    for (; frame; frame = process->frames.items[frame].caller)
        if (sc_origin_is_in(process->frames.items[frame].function->origin, path))
            return true;
    return false;
}

bool sc_function_is_framework_loop(const sc_function *function) {
    static const char *const loops[] = {"transformers/trainer*",
                                        "lightning/pytorch/trainer/trainer.py",
                                        "pytorch_lightning/trainer/trainer.py",
                                        "composer/trainer/trainer.py",
                                        "trl/trainer",
                                        "ignite/engine",
                                        "fastai/learner.py",
                                        NULL};
    static const char *const agents[] = {"stable_baselines3", "sb3_contrib", NULL};
    return sc_origin_is_in_any(function->origin, loops) ||
           (sc_origin_is_in_any(function->origin, agents) && sc_ends_with(function->name, ".learn"));
}

bool sc_stack_is_in_framework_loop(const sc_process *process, uint32_t frame) {
    const sc_frame *entry = sc_library_entry(process, frame);
    return entry && sc_function_is_framework_loop(entry->function);
}

bool sc_frames_share_line(const sc_frame *a, const sc_frame *b) {
    return a->line == b->line && sc_equal(a->function->file, b->function->file);
}
