#include "evidence/steps/device_time.h"

#include <math.h>

#include "evidence/steps/device_steps.h"
#include "evidence/steps/gpus.h"

enum { FEWEST_READINGS = 3 };
static const double shortest_read_window_s = 1.5; /* before that, the driver still describes the warm-up */

static double driver_share(const sc_evidence *evidence) {
    sc_gpu_uses uses = sc_gpus_used(evidence);
    SC_EACH (use, &uses)
        if (use->tie != SC_GPU_VISIBLE && (use->readings < FEWEST_READINGS || use->other_processes >= 1))
            return NAN;
    return evidence->seconds >= shortest_read_window_s ? sc_gpus_utilisation(evidence) : NAN;
}

/* ---- From events ---- */

static const sc_traced_rank *traced_rank(const sc_traced *traced, size_t index) {
    return traced->ranks ? &traced->ranks[index] : sc_traced_saw_device(traced) && !index ? &traced->lead : NULL;
}

/* The driver gives only the mean over the ranks. */
static void correct(sc_device_time *device, const sc_traced *traced, sc_device_split *splits, size_t ranks) {
    double busy = 0, timed = 0, utilisation = 0;
    for (size_t i = 0; i < ranks; i++) {
        busy += sc_phases_total(splits[i].busy);
        timed += splits[i].steps > 0;
        utilisation += splits[i].utilisation;
    }
    device->driver_share = isnan(device->driver_share) ? utilisation / timed : device->driver_share;
    device->corrected_by = sc_traced_saw_device(traced)  ? SC_DEVICE_BY_TRACE
                           : isnan(device->driver_share) ? SC_DEVICE_UNSEEN
                                                         : SC_DEVICE_BY_DRIVER;
    for (size_t i = 0; i < ranks; i++) {
        const sc_traced_rank *trace = traced_rank(traced, i);
        double seen = sc_phases_total(splits[i].busy) - splits[i].busy[SC_PHASE_EVALUATION];
        if (trace)
            sc_device_split_correct(&splits[i], trace->busy_share + trace->exposed_share - seen);
        else if (!isnan(device->driver_share))
            sc_device_split_correct(&splits[i], device->driver_share - busy / timed);
    }
}

static double occupied_share(const sc_device_split *split) {
    return sc_phases_total(split->busy) + split->idle[SC_PHASE_COMMUNICATION];
}

/* To events, waiting in DDP's or FSDP's collectives is part of the model. A trace shows it. So does a rank whose device
 * stands idle for longer, since the others then wait for it. */
static void find_waits_for_ranks(sc_device_time *device, const sc_evidence *evidence, const sc_traced *traced,
                                 sc_device_split *splits) {
    static const sc_phase hiding[] = {SC_PHASE_BACKWARD, SC_PHASE_FORWARD};
    size_t ranks = evidence->ranks.count;
    double least = INFINITY, *exposed = SC_NEW_ARRAY(evidence->arena, double, ranks);
    bool all_timed = true;
    for (size_t i = 0; i < ranks; i++) {
        least = fmin(least, occupied_share(&splits[i]));
        all_timed = all_timed && splits[i].steps;
    }
    for (size_t i = 0; i < ranks; i++) {
        const sc_traced_rank *trace = traced_rank(traced, i);
        double *busy = splits[i].busy, hidden = 0;
        if (trace)
            hidden = trace->exposed_share - busy[SC_PHASE_COMMUNICATION];
        else if (all_timed && evidence->lead->facts.job.noted.seen)
            hidden = occupied_share(&splits[i]) - least;
        for (size_t at = 0; at < SC_COUNT(hiding) && hidden > 0; at++) {
            double part = fmin(hidden, busy[hiding[at]]);
            busy[hiding[at]] -= part;
            busy[SC_PHASE_COMMUNICATION] += part;
            hidden -= part;
        }
        exposed[i] = busy[SC_PHASE_COMMUNICATION] + splits[i].idle[SC_PHASE_COMMUNICATION];
    }
    device->exposed = all_timed ? exposed : NULL;
}

static bool take_events(sc_device_time *device, const sc_evidence *evidence, const sc_traced *traced) {
    size_t ranks = evidence->ranks.count;
    sc_device_split *splits = SC_NEW_ARRAY(evidence->arena, sc_device_split, ranks);
    double timed = 0;
    for (size_t i = 0; i < ranks; i++) {
        splits[i] = sc_device_split_of(evidence, &evidence->ranks.items[i]);
        timed += splits[i].steps > 0;
    }
    if (!splits[0].steps)
        return false;
    correct(device, traced, splits, ranks);
    find_waits_for_ranks(device, evidence, traced, splits);
    memset(device->idle, 0, sizeof device->idle);
    for (size_t i = 0; i < ranks; i++) {
        const sc_device_split *split = &splits[i];
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++) {
            device->busy[phase] += split->busy[phase] / timed;
            device->idle[phase] += split->idle[phase] / timed;
        }
        device->step_s += split->step_s / timed;
        double waits = fmin(split->idle_after_waits, evidence->ranks.items[i].phase_share[SC_PHASE_HOST_SYNC]);
        device->wait_cost += fmax(waits, split->idle[SC_PHASE_HOST_SYNC]) / timed;
        device->guessed_share += (sc_phases_total(split->maybe_busy) + sc_phases_total(split->maybe_idle)) / timed;
    }
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        device->share[phase] = device->busy[phase] + device->idle[phase];
    device->timed_steps = splits[0].steps;
    device->busy_share = sc_phases_total(device->busy) - device->busy[SC_PHASE_COMMUNICATION];
    return true;
}

