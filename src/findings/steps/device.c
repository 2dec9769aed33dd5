/* Rules about a device that runs dry: because the host has waited for it, or launches its work too slowly. */
#include <math.h>

#include "base/text.h"
#include "evidence/steps/device_steps.h"
#include "findings/steps/real_work.h"
#include "findings/trace/diagnosis.h"

/* By the code that makes the most costly wait. */
static const char *advice_on_waits(const sc_costs *waits) {
    static const struct {
        const char *file, *advice;
    } advice[] = {
        {"torch/amp/grad_scaler.py",
         "GradScaler reads whether the gradients are finite. Give the optimizer `fused=True`, which checks that on the "
         "GPU, or train in bfloat16, which needs no scaler."},
        {"transformers/trainer.py",
         "Give the Trainer's arguments `logging_nan_inf_filter=False`, which otherwise reads every loss, and "
         "`accelerator_config={\"non_blocking\": True}`, and log less often."},
        {"accelerate/utils/operations.py",
         "Accelerate copies each batch synchronously. Give it `DataLoaderConfiguration(non_blocking=True)`, or the "
         "Trainer's arguments `accelerator_config={\"non_blocking\": True}`, and pin the DataLoader's memory."},
    };
    const sc_line_cost *top = waits->lines.items;
    for (size_t i = 0; waits->lines.count && i < SC_COUNT(advice); i++)
        if (sc_origin_is_in(top->process->frames.items[top->frame].function->origin, advice[i].file))
            return advice[i].advice;
    return "Keep running sums as tensors (`total += loss.detach()`) and read them only when you log. Copy inputs with "
           "`non_blocking=True`.";
}

/* A wait costs the host its lead. The device then stands idle in whichever phases follow. */
static bool check_host_sync(const sc_case *c, sc_finding *f) {
    double share = c->evidence->phase_share[SC_PHASE_HOST_SYNC], lost = c->device->wait_cost;
    double per_step = sc_evidence_per_step(c->evidence, SC_TALLY_SYNCS);
    bool saw_device = sc_device_was_seen(c->device);
    if (saw_device ? lost < 0.03 || per_step < 0.05 : !(per_step >= 0.99) || (share < 0.05 && per_step < 2.99))
        return false;
    sc_finding_claim_hosts(c, f, SC_PHASE_HOST_SYNC, lost);
    double later = lost - f->score, idle = sc_phases_total(c->device->idle) - c->device->idle[SC_PHASE_HOST_SYNC];
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT && later > 0 && idle > 0; phase++)
        if (phase != SC_PHASE_HOST_SYNC)
            sc_finding_claim_hosts(c, f, phase, later * c->device->idle[phase] / idle);
    sc_costs waits = sc_finding_blame_calls(c, f, SC_PHASE_HOST_SYNC, SC_SPAN_SYNC);
    sc_finding_number(f, "sync_calls_per_step", per_step);
    sc_finding_number(f, "sync_ms_per_step", 1e3 * share / c->evidence->steps_per_s);
    sc_finding_number(f, "sync_share", share);
    sc_json_add_string(f->numbers, "device", c->evidence->device);
    f->title = "The loop stops to wait for the GPU";
    f->tells_host = true;
    f->evidence = sc_format(c->arena, "Blocking reads and copies take %s, %s.", sc_case_say_share(c, share),
                            sc_finding_say_rate(c, f, SC_TALLY_SYNCS));
    f->suggestion = advice_on_waits(&waits);
    if (saw_device)
        f->evidence = sc_format(c->arena, "%s The GPU works meanwhile, and then sits idle for %s.", f->evidence,
                                sc_case_say_share(c, f->score));
    return true;
}

static const sc_phase launching[] = {SC_PHASE_FORWARD, SC_PHASE_BACKWARD, SC_PHASE_OPTIMIZER};

