#include "platform/gpu/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The library and the contexts are kept for the life of the process, as PyTorch keeps them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sc_cuda driver;
static _Atomic pid_t loaded_by; /* 0 until then */
static sc_cuda_context contexts[SC_CUDA_MAX_DEVICES];

sc_status sc_cuda_check(const sc_cuda *cuda, sc_cuda_result result, const char *doing, sc_error *err) {
    if (!result)
        return SC_OK;
    const char *name = NULL;
    cuda->cuGetErrorName(result, &name);
    return sc_fail(err, SC_ERR_SYSTEM, "the CUDA driver could not %s: %s (%u)", doing, name ? name : "unknown", result);
}

static sc_status load(sc_error *err) {
#define SYMBOL(name, ...) {#name, offsetof(sc_cuda, name)},
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {SC_CUDA_CALLS(SYMBOL)};
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return sc_fail(err, SC_ERR_SYSTEM, "NVIDIA's driver could not be loaded: %s", dlerror());
    for (size_t i = 0; i < SC_COUNT(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return sc_fail(err, SC_ERR_SYSTEM, "NVIDIA's driver lacks %s; probes need one for CUDA 11.3 or newer",
                           symbols[i].name);
        memcpy((char *)&driver + symbols[i].offset, &address, sizeof address);
    }
    sc_status status = sc_cuda_check(&driver, driver.cuInit(0), "start", err);
    loaded_by = status == SC_OK ? getpid() : 0;
    return status;
}

static sc_status find_context(int device, sc_error *err) {
    sc_status status = loaded_by ? SC_OK : load(err);
    if (status != SC_OK || contexts[device])
        return status;
    int handle;
    sc_cuda_result result = driver.cuDeviceGet(&handle, device);
    if (!result)
        result = driver.cuDevicePrimaryCtxRetain(&contexts[device], handle);
    return sc_cuda_check(&driver, result, "open the device", err);
}

sc_status sc_cuda_enter(sc_cuda *cuda, int device, sc_error *err) {
    if (device < 0 || device >= SC_CUDA_MAX_DEVICES)
        return sc_fail(err, SC_ERR_USAGE, "CUDA device %d is not among the first %d", device, SC_CUDA_MAX_DEVICES);
    if (loaded_by && loaded_by != getpid())
        return sc_fail(err, SC_ERR_USAGE, "CUDA cannot be used in a forked child; start the process with `spawn`");
    pthread_mutex_lock(&lock);
    sc_status status = find_context(device, err);
    *cuda = driver;
    pthread_mutex_unlock(&lock);
    if (status != SC_OK)
        return status;
    cuda->device = device;
    cuda->outer_mode = SC_CU_STREAM_CAPTURE_MODE_RELAXED;
    sc_cuda_result result = cuda->cuThreadExchangeStreamCaptureMode(&cuda->outer_mode);
    if (!result && (result = cuda->cuCtxPushCurrent_v2(contexts[device])))
        cuda->cuThreadExchangeStreamCaptureMode(&cuda->outer_mode);
    return sc_cuda_check(cuda, result, "select the device", err);
}

void sc_cuda_leave(sc_cuda *cuda) {
    sc_cuda_context popped;
    cuda->cuCtxPopCurrent_v2(&popped);
    cuda->cuThreadExchangeStreamCaptureMode(&cuda->outer_mode);
}
