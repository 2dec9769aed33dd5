/* One snapshot, or a bundle's points: the totals, what holds them, and whether fragmentation is to blame. */
#include "memory/analysis/parts.h"
#include "memory/analysis/rules.h"

enum { WORTHWHILE_BYTES = 64 << 20, LISTED_FAILURES = 1000 };

/* Inactive bytes that share a segment with a live block, so that they can be neither released nor joined up. */
typedef struct {
    int64_t device, reserved, stranded, largest;
    const sc_memory_event *oom; /* only if nothing was allocated or freed after it */
} device_cache;

/* `snapshot` is that device's part. */
static device_cache inspect(const sc_snapshot *snapshot, int64_t device) {
    device_cache cache = {device};
    SC_EACH (event, &snapshot->events)
        if (event->action <= SC_ACTION_OOM)
            cache.oom = event->action == SC_ACTION_OOM ? event : NULL;
    SC_EACH (segment, &snapshot->segments) {
        cache.reserved += segment->size;
        if (segment->is_expandable || !sc_pool_is_default(segment->pool))
            continue;
        int64_t inactive = 0;
        SC_EACH (block, &segment->blocks) {
            int64_t bytes = block->state == SC_INACTIVE ? block->size : 0;
            inactive += bytes;
            cache.largest = bytes > cache.largest ? bytes : cache.largest;
        }
        cache.stranded += inactive < segment->size ? inactive : 0;
    }
    return cache;
}

const sc_snapshot_rule sc_snapshot_fragmentation = {
    "fragmentation", SC_RISK_LOW,
    "Results do not change. Sharing CUDA tensors between processes may need a newer kernel and PyTorch.",
    .trigger = "Free memory lies in segments that also hold a live block, and either of two things is true. A request "
               "has just failed, although that memory would have been enough in one piece. Or that memory is at least "
               "64 MiB and 25% of what is reserved, and the recorded peak left 25% of what is reserved unused.",
    .fix = "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True` before the run starts."};

/* Memory that is cached between steps is normal. It counts against a run only when a request failed for want of it, or
 * when even the peak did not need it. */
static void check_fragmentation(sc_memory_analysis *a, device_cache cache, int64_t peak, sc_findings *findings) {
    bool failed = cache.oom && cache.stranded >= cache.oom->size && cache.largest < cache.oom->size;
    bool wasted = peak >= 0 && cache.stranded >= WORTHWHILE_BYTES && cache.stranded >= cache.reserved / 4 &&
                  cache.reserved - peak >= cache.reserved / 4;
    if (!failed && !wasted)
        return;
    const char *consequence =
        failed
            ? sc_format(a->arena, "A request for %s failed, since the largest free block is %s.",
                        sc_say_bytes(a->arena, (double)cache.oom->size), sc_say_bytes(a->arena, (double)cache.largest))
            : sc_format(a->arena, "The recorded peak needed only %s.", sc_say_bytes(a->arena, (double)peak));
    sc_finding finding = {
        .id = sc_snapshot_fragmentation.id,
        .title = "Free memory is scattered between live blocks",
        .evidence = sc_format(
            a->arena, "On device %d, %s of the %s reserved is free, but lies in segments that hold a live block. %s",
            (int)cache.device, sc_say_bytes(a->arena, (double)cache.stranded),
            sc_say_bytes(a->arena, (double)cache.reserved), consequence),
        .numbers = sc_json_new(a->arena),
        .suggestion = sc_snapshot_fragmentation.fix,
        .expected_effect = sc_format(a->arena, "Up to %s becomes usable for large requests.",
                                     sc_say_bytes(a->arena, (double)cache.stranded)),
        .risk = sc_snapshot_fragmentation.risk,
        .risk_note = sc_snapshot_fragmentation.risk_note,
    };
    sc_json_add_int(finding.numbers, "device_index", cache.device);
    sc_json_add_int(finding.numbers, "stranded_bytes", cache.stranded);
    sc_json_add_int(finding.numbers, "largest_inactive_block_bytes", cache.largest);
    *SC_PUSH(a->arena, &finding.tags) = "memory";
    *SC_PUSH(a->arena, findings) = finding;
}

