/* Priors: settings that often help, raised only when the run shows that they are not in use. */
#include <math.h>

#include "base/text.h"
#include "evidence/steps/gpus.h"
#include "findings/steps/blame.h"

static bool on_cuda(const sc_case *c) {
    return sc_equal(c->evidence->device, "cuda");
}

static int64_t capability(const sc_case *c) {
    return c->facts->torch.cuda_capability.count ? c->facts->torch.cuda_capability.items[0] : 0;
}

/* Where the device was not timed, a wait for it is the model's time too. */
static double compute_share(const sc_case *c) {
    return c->share[SC_PHASE_FORWARD] + c->share[SC_PHASE_BACKWARD] + c->share[SC_PHASE_OPTIMIZER] +
           (sc_device_was_seen(c->device) ? 0 : c->share[SC_PHASE_HOST_SYNC]);
}

static double memory_fraction(const sc_case *c) {
    double fraction = c->facts->device_memory.reserved_max / c->facts->device_memory.total;
    return isfinite(fraction) ? fraction : NAN;
}

static const char *say_memory(const sc_case *c) {
    return isnan(memory_fraction(c)) ? ""
                                     : sc_format(c->arena, ", with %s of the GPU's memory in use",
                                                 sc_say_share(c->arena, memory_fraction(c)));
}

static double micro_batch(const sc_case *c) {
    const sc_rank *rank = c->evidence->ranks.items;
    return rank->samples / fmax(rank->tally[SC_TALLY_BATCHES], c->evidence->counted_steps);
}

/* Several backward passes on one batch, as in a GAN, are not accumulation. */
static double accumulation(const sc_case *c) {
    double backwards = sc_evidence_per_step(c->evidence, SC_TALLY_ACCUMULATED);
    double batches = sc_evidence_per_step(c->evidence, SC_TALLY_BATCHES);
    bool one_optimizer = sc_evidence_per_step(c->evidence, SC_TALLY_OPTIMIZER_STEPS) < 1.1;
    return one_optimizer ? backwards : fmin(backwards, fmax(batches, 1));
}

static bool all_in_float32(const sc_case *c) {
    const sc_strings *dtypes = &c->facts->parameters.dtypes;
    return !c->facts->autocasts.count && !c->facts->grad_scaler.enabled && !c->facts->mixed_precision.noted.seen &&
           dtypes->count == sc_strings_have(dtypes, "float32");
}

static bool check_small_batch(const sc_case *c, sc_finding *f) {
    double batch = c->evidence->ranks.items[0].samples / c->evidence->counted_steps;
    if (!sc_evidence_on_accelerator(c->evidence) || batch <= 0 || batch > 32 || memory_fraction(c) >= 0.5)
        return false;
    double busy = sc_device_was_seen(c->device) ? c->device->busy_share : sc_gpus_utilisation(c->evidence);
    if (isnan(busy) ? c->evidence->step_ms.median >= 15 : busy >= 0.5)
        return false;
    const char *said_busy =
        isnan(busy) ? ""
                    : sc_format(c->arena, " and keeps the GPU busy for %s of the time", sc_say_share(c->arena, busy));
    sc_finding_prior(f, isnan(busy) ? 0.1 : 0.3 * (1 - busy),
                     "Samples per second can rise almost in proportion, until the GPU is fully used.");
    sc_finding_blame_loader(c, f);
    sc_finding_number(f, "batch_size", batch);
    sc_finding_number(f, "gpu_util_pct_mean", 100 * sc_gpus_utilisation(c->evidence));
    sc_finding_number(f, "step_ms_median", c->evidence->step_ms.median);
    sc_finding_number(f, "device_memory_fraction", memory_fraction(c));
    f->title = "The batch may be too small to keep the GPU busy";
    f->evidence = sc_format(c->arena, "A step of %s samples takes %s%s%s.", sc_say_number(c->arena, batch),
                            sc_say_seconds(c->arena, c->evidence->step_ms.median / 1e3), said_busy, say_memory(c));
    f->suggestion = "Try two to four times the batch size, and tune the learning rate again.";
    return true;
}

