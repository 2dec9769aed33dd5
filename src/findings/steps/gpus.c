#include "findings/steps/gpus.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/steps/gpus.h"
#include "platform/gpu/nvml_api.h"

enum { MOST_TERMINAL_ROWS = 8, MOST_PLOTTED = 8, MOST_POINTS = 2000, MIB = 1 << 20 };
static const double notable_throttling = 0.1, uncovered_allowance_s = 30;

static const struct {
    int64_t bits;
    const char *key, *words;
} reasons[] = {
    {SC_NVML_POWER_CAP, "power_cap", "power cap"},
    {SC_NVML_SOFTWARE_THERMAL | SC_NVML_HARDWARE_THERMAL, "thermal", "heat"},
    {SC_NVML_POWER_BRAKE, "power_brake", "power brake"},
    {SC_NVML_HARDWARE_SLOWDOWN, "hardware_slowdown", "hardware slowdown"},
};

static sc_strings list_reasons(sc_arena *arena, int64_t bits, bool as_keys) {
    sc_strings listed = {0};
    for (size_t i = 0; i < SC_COUNT(reasons); i++)
        if (bits & reasons[i].bits)
            *SC_PUSH(arena, &listed) = as_keys ? reasons[i].key : reasons[i].words;
    return listed;
}

static const char *say_reasons(sc_arena *arena, int64_t bits) {
    sc_strings words = list_reasons(arena, bits, false);
    return sc_strings_join(arena, &words, ", ");
}

static bool is_instance(const sc_gpu_use *use) {
    return sc_json_string(use->fact, "parent_uuid", NULL);
}

static void add_use(sc_json gpus, const sc_gpu_use *use) {
    static const char *const ties[] = {"trainer", "process", "only_visible", "visible"};
    static const char *const copied[] = {"index", "name", "uuid", "backend", "driver"};
    sc_json json = sc_json_add_object(gpus, NULL);
    sc_json_add_int(json, "node", (int64_t)use->launcher->node);
    for (size_t i = 0; i < SC_COUNT(copied); i++)
        sc_json_add_read(json, copied[i], sc_json_get(use->fact, copied[i]));
    sc_json_add_bool(json, "mig", is_instance(use));
    sc_json_add_string(json, "found_by", ties[use->tie]);
    sc_json_add_int(json, "n_samples", (int64_t)use->readings);
    sc_json_add_number(json, "duration_s", use->seconds);
    sc_json_add_number(json, "util_pct_mean", 100 * use->utilisation);
    sc_json_add_number(json, "util_pct_max", 100 * use->utilisation_max);
    sc_json_add_number(json, "mem_util_pct_mean", 100 * use->memory_utilisation);
    sc_json_add_number(json, "mem_used_mib_max", use->used_peak_bytes / MIB);
    sc_json_add_number(json, "mem_job_mib_max", use->job_peak_bytes / MIB);
    sc_json_add_number(json, "mem_total_mib", sc_json_number(use->fact, "total_mib", NAN));
    sc_json_add_number(json, "power_w_mean", use->power_w);
    sc_json_add_number(json, "power_limit_w", sc_json_number(use->fact, "power_limit_w", NAN));
    sc_json_add_number(json, "clock_mhz_mean", use->clock_mhz);
    sc_json_add_number(json, "clock_limit_mhz", sc_json_number(use->fact, "max_clock_mhz", NAN));
    sc_json_add_number(json, "temperature_c_max", use->temperature_peak_c);
    sc_json_add_number(json, "throttled_share", use->throttled_share);
    sc_strings keys = list_reasons(gpus.arena, use->throttle_reasons, true);
    sc_json_add_strings(json, "throttle_reasons", &keys);
    sc_json_add_number(json, "other_processes", use->other_processes);
}

void sc_gpus_add_json(sc_json answer, const sc_evidence *evidence) {
    sc_json gpus = sc_json_add_array(answer, "gpus");
    sc_gpu_uses uses = sc_gpus_used(evidence);
    SC_EACH (use, &uses)
        add_use(gpus, use);
}

