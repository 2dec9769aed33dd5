#include "evidence/outside/phases.h"

#include "base/text.h"
#include "evidence/outside/errands.h"
#include "evidence/stacks/waits.h"

#define IN(phase) (1u << SC_PHASE_##phase)
enum {
    IN_LOOP = IN(OTHER) | IN(DATA) | IN(EVALUATION) | IN(FORWARD) | IN(BACKWARD) | IN(OPTIMIZER),
};

/* The phases that each may interrupt. Entering a closure is the only way back to `other`. */
static const unsigned interrupts[SC_PHASE_COUNT] = {
    [SC_PHASE_DATA] = IN(OTHER),
    [SC_PHASE_FORWARD] = IN(OTHER),
    [SC_PHASE_BACKWARD] = IN(OTHER) | IN(FORWARD) | IN(OPTIMIZER),
    [SC_PHASE_OPTIMIZER] = IN(OTHER) | IN(FORWARD) | IN(BACKWARD),
    [SC_PHASE_COMMUNICATION] = (IN_LOOP & ~IN(EVALUATION)) | IN(LOGGING),
    [SC_PHASE_HOST_SYNC] = (IN_LOOP & ~(IN(OPTIMIZER) | IN(EVALUATION))) | IN(LOGGING),
    [SC_PHASE_EVALUATION] = IN(OTHER) | IN(DATA),
    [SC_PHASE_CHECKPOINT] = IN_LOOP & ~IN(DATA),
    [SC_PHASE_LOGGING] = IN_LOOP,
    [SC_PHASE_GC] = IN_LOOP,
    [SC_PHASE_COMPILE] = ~0u,
    [SC_PHASE_OTHER] = IN(OPTIMIZER),
};

/* `path` is as for sc_origin_is_in. `names` are separated by spaces, and each is a whole name or what follows a dot in
 * one; NULL stands for any. */
static const struct {
    sc_phase phase;
    const char *path, *names;
} entries[] = {
    {SC_PHASE_DATA, "torch/utils/data/dataloader.py", "__iter__ __next__"},
    {SC_PHASE_DATA, "torch/utils/data/_utils/fetch.py", NULL},
    {SC_PHASE_DATA, "torchdata", "__iter__ __next__"},
    {SC_PHASE_DATA, "stable_baselines3", "collect_rollouts"},
    {SC_PHASE_DATA, "sb3_contrib", "collect_rollouts"},
    {SC_PHASE_FORWARD, "torch/nn/modules/module.py", "_call_impl _wrapped_call_impl"},
    {SC_PHASE_FORWARD, "torch/_functorch/_aot_autograd/runtime_wrappers.py", NULL},
    {SC_PHASE_BACKWARD, "torch/autograd/__init__.py", "backward grad"},
    {SC_PHASE_BACKWARD, "torch/cuda/graphs.py", "replay"},
    {SC_PHASE_OPTIMIZER, "torch/optim/optimizer.py", "profile_hook_step.<locals>.wrapper"},
    {SC_PHASE_OPTIMIZER, "torch/amp/grad_scaler.py", "step unscale_"},
    {SC_PHASE_OPTIMIZER, "deepspeed/runtime/engine.py", "_take_model_step"},
    {SC_PHASE_OTHER, "lightning", "_wrap_closure Closure.closure"},
    {SC_PHASE_OTHER, "pytorch_lightning", "_wrap_closure Closure.closure"},
    {SC_PHASE_HOST_SYNC, "torch/cuda", "synchronize"},
    {SC_PHASE_HOST_SYNC, "torch/accelerator", "synchronize"},
    {SC_PHASE_EVALUATION, "transformers/trainer*", "evaluate evaluation_loop"},
    {SC_PHASE_EVALUATION, "lightning", "_EvaluationLoop.run"},
    {SC_PHASE_EVALUATION, "pytorch_lightning", "_EvaluationLoop.run"},
    {SC_PHASE_EVALUATION, "stable_baselines3", "evaluate_policy"},
    {SC_PHASE_CHECKPOINT, "torch/serialization.py", "save"},
    {SC_PHASE_CHECKPOINT, "torch/distributed/checkpoint", "save async_save"},
    {SC_PHASE_CHECKPOINT, "safetensors", "save_file save_model"},
    {SC_PHASE_CHECKPOINT, "accelerate", "save_state save_model"},
    {SC_PHASE_CHECKPOINT, "transformers", "_save_checkpoint save_pretrained"},
    {SC_PHASE_CHECKPOINT, "trl", "_save_checkpoint"},
    {SC_PHASE_CHECKPOINT, "deepspeed", "save_checkpoint"},
    {SC_PHASE_CHECKPOINT, "lightning", "save_checkpoint"},
    {SC_PHASE_CHECKPOINT, "pytorch_lightning", "save_checkpoint"},
    {SC_PHASE_LOGGING, "logging", "_log"},
    {SC_PHASE_LOGGING, "loguru", "_log"},
    {SC_PHASE_LOGGING, "torch/_tensor_str.py", NULL},
    {SC_PHASE_LOGGING, "torch/utils/tensorboard", NULL},
    {SC_PHASE_LOGGING, "tensorboardX", NULL},
    {SC_PHASE_LOGGING, "transformers/trainer*", "log"},
    {SC_PHASE_LOGGING, "tqdm", "refresh"},
    {SC_PHASE_LOGGING, "rich", "print refresh"},
    {SC_PHASE_LOGGING, "wandb", "Run.log"},
    {SC_PHASE_LOGGING, "mlflow", "log_batch log_metric"},
    {SC_PHASE_GC, "torch", "empty_cache"},
    {SC_PHASE_COMPILE, "torch/_dynamo/convert_frame.py", "_compile"},
};