static bool check_mixed_precision(const sc_case *c, sc_finding *f) {
    bool on_mps = sc_equal(c->evidence->device, "mps") && c->facts->torch.mps_autocast_supported;
    if (!(on_mps || (on_cuda(c) && capability(c) >= 7)) || !all_in_float32(c))
        return false;
    const char *dtype = on_cuda(c) && capability(c) >= 8 ? "bfloat16" : "float16";
    sc_finding_prior(f, (on_mps ? 0.1 : 0.25) * compute_share(c),
                     "Often 1.3 to 2.5 times where large matmuls or convolutions dominate.");
    sc_finding_blame_fact(c, f, &c->facts->forward.noted);
    sc_json numbers = f->numbers;
    sc_json_add_string(numbers, "device", c->evidence->device);
    sc_json_add_bool(numbers, "autocast_used", false);
    sc_json_add_strings(numbers, "param_dtypes", &c->facts->parameters.dtypes);
    sc_json_add_string(numbers, "dtype", dtype);
    f->facts.suggests_bfloat16 = sc_equal(dtype, "bfloat16");
    sc_finding_number(f, "compute_share", compute_share(c));
    f->title = "Everything is computed in float32";
    f->evidence =
        sc_format(c->arena, "Autocast is off, and the model takes %s.", sc_case_say_share(c, compute_share(c)));
    f->suggestion = sc_format(c->arena, "Run the forward pass under `torch.autocast(\"%s\", dtype=torch.%s)`%s.",
                              c->evidence->device, dtype, sc_equal(dtype, "float16") ? ", with a GradScaler" : "");
    return true;
}

static bool check_tf32(const sc_case *c, sc_finding *f) {
    if (!on_cuda(c) || capability(c) < 8 || c->facts->torch.hip_version || c->facts->torch.tf32_matmul ||
        !all_in_float32(c))
        return false;
    sc_finding_prior(f, 0.2 * compute_share(c), "Large float32 matmuls run up to several times faster.");
    sc_finding_blame_optimizer(c, f);
    sc_json_add_bool(f->numbers, "tf32_matmul", false);
    sc_finding_number(f, "compute_share", compute_share(c));
    f->title = "Matmuls do not use TF32 on the GPU's tensor cores";
    f->evidence =
        sc_format(c->arena, "The model runs in full float32 on a GPU of compute capability %lld, and takes %s.",
                  (long long)capability(c), sc_case_say_share(c, compute_share(c)));
    f->facts.has_chosen_full_precision = sc_equal(c->facts->torch.fp32_precision, "ieee");
    f->suggestion =
        f->facts.has_chosen_full_precision
            ? "The script turns TF32 off. Change that line to `fp32_precision = \"tf32\"`, `allow_tf32 = True` "
              "or `set_float32_matmul_precision(\"high\")`, whichever it uses: PyTorch refuses a mix."
            : "Call `torch.set_float32_matmul_precision(\"high\")` before training.";
    return true;
}

static bool check_cudnn(const sc_case *c, sc_finding *f) {
    double convolutions = (double)c->facts->forward.conv_modules;
    if (!on_cuda(c) || !convolutions || c->facts->torch.cudnn_benchmark)
        return false;
    sc_finding_prior(f, 0.04, "A few percent to a fifth, if input shapes stay the same.");
    sc_finding_blame_optimizer(c, f);
    sc_finding_number(f, "conv_modules", convolutions);
    sc_json_add_bool(f->numbers, "cudnn_benchmark", false);
    f->title = "cuDNN does not tune its convolutions";
    f->evidence =
        sc_format(c->arena, "The model has %.0f convolution modules, and `cudnn.benchmark` is off.", convolutions);
    f->suggestion = "Set `torch.backends.cudnn.benchmark = True` before training.";
    return true;
}

static bool check_idle_accelerator(const sc_case *c, sc_finding *f) {
    const char *available = c->facts->torch.cuda_available ? "cuda" : c->facts->torch.mps_available ? "mps" : NULL;
    if (!available || !sc_equal(c->evidence->device, "cpu"))
        return false;
    sc_finding_prior(f, 0.2, "Often many times faster for a large model; a tiny one can be slower.");
    sc_finding_blame_optimizer(c, f);
    sc_json_add_string(f->numbers, "device", "cpu");
    sc_json_add_string(f->numbers, "available", available);
    f->title = "Training runs on the CPU although a GPU is available";
    f->evidence =
        sc_format(c->arena, "The parameters are on the CPU, although PyTorch can use %s, and the model takes %s.",
                  available, sc_case_say_share(c, compute_share(c)));
    f->suggestion = sc_format(
        c->arena, "Move the model, before building the optimizer, and each batch with `.to(\"%s\")`.", available);
    return true;
}

