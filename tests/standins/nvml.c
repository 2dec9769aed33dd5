/* A stand-in for libnvidia-ml.so.1, built on NVIDIA's header. It refuses what that header says the real one refuses.
 *
 * NVML_STANDIN names a folder:
 *   gpus       a line for each device: KIND UUID UTILISATION REASONS NAME. KIND is gpu, denied, divided (MIG is on), or
 *              instance, which belongs to the divided GPU above it.
 *   processes  a line for each: UUID PID MIB KIND, where KIND is compute or mps. Read again at every call.
 *   fault      not_loaded, hang_at_start, hang, crash or lost. Read again at every call.
 *   log        written here: a line with the UUID for each reading of memory, and one for each fault.
 * With OLD_DRIVER defined, it has only the calls of a driver from 2021. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_DEVICES = 32, MIG_SLOTS = 7, LINE_BYTES = 256, RESERVED_MIB = 500 };
static const unsigned long long mib = 1 << 20;

struct nvmlDevice_st {
    char kind[LINE_BYTES], uuid[LINE_BYTES], name[LINE_BYTES];
    unsigned utilisation;
    unsigned long long reasons;
};

static struct nvmlDevice_st devices[MOST_DEVICES];
static size_t device_count;
static pid_t initialised_in;

static FILE *open_file(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("NVML_STANDIN"), name);
    return fopen(path, mode);
}

static void log_line(const char *text) {
    FILE *log = open_file("log", "a");
    if (log) {
        fprintf(log, "%s %ld\n", text, (long)getpid());
        fclose(log);
    }
}

static bool has_fault(const char *name) {
    char text[LINE_BYTES] = "";
    FILE *file = open_file("fault", "r");
    if (!file)
        return false;
    bool found = fgets(text, sizeof text, file) && strcmp(text, name) == 0;
    fclose(file);
    if (found)
        log_line(name);
    return found;
}

static bool is(nvmlDevice_t device, const char *kind) {
    return strcmp(device->kind, kind) == 0;
}

static nvmlReturn_t check_device(nvmlDevice_t device) {
    if (initialised_in != getpid())
        return NVML_ERROR_UNINITIALIZED;
    if (device < devices || device >= devices + device_count)
        return NVML_ERROR_INVALID_ARGUMENT;
    while (has_fault("hang"))
        pause();
    if (has_fault("crash"))
        raise(SIGKILL);
    return has_fault("lost") ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
}

static nvmlReturn_t check(nvmlDevice_t device, const void *out) {
    return out ? check_device(device) : NVML_ERROR_INVALID_ARGUMENT;
}

static nvmlReturn_t check_whole(nvmlDevice_t device, const void *out) {
    nvmlReturn_t status = check(device, out);
    return status == NVML_SUCCESS && is(device, "instance") ? NVML_ERROR_INVALID_ARGUMENT : status;
}

static nvmlReturn_t give_number(nvmlDevice_t device, unsigned *out, unsigned value) {
    nvmlReturn_t status = check_whole(device, out);
    if (status == NVML_SUCCESS)
        *out = value;
    return status;
}

static nvmlReturn_t give_text(char *out, unsigned length, const char *text) {
    if (strlen(text) >= length)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    memcpy(out, text, strlen(text) + 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) {
    while (has_fault("hang_at_start"))
        pause();
    FILE *file = has_fault("not_loaded") ? NULL : open_file("gpus", "r");
    if (!file)
        return NVML_ERROR_DRIVER_NOT_LOADED;
    char line[LINE_BYTES], utilisation[LINE_BYTES], reasons[LINE_BYTES];
    for (device_count = 0; device_count < MOST_DEVICES && fgets(line, sizeof line, file); device_count++) {
        nvmlDevice_t device = &devices[device_count];
        if (sscanf(line, "%255s %255s %255s %255s %255[^\n]", device->kind, device->uuid, utilisation, reasons,
                   device->name) != 5)
            abort();
        device->utilisation = (unsigned)strtoul(utilisation, NULL, 0);
        device->reasons = strtoull(reasons, NULL, 0);
    }
    fclose(file);
    initialised_in = getpid();
    return NVML_SUCCESS;
}

const char *nvmlErrorString(nvmlReturn_t result) {
    return result == NVML_ERROR_DRIVER_NOT_LOADED ? "Driver Not Loaded"
           : result == NVML_ERROR_GPU_IS_LOST     ? "GPU is lost"
                                                  : "Unknown Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
    return initialised_in != getpid() ? NVML_ERROR_UNINITIALIZED : give_text(version, length, "580.1");
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount) {
    if (initialised_in != getpid())
        return NVML_ERROR_UNINITIALIZED;
    *deviceCount = 0;
    for (size_t i = 0; i < device_count; i++)
        *deviceCount += !is(&devices[i], "instance");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    if (initialised_in != getpid())
        return NVML_ERROR_UNINITIALIZED;
    for (size_t i = 0; i < device_count; i++) {
        if (is(&devices[i], "instance") || index--)
            continue;
        if (is(&devices[i], "denied"))
            return NVML_ERROR_NO_PERMISSION;
        *device = &devices[i];
        return NVML_SUCCESS;
    }
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
    nvmlReturn_t status = check(device, name);
    return status == NVML_SUCCESS ? give_text(name, length, device->name) : status;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    nvmlReturn_t status = check(device, uuid);
    return status == NVML_SUCCESS ? give_text(uuid, length, device->uuid) : status;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *currentMode, unsigned *pendingMode) {
    nvmlReturn_t status = check_whole(device, currentMode && pendingMode ? currentMode : NULL);
    if (status != NVML_SUCCESS || !is(device, "divided"))
        return status == NVML_SUCCESS ? NVML_ERROR_NOT_SUPPORTED : status;
    *currentMode = *pendingMode = NVML_DEVICE_MIG_ENABLE;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    nvmlReturn_t status = check_whole(device, count);
    return status == NVML_SUCCESS ? give_number(device, count, is(device, "divided") ? MIG_SLOTS : 0) : status;
}

/* Instances take the odd slots, so that there are gaps. */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *migDevice) {
    nvmlReturn_t status = check_whole(device, index < MIG_SLOTS ? migDevice : NULL);
    if (status != NVML_SUCCESS)
        return status;
    device++;
    for (unsigned slot = 1; device < devices + device_count && is(device, "instance"); slot += 2, device++) {
        if (slot == index) {
            *migDevice = device;
            return NVML_SUCCESS;
        }
    }
    return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *limit) {
    return give_number(device, limit, 700000);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *power) {
    return give_number(device, power, 312500);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    return give_number(device, type < NVML_CLOCK_COUNT ? clock : NULL, type == NVML_CLOCK_SM ? 1980 : 1);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *clock) {
    return give_number(device, type < NVML_CLOCK_COUNT ? clock : NULL, type == NVML_CLOCK_SM ? 1410 : 1);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType, unsigned *temp) {
    return give_number(device, sensorType == NVML_TEMPERATURE_GPU ? temp : NULL, 61);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization) {
    nvmlReturn_t status = check(device, utilization);
    if (status != NVML_SUCCESS || !is(device, "gpu"))
        return status == NVML_SUCCESS ? NVML_ERROR_NOT_SUPPORTED : status;
    *utilization = (nvmlUtilization_t){device->utilisation, device->utilisation / 2};
    return NVML_SUCCESS;
}