static const char *label_of(const sc_evidence *evidence, const sc_gpu_use *use) {
    const char *own = sc_format(evidence->arena, "GPU %lld", (long long)sc_json_int(use->fact, "index", 0));
    return evidence->nodes > 1 ? sc_format(evidence->arena, "%s of node %zu", own, use->launcher->node) : own;
}

static const char *say_level(sc_arena *arena, double value, double limit, const char *unit) {
    if (!isfinite(value))
        return "-";
    return isfinite(limit) ? sc_format(arena, "%.0f/%.0f %s", value, limit, unit)
                           : sc_format(arena, "%.0f %s", value, unit);
}

static const char *say_memory(sc_arena *arena, const sc_gpu_use *use) {
    double used_gib = use->used_peak_bytes / MIB / 1024, total_gib = sc_json_number(use->fact, "total_mib", NAN) / 1024;
    return isfinite(used_gib + total_gib) ? sc_format(arena, "%.1f/%.1f GiB", used_gib, total_gib) : "-";
}

static const char *say_state(sc_arena *arena, const sc_gpu_use *use) {
    sc_strings states = {0};
    if (use->throttled_share >= notable_throttling)
        *SC_PUSH(arena, &states) = say_reasons(arena, use->throttle_reasons);
    if (use->other_processes > 0)
        *SC_PUSH(arena, &states) = "shared";
    if (use->tie == SC_GPU_VISIBLE)
        *SC_PUSH(arena, &states) = "perhaps not this job's";
    return sc_strings_join(arena, &states, ", ");
}

static void add_table(sc_document *document, const sc_evidence *evidence, const sc_gpu_uses *uses) {
    static const char *const headings[] = {"device", "model", ">busy", ">memory", ">power", ">clock", "note"};
    sc_arena *arena = evidence->arena;
    bool has_note = false;
    SC_EACH (use, uses)
        has_note = has_note || *say_state(arena, use);
    sc_document_table(document, headings, SC_COUNT(headings) - !has_note);
    SC_EACH (use, uses) {
        const char *name = sc_json_string(use->fact, "name", "");
        const char *cells[] = {
            label_of(evidence, use),
            sc_starts_with(name, "NVIDIA ") ? name + strlen("NVIDIA ") : name,
            isnan(use->utilisation) ? "-" : sc_say_share(arena, use->utilisation),
            say_memory(arena, use),
            say_level(arena, use->power_w, sc_json_number(use->fact, "power_limit_w", NAN), "W"),
            say_level(arena, use->clock_mhz, sc_json_number(use->fact, "max_clock_mhz", NAN), "MHz"),
            say_state(arena, use),
        };
        sc_document_row(document, cells);
    }
}

static const char *say_range(const sc_evidence *evidence, const sc_gpu_uses *uses) {
    const sc_gpu_use *least = NULL, *most = NULL;
    SC_EACH (use, uses) {
        if (isnan(use->utilisation))
            continue;
        least = least && least->utilisation <= use->utilisation ? least : use;
        most = most && most->utilisation >= use->utilisation ? most : use;
    }
    sc_arena *arena = evidence->arena;
    if (!least || !most)
        return sc_format(arena, "%zu, listed in the report", uses->count);
    return sc_format(arena, "%zu, busy from %s (%s) to %s; the report lists each", uses->count,
                     sc_say_share(arena, least->utilisation), label_of(evidence, least),
                     sc_say_share(arena, most->utilisation));
}

static sc_series series_of(const sc_evidence *evidence, const sc_gpu_use *use) {
    sc_doubles x = {0}, y = {0};
    size_t seen = 0, stride = use->readings / MOST_POINTS + 1;
    int64_t first_ns = -1, last_ns = -1;
    SC_EACH (reading, &use->launcher->devices) {
        if (reading->device != use->id || reading->at_ns < use->start_ns || reading->at_ns > use->end_ns ||
            reading->at_ns <= last_ns || seen++ % stride)
            continue;
        first_ns = first_ns < 0 ? reading->at_ns : first_ns;
        last_ns = reading->at_ns;
        *SC_PUSH(evidence->arena, &x) = sc_seconds(reading->at_ns - first_ns);
        *SC_PUSH(evidence->arena, &y) = 100.0 * reading->utilisation;
    }
    return (sc_series){label_of(evidence, use), x.items, y.items, x.count};
}

