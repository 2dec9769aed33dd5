#include "recorder/device_marks.h"

#include <string.h>

#include "base/clock.h"
#include "recorder/output.h"

enum {
    TIME_FOR_EACH_COST = 166, /* 0.6% */
    MOST_CREDIT_NS = 250000,
    MOST_COST_NS = 100000, /* of a mark; any more was a wait for room in the queue, which a launch would have had */
    LEAST_WAIT_NS = 100000,
    LEAST_TICK_GAP_NS = 3000000,
    LEAST_PAUSE_NS = 12000000, /* longer than the sampler leaves running code alone */
    LEAST_CLOSE_GAP_NS = 100000,
    READING_PERIOD_NS = 400000000,
    MOST_READING_NS = 20000000,
};

void sc_device_marks_start(sc_device_marks *marks, const sc_language *language, const sc_ledger *ledger,
                           bool reading_waits) {
    marks->language = language;
    marks->ledger = ledger;
    marks->reading_waits = reading_waits;
    marks->credited_at_ns = ledger->totals.at_ns;
}

static void write_step(sc_device_marks *marks, sc_device_step_record *step) {
    step->cost_ns = marks->unwritten.cost_ns;
    step->read_ns = marks->unwritten.read_ns;
    step->read_busy_ns = marks->unwritten.read_busy_ns;
    memset(&marks->unwritten, 0, sizeof marks->unwritten);
    sc_output_write(SC_RECORD_DEVICE_STEP, step, sizeof *step, NULL, 0);
}

/* Records `mark`, unless it is NULL, and takes in the marks that the device has passed. False if that cannot be now. */
static bool look(sc_device_marks *marks, const sc_device_mark *mark, bool reads) {
    static double elapsed_ms[SC_MOST_DEVICE_MARKS];
    sc_device_timeline *timeline = &marks->timeline;
    if (mark && timeline->count == SC_MOST_DEVICE_MARKS)
        return false;
    int64_t began_ns = sc_clock_ns();
    marks->is_looking = true;
    int passed =
        marks->language->look_at_device(mark != NULL, marks->follows_stream, reads, elapsed_ms, SC_MOST_DEVICE_MARKS);
    marks->follows_stream = false;
    marks->is_looking = false;
    int64_t seen_ns = sc_clock_ns(), cost_ns = seen_ns - began_ns < MOST_COST_NS ? seen_ns - began_ns : MOST_COST_NS;
    marks->credit_ns -= cost_ns;
    marks->unwritten.cost_ns += (double)cost_ns;
    if (passed < 0)
        return false;
    if (mark)
        sc_device_timeline_add(timeline, mark);
    for (int i = 0; i < passed && timeline->count; i++) {
        sc_device_step_record step;
        if (sc_device_timeline_pass(timeline, elapsed_ms[i] > 0 ? (int64_t)(1e6 * elapsed_ms[i]) : 0, seen_ns, &step))
            write_step(marks, &step);
    }
    if (reads && timeline->count)
        timeline->not_before_ns = began_ns;
    return true;
}

/* A step that misses a mark is given up. */
static void mark(sc_device_marks *marks, int64_t at_ns, int64_t wait_ns) {
    sc_device_mark made = marks->latest;
    bool has_paused = made.phase == SC_PHASE_FORWARD && at_ns - wait_ns - made.at_ns >= LEAST_PAUSE_NS;
    marks->latest.at_ns = made.at_ns = at_ns;
    made.left_out_ns = marks->ledger->totals.left_out_ns;
    made.wait_ns = wait_ns;
    made.opens_step = !marks->is_open;
    marks->is_open = look(marks, &made, !marks->reading_waits);
    marks->has_paused |= has_paused && marks->timeline.count <= 1;
}

void sc_device_marks_turn(sc_device_marks *marks, sc_phase phase, bool runs_model) {
    if (marks->is_looking || (phase == marks->latest.phase && runs_model == marks->latest.runs_model))
        return;
    marks->follows_stream = phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD;
    sc_device_marks_boundary(marks);
    marks->latest.phase = phase;
    marks->latest.runs_model = runs_model;
}

void sc_device_marks_waited(sc_device_marks *marks, int64_t wait_ns) {
    if (!marks->is_looking && wait_ns >= LEAST_WAIT_NS)
        mark(marks, marks->ledger->totals.at_ns, wait_ns);
}

static void mark_after(sc_device_marks *marks, int64_t gap_ns) {
    int64_t now_ns = sc_clock_ns();
    if (!marks->is_looking && now_ns - marks->latest.at_ns >= gap_ns)
        mark(marks, now_ns, 0);
}

void sc_device_marks_tick(sc_device_marks *marks) {
    mark_after(marks, LEAST_TICK_GAP_NS);
}

/* A sleep, or a wait that no hook sees, hides whatever was launched just before it. A mark in between shows that. */
void sc_device_marks_inner_call(sc_device_marks *marks) {
    if (marks->looks_closer)
        mark_after(marks, LEAST_CLOSE_GAP_NS);
}

void sc_device_marks_boundary(sc_device_marks *marks) {
    if (marks->ledger->totals.at_ns > marks->latest.at_ns)
        mark(marks, marks->ledger->totals.at_ns, 0);
}

void sc_device_marks_close(sc_device_marks *marks, bool is_drained) {
    sc_device_step_record step;
    if (marks->is_open && sc_device_timeline_close(&marks->timeline, &step))
        write_step(marks, &step);
    marks->looks_closer = marks->is_open ? marks->has_paused : marks->looks_closer;
    marks->has_paused = false;
    if (is_drained && marks->timeline.count)
        look(marks, NULL, true);
    marks->is_open = marks->is_open && !is_drained;
}

/* A reading is paid for from the same credit. A back end that sleeps to take one is not asked again. */
static void read_utilisation(sc_device_marks *marks) {
    int64_t began_ns = sc_clock_ns(), since_ns = began_ns - marks->read_at_ns;
    if (since_ns < READING_PERIOD_NS)
        return;
    marks->is_looking = true;
    double share = marks->language->device_utilisation();
    marks->is_looking = false;
    int64_t cost_ns = sc_clock_ns() - began_ns;
    if (marks->read_at_ns && share >= 0) {
        marks->unwritten.read_ns += (double)since_ns;
        marks->unwritten.read_busy_ns += (share < 1 ? share : 1) * (double)since_ns;
        marks->unwritten.cost_ns += (double)cost_ns;
        marks->credit_ns -= cost_ns;
    }
    marks->read_at_ns = share >= 0 && (!marks->read_at_ns || cost_ns < MOST_READING_NS) ? began_ns : INT64_MAX;
}

void sc_device_marks_begin(sc_device_marks *marks, sc_phase phase) {
    int64_t now_ns = marks->ledger->totals.at_ns;
    marks->credit_ns += (now_ns - marks->credited_at_ns) / TIME_FOR_EACH_COST;
    marks->credit_ns = marks->credit_ns < MOST_CREDIT_NS ? marks->credit_ns : MOST_CREDIT_NS;
    marks->credited_at_ns = now_ns;
    if (marks->credit_ns < 0) {
        marks->is_open = false;
        return;
    }
    read_utilisation(marks);
    if (!marks->is_open) {
        marks->latest = (sc_device_mark){.phase = phase};
        marks->follows_stream = true;
        mark(marks, now_ns, 0);
    }
}
