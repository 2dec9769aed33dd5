/* Between phases, a line is side work unless it builds the autograd graph or calls the library's training machinery.
 * Within forward, backward and the optimizer it is the other way round: a line is real work unless it is in a hook,
 * sleeps, calls a library that has nothing to do with models, or is a long Python loop that builds no graph. In a
 * framework's loop, only its callbacks, loggers and metrics are side work. */
#include "findings/steps/real_work.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/survey.h"

static bool is_model_library(const sc_function *function) {
    static const char *const libraries[] = {"torch",
                                            "torch_*",
                                            "functorch",
                                            "torchvision",
                                            "triton",
                                            "transformers",
                                            "accelerate",
                                            "timm",
                                            "einops",
                                            "deepspeed",
                                            "peft",
                                            "diffusers",
                                            "flash_attn",
                                            "xformers",
                                            "bitsandbytes",
                                            "jax",
                                            "flax",
                                            "optax",
                                            "keras",
                                            "mlx",
                                            "tensorflow",
                                            "stepscope/_recorder",
                                            NULL};
    return function->origin.owner == SC_OWNER_COMPILER || sc_origin_is_in_any(function->origin, libraries);
}

/* Parts of those libraries that scripts call for other things than training. */
static bool is_housekeeping(const sc_function *function) {
    static const char *const files[] = {"transformers/generation", "torchvision/transforms", "torchvision/utils.py",
                                        "torch/serialization.py", NULL};
    static const char *const names[] = {"state_dict",          "Module.to",         "Module.cpu",
                                        "parameters",          "Tensor.__iter__",   "Tensor.__array__",
                                        "Tensor.__deepcopy__", "Tensor.__format__", NULL};
    return sc_origin_is_in_any(function->origin, files) || sc_contains(function->origin.module, "/tokenization") ||
           sc_contains_any(function->name, names);
}

/* Without a survey, all there is to go by is how the line reads. */
static bool reads_like_training(const char *source) {
    static const char *const signs[] = {
        " @ ",  "matmul",     "einsum",  ".dot(", "forward",           "backward", "grad",    "loss", "model(",
        "net(", "train_step", "update(", ".fit(", "block_until_ready", "mx.eval",  "softmax", NULL};
    return sc_contains_any(source, signs);
}

static const char *method_name(const sc_function *function) {
    const char *dot = strrchr(function->name, '.');
    return dot ? dot + 1 : function->name;
}

/* Follows the user's frames outwards to the function that a library called, and asks whether that is a hook. */
static bool is_in_hook(const sc_process *process, uint32_t user) {
    static const char *const callers[] = {"Module._call_impl", "_WrappedHook", "profile_hook_step",
                                          "_engine_run_backward", NULL};
    const sc_frame *frames = process->frames.items;
    while (frames[frames[user].caller].function->is_user_code)
        user = frames[user].caller;
    const char *name = method_name(frames[user].function), *caller = frames[frames[user].caller].function->name;
    bool is_own_method = (sc_contains(name, "forward") && !sc_contains(name, "hook")) || sc_equal(name, "backward") ||
                         sc_equal(name, "step");
    return sc_contains_any(caller, callers) && !is_own_method;
}

/* Whatever library the line called, such as Lightning's `manual_backward`, it has got to the training itself. */
static bool leads_to_training(const sc_process *process, uint32_t frame) {
    const sc_frame *frames = process->frames.items;
    for (uint32_t at = frame; at != frames[frame].user; at = frames[at].caller)
        if (sc_equal(frames[at].function->name, "_engine_run_backward") ||
            sc_contains(frames[at].function->name, "profile_hook_step"))
            return true;
    return false;
}

static bool is_side_work_in_model(const sc_case *c, const sc_process *process, const sc_sample *sample,
                                  const sc_frame *user, const sc_frame *entry) {
    const char *file = user->function->file;
    if (entry && is_model_library(entry->function) && !is_housekeeping(entry->function))
        return false;
    if (entry || is_in_hook(process, user->user))
        return true;
    bool sleeps = sample->waiting_s > sample->running_s && c->device->source != SC_DEVICE_UNSEEN &&
                  (double)c->facts->torch.num_threads <= c->cores;
    return sample->record.phase == SC_PHASE_FORWARD &&
           (sleeps || sc_survey_has(process, "loop", file, user->line, user->line));
}

bool sc_sample_is_side_work(const sc_process *process, const sc_sample *sample, const void *context) {
    const sc_case *c = context;
    uint32_t frame = sample->record.frame;
    const sc_frame *user = &process->frames.items[process->frames.items[frame].user];
    const sc_frame *entry = sc_library_entry(process, frame);
    sc_phase phase = sample->record.phase;
    /* From outside, the rules about input know only a DataLoader. */
    if (c->evidence->is_outside && phase == SC_PHASE_DATA && !sc_stack_is_in(process, frame, "torch/utils/data"))
        phase = SC_PHASE_OTHER;
    bool in_model = phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD || phase == SC_PHASE_OPTIMIZER;
    if (!user->function->is_user_code || (!in_model && phase != SC_PHASE_OTHER))
        return false;
    if (sc_stack_is_in_framework_loop(process, frame))
        return !in_model && process->frames.items[frame].part;
    if (entry && sc_stack_is_in(process, frame, "torchmetrics/classification"))
        return true; /* it may build a graph, but no loss can use that */
    if (leads_to_training(process, frame) ||
        sc_survey_has(process, "graph", user->function->file, user->line, user->line))
        return false;
    if (in_model)
        return is_side_work_in_model(c, process, sample, user, entry);
    if (entry)
        return !is_model_library(entry->function) || is_housekeeping(entry->function);
    bool updates_by_hand = sc_contains(user->source, ".grad") && !c->facts->optimizers.count;
    return !updates_by_hand && (c->facts->survey.seen || !reads_like_training(user->source));
}

double sc_case_real_share(const sc_case *c, const double *share, sc_phase phase) {
    double side = 0;
    SC_EACH (rank, &c->evidence->ranks) {
        SC_EACH (sample, &rank->process->samples) {
            double seconds = sample->running_s + sample->waiting_s;
            if (seconds > 0 && sample->record.phase == phase && sc_sample_is_side_work(rank->process, sample, c))
                side += seconds / rank->seconds / (double)c->evidence->ranks.count;
        }
    }
    /* A few stray samples are no reason to give another figure than the phases do. */
    return side < 0.05 ? share[phase] : fmax(0, share[phase] - side);
}

double sc_case_model_share(const sc_case *c, const double *share) {
    return sc_case_real_share(c, share, SC_PHASE_FORWARD) + sc_case_real_share(c, share, SC_PHASE_BACKWARD) +
           sc_case_real_share(c, share, SC_PHASE_OPTIMIZER);
}
