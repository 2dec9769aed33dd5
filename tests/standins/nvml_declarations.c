/* Compiles only if platform/gpu/nvml_api.h agrees with NVIDIA's header. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stddef.h>

#include "platform/gpu/nvml_api.h"

#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)
#define SAME_SIZE(ours, theirs) SAME(sizeof(ours), sizeof(theirs))
#define SAME_FIELD(ours, our_field, theirs, their_field)                                                               \
    _Static_assert(                                                                                                    \
        offsetof(ours, our_field) == offsetof(theirs, their_field) &&                                                  \
            __builtin_types_compatible_p(__typeof__((ours){0}.our_field), __typeof__((theirs){0}.their_field)),        \
        #our_field)

SAME(SC_NVML_SUCCESS, NVML_SUCCESS);
SAME(SC_NVML_INSUFFICIENT_SIZE, NVML_ERROR_INSUFFICIENT_SIZE);
SAME(SC_NVML_GPU_IS_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(SC_NVML_CLOCK_SM, NVML_CLOCK_SM);
SAME(SC_NVML_SENSOR_GPU, NVML_TEMPERATURE_GPU);
SAME(SC_NVML_MIG_ENABLED, NVML_DEVICE_MIG_ENABLE);
SAME(SC_NVML_TEXT_BYTES, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
SAME(SC_NVML_TEXT_BYTES, NVML_DEVICE_NAME_V2_BUFFER_SIZE);
SAME(SC_NVML_MEMORY_V2, nvmlMemory_v2);
SAME(SC_NVML_POWER_CAP, nvmlClocksEventReasonSwPowerCap);
SAME(SC_NVML_HARDWARE_SLOWDOWN, nvmlClocksThrottleReasonHwSlowdown);
SAME(SC_NVML_SOFTWARE_THERMAL, nvmlClocksEventReasonSwThermalSlowdown);
SAME(SC_NVML_HARDWARE_THERMAL, nvmlClocksThrottleReasonHwThermalSlowdown);
SAME(SC_NVML_POWER_BRAKE, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

SAME_SIZE(sc_nvml_status, nvmlReturn_t);
SAME_SIZE(sc_nvml_clock, nvmlClockType_t);
SAME_SIZE(sc_nvml_sensor, nvmlTemperatureSensors_t);
SAME_SIZE(sc_nvml_device, nvmlDevice_t);
SAME_SIZE(sc_nvml_utilisation, nvmlUtilization_t);
SAME_FIELD(sc_nvml_utilisation, gpu, nvmlUtilization_t, gpu);
SAME_FIELD(sc_nvml_utilisation, memory, nvmlUtilization_t, memory);
SAME_SIZE(sc_nvml_memory, nvmlMemory_t);
SAME_FIELD(sc_nvml_memory, total, nvmlMemory_t, total);
SAME_FIELD(sc_nvml_memory, used, nvmlMemory_t, used);
SAME_SIZE(sc_nvml_memory_v2, nvmlMemory_v2_t);
SAME_FIELD(sc_nvml_memory_v2, version, nvmlMemory_v2_t, version);
SAME_FIELD(sc_nvml_memory_v2, total, nvmlMemory_v2_t, total);
SAME_FIELD(sc_nvml_memory_v2, used, nvmlMemory_v2_t, used);
SAME_SIZE(sc_nvml_process, nvmlProcessInfo_t);
SAME_FIELD(sc_nvml_process, pid, nvmlProcessInfo_t, pid);
SAME_FIELD(sc_nvml_process, bytes, nvmlProcessInfo_t, usedGpuMemory);

/* With the types shown to be alike, each call must have exactly NVIDIA's signature. */
#define sc_nvml_status nvmlReturn_t
#define sc_nvml_clock nvmlClockType_t
#define sc_nvml_sensor nvmlTemperatureSensors_t
#define sc_nvml_device nvmlDevice_t
#define sc_nvml_utilisation nvmlUtilization_t
#define sc_nvml_memory nvmlMemory_t
#define sc_nvml_memory_v2 nvmlMemory_v2_t
#define sc_nvml_process nvmlProcessInfo_t
#define SAME_CALL(result, name, parameters)                                                                            \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
SC_NVML_CALLS(SAME_CALL)
