/* Keeps the GPU driver at arm's length. A child process reads it, and this copies what the child has sent to the
 * capture without ever waiting, so a driver that hangs or crashes costs only its readings. */
#ifndef SC_LAUNCH_TELEMETRY_GPU_RELAY_H
#define SC_LAUNCH_TELEMETRY_GPU_RELAY_H

#include "base/arena.h"
#include "capture/writer.h"

typedef struct sc_gpu_relay sc_gpu_relay;

/* The child is ended, at the latest, when the arena is freed. Without a driver there never is one. */
sc_gpu_relay *sc_gpu_relay_new(sc_arena *arena, sc_writer *writer);

/* Starts the child if one is due, for the job below `root`, and writes what has arrived. After the last call it does
 * nothing. Returns the child's id, or 0. Thread-safe. */
pid_t sc_gpu_relay_update(sc_gpu_relay *relay, pid_t root, bool is_last);

#endif