/* ---- From the total alone ---- */

/* No phase can have lost more than the device's whole idle time. How its work is divided is not known, so forward and
 * backward share that as they do the host's time. */
static void cap_at_idle_time(sc_device_time *device, const sc_evidence *evidence, double idle_share) {
    const double *host = evidence->phase_share;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        device->share[phase] = device->idle[phase] = fmax(0, fmin(device->idle[phase], idle_share));
    double in_model = host[SC_PHASE_FORWARD] + host[SC_PHASE_BACKWARD];
    double forward_part = in_model > 0 ? host[SC_PHASE_FORWARD] / in_model : 0.5;
    double left = fmax(0, 1 - device->busy_share),
           idle = device->idle[SC_PHASE_FORWARD] + device->idle[SC_PHASE_BACKWARD];
    device->share[SC_PHASE_FORWARD] = forward_part * (device->busy_share + fmin(idle, left));
    device->share[SC_PHASE_BACKWARD] = (1 - forward_part) * (device->busy_share + fmin(idle, left));
    device->wait_cost = device->idle[SC_PHASE_HOST_SYNC];
}

/* Waiting for input costs only what the device's queue did not cover. That cover is taken from the trace as an amount,
 * not as a part, so that a wait which comes in bursts that the trace missed still counts. */
static void take_trace(sc_device_time *device, const sc_evidence *evidence, const sc_traced *traced) {
    const sc_traced_rank *lead = &traced->lead;
    const sc_trace_idle *seen = &lead->trace->idle;
    double *idle = device->idle, most_idle = lead->idle_share;
    idle[SC_PHASE_DATA] -= sc_traced_share(evidence, lead, seen->input_us - seen->parts[SC_IDLE_INPUT].us);
    idle[SC_PHASE_HOST_SYNC] =
        fmin(idle[SC_PHASE_HOST_SYNC], sc_traced_share(evidence, lead, seen->parts[SC_IDLE_HOST_SYNC].us));
    device->exposed = traced->ranks ? SC_NEW_ARRAY(evidence->arena, double, evidence->ranks.count) : NULL;
    for (size_t i = 0; traced->ranks && i < evidence->ranks.count; i++) {
        device->exposed[i] =
            fmax(traced->ranks[i].exposed_share, evidence->ranks.items[i].phase_share[SC_PHASE_COMMUNICATION]);
        most_idle = fmax(most_idle, traced->ranks[i].idle_share);
    }
    device->busy_share = lead->busy_share;
    cap_at_idle_time(device, evidence, most_idle);
    device->share[SC_PHASE_COMMUNICATION] = fmax(evidence->phase_share[SC_PHASE_COMMUNICATION], lead->exposed_share);
}

/* To the driver, evaluating and waiting for other ranks are work. */
static void take_driver(sc_device_time *device, const sc_evidence *evidence) {
    device->busy_share = device->driver_share;
    cap_at_idle_time(device, evidence, 1 - device->driver_share);
    device->share[SC_PHASE_EVALUATION] = evidence->phase_share[SC_PHASE_EVALUATION];
    device->share[SC_PHASE_COMMUNICATION] = evidence->phase_share[SC_PHASE_COMMUNICATION];
}

sc_device_time sc_device_time_of(const sc_evidence *evidence, const sc_traced *traced) {
    sc_device_time device = {.busy_share = NAN, .driver_share = NAN};
    memcpy(device.share, evidence->phase_share, sizeof device.share);
    memcpy(device.idle, evidence->phase_share, sizeof device.idle);
    if (sc_evidence_on_accelerator(evidence)) {
        device.source = SC_DEVICE_UNSEEN;
        device.driver_share = driver_share(evidence);
    }
    if (evidence->measured && take_events(&device, evidence, traced)) {
        device.source = SC_DEVICE_BY_EVENTS;
    } else if (sc_traced_saw_device(traced)) {
        device.source = SC_DEVICE_BY_TRACE;
        take_trace(&device, evidence, traced);
    } else if (!isnan(device.driver_share)) {
        device.source = SC_DEVICE_BY_DRIVER;
        take_driver(&device, evidence);
    } else {
        device.wait_cost = evidence->phase_share[SC_PHASE_HOST_SYNC];
    }
    for (size_t i = 0; device.exposed && i < evidence->ranks.count; i++) /* a straggler costs what the others wait */
        device.share[SC_PHASE_COMMUNICATION] = fmax(device.share[SC_PHASE_COMMUNICATION], device.exposed[i]);
    return device;
}