static bool reduces_every_micro_batch(const sc_case *c) {
    return c->facts->ddp.noted.seen && accumulation(c) >= 1.5 &&
           sc_evidence_per_step(c->evidence, SC_TALLY_SYNCED_BACKWARDS) >= 1.5;
}

/* What even the rank that waits least spends in DDP's all-reduces. On an accelerator, the host does not see it. */
static double all_reduce_share(const sc_case *c) {
    double least = INFINITY;
    SC_EACH (rank, &c->evidence->ranks)
        least = fmin(least, rank->phase_share[SC_PHASE_COMMUNICATION]);
    sc_costs own_calls = sc_costs_of_spans(c->evidence, SC_SPAN_COLLECTIVE);
    return sc_evidence_on_accelerator(c->evidence)
               ? 0
               : least - (own_calls.running_s + own_calls.waiting_s) / c->evidence->seconds;
}

static bool check_no_sync(const sc_case *c, sc_finding *f) {
    if (!reduces_every_micro_batch(c))
        return false;
    double synced = sc_evidence_per_step(c->evidence, SC_TALLY_SYNCED_BACKWARDS);
    double needless = all_reduce_share(c) * (synced - 1) / synced;
    const char *effect = sc_format(c->arena, "One all-reduce a step instead of %s.", sc_say_number(c->arena, synced));
    if (needless >= 0.02) {
        sc_finding_claim(c, f, SC_PHASE_COMMUNICATION, needless);
        f->expected_effect =
            sc_format(c->arena, "%s The copying of gradients that goes with each is saved too.", effect);
    } else {
        sc_finding_prior(
            f, 0.3,
            sc_format(c->arena, "%s Backward and communication take %s.", effect,
                      sc_say_share(c->arena, c->share[SC_PHASE_BACKWARD] + c->share[SC_PHASE_COMMUNICATION])));
    }
    sc_costs backward = sc_case_costs_in_phase(c, SC_PHASE_BACKWARD);
    sc_finding_blame(c, f, &backward, NAN);
    sc_finding_blame_fact(c, f, &c->facts->ddp.noted);
    sc_finding_note_models(c, f);
    sc_finding_number(f, "backward_per_step", accumulation(c));
    sc_json_add_bool(f->numbers, "ddp", true);
    sc_finding_number(f, "no_sync_calls", rint((accumulation(c) - synced) * c->evidence->counted_steps));
    f->title = "DDP all-reduces after every micro-batch";
    f->evidence = sc_format(c->arena, "A step has %s backward passes, and %s of them synchronize gradients.",
                            sc_say_number(c->arena, accumulation(c)), sc_say_number(c->arena, synced));
    f->suggestion = "Run the forward and backward pass of all but the last micro-batch under `with model.no_sync()`.";
    return true;
}

static bool check_micro_batch(const sc_case *c, sc_finding *f) {
    if (accumulation(c) < 1.5 || reduces_every_micro_batch(c) || !sc_evidence_on_accelerator(c->evidence) ||
        memory_fraction(c) >= 0.5)
        return false;
    double size =
        sc_evidence_per_step(c->evidence, SC_TALLY_BATCHES) > 1 ? micro_batch(c) : micro_batch(c) / accumulation(c);
    sc_finding_prior(f, 0.08, "Fewer, larger launches: often 10 to 50% where the GPU is not fully used.");
    sc_finding_blame_loader(c, f);
    sc_finding_number(f, "backward_per_step", accumulation(c));
    sc_finding_number(f, "micro_batch", size > 0 ? size : NAN);
    sc_finding_number(f, "device_memory_fraction", memory_fraction(c));
    f->title = "Gradients are accumulated although memory may be free";
    f->evidence = sc_format(c->arena, "A step has %s micro-batches of %s samples%s.",
                            sc_say_number(c->arena, accumulation(c)), sc_say_number(c->arena, size), say_memory(c));
    f->suggestion = "Double the micro-batch and halve the accumulation steps, which keeps the total batch.";
    return true;
}

