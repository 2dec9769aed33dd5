#include "report/flame.h"

#include "base/file.h"
#include "base/text.h"
#include "evidence/stacks/samples.h"

static int node_for(sc_arena *arena, sc_flame *flame, int parent, const sc_frame *frame) {
    const sc_function *function = frame->function;
    const char *file = sc_path_name(function->file);
    const char *place = function->is_user_code ? sc_format(arena, "%s:%d", file, frame->line) : file;
    for (size_t i = (size_t)parent + 1; i < flame->count; i++) {
        const sc_flame_node *node = &flame->items[i];
        if (node->parent == parent && sc_equal(node->name, function->name) && sc_equal(node->place, place))
            return (int)i;
    }
    *SC_PUSH(arena, flame) = (sc_flame_node){parent, function->name, place, 0, function->is_user_code};
    return (int)flame->count - 1;
}

/* A forked worker's stack goes on into its parent's, which it is not running. */
static bool begins_worker(const sc_frame *frame) {
    return sc_equal(frame->function->name, "_worker_loop");
}

void sc_flame_add(const sc_evidence *evidence, sc_flame *flame, const sc_process *process) {
    sc_arena *arena = evidence->arena;
    const sc_frame *frames = process->frames.items;
    double *seconds = SC_NEW_ARRAY(arena, double, process->frames.count);
    int *nodes = SC_NEW_ARRAY(arena, int, process->frames.count);
    SC_EACH (sample, &process->samples)
        seconds[sample->record.frame] += sample->running_s + sample->waiting_s;
    for (size_t id = process->frames.count; --id;)
        seconds[frames[id].caller] += begins_worker(&frames[id]) ? 0 : seconds[id];
    nodes[0] = -1;
    for (size_t id = 1; id < process->frames.count; id++) {
        nodes[id] = begins_worker(&frames[id]) ? -1 : nodes[frames[id].caller];
        if (seconds[id] <= 0 || (!frames[id].function->is_user_code && sc_function_is_plumbing(frames[id].function)))
            continue;
        nodes[id] = node_for(arena, flame, nodes[id], &frames[id]);
        flame->items[nodes[id]].seconds += seconds[id];
    }
}
