#include "evidence/stacks/waits.h"

#include "base/text.h"

bool sc_function_communicates(const sc_function *function) {
    static const char *const names[] = {"reduce", "gather", "scatter", "broadcast", "barrier",   "all_to_all", "send",
                                        "recv",   "wait",   "sync",    "new_group", "init_proc", "destroy",    NULL};
    static const char *const files[] = {"torch/distributed/distributed_c10d.py",
                                        "torch/distributed/_functional_collectives.py", "deepspeed/comm", "horovod",
                                        NULL};
    return sc_origin_is_in_any(function->origin, files) && sc_contains_any(function->name, names);
}

bool sc_line_waits_for_device(const char *source) {
    static const char *const signs[] = {".item()",      ".cpu()", ".tolist()", ".numpy()",
                                        "synchronize(", ".cuda(", ".to(",      NULL};
    return sc_contains_any(source, signs) && !sc_contains(source, "non_blocking=True");
}

const char *sc_stack_collective(sc_arena *arena, const sc_process *process, uint32_t frame, bool has_peers) {
    const sc_frame *frames = process->frames.items;
    const char *name = NULL;
    for (uint32_t at = frame; at != frames[frame].user; at = frames[at].caller)
        name = sc_function_communicates(frames[at].function) ? frames[at].function->name : name;
    if (name)
        return sc_format(arena, "`%s`", name);
    const sc_function *innermost = frames[frame].function;
    if (sc_origin_is_in(innermost->origin, "torch/nn/parallel/distributed.py") ||
        sc_origin_is_in(innermost->origin, "torch/distributed/utils.py"))
        return "DistributedDataParallel's broadcast";
    if (sc_origin_is_in(innermost->origin, "torch/distributed/fsdp"))
        return "FSDP's collectives";
    if (has_peers && sc_origin_is_in(innermost->origin, "torch/autograd"))
        return "the backward pass's all-reduce";
    return has_peers && sc_contains(frames[frame].source, ".wait()") ? "an asynchronous collective" : NULL;
}

uint32_t sc_stack_find(const sc_process *process, uint32_t frame, const char *path, const char *name) {
    for (; frame; frame = process->frames.items[frame].caller) {
        const sc_function *function = process->frames.items[frame].function;
        if (sc_origin_is_in(function->origin, path) && sc_ends_with(function->name, name))
            return frame;
    }
    return 0;
}

uint32_t sc_stack_worker_loop(const sc_process *process, uint32_t frame) {
    return sc_stack_find(process, frame, "torch/utils/data/_utils/worker.py", "_worker_loop");
}

bool sc_stack_awaits_workers(const sc_process *process, uint32_t frame) {
    return sc_stack_find(process, frame, "torch/utils/data/dataloader.py", "._get_data") >
           process->frames.items[frame].user;
}
