#include "launch/telemetry/telemetry.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "launch/telemetry/gpu_relay.h"
#include "platform/machine.h"
#include "platform/process_tree.h"

struct sc_telemetry {
    sc_writer *writer;
    sc_gpu_relay *gpus;
    _Atomic int64_t tree_rss_bytes;
};

sc_telemetry *sc_telemetry_new(sc_arena *arena, sc_writer *writer) {
    sc_telemetry *telemetry = SC_NEW(arena, sc_telemetry);
    telemetry->writer = writer;
    telemetry->gpus = sc_gpu_relay_new(arena, writer);
    return telemetry;
}

void sc_telemetry_read(sc_telemetry *telemetry, pid_t root, bool is_last) {
    pid_t gpu_reader = sc_gpu_relay_update(telemetry->gpus, root, is_last);
    sc_arena *arena = sc_arena_new();
    sc_pids tree = sc_process_descendants(arena, root);
    sc_resources_record record = {.at_ns = sc_clock_ns(), .machine_busy_ns = sc_machine_busy_ns()};
    sc_process_usage usage;
    if (sc_process_read(root, &usage)) /* it has waited for the orphans */
        record.tree_cpu_ns = usage.cpu_ns;
    SC_EACH (pid, &tree) {
        if (*pid == gpu_reader || !sc_process_read(*pid, &usage))
            continue;
        record.processes++;
        record.tree_proportional_bytes += is_last ? sc_process_proportional_bytes(arena, *pid) : 0;
        record.tree_cpu_ns += usage.cpu_ns;
        record.tree_rss_bytes += usage.rss_bytes;
        if (usage.rss_bytes > record.largest_rss_bytes)
            record.largest_rss_bytes = usage.rss_bytes;
    }
    sc_arena_free(arena);
    if (!record.processes)
        return;
    telemetry->tree_rss_bytes = record.tree_rss_bytes;
    sc_writer_append(telemetry->writer, SC_RECORD_RESOURCES, &record, sizeof record, NULL, 0);
}

int64_t sc_telemetry_tree_rss_bytes(const sc_telemetry *telemetry) {
    return telemetry->tree_rss_bytes;
}
