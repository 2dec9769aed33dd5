#include "report/device_time.h"

#include <math.h>

#include "base/text.h"
#include "evidence/steps/device_steps.h"

static const struct {
    const char *key, *words;
} sources[] = {
    [SC_DEVICE_BY_DRIVER] = {"driver", "the driver's readings"},
    [SC_DEVICE_BY_TRACE] = {"trace", "the traced steps"},
    [SC_DEVICE_BY_EVENTS] = {"events", "timing events"},
};

/* Each phase keeps its place in the list, and so the colour that it has in the host's bar. */
static void add_bar(sc_result to, const sc_device_time *device) {
    sc_arena *arena = to.json.arena;
    sc_share shares[SC_PHASE_COUNT + 1];
    sc_strings places = {0};
    for (sc_phase phase = 0; phase <= SC_PHASE_COUNT; phase++) {
        bool is_idle = phase == SC_PHASE_COUNT;
        double share = is_idle ? sc_phases_total(device->idle) : device->busy[phase];
        shares[phase] = (sc_share){is_idle ? "idle" : sc_phase_name(phase), share,
                                   sc_format(arena, "%s a step", sc_say_seconds(arena, share * device->step_s))};
        if (!is_idle && device->idle[phase] >= 0.01)
            *SC_PUSH(arena, &places) =
                sc_format(arena, "%s %s", sc_phase_name(phase), sc_say_share(arena, device->idle[phase]));
    }
    sc_document_shares(to.document, "GPU", shares, SC_COUNT(shares));
    if (places.count)
        sc_result_say(to, "idle", "while the CPU is in %s", sc_strings_join(arena, &places, ", "));
}

void sc_report_device_time(sc_result to, const sc_device_time *device) {
    static const sc_phase in_model[] = {SC_PHASE_FORWARD, SC_PHASE_BACKWARD, SC_PHASE_OPTIMIZER};
    if (!sc_device_was_seen(device)) {
        sc_result_raw(to, "device_time", NULL);
        return;
    }
    sc_arena *arena = to.json.arena;
    bool has_events = device->source == SC_DEVICE_BY_EVENTS;
    double known = has_events ? 1 : NAN;
    sc_result time = sc_result_object(to, "device_time");
    sc_result_number(time, "busy_share", NULL, device->busy_share, SC_UNIT_SHARE);
    sc_result ms = sc_result_object(time, "ms"), busy = sc_result_object(time, "busy"),
              idle = sc_result_object(time, "idle");
    for (size_t i = 0; i < SC_COUNT(in_model); i++)
        sc_result_number(ms, sc_phase_name(in_model[i]), NULL, known * 1e3 * device->busy[in_model[i]] * device->step_s,
                         SC_UNIT_MILLISECONDS);
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        sc_result_number(busy, sc_phase_name(phase), NULL, known * device->busy[phase], SC_UNIT_SHARE);
        sc_result_number(idle, sc_phase_name(phase), NULL, known * device->idle[phase], SC_UNIT_SHARE);
    }
    sc_result_text(time, "source", NULL, sources[device->source].key);
    sc_result_text(time, "corrected_by", NULL, sources[device->corrected_by].key);
    sc_result_number(time, "timed_steps", NULL, device->timed_steps, SC_UNIT_COUNT);
    sc_result_number(time, "guessed_share", NULL, known * device->guessed_share, SC_UNIT_SHARE);
    if (has_events)
        add_bar(to, device);
    else
        sc_result_say(to, "GPU", "busy %s of the time, by %s", sc_say_share(arena, device->busy_share),
                      sources[device->source].words);
}
