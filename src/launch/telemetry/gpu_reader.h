/* Works out which GPUs a job uses, and reads them. It runs in a process of its own, which gpu_relay.h starts. */
#ifndef SC_LAUNCH_TELEMETRY_GPU_READER_H
#define SC_LAUNCH_TELEMETRY_GPU_READER_H

#include <sys/types.h>

#include "capture/format.h"

/* One record for the launcher's capture. All are sent whole, so that the stream needs no framing. */
typedef struct {
    sc_record_header header;
    union {
        sc_device_record device;
        struct {
            sc_fact_record fixed;
            char json[1000];
        } fact;
    };
} sc_gpu_message;

/* The fact that says why readings are missing. */
sc_gpu_message sc_gpu_message_fault(const char *why);

/* Sends messages about the processes below `root` until the other end of `socket` is closed, and then exits with 0, as
 * it does if there is nothing to read. If the driver hangs, SIGALRM ends it. */
_Noreturn void sc_gpu_reader_run(pid_t root, int socket);

#endif