/* The profiler makes every launch slower, so the trace gives only the proportions of the idle time. */
static double traced_launch_share(const sc_case *c) {
    const sc_idle_part *parts = c->traced->lead.trace->idle.parts;
    double unexplained = c->traced->lead.idle_share;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        unexplained -= phase == SC_PHASE_DATA || phase == SC_PHASE_HOST_SYNC ? c->share[phase] : c->claimed[phase];
    double gaps_us =
        parts[SC_IDLE_LAUNCH].us + parts[SC_IDLE_HOST_WORK].us + parts[SC_IDLE_QUEUED].us + parts[SC_IDLE_UNKNOWN].us;
    return gaps_us > 0 ? unexplained * parts[SC_IDLE_LAUNCH].us / gaps_us : 0;
}

/* To events alone, a wait that no hook sees looks like slow launching. The host is then off the processor, unless it
 * spins as CUDA's does, and there the driver corrects them. */
static bool may_be_hidden_wait(const sc_case *c, const sc_costs *forward) {
    return c->device->corrected_by == SC_DEVICE_UNSEEN && forward->waiting_s > forward->running_s;
}

static bool check_launch_bound(const sc_case *c, sc_finding *f) {
    bool has_trace = sc_traced_saw_device(c->traced);
    sc_costs lines = sc_case_costs_in_phase(c, SC_PHASE_FORWARD);
    if (!has_trace && (c->device->source != SC_DEVICE_BY_EVENTS || may_be_hidden_wait(c, &lines)))
        return false;
    double idle[SC_COUNT(launching)], in_model = 0;
    for (size_t i = 0; i < SC_COUNT(launching); i++)
        in_model += idle[i] = fmax(0, sc_case_real_share(c, c->device->idle, launching[i]) - c->claimed[launching[i]]);
    double share = has_trace ? fmin(in_model, traced_launch_share(c)) : in_model;
    if (share < 0.15)
        return false;
    for (size_t i = 0; i < SC_COUNT(launching); i++)
        sc_finding_claim_hosts(c, f, launching[i], share * idle[i] / in_model);
    sc_finding_blame(c, f, &lines, f->claim[SC_PHASE_FORWARD]);
    f->title = "The GPU finishes kernels faster than the CPU launches them";
    f->evidence =
        sc_format(c->arena, "Short gaps before launches leave the GPU idle for %s.", sc_case_say_share(c, share));
    f->suggestion = SC_LAUNCH_ADVICE;
    const sc_traced_rank *lead = &c->traced->lead;
    double launches = has_trace ? (double)lead->trace->device_events : NAN;
    double mean_us = has_trace ? lead->trace->usage.busy_us / launches : NAN;
    sc_finding_number(f, "launches_per_step", launches / lead->steps);
    sc_finding_number(f, "mean_work_us", mean_us);
    if (has_trace)
        f->evidence =
            sc_format(c->arena, "%s A step has %s kernels and copies, of %s on average.", f->evidence,
                      sc_say_number(c->arena, launches / lead->steps), sc_say_seconds(c->arena, mean_us / 1e6));
    else if (c->device->corrected_by == SC_DEVICE_UNSEEN)
        f->evidence =
            sc_format(c->arena, "%s That includes the kernels themselves, so it is an upper bound.", f->evidence);
    return true;
}

const sc_rule sc_wait_rules[] = {
    {"host_sync_in_loop", SC_HAS_TORCH, check_host_sync, "sync", SC_RISK_NONE,
     "The numbers stay the same; they are read later.", .from_outside = true,
     .trigger = "Calls that make the CPU wait for the GPU, such as `.item()` or a blocking copy, leave the GPU idle "
                "for 3% of the time or more. If the GPU was not timed, this is general advice, given when one such "
                "call per step takes 5% of the time, or three per step take 1%.",
     .fix = "Keep running sums in tensors, and read them only to log. With GradScaler, use a fused optimizer. With "
            "Hugging Face's Trainer, pass `logging_nan_inf_filter=False`."},
    {0},
};

/* It takes what the others leave. */
const sc_rule sc_launch_rules[] = {
    {"launch_bound", SC_HAS_TORCH, check_launch_bound, "compute", SC_RISK_MEDIUM,
     "A larger batch changes training, and CUDA Graphs need fixed shapes.",
     .trigger =
         "The GPU is idle for 15% of the time or more inside the forward pass, the backward pass and the optimizer, "
         "and no other finding explains that. If steps were traced, only short gaps before kernel launches count.",
     .fix = "Use a larger batch, fused kernels or CUDA Graphs."},
    {0},
};
