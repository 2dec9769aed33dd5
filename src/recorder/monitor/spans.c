#include "recorder/monitor/spans.h"

#include <math.h>

#include "base/clock.h"
#include "recorder/monitor/alerts.h"
#include "recorder/monitor/output.h"
#include "recorder/output.h"

enum { BUCKET_BITS = 12 };

/* Every open span of the process, newest first, hashed by its owner. */
static sc_open_span *buckets[1 << BUCKET_BITS];

/* A track borrows a lane while it has a span open, so that a million short tasks need only a few. */
static uint64_t lanes_in_use;

static uint32_t take_lane(void) {
    if (lanes_in_use == UINT64_MAX)
        return 0;
    int lowest_free = __builtin_ctzll(~lanes_in_use);
    lanes_in_use |= (uint64_t)1 << lowest_free;
    return (uint32_t)lowest_free + 1;
}

/* The next older span on its track; with `metric`, the next of that name. */
static sc_open_span *around(const sc_open_span *span, const sc_metric *metric) {
    sc_open_span *other = span->older;
    while (other &&
           (other->owner != span->owner || other->monitor != span->monitor || (metric && other->metric != metric)))
        other = other->older;
    return other;
}

static void catch_up(sc_stopwatch *watch, int64_t now_ns) {
    watch->ns += watch->runs ? now_ns - watch->since_ns : 0;
    watch->since_ns = now_ns;
}

static void set_running(sc_stopwatch *watch, bool runs, int64_t now_ns) {
    catch_up(watch, now_ns);
    watch->runs = runs;
}

void sc_spans_open(sc_open_span *span, uintptr_t owner, int64_t now_ns) {
    sc_open_span **bucket = &buckets[((uint64_t)owner * 0x9e3779b97f4a7c15U) >> (64 - BUCKET_BITS)];
    span->owner = owner;
    span->thread = pthread_self();
    span->start_ns = now_ns;
    span->self = span->total = (sc_stopwatch){true, now_ns};
    span->link = bucket;
    span->older = *bucket;
    if (span->older)
        span->older->link = &span->older;
    *bucket = span;

    sc_open_span *parent = around(span, NULL), *namesake = span->metric->open++ ? around(span, span->metric) : NULL;
    if (parent)
        set_running(&parent->self, false, now_ns);
    if (namesake)
        set_running(&namesake->total, false, now_ns);
    span->lane = parent ? parent->lane : take_lane();
    if (!span->monitor->open++)
        span->monitor->covered_since_ns = now_ns;
}

void sc_spans_abandon(sc_open_span *span, int64_t now_ns) {
    if (!span->link)
        return;
    sc_open_span *parent = around(span, NULL), *namesake = --span->metric->open ? around(span, span->metric) : NULL;
    if (span->self.runs && parent)
        set_running(&parent->self, true, now_ns);
    else if (span->self.runs && span->lane)
        lanes_in_use &= ~((uint64_t)1 << (span->lane - 1));
    if (span->total.runs && namesake)
        set_running(&namesake->total, true, now_ns);
    catch_up(&span->self, now_ns);
    catch_up(&span->total, now_ns);

    *span->link = span->older;
    if (span->older)
        span->older->link = span->link;
    span->link = NULL;
    if (!--span->monitor->open)
        span->monitor->covered_ns += now_ns - span->monitor->covered_since_ns;
}

static sc_metric_call call_of(const sc_open_span *span, int64_t now_ns) {
    return (sc_metric_call){
        .start_ns = span->start_ns,
        .end_ns = now_ns,
        .lane = span->lane,
        .seconds = sc_seconds(now_ns - span->start_ns),
        .total_s = sc_seconds(span->total.ns),
        .self_s = sc_seconds(span->self.ns),
        .total_before_window_s = sc_seconds(span->total.before_window_ns),
        .self_before_window_s = sc_seconds(span->self.before_window_ns),
    };
}

static void count(sc_monitor *monitor, sc_metric *metric, const sc_metric_call *call) {
    sc_monitor_count(monitor, metric, call->seconds, call->total_s, call->self_s);
    if (monitor->raises_alerts)
        sc_alerts_check_call(monitor, metric, call->seconds, call->self_s, call->end_ns);
    if (sc_output_control && monitor->is_published)
        sc_publish_call(metric, call);
}

double sc_spans_close(sc_open_span *span, int64_t now_ns) {
    sc_spans_abandon(span, now_ns);
    sc_metric_call call = call_of(span, now_ns);
    count(span->monitor, span->metric, &call);
    return call.seconds;
}

void sc_spans_record(sc_monitor *monitor, sc_metric *metric, double seconds, int64_t now_ns) {
    if (!isfinite(seconds)) {
        metric->non_finite++;
        return;
    }
    monitor->recorded_s += seconds;
    count(monitor, metric,
          &(sc_metric_call){now_ns, now_ns, .seconds = seconds, .total_s = seconds, .self_s = seconds});
}

void sc_spans_cross_window(bool is_end, int64_t now_ns) {
    for (size_t i = 0; i < SC_COUNT(buckets); i++) {
        for (sc_open_span *span = buckets[i]; span; span = span->older) {
            catch_up(&span->self, now_ns);
            catch_up(&span->total, now_ns);
            if (!is_end) {
                span->self.before_window_ns = span->self.ns;
                span->total.before_window_ns = span->total.ns;
            } else if (span->monitor->is_published) {
                sc_metric_call call = call_of(span, now_ns);
                sc_publish_open_call(span->metric, &call);
            }
        }
    }
    sc_publish_window(is_end, now_ns);
}

void sc_spans_forked(int64_t now_ns) {
    for (size_t i = 0; i < SC_COUNT(buckets); i++)
        for (sc_open_span *span = buckets[i]; span; span = span->older)
            if (!pthread_equal(span->thread, pthread_self()))
                sc_spans_abandon(span, now_ns);
}
