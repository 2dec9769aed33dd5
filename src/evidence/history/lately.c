#include "evidence/history/lately.h"

#include <math.h>

#include "evidence/history/positions.h"

static const double longest_stretch_ns = 5e9, pace_s = 5;

typedef struct {
    double start_ns, stretch_ns;
    size_t count;
} grid;

static double *unknowns(sc_arena *arena, size_t count) {
    double *values = SC_NEW_ARRAY(arena, double, count);
    for (size_t i = 0; i < count; i++)
        values[i] = NAN;
    return values;
}

static size_t stretch_at(const grid *g, double at_ns) {
    return (size_t)fmin(fmax((at_ns - g->start_ns) / g->stretch_ns, 0), (double)g->count - 1);
}

void sc_lately_pace(const sc_process *process, double *step_s, double *data_share) {
    double seconds = 0, data_s = 0, steps = 0;
    for (size_t i = process->steps.count; i > !process->folded_steps && seconds < pace_s; i--, steps++) {
        seconds += sc_step_seconds(&process->steps.items[i - 1]);
        data_s += 1e-9 * (double)process->steps.items[i - 1].record.phase_ns[SC_PHASE_DATA];
    }
    *step_s = steps > 0 ? seconds / steps : NAN;
    *data_share = seconds > 0 ? data_s / seconds : NAN;
}

/* A step is spread over the stretches that it overlaps. The first is left out, since it holds the start-up. */
static void add_steps(sc_arena *arena, sc_lately *lately, const sc_evidence *evidence, const grid *g) {
    const sc_process *lead = evidence->lead;
    double *steps = SC_NEW_ARRAY(arena, double, 3 * g->count), *samples = steps + g->count;
    double *covered_ns = samples + g->count, total_ns = 0;
    for (size_t i = lead->steps.count; i > !lead->folded_steps; i--) {
        const sc_step_record *step = &lead->steps.items[i - 1].record;
        double start_ns = (double)step->start_ns, end_ns = (double)step->end_ns;
        if (end_ns <= g->start_ns)
            break;
        for (size_t at = stretch_at(g, start_ns); at <= stretch_at(g, end_ns) && end_ns > start_ns; at++) {
            double from_ns = g->start_ns + (double)at * g->stretch_ns;
            double ns = fmax(0, fmin(end_ns, from_ns + g->stretch_ns) - fmax(start_ns, from_ns));
            covered_ns[at] += ns;
            steps[at] += ns / (end_ns - start_ns);
            samples[at] += ns / (end_ns - start_ns) * (double)step->samples * (double)evidence->ranks.count;
        }
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            lately->phase_share[phase] += (double)step->phase_ns[phase];
        total_ns += end_ns - start_ns;
        lately->has_samples = lately->has_samples || step->samples;
    }
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        lately->phase_share[phase] /= fmax(total_ns, 1);
    for (size_t at = 0; at < g->count; at++) {
        if (steps[at] <= 0)
            continue;
        lately->step_s[at] = 1e-9 * covered_ns[at] / steps[at];
        lately->throughput[at] = 1e9 * (lately->has_samples ? samples[at] : steps[at]) / covered_ns[at];
    }
}

/* A timed step stands for the stretches since the one before. */
static void add_device(sc_arena *arena, sc_lately *lately, const sc_process *lead, const grid *g) {
    double *busy_ns = SC_NEW_ARRAY(arena, double, 2 * g->count), *total_ns = busy_ns + g->count;
    lately->device = sc_device_split_since(lead, (int64_t)fmin(fmax(g->start_ns, 0), 0x1p62));
    SC_EACH (step, &lead->device_steps) {
        size_t at = stretch_at(g, (double)step->end_ns);
        for (int phase = 0; phase < SC_PHASE_COUNT && (double)step->end_ns > g->start_ns; phase++) {
            busy_ns[at] += step->phases[phase].device_ns - step->phases[phase].idle_ns;
            total_ns[at] += step->phases[phase].device_ns;
        }
    }
    double next = NAN;
    for (size_t at = g->count; at--;)
        lately->busy_share[at] = next = total_ns[at] > 0 ? busy_ns[at] / total_ns[at] : next;
}

/* A reading stands until the next. Of several GPUs, the fullest is shown. */
static void add_memory(sc_lately *lately, const sc_process *launcher, const grid *g) {
    SC_EACH (reading, &launcher->resources) {
        size_t at = stretch_at(g, (double)reading->at_ns);
        lately->resident_bytes[at] = (double)reading->tree_rss_bytes;
    }
    SC_EACH (reading, &launcher->devices) {
        size_t at = stretch_at(g, (double)reading->at_ns);
        if (reading->used_bytes >= 0 && (double)reading->at_ns >= g->start_ns)
            lately->device_bytes[at] = fmax(lately->device_bytes[at], (double)reading->used_bytes);
    }
    for (size_t at = 1; at < g->count; at++) {
        if (isnan(lately->resident_bytes[at]))
            lately->resident_bytes[at] = lately->resident_bytes[at - 1];
        if (isnan(lately->device_bytes[at]))
            lately->device_bytes[at] = lately->device_bytes[at - 1];
    }
}

sc_lately sc_lately_of(sc_arena *arena, const sc_evidence *evidence, size_t count) {
    const sc_process *lead = evidence->lead;
    sc_lately lately = {count,
                        .throughput = unknowns(arena, count),
                        .step_s = unknowns(arena, count),
                        .resident_bytes = unknowns(arena, count),
                        .device_bytes = unknowns(arena, count),
                        .busy_share = unknowns(arena, count),
                        .loss = NAN};
    double now_ns = (double)sc_evidence_latest_ns(evidence, lead->node), step_s, data_share;
    double first_ns = (double)evidence->run.launched_ns, last_ns = now_ns;
    sc_lately_pace(lead, &step_s, &data_share);
    if (lead->steps.count > 1) {
        first_ns = (double)lead->steps.items[0].record.end_ns;
        last_ns = (double)lead->steps.items[lead->steps.count - 1].record.end_ns;
    }
    /* The step under way is no gap, and neither is the end of a run that is over. */
    bool is_overdue = evidence->is_live && now_ns - last_ns > 3e9 * step_s + 1e9;
    double end_ns = is_overdue ? now_ns : last_ns;
    double span_ns = fmax(1, fmin(end_ns - first_ns, (double)count * fmax(longest_stretch_ns, 1e9 * step_s)));
    grid g = {end_ns - span_ns, span_ns / (double)count, count};
    lately.seconds = span_ns * 1e-9;
    add_steps(arena, &lately, evidence, &g);
    for (size_t at = stretch_at(&g, last_ns); is_overdue && at < count; at++)
        lately.throughput[at] = 0;
    add_device(arena, &lately, lead, &g);
    add_memory(&lately, sc_evidence_launcher(evidence), &g);
    for (size_t i = lead->steps.count; i && !lately.has_loss; i--) {
        lately.has_loss = lead->steps.items[i - 1].has_loss;
        lately.loss = lately.has_loss ? lead->steps.items[i - 1].loss : NAN;
    }
    return lately;
}
