#include "support.h"

#include <math.h>

#include "recorder/monitor/alerts.h"
#include "recorder/monitor/spans.h"

static const int64_t SECOND = 1000000000;

static void quantiles_cover_both_signs_and_any_size(void **state) {
    (void)state;
    sc_running running = {0};
    for (int i = -499; i <= 500; i++)
        sc_running_add(&running, i);
    assert_near(sc_running_quantile(&running, 0.1), -400, 6.4);
    assert_near(sc_running_quantile(&running, 0.5), 0, 0);
    assert_near(sc_running_quantile(&running, 0.9), 400, 6.4);
    sc_running_add(&running, 1e300);
    sc_running_add(&running, -1e-300);
    assert_near(sc_running_quantile(&running, 1), 1e300, 0);
    sc_running_clear(&running);
    assert_near(sc_running_quantile(&running, 0.5), 0, 0);
}

/* Spans of three names open and close in any order on two tracks, and a plain model says who owns each second. */
static void each_moment_has_one_owner(void **state) {
    (void)state;
    enum { SPANS = 8, NAMES = 3 };
    sc_monitor monitor;
    sc_monitor_init(&monitor, false, false, 0);
    sc_metric *metrics[NAMES] = {sc_monitor_metric(&monitor, "a", 0), sc_monitor_metric(&monitor, "b", 0),
                                 sc_monitor_metric(&monitor, "c", 0)};
    static sc_open_span spans[SPANS];
    double self_s[NAMES] = {0}, total_s[NAMES] = {0}, covered_s = 0;
    uint64_t chance = 1;
    for (int64_t now = 1; now < 5000 + SPANS; now++) {
        chance = chance * 6364136223846793005U + 1442695040888963407U;
        size_t at = now < 5000 ? (chance >> 40) % SPANS : (size_t)now - 5000;
        if (spans[at].link) {
            sc_spans_close(&spans[at], now * SECOND);
        } else if (now < 5000) {
            spans[at] = (sc_open_span){&monitor, metrics[at % NAMES]};
            sc_spans_open(&spans[at], 1 + at % 2, now * SECOND);
        }
        bool any = false;
        for (size_t track = 0; track < 2; track++) {
            size_t newest = SPANS;
            bool named[NAMES] = {0};
            for (size_t i = track; i < SPANS; i += 2) {
                named[i % NAMES] |= spans[i].link != NULL;
                newest = spans[i].link && (newest == SPANS || spans[i].start_ns > spans[newest].start_ns) ? i : newest;
            }
            for (size_t name = 0; name < NAMES; name++)
                total_s[name] += named[name];
            self_s[newest % NAMES] += newest < SPANS;
            any |= newest < SPANS;
        }
        covered_s += any;
    }
    for (size_t name = 0; name < NAMES; name++) {
        assert_near(metrics[name]->self_s, self_s[name], 1e-6);
        assert_near(metrics[name]->total_s, total_s[name], 1e-6);
    }
    assert_near(sc_monitor_measured_s(&monitor, 0), covered_s, 1e-6);
    sc_monitor_release(&monitor);
}

/* The alerts that an hour of readings raises, four a second. */
static uint64_t growth_alerts(double (*mib_at)(double minutes)) {
    sc_monitor monitor;
    sc_monitor_init(&monitor, true, false, 0);
    monitor.thresholds[SC_THRESHOLD_MEMORY_MIB] = INFINITY;
    sc_figures figures = sc_figures_none();
    for (int64_t i = 0; i < 4 * 3600; i++) {
        figures.mib[SC_FIGURE_MLX] = mib_at((double)i / 240);
        sc_alerts_check_memory(&monitor, &figures, i * SECOND / 4);
    }
    uint64_t alerts = monitor.next_alert;
    sc_monitor_release(&monitor);
    return alerts;
}

static double jump(double minutes) {
    return minutes < 5 ? 100 : 9000;
}

static double sawtooth(double minutes) {
    return 1000 + 500 * fmod(minutes * 60, 0.75);
}

static double slow_leak(double minutes) {
    return 90 * minutes;
}

static double late_leak_under_a_sawtooth(double minutes) {
    return sawtooth(minutes) + 110 * fmax(0, minutes - 30);
}

static double two_leaks(double minutes) {
    return 400 * (fmin(minutes, 5) + fmax(0, minutes - 50));
}

static void only_steady_growth_raises_an_alert(void **state) {
    (void)state;
    assert_int_equal(growth_alerts(jump), 0);
    assert_int_equal(growth_alerts(sawtooth), 0);
    assert_int_equal(growth_alerts(slow_leak), 0);
    assert_int_equal(growth_alerts(late_leak_under_a_sawtooth), 1);
    assert_int_equal(growth_alerts(two_leaks), 2);
}

static void a_new_bottleneck_shows_after_hours(void **state) {
    (void)state;
    sc_monitor monitor;
    sc_monitor_init(&monitor, true, false, 0);
    monitor.thresholds[SC_THRESHOLD_SLOW_MS] = INFINITY;
    monitor.thresholds[SC_THRESHOLD_DROP_RATIO] = 0;
    sc_metric *rollout = sc_monitor_metric(&monitor, "rollout", 0), *log = sc_monitor_metric(&monitor, "log", 0);
    for (int64_t second = 1; second < 7200 + 120; second++) {
        if (second == 7200) /* most of what is measured, but a small part of the time */
            assert_int_equal(monitor.next_alert, 0);
        sc_spans_record(&monitor, log, 0.01, second * SECOND);
        sc_spans_record(&monitor, rollout, second < 7200 ? 0.2 : 0.9, second * SECOND);
    }
    assert_int_equal(monitor.next_alert, 1);
    assert_string_equal(monitor.alerts[0].metric, "rollout");
    sc_monitor_release(&monitor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantiles_cover_both_signs_and_any_size),
        cmocka_unit_test(each_moment_has_one_owner),
        cmocka_unit_test(only_steady_growth_raises_an_alert),
        cmocka_unit_test(a_new_bottleneck_shows_after_hours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