static void add_plot(sc_document *document, const sc_evidence *evidence, const sc_gpu_uses *uses) {
    sc_plot *plot = SC_NEW(evidence->arena, sc_plot);
    *plot = (sc_plot){"GPU utilisation", "seconds", "percent"};
    SC_EACH (use, uses)
        if (use->readings > 2 && !isnan(use->utilisation) && plot->series.count < MOST_PLOTTED)
            *SC_PUSH(evidence->arena, &plot->series) = series_of(evidence, use);
    if (plot->series.count)
        sc_document_plot(document, plot);
}

void sc_gpus_add_document(sc_document *document, const sc_evidence *evidence) {
    sc_gpu_uses uses = sc_gpus_used(evidence);
    if (!uses.count)
        return;
    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    if (uses.count > MOST_TERMINAL_ROWS)
        sc_document_fact(document, "GPUs", say_range(evidence, &uses));
    else
        add_table(document, evidence, &uses);
    sc_document_show(document, SC_SHOW_IN_FILES);
    sc_document_heading(document, "GPUs");
    add_table(document, evidence, &uses);
    add_plot(document, evidence, &uses);
}

/* The worst GPU of some kind, and how many there are. */
typedef struct {
    const sc_gpu_use *worst;
    double degree;
    size_t count;
} affected;

static void consider(affected *set, const sc_gpu_use *use, double degree, double threshold) {
    if (!(degree >= threshold))
        return;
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
        *SC_PUSH(arena, limits) =
            "GPU utilisation, power and clocks were not read: that needs NVIDIA's libnvidia-ml.so.1, and a GPU that "
            "it shows.";
}

void sc_gpus_add_limits(const sc_evidence *evidence, sc_strings *limits) {
    sc_arena *arena = evidence->arena;
    sc_gpu_uses uses = sc_gpus_used(evidence);
    affected throttled = {0}, shared = {0};
    bool is_guess = false, has_instance = false;
    SC_EACH (use, &uses) {
        is_guess = is_guess || use->tie == SC_GPU_VISIBLE;
        has_instance = has_instance || is_instance(use);
        consider(&throttled, use, use->tie == SC_GPU_VISIBLE ? 0 : use->throttled_share, notable_throttling);
        consider(&shared, use, use->other_processes, 1);
    }
    if (throttled.worst)
        *SC_PUSH(arena, limits) = sc_format(
            arena, "%s was throttled (%s) for %s of the time, so its speed depends on %s as well as on the code.%s",
            label_of(evidence, throttled.worst), say_reasons(arena, throttled.worst->throttle_reasons),
            sc_say_share(arena, throttled.degree),
            throttled.worst->throttle_reasons == SC_NVML_POWER_CAP ? "its power limit" : "cooling and power supply",
            say_more(arena, &throttled));
    if (shared.worst)
        *SC_PUSH(arena, limits) = sc_format(
            arena, "%s was shared with %.0f other process%s, whose work is in its figures and can slow this run.%s",
            label_of(evidence, shared.worst), shared.degree, shared.degree > 1 ? "es" : "", say_more(arena, &shared));
    if (is_guess)
        *SC_PUSH(arena, limits) = "The driver listed no process of this job, as happens in containers, so every GPU "
                                  "that it may have used is shown. CUDA_VISIBLE_DEVICES, with UUIDs, narrows that.";
    if (has_instance)
        *SC_PUSH(arena, limits) =
            "NVML gives no utilisation for a MIG instance, and its power and clock are those of the whole GPU.";
    note_missing(evidence, &uses, limits);
}
