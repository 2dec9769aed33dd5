/* Readings of a run's processes and devices, taken from outside it. */
#ifndef SC_LAUNCH_TELEMETRY_TELEMETRY_H
#define SC_LAUNCH_TELEMETRY_TELEMETRY_H

#include "base/arena.h"
#include "capture/writer.h"

typedef struct sc_telemetry sc_telemetry;

/* Readings go to `writer`, which must outlive the last of them. */
sc_telemetry *sc_telemetry_new(sc_arena *arena, sc_writer *writer);

/* One reading of everything below `root`, with the GPU readings that have come in since the one before. The last is
 * fuller, and too slow for a measured window; it also ends the reading of GPUs. Thread-safe. */
void sc_telemetry_read(sc_telemetry *telemetry, pid_t root, bool is_last);

/* As of the latest reading. */
int64_t sc_telemetry_tree_rss_bytes(const sc_telemetry *telemetry);

#endif