static bool check_unused_search(const sc_case *c, sc_finding *f) {
    const sc_ddp_fact *ddp = &c->facts->ddp;
    if (!ddp->find_unused_parameters || ddp->static_graph || ddp->parameters_without_gradient)
        return false;
    sc_finding_prior(f, 0.1, "One walk over the autograd graph and one all-reduce fewer in each step.");
    sc_finding_blame_fact(c, f, &ddp->noted);
    sc_json_add_bool(f->numbers, "find_unused_parameters", true);
    sc_finding_number(f, "parameters_without_gradient", 0);
    f->title = "DDP searches for unused parameters, and finds none";
    f->evidence = "`find_unused_parameters` is on, yet every parameter had a gradient at the end of the warm-up.";
    f->suggestion = "Pass `find_unused_parameters=False`.";
    return true;
}

const sc_rule sc_setting_rules[] = {
    {"small_batch", SC_HAS_TORCH, check_small_batch, "device changes-dynamics", SC_RISK_HIGH,
     "It changes what the model learns: fewer updates for the same data.",
     .trigger = "General advice. On a GPU, a step has at most 32 samples, under half of the GPU's memory is in use, "
                "and the GPU is busy under 50% of the time. If the busy time is unknown, a step must take under 15 ms.",
     .fix = "Use a larger batch, and tune the learning rate again."},
    {"no_mixed_precision", SC_HAS_TORCH, check_mixed_precision, "compute numerics", SC_RISK_MEDIUM,
     "Lower precision changes the numbers, and float16 can overflow.",
     .trigger = "General advice. The model runs in float32, with neither autocast nor a lower precision in FSDP's or "
                "DeepSpeed's settings, on MPS or on a CUDA GPU of compute capability 7 or higher.",
     .fix = "Run the forward pass under `torch.autocast`."},
    {"tf32_off", SC_HAS_TORCH, check_tf32, "cuda compute numerics", SC_RISK_MEDIUM,
     "The inputs of matmuls keep 10 bits of mantissa instead of 23.",
     .trigger =
         "General advice. The model runs in float32 without mixed precision, on an NVIDIA GPU of compute capability 8 "
         "or higher, and TF32 is off, through `allow_tf32` or through `fp32_precision` at any level.",
     .fix = "Call `torch.set_float32_matmul_precision(\"high\")`, or change the setting that turned TF32 off."},
    {"cudnn_benchmark_off", SC_HAS_TORCH, check_cudnn, "cuda compute", SC_RISK_LOW,
     "Each new input shape is tuned again, which is slow, and the choice can differ between runs.",
     .trigger = "General advice. A model with convolutions runs on CUDA, and `cudnn.benchmark` is off.",
     .fix = "Set `torch.backends.cudnn.benchmark = True`."},
    {"cpu_with_accelerator_available", SC_HAS_TORCH, check_idle_accelerator, "device", SC_RISK_LOW,
     "Rounding and random streams change, and the model must fit in the GPU's memory.",
     .trigger = "General advice. The parameters are on the CPU, although PyTorch can use CUDA or MPS.",
     .fix = "Move the model and the batches to the GPU."},
    {"ddp_accumulation_without_no_sync", SC_HAS_TORCH, check_no_sync, "distributed", SC_RISK_NONE,
     "The gradients are the same, as long as the last micro-batch does synchronize.",
     .explains = "exposed_communication",
     .trigger = "DDP synchronizes the gradients of 1.5 or more backward passes per optimizer step. It is general "
                "advice unless the needless all-reduces are measured at 2% of the time or more, which is possible only "
                "when training on the CPU.",
     .fix = "Run all but the last micro-batch under `no_sync()`."},
    {"grad_accumulation_small_micro_batch", SC_HAS_TORCH, check_micro_batch, "device", SC_RISK_LOW,
     "It needs more memory, and batch normalization sees larger batches.",
     .trigger = "General advice. Gradients are accumulated on a GPU that has under half of its memory in use.",
     .fix = "Use fewer, larger micro-batches."},
    {"ddp_unused_parameter_search", SC_HAS_TORCH, check_unused_search, "distributed", SC_RISK_LOW,
     "If a later step leaves a parameter unused, DDP stops with an error.",
     .trigger = "General advice. DDP's `find_unused_parameters` is on, but every parameter gets a gradient.",
     .fix = "Pass `find_unused_parameters=False`."},
    {0},
};
