/* The little of NVML that stepscope calls. tests/standins/nvml_declarations.c checks it against NVIDIA's header. */
#ifndef SC_PLATFORM_GPU_NVML_API_H
#define SC_PLATFORM_GPU_NVML_API_H

typedef unsigned sc_nvml_status, sc_nvml_clock, sc_nvml_sensor;
typedef void *sc_nvml_device;

typedef struct {
    unsigned gpu, memory;
} sc_nvml_utilisation;

typedef struct {
    unsigned long long total, free, used;
} sc_nvml_memory;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} sc_nvml_memory_v2;

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
} sc_nvml_process;

enum {
    SC_NVML_SUCCESS = 0,
    SC_NVML_INSUFFICIENT_SIZE = 7,
    SC_NVML_GPU_IS_LOST = 15,
    SC_NVML_CLOCK_SM = 1,
    SC_NVML_SENSOR_GPU = 0,
    SC_NVML_MIG_ENABLED = 1,
    SC_NVML_TEXT_BYTES = 96,
    SC_NVML_MEMORY_V2 = sizeof(sc_nvml_memory_v2) | 2 << 24,
};

/* The bits of a reading's `throttle_reasons` that slow a busy GPU down. */
enum {
    SC_NVML_POWER_CAP = 0x4,
    SC_NVML_HARDWARE_SLOWDOWN = 0x8,
    SC_NVML_SOFTWARE_THERMAL = 0x20,
    SC_NVML_HARDWARE_THERMAL = 0x40,
    SC_NVML_POWER_BRAKE = 0x80,
};

/* X(result, name, parameters). An older or newer driver may lack any of them. */
#define SC_NVML_CALLS(X)                                                                                               \
    X(sc_nvml_status, nvmlInit_v2, (void))                                                                             \
    X(const char *, nvmlErrorString, (sc_nvml_status))                                                                 \
    X(sc_nvml_status, nvmlSystemGetDriverVersion, (char *, unsigned))                                                  \
    X(sc_nvml_status, nvmlDeviceGetCount_v2, (unsigned *))                                                             \
    X(sc_nvml_status, nvmlDeviceGetHandleByIndex_v2, (unsigned, sc_nvml_device *))                                     \
    X(sc_nvml_status, nvmlDeviceGetName, (sc_nvml_device, char *, unsigned))                                           \
    X(sc_nvml_status, nvmlDeviceGetUUID, (sc_nvml_device, char *, unsigned))                                           \
    X(sc_nvml_status, nvmlDeviceGetMigMode, (sc_nvml_device, unsigned *, unsigned *))                                  \
    X(sc_nvml_status, nvmlDeviceGetMaxMigDeviceCount, (sc_nvml_device, unsigned *))                                    \
    X(sc_nvml_status, nvmlDeviceGetMigDeviceHandleByIndex, (sc_nvml_device, unsigned, sc_nvml_device *))               \
    X(sc_nvml_status, nvmlDeviceGetEnforcedPowerLimit, (sc_nvml_device, unsigned *))                                   \
    X(sc_nvml_status, nvmlDeviceGetMaxClockInfo, (sc_nvml_device, sc_nvml_clock, unsigned *))                          \
    X(sc_nvml_status, nvmlDeviceGetUtilizationRates, (sc_nvml_device, sc_nvml_utilisation *))                          \
    X(sc_nvml_status, nvmlDeviceGetMemoryInfo, (sc_nvml_device, sc_nvml_memory *))                                     \
    X(sc_nvml_status, nvmlDeviceGetMemoryInfo_v2, (sc_nvml_device, sc_nvml_memory_v2 *))                               \
    X(sc_nvml_status, nvmlDeviceGetPowerUsage, (sc_nvml_device, unsigned *))                                           \
    X(sc_nvml_status, nvmlDeviceGetClockInfo, (sc_nvml_device, sc_nvml_clock, unsigned *))                             \
    X(sc_nvml_status, nvmlDeviceGetTemperature, (sc_nvml_device, sc_nvml_sensor, unsigned *))                          \
    X(sc_nvml_status, nvmlDeviceGetCurrentClocksEventReasons, (sc_nvml_device, unsigned long long *))                  \
    X(sc_nvml_status, nvmlDeviceGetCurrentClocksThrottleReasons, (sc_nvml_device, unsigned long long *))               \
    X(sc_nvml_status, nvmlDeviceGetComputeRunningProcesses_v2, (sc_nvml_device, unsigned *, sc_nvml_process *))        \
    X(sc_nvml_status, nvmlDeviceGetComputeRunningProcesses_v3, (sc_nvml_device, unsigned *, sc_nvml_process *))        \
    X(sc_nvml_status, nvmlDeviceGetMPSComputeRunningProcesses_v2, (sc_nvml_device, unsigned *, sc_nvml_process *))

#endif
