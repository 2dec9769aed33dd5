/* A host and a device in made-up time, whose truth is known to the nanosecond. */
#include "support.h"

#include <math.h>

#include "recorder/steps/device_timeline.h"
#include "stats/random.h"

enum { MS = 1000000, STEPS = 60, MOST_DEPTH = 1024 };

typedef struct {
    double clock_rate; /* of the device, against the host's */
    size_t depth;      /* of its queue, in launches */
    int64_t now_ns, free_ns, busy_ns, left_out_ns;
    int64_t ends_ns[MOST_DEPTH];
    size_t launches;
    int64_t event_ns[SC_MOST_DEVICE_MARKS], passed_ns;
    sc_device_timeline timeline;
    sc_device_step_record sum;
} machine;

static int64_t later(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static void take(machine *m, const sc_device_step_record *step) {
    m->sum.steps += step->steps;
    m->sum.idle_after_waits_ns += step->idle_after_waits_ns;
    for (int i = 0; i < SC_PHASE_COUNT; i++) {
        m->sum.phases[i].device_ns += step->phases[i].device_ns;
        m->sum.phases[i].idle_ns += step->phases[i].idle_ns;
        m->sum.phases[i].maybe_busy_ns += step->phases[i].maybe_busy_ns;
        m->sum.phases[i].maybe_idle_ns += step->phases[i].maybe_idle_ns;
    }
}

static void look(machine *m) {
    sc_device_timeline *timeline = &m->timeline;
    while (timeline->count && m->event_ns[timeline->first] <= m->now_ns) {
        int64_t at_ns = m->event_ns[timeline->first];
        sc_device_step_record step;
        if (sc_device_timeline_pass(timeline, (int64_t)(m->clock_rate * (double)(at_ns - m->passed_ns)), m->now_ns,
                                    &step))
            take(m, &step);
        m->passed_ns = at_ns;
    }
    if (timeline->count)
        timeline->not_before_ns = m->now_ns;
}

static void mark(machine *m, sc_device_mark made) {
    made.at_ns = m->now_ns;
    made.left_out_ns = m->left_out_ns;
    made.runs_model = made.phase == SC_PHASE_FORWARD || made.phase == SC_PHASE_BACKWARD;
    m->event_ns[(m->timeline.first + m->timeline.count) % SC_MOST_DEVICE_MARKS] = later(m->now_ns, m->free_ns);
    sc_device_timeline_add(&m->timeline, &made);
    look(m);
}

static void launch(machine *m, sc_phase phase, int kernels, double host_ms, double device_ms) {
    for (int i = 0; i < kernels; i++) {
        int64_t *slot = &m->ends_ns[m->launches++ % m->depth], ns = (int64_t)(device_ms * MS / kernels);
        m->now_ns = later(m->now_ns + (int64_t)(host_ms * MS / kernels), *slot);
        *slot = m->free_ns = later(m->free_ns, m->now_ns) + ns;
        m->busy_ns += ns;
    }
    mark(m, (sc_device_mark){.phase = phase});
}

typedef struct {
    double data_ms, other_ms, launch_ms, device_ms, own_ms;
    bool reads;
    size_t depth;
    double clock_rate;
} program;

/* It starts with a queue that is already full, so that no event need ever be passed at once. */
static machine *run(sc_arena *arena, program p) {
    machine *m = SC_NEW(arena, machine);
    *m = (machine){p.clock_rate ? p.clock_rate : 1, p.depth ? p.depth : MOST_DEPTH, 1000 * MS, 1005 * MS};
    mark(m, (sc_device_mark){.opens_step = true});
    for (int step = 0; step < STEPS; step++) {
        m->now_ns += (int64_t)((p.data_ms + p.own_ms) * MS);
        m->left_out_ns += (int64_t)(p.own_ms * MS);
        mark(m, (sc_device_mark){.phase = SC_PHASE_DATA});
        launch(m, SC_PHASE_FORWARD, 100, p.launch_ms / 3, p.device_ms / 3);
        launch(m, SC_PHASE_BACKWARD, 200, 2 * p.launch_ms / 3, 2 * p.device_ms / 3);
        int64_t wait_ns = p.reads ? later(0, m->free_ns - m->now_ns) : 0;
        m->now_ns += wait_ns;
        mark(m, (sc_device_mark){.phase = SC_PHASE_OTHER, .wait_ns = wait_ns});
        m->now_ns += (int64_t)(p.other_ms * MS);
        mark(m, (sc_device_mark){.phase = SC_PHASE_OTHER});
        sc_device_step_record ended;
        if (sc_device_timeline_close(&m->timeline, &ended))
            take(m, &ended);
    }
    m->now_ns = later(m->now_ns, m->free_ns);
    look(m);
    assert_near(m->sum.steps, STEPS, 0);
    return m;
}

static double idle_ms(const machine *m, sc_phase phase) {
    return m->sum.phases[phase].idle_ns / STEPS / MS;
}

static double busy_ms(const machine *m, sc_phase phase) {
    return m->sum.phases[phase].device_ns / STEPS / MS - idle_ms(m, phase);
}

static void a_queue_that_never_runs_dry_has_no_idle_time(void **state) {
    static const double rates[] = {1, 0.9999, 1.0001};
    for (size_t depth = 32; depth <= MOST_DEPTH; depth *= 2) {
        for (size_t i = 0; i < SC_COUNT(rates); i++) {
            const machine *m = run(*state, (program){2, 1, 6, 60, .depth = depth, .clock_rate = rates[i]});
            for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
                assert_near(idle_ms(m, phase), 0, 0.01);
            assert_near(busy_ms(m, SC_PHASE_FORWARD), 20, 0.01);
            assert_near(busy_ms(m, SC_PHASE_BACKWARD), 40, 0.01);
        }
    }
}

static void a_slow_loader_costs_what_the_queue_does_not_cover(void **state) {
    const machine *m = run(*state, (program){.data_ms = 100, .launch_ms = 6, .device_ms = 60});
    assert_near(idle_ms(m, SC_PHASE_DATA), 46, 1); /* the first step has less to hide behind */
    assert_near(m->sum.idle_after_waits_ns, 0, 0);
}

static void a_read_costs_the_host_work_that_follows_it(void **state) {
    const machine *m = run(*state, (program){.other_ms = 30, .launch_ms = 6, .device_ms = 60, .reads = true});
    assert_near(idle_ms(m, SC_PHASE_OTHER), 30, 0.1);
    assert_near(m->sum.idle_after_waits_ns / STEPS / MS, 30, 0.1);
    assert_near(busy_ms(m, SC_PHASE_FORWARD) + busy_ms(m, SC_PHASE_BACKWARD), 60, 0.1);
}

static void idle_time_that_stepscope_caused_is_left_out(void **state) {
    const machine *m = run(*state, (program){5, .launch_ms = 6, .device_ms = 60, .own_ms = 500, .reads = true});
    assert_near(idle_ms(m, SC_PHASE_DATA), 5, 0.2);
}

static double between(sc_random *random, double low, double high) {
    return low + (high - low) * (double)(sc_random_next(random) % 1000) / 1000;
}

static void the_truth_lies_within_the_guesses(void **state) {
    sc_random random = {1};
    for (int trial = 0; trial < 200; trial++) {
        program p = {between(&random, 0, 40),
                     between(&random, 0, 40),
                     between(&random, 1, 40),
                     between(&random, 1, 80),
                     .reads = sc_random_coin(&random),
                     .depth = (size_t)between(&random, 16, MOST_DEPTH),
                     .clock_rate = between(&random, 0.9999, 1.0001)};
        const machine *m = run(*state, p);
        double total = 0, busy = 0, less = 0, more = 0;
        for (const sc_device_phase *phase = m->sum.phases; phase < m->sum.phases + SC_PHASE_COUNT; phase++) {
            total += phase->device_ns;
            busy += phase->device_ns - phase->idle_ns;
            less += phase->maybe_idle_ns;
            more += phase->maybe_busy_ns;
        }
        double truth = (double)m->busy_ns, slack = 0.01 * total;
        if (truth < busy - less - slack || truth > busy + more + slack ||
            (p.device_ms > 1.2 * p.launch_ms && fabs(truth - busy) > slack))
            fail_msg("trial %d: busy %.3f, for a truth of %.3f", trial, busy / total, truth / total);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_queue_that_never_runs_dry_has_no_idle_time),
        ARENA_TEST(a_slow_loader_costs_what_the_queue_does_not_cover),
        ARENA_TEST(a_read_costs_the_host_work_that_follows_it),
        ARENA_TEST(idle_time_that_stepscope_caused_is_left_out),
        ARENA_TEST(the_truth_lies_within_the_guesses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