static bool is_named(const char *name, const char *names) {
    size_t length = strlen(name);
    for (size_t wanted; names && *names; names += wanted + (names[wanted] == ' ')) {
        wanted = strcspn(names, " ");
        const char *tail = length >= wanted ? name + length - wanted : NULL;
        if (tail && strncmp(tail, names, wanted) == 0 && (tail == name || tail[-1] == '.'))
            return true;
    }
    return !names;
}

static sc_phase enter(sc_phase outer, sc_phase inner) {
    return inner < SC_PHASE_COUNT && (interrupts[inner] & 1u << outer) ? inner : outer;
}

/* SC_PHASE_COUNT if the function begins none. */
static sc_phase phase_begun_by(const sc_function *function) {
    if (function->origin.owner == SC_OWNER_COMPILER)
        return SC_PHASE_FORWARD;
    if (function->is_user_code)
        return sc_ends_with(function->name, "closure") ? SC_PHASE_OTHER : SC_PHASE_COUNT;
    for (size_t i = 0; i < SC_COUNT(entries); i++)
        if (sc_origin_is_in(function->origin, entries[i].path) && is_named(function->name, entries[i].names))
            return entries[i].phase;
    return sc_function_communicates(function) ? SC_PHASE_COMMUNICATION : SC_PHASE_COUNT;
}

/* A built-in has no frame, so there is only the line that calls it to go by. */
static sc_phase phase_of_line(const sc_process *process, const char *source) {
    if (process->facts.outside.device && sc_line_waits_for_device(source))
        return SC_PHASE_HOST_SYNC;
    if (process->facts.job.world_size > 1 && sc_contains(source, ".wait()"))
        return SC_PHASE_COMMUNICATION;
    return sc_starts_with(source, "print(") ? SC_PHASE_LOGGING : SC_PHASE_COUNT;
}

static sc_phase *phases_by_frame(sc_arena *arena, const sc_process *process) {
    sc_phase *phases = SC_NEW_ARRAY(arena, sc_phase, process->frames.count);
    phases[0] = SC_PHASE_OTHER;
    for (uint32_t id = 1; id < process->frames.count; id++) {
        const sc_frame *frame = &process->frames.items[id];
        /* A forked process's stack goes on into its parent's, which it is not running. */
        bool is_fresh = sc_equal(frame->function->name, "BaseProcess._bootstrap");
        phases[id] = enter(is_fresh ? SC_PHASE_OTHER : phases[frame->caller], phase_begun_by(frame->function));
    }
    return phases;
}

void sc_outside_find_phases(sc_arena *arena, sc_process *process) {
    const sc_phase *phases = phases_by_frame(arena, process);
    SC_EACH (sample, &process->samples) {
        sc_sample_record *r = &sample->record;
        r->phase = enter(phases[r->frame], phase_of_line(process, process->frames.items[r->frame].source));
        if ((r->flags & SC_SAMPLE_COLLECTING) && r->phase != SC_PHASE_COMPILE)
            r->phase = SC_PHASE_GC;
    }
    sc_outside_find_errands(arena, process);
    size_t at = 0;
    SC_EACH (holder, &process->holders) { /* each was written with the sample that has its time */
        while (at + 1 < process->samples.count && process->samples.items[at].record.at_ns < holder->at_ns)
            at++;
        holder->phase = (uint16_t)(process->samples.count ? process->samples.items[at].record.phase : SC_PHASE_OTHER);
    }
}