static void add_live_stacks(sc_memory_analysis *a, const sc_snapshot *snapshot, int64_t device) {
    sc_ranking ranking = {.places.arena = a->arena};
    SC_EACH_ACTIVE (segment, block, snapshot)
        sc_ranking_add(&ranking, sc_call_stack_id(block->stack), block->stack, 0, block->size, block->requested);
    sc_ranking_sort(&ranking);
    SC_EACH (sum, &ranking.sums) {
        sc_row *row = sc_memory_ranked_row(a, SC_TABLE_LIVE_STACKS, sum - ranking.sums.items);
        sc_row_number(row, "device_index", "device", device, SC_UNIT_INDEX);
        sc_row_number(row, "size_bytes", ">size", sum->bytes[0], SC_UNIT_BYTES);
        sc_row_number(row, "requested_bytes", NULL, sum->requested[0], SC_UNIT_BYTES);
        sc_row_number(row, "count", ">count", sum->count[0], SC_UNIT_COUNT);
        sc_memory_add_stack(a, row, sum->sample);
    }
}

static void add_verdict(sc_memory_analysis *a, const sc_memory_run *run, const sc_memory_point *last,
                        const sc_usage *totals) {
    sc_text text = {.arena = a->arena};
    if (!run->is_pickle)
        sc_text_format(&text, "At \"%s\", the last of %zu points: ", last->label, run->count);
    sc_text_format(&text, "%s allocated of %s reserved.",
                   sc_say_bytes(a->arena, (double)totals->of[SC_ALLOCATED_BYTES]),
                   sc_say_bytes(a->arena, (double)totals->of[SC_RESERVED_BYTES]));
    const sc_memory_event *oom = NULL;
    size_t left = 0;
    SC_EACH (event, &last->state->events)
        left += event->action == SC_ACTION_OOM;
    if (left > LISTED_FAILURES)
        sc_analysis_limit(a->out, sc_format(a->arena, "Of %zu failed requests, `out_of_memory` lists the last %d.",
                                            left, LISTED_FAILURES));
    SC_EACH (event, &last->state->events) {
        if (event->action != SC_ACTION_OOM || left-- > LISTED_FAILURES)
            continue;
        oom = event;
        sc_row *row = sc_memory_row(a, SC_TABLE_OUT_OF_MEMORY);
        sc_json_add_int(row->json, "device_index", event->pool.device);
        sc_json_add_int(row->json, "requested_bytes", event->size);
        sc_json_add_int(row->json, "device_free_bytes", event->address);
        sc_memory_add_stack(a, row, event->stack);
    }
    if (oom)
        sc_text_format(&text, " Device %d ran out of memory when %s asked for %s, with %s free.", (int)oom->pool.device,
                       oom->stack ? sc_call_stack_label(a->arena, oom->stack, 1) : "the program",
                       sc_say_bytes(a->arena, (double)oom->size), sc_say_bytes(a->arena, (double)oom->address));
    sc_result_verdict(a->result, oom ? SC_TONE_BAD : SC_TONE_NEUTRAL, sc_text_string(&text));
}

sc_status sc_analyse_summary(sc_memory_analysis *a) {
    sc_memory_run run;
    sc_status status = sc_memory_open(a, "bundle", &a->request.bundle, &run);
    if (status != SC_OK)
        return status;
    sc_memory_point *last = &run.points[run.count - 1];
    if ((status = sc_memory_point_load(a->arena, last, a->err)) != SC_OK)
        return status;
    sc_usage totals = sc_usage_sum(&last->observations, (sc_selector){SC_SCOPE_ALL});
    sc_usage_add_json(sc_json_add_object(a->result.json, "totals"), &totals);
    sc_json_add_built(a->result.json, "allocator_settings", last->state->settings);
    add_verdict(a, &run, last, &totals);
    int64_t peak = -1;
    if (run.is_pickle) {
        peak = sc_peak_describe(a, last->state);
    } else {
        sc_json history = sc_json_add_object(a->result.json, "history");
        sc_json_add_null(history, "entries");
        sc_json_add_null(history, "peak_requested_bytes");
        sc_analysis_limit(
            a->out, "Only the last point was opened. For what happened between points, see `allocation-lifetimes`.");
        sc_timeline_plot(a, &run);
    }
    sc_selectors devices = {0};
    sc_findings findings = {0};
    sc_memory_point_list(a->arena, last, SC_SCOPE_DEVICE, &devices);
    SC_EACH (device, &devices.all) {
        sc_snapshot part = sc_snapshot_of_device(last->state, device->pool.device);
        check_fragmentation(a, inspect(&part, device->pool.device), peak, &findings);
        add_live_stacks(a, &part, device->pool.device);
    }
    if (peak < 0)
        sc_analysis_limit(a->out, "Without the peak, fragmentation is checked only where a request has just failed.");
    sc_result_findings(a->result, &findings);
    sc_timeline_add_rows(a, &run, run.count - 1, run.count - 1);
    return SC_OK;
}
