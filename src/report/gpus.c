#include "report/gpus.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/steps/gpus.h"

enum { MOST_TERMINAL_ROWS = 8, MOST_PLOTTED = 8, MOST_POINTS = 2000, MIB = 1 << 20 };

static const char *say_level(sc_arena *arena, double value, double limit, const char *unit) {
    if (!isfinite(value))
        return "-";
    return isfinite(limit) ? sc_format(arena, "%.0f/%.0f %s", value, limit, unit)
                           : sc_format(arena, "%.0f %s", value, unit);
}

static const char *say_memory(sc_arena *arena, const sc_gpu_use *use) {
    double used_gib = use->used_peak_bytes / MIB / 1024, total_gib = use->gpu->total_mib / 1024;
    return isfinite(used_gib + total_gib) ? sc_format(arena, "%.1f/%.1f GiB", used_gib, total_gib) : "-";
}

static const char *say_state(sc_arena *arena, const sc_gpu_use *use) {
    sc_strings states = {0};
    if (use->is_throttled)
        *SC_PUSH(arena, &states) = use->throttle_words;
    if (use->other_processes > 0)
        *SC_PUSH(arena, &states) = "shared";
    if (use->tie == SC_GPU_VISIBLE)
        *SC_PUSH(arena, &states) = "perhaps not this job's";
    return sc_strings_join(arena, &states, ", ");
}

static void add_use(sc_result row, const sc_gpu_use *use, bool has_note) {
    static const char *const ties[] = {"trainer", "process", "only_visible", "visible"};
    sc_arena *arena = row.json.arena;
    const sc_gpu_fact *gpu = use->gpu;
    sc_result_number(row, "node", NULL, (double)use->launcher->node, SC_UNIT_INDEX);
    sc_result_number(row, "index", NULL, (double)gpu->index, SC_UNIT_INDEX);
    sc_result_text(row, NULL, "device", use->label);
    sc_result_text(row, "name", NULL, gpu->name);
    sc_result_text(row, NULL, "model",
                   sc_starts_with(gpu->name, "NVIDIA ") ? gpu->name + strlen("NVIDIA ") : gpu->name);
    sc_result_text(row, "uuid", NULL, gpu->uuid);
    sc_result_text(row, "backend", NULL, gpu->backend);
    sc_result_text(row, "driver", NULL, gpu->driver);
    sc_result_flag(row, "mig", NULL, use->is_mig);
    sc_result_text(row, "found_by", NULL, ties[use->tie]);
    sc_result_number(row, "n_samples", NULL, (double)use->readings, SC_UNIT_COUNT);
    sc_result_number(row, "duration_s", NULL, use->seconds, SC_UNIT_SECONDS);
    sc_result_number(row, "util_pct_mean", "busy", 100 * use->utilisation, SC_UNIT_PERCENT);
    sc_result_number(row, "util_pct_max", NULL, 100 * use->utilisation_max, SC_UNIT_PERCENT);
    sc_result_number(row, "mem_util_pct_mean", NULL, 100 * use->memory_utilisation, SC_UNIT_PERCENT);
    sc_result_number(row, "mem_used_mib_max", NULL, use->used_peak_bytes / MIB, SC_UNIT_MIB);
    sc_result_number(row, "mem_job_mib_max", NULL, use->job_peak_bytes / MIB, SC_UNIT_MIB);
    sc_result_number(row, "mem_total_mib", NULL, gpu->total_mib, SC_UNIT_MIB);
    sc_result_text(row, NULL, ">memory", say_memory(arena, use));
    sc_result_number(row, "power_w_mean", NULL, use->power_w, SC_UNIT_NONE);
    sc_result_number(row, "power_limit_w", NULL, gpu->power_limit_w, SC_UNIT_NONE);
    sc_result_text(row, NULL, ">power", say_level(arena, use->power_w, gpu->power_limit_w, "W"));
    sc_result_number(row, "clock_mhz_mean", NULL, use->clock_mhz, SC_UNIT_NONE);
    sc_result_number(row, "clock_limit_mhz", NULL, gpu->max_clock_mhz, SC_UNIT_NONE);
    sc_result_text(row, NULL, ">clock", say_level(arena, use->clock_mhz, gpu->max_clock_mhz, "MHz"));
    sc_result_number(row, "temperature_c_max", NULL, use->temperature_peak_c, SC_UNIT_NONE);
    sc_result_number(row, "throttled_share", NULL, use->throttled_share, SC_UNIT_SHARE);
    sc_result_strings(row, "throttle_reasons", NULL, &use->throttle_keys);
    sc_result_number(row, "other_processes", NULL, use->other_processes, SC_UNIT_NONE);
    sc_result_text(row, NULL, has_note ? "note" : NULL, say_state(arena, use));
}

static void add_table(sc_result to, const sc_gpu_uses *uses, const char *heading) {
    bool has_note = false;
    SC_EACH (use, uses)
        has_note = has_note || *say_state(to.json.arena, use);
    sc_result list = sc_result_list(to, "gpus", heading);
    list.blank = "-";
    SC_EACH (use, uses)
        add_use(sc_result_row(list, true), use, has_note);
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
                     sc_say_share(arena, least->utilisation), least->label, sc_say_share(arena, most->utilisation));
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
    return (sc_series){use->label, x.items, y.items, x.count};
}

static void add_plot(sc_document *document, const sc_evidence *evidence, const sc_gpu_uses *uses) {
    sc_plot *plot = SC_NEW(evidence->arena, sc_plot);
    *plot = (sc_plot){"GPU utilization", "seconds", "percent"};
    SC_EACH (use, uses)
        if (use->readings > 2 && !isnan(use->utilisation) && plot->series.count < MOST_PLOTTED)
            *SC_PUSH(evidence->arena, &plot->series) = series_of(evidence, use);
    if (plot->series.count)
        sc_document_plot(document, plot);
}

void sc_report_gpus(sc_result to, const sc_evidence *evidence) {
    sc_gpu_uses uses = sc_gpus_used(evidence);
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    if (uses.count > MOST_TERMINAL_ROWS)
        sc_result_text(to, NULL, "GPUs", say_range(evidence, &uses));
    else
        add_table(sc_result_again(to), &uses, NULL);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    add_table(to, &uses, "GPUs");
    add_plot(to.document, evidence, &uses);
}
