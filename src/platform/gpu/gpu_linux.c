#include "platform/gpu/gpu.h"

#include <dlfcn.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "platform/gpu/nvml_api.h"

enum { MOST_GPUS = 64, MOST_INSTANCES = 63, MOST_USERS = 4096, PERIOD_NS = 250000000 };

typedef struct {
#define DECLARE(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    SC_NVML_CALLS(DECLARE)
#undef DECLARE
} nvml;

typedef sc_nvml_status (*text_call)(sc_nvml_device, char *, unsigned);
typedef sc_nvml_status (*users_call)(sc_nvml_device, unsigned *, sc_nvml_process *);

/* Whether the driver has this call, and it succeeds. */
#define ANSWERS(call, ...) ((call) && (call)(__VA_ARGS__) == SC_NVML_SUCCESS)

static void *open_library(void) {
    return dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
}

bool sc_gpu_driver_is_installed(void) {
    return open_library();
}

static const char *explain(const nvml *calls, sc_nvml_status status) {
    const char *text = calls->nvmlErrorString ? calls->nvmlErrorString(status) : NULL;
    return text ? text : "unknown error";
}

static const char *text_of(sc_arena *arena, text_call call, sc_nvml_device device) {
    char text[SC_NVML_TEXT_BYTES + 1] = "";
    return ANSWERS(call, device, text, SC_NVML_TEXT_BYTES) ? sc_copy(arena, text) : "";
}

/* The first version counts what the driver keeps for itself as used, which nvidia-smi does not. */
static sc_nvml_status read_memory(const nvml *calls, sc_nvml_device device, sc_nvml_memory *out) {
    sc_nvml_memory_v2 memory = {.version = SC_NVML_MEMORY_V2};
    if (!ANSWERS(calls->nvmlDeviceGetMemoryInfo_v2, device, &memory))
        return calls->nvmlDeviceGetMemoryInfo(device, out);
    *out = (sc_nvml_memory){memory.total, memory.free, memory.used};
    return SC_NVML_SUCCESS;
}

static sc_gpu describe(sc_arena *arena, const nvml *calls, sc_nvml_device device, sc_nvml_device board) {
    sc_nvml_memory memory;
    unsigned milliwatts, mhz;
    return (sc_gpu){
        .name = text_of(arena, calls->nvmlDeviceGetName, device),
        .uuid = text_of(arena, calls->nvmlDeviceGetUUID, device),
        .total_bytes = read_memory(calls, device, &memory) == SC_NVML_SUCCESS ? (double)memory.total : NAN,
        .power_limit_w = ANSWERS(calls->nvmlDeviceGetEnforcedPowerLimit, board, &milliwatts) ? milliwatts / 1e3 : NAN,
        .max_clock_mhz = ANSWERS(calls->nvmlDeviceGetMaxClockInfo, board, SC_NVML_CLOCK_SM, &mhz) ? (double)mhz : NAN,
        .handle = device,
        .board = board,
    };
}

/* Returns whether the GPU is divided. Its instances need not fill the first slots. */
static bool add_instances(sc_arena *arena, const nvml *calls, const sc_gpu *whole, sc_gpu_list *gpus) {
    unsigned mode, pending, slots;
    if (!ANSWERS(calls->nvmlDeviceGetMigMode, whole->handle, &mode, &pending) || mode != SC_NVML_MIG_ENABLED ||
        !ANSWERS(calls->nvmlDeviceGetMaxMigDeviceCount, whole->handle, &slots))
        return false;
    for (unsigned slot = 0; slot < slots && slot < MOST_INSTANCES; slot++) {
        sc_nvml_device device;
        if (!ANSWERS(calls->nvmlDeviceGetMigDeviceHandleByIndex, whole->handle, slot, &device))
            continue;
        sc_gpu instance = describe(arena, calls, device, whole->handle);
        instance.id = whole->id + 1 + slot;
        instance.index = whole->index;
        instance.position = whole->position;
        instance.parent_uuid = whole->uuid;
        *SC_PUSH(arena, gpus) = instance;
    }
    return true;
}

