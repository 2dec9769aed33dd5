#include "findings/steps/gpus.h"

#include <math.h>

#include "base/text.h"
#include "evidence/steps/gpus.h"
#include "platform/gpu/nvml_api.h"

static const double uncovered_allowance_s = 30;

/* The worst GPU of some kind, and how many there are. */
typedef struct {
    const sc_gpu_use *worst;
    double degree;
    size_t count;
} affected;

static void consider(affected *set, const sc_gpu_use *use, double degree) {
    *set = set->worst && set->degree >= degree ? (affected){set->worst, set->degree, set->count + 1}
                                               : (affected){use, degree, set->count + 1};
}

static const char *say_more(sc_arena *arena, const affected *set) {
    return set->count > 1 ? sc_format(arena, " The same goes for %zu more.", set->count - 1) : "";
}

static void note_missing(const sc_evidence *evidence, const sc_gpu_uses *uses, sc_strings *limits) {
    sc_arena *arena = evidence->arena;
    const char *fault = sc_gpus_fault(evidence);
    size_t readings = 0;
    double covered_s = 0;
    SC_EACH (use, uses) {
        readings += use->readings;
        covered_s = fmax(covered_s, use->seconds);
    }
    if (fault && (uses->count || sc_evidence_on_accelerator(evidence)))
        *SC_PUSH(arena, limits) =
            sc_format(arena, "%s are missing: %s.", readings ? "Some GPU readings" : "GPU readings", fault);
    else if (uses->count && !readings)
        *SC_PUSH(arena, limits) = "No GPU reading fell inside the measured steps; a longer run would have some.";
    else if (uses->count && covered_s + uncovered_allowance_s < 0.9 * evidence->seconds)
        *SC_PUSH(arena, limits) = sc_format(arena, "The GPUs' figures cover %s of the %s that were measured.",
                                            sc_say_seconds(arena, covered_s), sc_say_seconds(arena, evidence->seconds));
    else if (!uses->count && evidence->resources.readings && sc_equal(evidence->device, "cuda"))
        *SC_PUSH(arena, limits) = "GPU utilization, power and clocks were not read: that needs NVIDIA's "
                                  "libnvidia-ml.so.1, and a GPU that it shows.";
}

void sc_gpus_add_limits(const sc_evidence *evidence, sc_strings *limits) {
    sc_arena *arena = evidence->arena;
    sc_gpu_uses uses = sc_gpus_used(evidence);
    affected throttled = {0}, shared = {0};
    bool is_guess = false, has_instance = false;
    SC_EACH (use, &uses) {
        is_guess = is_guess || use->tie == SC_GPU_VISIBLE;
        has_instance = has_instance || use->is_mig;
        if (use->is_throttled && use->tie != SC_GPU_VISIBLE)
            consider(&throttled, use, use->throttled_share);
        if (use->other_processes >= 1)
            consider(&shared, use, use->other_processes);
    }
    if (throttled.worst)
        *SC_PUSH(arena, limits) = sc_format(
            arena, "%s was throttled (%s) for %s of the time, so its speed depends on %s as well as on the code.%s",
            throttled.worst->label, throttled.worst->throttle_words, sc_say_share(arena, throttled.degree),
            throttled.worst->throttle_reasons == SC_NVML_POWER_CAP ? "its power limit" : "cooling and power supply",
            say_more(arena, &throttled));
    if (shared.worst)
        *SC_PUSH(arena, limits) = sc_format(
            arena, "%s was shared with %.0f other process%s, whose work is in its figures and can slow this run.%s",
            shared.worst->label, shared.degree, shared.degree > 1 ? "es" : "", say_more(arena, &shared));
    if (is_guess)
        *SC_PUSH(arena, limits) = "The driver listed no process of this job, as happens in containers, so every GPU "
                                  "that it may have used is shown. CUDA_VISIBLE_DEVICES, with UUIDs, narrows that.";
    if (has_instance)
        *SC_PUSH(arena, limits) =
            "NVML gives no utilization for a MIG instance, and its power and clock are those of the whole GPU.";
    note_missing(evidence, &uses, limits);
}
