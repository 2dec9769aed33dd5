#include "evidence/steps/gpus.h"

#include <math.h>

#include "base/text.h"
#include "platform/gpu/nvml_api.h"

enum {
    MOST_GPUS_ON_A_MACHINE = 512,
    DRIVER_LAG_NS = 1000000000, /* its utilisation is a mean over up to the last second */
    SLOWING_REASONS = SC_NVML_POWER_CAP | SC_NVML_HARDWARE_SLOWDOWN | SC_NVML_SOFTWARE_THERMAL |
        SC_NVML_HARDWARE_THERMAL | SC_NVML_POWER_BRAKE,
};
static const double notable_throttling = 0.1;
static const double longest_gap_ns = 15e9; /* a reading does not stand for the time when there were none */

typedef struct {
    double sum, weight;
} mean;

static void add_to(mean *m, double value, double weight) {
    if (isfinite(value)) {
        m->sum += value * weight;
        m->weight += weight;
    }
}

static double value_of(mean m) {
    return m.weight > 0 ? m.sum / m.weight : NAN;
}

static double share_or_nan(float value) {
    return value >= 0 && value <= 1 ? rint(1e4 * value) / 1e4 : NAN;
}

static double bytes_or_nan(int64_t bytes) {
    return bytes >= 0 ? (double)bytes : NAN;
}

/* Machines do not share a clock, so each takes the window from a rank of its own. */
static void find_window(const sc_evidence *evidence, sc_gpu_use *use) {
    use->start_ns = 0;
    use->end_ns = INT64_MAX;
    if (!evidence->measured)
        return;
    if (use->launcher->node == evidence->lead->node) {
        use->start_ns = evidence->window_start_ns;
        use->end_ns = evidence->window_end_ns;
        return;
    }
    SC_EACH (rank, &evidence->ranks) {
        const sc_process *trainer = rank->process;
        if (trainer->node == use->launcher->node && trainer->steps.count >= evidence->warmup + evidence->measured) {
            use->start_ns = trainer->steps.items[evidence->warmup].record.start_ns;
            use->end_ns = trainer->steps.items[evidence->warmup + evidence->measured - 1].record.end_ns;
            return;
        }
    }
}

/* The window's first readings still describe the warm-up. They are used only if there is nothing else. */
static void skip_lag(sc_gpu_use *use) {
    SC_EACH (reading, &use->launcher->devices) {
        if (use->start_ns && reading->device == use->id && reading->at_ns >= use->start_ns + DRIVER_LAG_NS &&
            reading->at_ns <= use->end_ns) {
            use->start_ns += DRIVER_LAG_NS;
            return;
        }
    }
}

static void sum_readings(sc_gpu_use *use) {
    mean utilisation = {0}, memory = {0}, power = {0}, clock = {0}, throttled = {0};
    int64_t before_ns = use->start_ns;
    use->utilisation_max = use->used_peak_bytes = use->job_peak_bytes = use->temperature_peak_c = NAN;
    SC_EACH (reading, &use->launcher->devices) {
        if (reading->device != use->id || reading->at_ns < use->start_ns || reading->at_ns > use->end_ns)
            continue;
        double weight = fmax(1, fmin(longest_gap_ns, before_ns ? (double)(reading->at_ns - before_ns) : 0));
        before_ns = reading->at_ns;
        use->readings++;
        use->seconds += weight * 1e-9;
        add_to(&utilisation, share_or_nan(reading->utilisation), weight);
        add_to(&memory, share_or_nan(reading->memory_utilisation), weight);
        add_to(&power, reading->power_w, weight);
        add_to(&clock, reading->clock_mhz, weight);
        if (reading->throttle_reasons >= 0) {
            add_to(&throttled, (reading->throttle_reasons & SLOWING_REASONS) != 0, weight);
            use->throttle_reasons |= reading->throttle_reasons & SLOWING_REASONS;
        }
        use->utilisation_max = fmax(use->utilisation_max, share_or_nan(reading->utilisation));
        use->used_peak_bytes = fmax(use->used_peak_bytes, bytes_or_nan(reading->used_bytes));
        use->job_peak_bytes = fmax(use->job_peak_bytes, bytes_or_nan(reading->job_bytes));
        use->temperature_peak_c = fmax(use->temperature_peak_c, reading->temperature_c);
    }
    use->utilisation = value_of(utilisation);
    use->memory_utilisation = value_of(memory);
    use->power_w = value_of(power);
    use->clock_mhz = value_of(clock);
    use->throttled_share = value_of(throttled);
}

static void describe(const sc_evidence *evidence, sc_gpu_use *use) {
    static const struct {
        int64_t bits;
        const char *key, *words;
    } reasons[] = {
        {SC_NVML_POWER_CAP, "power_cap", "power cap"},
        {SC_NVML_SOFTWARE_THERMAL | SC_NVML_HARDWARE_THERMAL, "thermal", "heat"},
        {SC_NVML_POWER_BRAKE, "power_brake", "power brake"},
        {SC_NVML_HARDWARE_SLOWDOWN, "hardware_slowdown", "hardware slowdown"},
    };
    sc_arena *arena = evidence->arena;
    sc_strings words = {0};
    for (size_t i = 0; i < SC_COUNT(reasons); i++) {
        if (use->throttle_reasons & reasons[i].bits) {
            *SC_PUSH(arena, &use->throttle_keys) = reasons[i].key;
            *SC_PUSH(arena, &words) = reasons[i].words;
        }
    }
    use->throttle_words = sc_strings_join(arena, &words, ", ");
    use->is_throttled = use->throttled_share >= notable_throttling;
    use->is_mig = use->gpu->parent_uuid;
    use->label = sc_format(arena, "GPU %lld", (long long)use->gpu->index);
    if (evidence->nodes > 1)
        use->label = sc_format(arena, "%s of node %zu", use->label, use->launcher->node);
}

