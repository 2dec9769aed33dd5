/* The machine's GPUs, as their driver sees them: through NVML on Linux, and ioreg on macOS.
 *
 * A faulty driver can hang or crash in any call but the first, so they belong in a process that can be given up. */
#ifndef SC_PLATFORM_GPU_GPU_H
#define SC_PLATFORM_GPU_GPU_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/vector.h"

/* A whole GPU, or one MIG instance. A figure that the driver does not give is NaN. */
typedef struct {
    uint32_t id;             /* from 1, and the same each time that the driver is opened */
    int index;               /* of the whole GPU, as nvidia-smi numbers it */
    int position;            /* the same, counting only the GPUs that this process may open */
    const char *name, *uuid; /* empty if unknown */
    const char *parent_uuid; /* NULL for a whole GPU */
    double total_bytes, power_limit_w, max_clock_mhz;
    void *handle, *board; /* the driver's, for this device and for the whole GPU */
} sc_gpu;

typedef SC_VECTOR(sc_gpu) sc_gpu_list;

typedef struct {
    const char *backend; /* "nvidia" or "apple" */
    const char *version; /* may be NULL */
    int64_t period_ns;   /* reading more often shows nothing new, or costs too much */
    sc_gpu_list gpus;
    void *calls;
} sc_gpu_driver;

/* A figure that the driver does not give is NaN, or -1. */
typedef struct {
    int64_t at_ns, used_bytes;
    int64_t throttle_reasons;              /* NVML's bits */
    float utilisation, memory_utilisation; /* 0 to 1 */
    float power_w, clock_mhz, temperature_c;
} sc_gpu_reading;

/* A process that computes on a GPU. In a container, `pid` may be the host's number for it. */
typedef struct {
    pid_t pid;
    int64_t bytes; /* -1 if unknown */
} sc_gpu_user;

typedef SC_VECTOR(sc_gpu_user) sc_gpu_users;

bool sc_gpu_driver_is_installed(void);

/* It stays open until the process ends. */
SC_MUST_USE sc_status sc_gpu_driver_open(sc_arena *arena, sc_gpu_driver *out, sc_error *err);

/* Fails if the GPU is gone. */
SC_MUST_USE sc_status sc_gpu_read(const sc_gpu_driver *driver, const sc_gpu *gpu, sc_gpu_reading *out, sc_error *err);

/* Empty if the driver will not say. */
sc_gpu_users sc_gpu_list_users(sc_arena *arena, const sc_gpu_driver *driver, const sc_gpu *gpu);

#endif