sc_status sc_gpu_driver_open(sc_arena *arena, sc_gpu_driver *out, sc_error *err) {
    nvml *calls = SC_NEW(arena, nvml);
    void *library = open_library();
    if (!library)
        return sc_fail(err, SC_ERR_SYSTEM, "libnvidia-ml.so.1 cannot be loaded");
#define FIND(result, name, parameters) calls->name = (__typeof__(calls->name))dlsym(library, #name);
    SC_NVML_CALLS(FIND)
#undef FIND
    if (!calls->nvmlInit_v2 || !calls->nvmlDeviceGetCount_v2 || !calls->nvmlDeviceGetMemoryInfo)
        return sc_fail(err, SC_ERR_SYSTEM, "this libnvidia-ml.so.1 lacks NVML's basic calls");
    unsigned count = 0;
    sc_nvml_status status = calls->nvmlInit_v2();
    if (status != SC_NVML_SUCCESS || (status = calls->nvmlDeviceGetCount_v2(&count)) != SC_NVML_SUCCESS)
        return sc_fail(err, SC_ERR_SYSTEM, "NVML did not start (%s)", explain(calls, status));
    char version[SC_NVML_TEXT_BYTES + 1] = "";
    *out = (sc_gpu_driver){.backend = "nvidia", .period_ns = PERIOD_NS, .calls = calls};
    if (ANSWERS(calls->nvmlSystemGetDriverVersion, version, SC_NVML_TEXT_BYTES))
        out->version = sc_copy(arena, version);
    for (int index = 0, position = 0; (unsigned)index < count && index < MOST_GPUS; index++) {
        sc_nvml_device device;
        if (!ANSWERS(calls->nvmlDeviceGetHandleByIndex_v2, (unsigned)index, &device))
            continue; /* a scheduler has given it to another job */
        sc_gpu whole = describe(arena, calls, device, device);
        whole.id = 1 + (uint32_t)index * (MOST_INSTANCES + 1);
        whole.index = index;
        whole.position = position++;
        if (!add_instances(arena, calls, &whole, &out->gpus))
            *SC_PUSH(arena, &out->gpus) = whole;
    }
    return SC_OK;
}

sc_status sc_gpu_read(const sc_gpu_driver *driver, const sc_gpu *gpu, sc_gpu_reading *out, sc_error *err) {
    const nvml *calls = driver->calls;
    sc_nvml_memory memory;
    sc_nvml_utilisation percent;
    unsigned value;
    unsigned long long reasons;
    *out = (sc_gpu_reading){sc_clock_ns(), -1, -1, NAN, NAN, NAN, NAN, NAN};
    sc_nvml_status status = read_memory(calls, gpu->handle, &memory);
    if (status == SC_NVML_GPU_IS_LOST)
        return sc_fail(err, SC_ERR_SYSTEM, "GPU %d stopped answering (%s)", gpu->index, explain(calls, status));
    if (status == SC_NVML_SUCCESS)
        out->used_bytes = (int64_t)memory.used;
    if (ANSWERS(calls->nvmlDeviceGetUtilizationRates, gpu->handle, &percent)) {
        out->utilisation = (float)percent.gpu / 100;
        out->memory_utilisation = (float)percent.memory / 100;
    }
    if (ANSWERS(calls->nvmlDeviceGetPowerUsage, gpu->board, &value))
        out->power_w = (float)value / 1000;
    if (ANSWERS(calls->nvmlDeviceGetClockInfo, gpu->board, SC_NVML_CLOCK_SM, &value))
        out->clock_mhz = (float)value;
    if (ANSWERS(calls->nvmlDeviceGetTemperature, gpu->board, SC_NVML_SENSOR_GPU, &value))
        out->temperature_c = (float)value;
    if (ANSWERS(calls->nvmlDeviceGetCurrentClocksEventReasons, gpu->board, &reasons) ||
        ANSWERS(calls->nvmlDeviceGetCurrentClocksThrottleReasons, gpu->board, &reasons))
        out->throttle_reasons = (int64_t)(reasons & INT64_MAX);
    return SC_OK;
}

static void add_users(sc_arena *arena, users_call call, sc_nvml_device device, sc_gpu_users *users) {
    for (unsigned room = 16; call && room <= MOST_USERS; room *= 4) {
        unsigned count = room;
        sc_nvml_process *listed = SC_NEW_ARRAY(arena, sc_nvml_process, room);
        sc_nvml_status status = call(device, &count, listed);
        for (unsigned i = 0; status == SC_NVML_SUCCESS && i < count && i < room; i++)
            *SC_PUSH(arena, users) = (sc_gpu_user){(pid_t)listed[i].pid, (int64_t)listed[i].bytes};
        if (status != SC_NVML_INSUFFICIENT_SIZE)
            return;
    }
}

static bool is_listed(const sc_gpu_users *users, pid_t pid) {
    SC_EACH (user, users)
        if (user->pid == pid)
            return true;
    return false;
}

/* The second version comes first, because some 535 drivers give the third a longer structure. */
sc_gpu_users sc_gpu_list_users(sc_arena *arena, const sc_gpu_driver *driver, const sc_gpu *gpu) {
    const nvml *calls = driver->calls;
    sc_gpu_users users = {0}, clients = {0};
    users_call second = calls->nvmlDeviceGetComputeRunningProcesses_v2;
    add_users(arena, second ? second : calls->nvmlDeviceGetComputeRunningProcesses_v3, gpu->handle, &users);
    add_users(arena, calls->nvmlDeviceGetMPSComputeRunningProcesses_v2, gpu->handle, &clients);
    SC_EACH (client, &clients)
        if (!is_listed(&users, client->pid))
            *SC_PUSH(arena, &users) = *client;
    return users;
}