/* Others can be told from the job only where the job's own processes were recognised. */
static void count_others(sc_gpu_use *use) {
    const sc_gpu_fact *gpu = use->gpu;
    bool overlaps = gpu->shared_since_ns && gpu->shared_since_ns <= use->end_ns &&
                    (!gpu->shared_until_ns || gpu->shared_until_ns >= use->start_ns);
    use->other_processes = !gpu->has_job_process ? NAN : overlaps ? gpu->other_processes : 0;
}

/* PyTorch leaves out the "GPU-" or "MIG-". */
static bool is_among(const sc_strings *uuids, const char *uuid) {
    SC_EACH (given, uuids)
        if (strlen(*given) >= 8 && sc_ends_with(uuid, *given))
            return true;
    return false;
}

static sc_strings trainers_uuids(const sc_evidence *evidence, size_t node) {
    sc_strings uuids = {0};
    SC_EACH (process, &evidence->processes)
        if ((*process)->node == node)
            SC_EACH (uuid, &(*process)->facts.torch.cuda_uuids)
                sc_strings_add_once(evidence->arena, &uuids, *uuid);
    return uuids;
}

/* Outside a container the driver would have listed the job, unless it keeps no list; so there, the job must be known
 * to be on this kind of device. */
static bool may_use(const sc_evidence *evidence, const sc_gpu_fact *gpu) {
    if (sc_equal(gpu->backend, "apple"))
        return !sc_equal(evidence->device, "cpu");
    return gpu->visible && (evidence->device ? sc_equal(evidence->device, "cuda") || sc_equal(evidence->device, "gpu")
                                             : gpu->in_container);
}

static sc_gpu_tie tie_of(const sc_evidence *evidence, const sc_strings *uuids, const sc_gpu_fact *gpu) {
    if (is_among(uuids, gpu->uuid))
        return SC_GPU_BY_TRAINER;
    if (gpu->has_job_process)
        return SC_GPU_BY_PROCESS;
    /* For a MIG instance, CUDA may give the whole GPU's. */
    bool is_elsewhere = uuids->count && !is_among(uuids, gpu->parent_uuid);
    return !is_elsewhere && may_use(evidence, gpu) ? SC_GPU_VISIBLE : SC_GPU_UNUSED;
}

static int by_id(const void *a, const void *b) {
    return SC_ORDER(((const sc_gpu_use *)a)->id, ((const sc_gpu_use *)b)->id);
}

static void add_machine(const sc_evidence *evidence, const sc_process *launcher, sc_gpu_uses *uses) {
    sc_strings uuids = trainers_uuids(evidence, launcher->node);
    sc_gpu_uses all = {0};
    size_t count[SC_GPU_UNUSED + 1] = {0};
    bool ids_are_ours = false; /* one of the host's can equal one of a container's by chance */
    SC_EACH (gpu, &launcher->facts.gpus) {
        sc_gpu_use use = {launcher, gpu, (uint32_t)gpu->id, .tie = tie_of(evidence, &uuids, gpu)};
        ids_are_ours |= use.tie == SC_GPU_BY_TRAINER && gpu->has_job_process;
        count[use.tie]++;
        if (all.count < MOST_GPUS_ON_A_MACHINE)
            *SC_PUSH(evidence->arena, &all) = use;
    }
    sc_gpu_tie weakest = count[SC_GPU_BY_TRAINER] && !ids_are_ours              ? SC_GPU_BY_TRAINER
                         : count[SC_GPU_BY_TRAINER] || count[SC_GPU_BY_PROCESS] ? SC_GPU_BY_PROCESS
                                                                                : SC_GPU_VISIBLE;
    SC_SORT(&all, by_id);
    SC_EACH (use, &all) {
        if (use->tie > weakest)
            continue;
        if (use->tie == SC_GPU_VISIBLE && count[SC_GPU_VISIBLE] == 1)
            use->tie = SC_GPU_ONLY_VISIBLE;
        find_window(evidence, use);
        count_others(use);
        skip_lag(use);
        sum_readings(use);
        describe(evidence, use);
        *SC_PUSH(evidence->arena, uses) = *use;
    }
}

sc_gpu_uses sc_gpus_used(const sc_evidence *evidence) {
    sc_gpu_uses uses = {0};
    SC_EACH (process, &evidence->processes)
        if ((*process)->facts.gpus.count)
            add_machine(evidence, *process, &uses);
    return uses;
}

/* A GPU that a trainer named goes before one that may hold only a stray context of the job. */
double sc_gpus_utilisation(const sc_evidence *evidence) {
    mean named = {0}, others = {0};
    sc_gpu_uses uses = sc_gpus_used(evidence);
    SC_EACH (use, &uses)
        if (use->tie != SC_GPU_VISIBLE)
            add_to(use->tie == SC_GPU_BY_TRAINER ? &named : &others, use->utilisation, 1);
    return value_of(named.weight ? named : others);
}

const char *sc_gpus_fault(const sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes)
        if ((*process)->facts.gpu_fault.noted.seen)
            return (*process)->facts.gpu_fault.text;
    return NULL;
}