static nvmlReturn_t give_reasons(nvmlDevice_t device, unsigned long long *reasons) {
    nvmlReturn_t status = check_whole(device, reasons);
    if (status == NVML_SUCCESS)
        *reasons = device->reasons;
    return status;
}

/* Returns the memory of all that are listed. Without a `kind`, that is all of them. */
static unsigned long long list(nvmlDevice_t device, const char *kind, unsigned room, nvmlProcessInfo_t *infos,
                               unsigned *count) {
    char uuid[LINE_BYTES], pid[LINE_BYTES], size[LINE_BYTES], own_kind[LINE_BYTES];
    unsigned long long total = 0;
    FILE *file = open_file("processes", "r");
    *count = 0;
    while (file && fscanf(file, "%255s %255s %255s %255s", uuid, pid, size, own_kind) == 4) {
        if (strcmp(uuid, device->uuid) != 0 || (kind && strcmp(kind, own_kind) != 0))
            continue;
        nvmlProcessInfo_t info = {(unsigned)strtoul(pid, NULL, 10), strtoull(size, NULL, 10) * mib, ~0u, ~0u};
        total += info.usedGpuMemory;
        if (*count < room)
            infos[*count] = info;
        ++*count;
    }
    if (file)
        fclose(file);
    return total;
}

static nvmlReturn_t give_processes(nvmlDevice_t device, const char *kind, unsigned *count, nvmlProcessInfo_t *infos) {
    nvmlReturn_t status = check(device, count && (infos || !*count) ? count : NULL);
    if (status != NVML_SUCCESS || is(device, "divided"))
        return status == NVML_SUCCESS ? NVML_ERROR_NO_PERMISSION : status;
    unsigned room = *count;
    list(device, kind, room, infos, count);
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    nvmlReturn_t status = check(device, memory);
    if (status != NVML_SUCCESS || is(device, "divided"))
        return status == NVML_SUCCESS ? NVML_ERROR_NO_PERMISSION : status;
    unsigned count;
    memory->total = (is(device, "instance") ? 10240 : 81920) * mib;
    memory->used = RESERVED_MIB * mib + list(device, NULL, 0, NULL, &count);
    memory->free = memory->total - memory->used;
    log_line(device->uuid);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_v2_t *infos) {
    return give_processes(device, "compute", infoCount, infos);
}

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *clocksThrottleReasons) {
    return give_reasons(device, clocksThrottleReasons);
}
#else
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *clocksEventReasons) {
    return give_reasons(device, clocksEventReasons);
}

nvmlReturn_t nvmlDeviceGetMPSComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *infoCount,
                                                        nvmlProcessInfo_v2_t *infos) {
    return give_processes(device, "mps", infoCount, infos);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    if (memory && memory->version != nvmlMemory_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlMemory_t first;
    nvmlReturn_t status = nvmlDeviceGetMemoryInfo(device, memory ? &first : NULL);
    if (status == NVML_SUCCESS)
        *memory = (nvmlMemory_v2_t){nvmlMemory_v2, first.total, RESERVED_MIB * mib, first.free,
                                    first.used - RESERVED_MIB * mib};
    return status;
}
#endif
