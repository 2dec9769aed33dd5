/* The few calls of NVIDIA's driver that probes need, found at run time. Nothing links against CUDA.
 *
 * The declarations are ours, and tests/standins/cuda_declarations.c checks them against cuda.h. Symbols are asked for
 * by their exact names, whose signatures never change. The newest dates from CUDA 11.3. */
#ifndef SC_PLATFORM_GPU_CUDA_DRIVER_H
#define SC_PLATFORM_GPU_CUDA_DRIVER_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { SC_CUDA_MAX_DEVICES = 64 };

typedef unsigned sc_cuda_result; /* 0 is success */
typedef unsigned long long sc_cuda_address;
typedef struct CUctx_st *sc_cuda_context;
typedef struct CUstream_st *sc_cuda_stream;
typedef struct CUevent_st *sc_cuda_event;
typedef struct CUgraph_st *sc_cuda_graph;
typedef struct CUgraphNode_st *sc_cuda_node;
typedef struct CUuserObject_st *sc_cuda_object;
typedef struct CUmod_st *sc_cuda_module;
typedef struct CUfunc_st *sc_cuda_kernel;

enum {
    SC_CU_STREAM_CAPTURE_STATUS_NONE = 0,
    SC_CU_STREAM_CAPTURE_STATUS_ACTIVE = 1,
    SC_CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    SC_CU_MEMHOSTALLOC_PORTABLE = 1,
    SC_CU_MEMHOSTALLOC_DEVICEMAP = 2,
    SC_CU_EVENT_DISABLE_TIMING = 2,
    SC_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC = 1,
    SC_CU_GRAPH_USER_OBJECT_MOVE = 1,
};

/* clang-format off */
#define SC_CUDA_CALLS(X) \
    X(cuInit, unsigned) \
    X(cuGetErrorName, sc_cuda_result, const char **) \
    X(cuDeviceGet, int *, int) \
    X(cuDevicePrimaryCtxRetain, sc_cuda_context *, int) \
    X(cuCtxPushCurrent_v2, sc_cuda_context) \
    X(cuCtxPopCurrent_v2, sc_cuda_context *) \
    X(cuThreadExchangeStreamCaptureMode, unsigned *) \
    X(cuStreamGetCaptureInfo_v2, sc_cuda_stream, unsigned *, uint64_t *, sc_cuda_graph *, const sc_cuda_node **, size_t *) \
    X(cuStreamWaitEvent, sc_cuda_stream, sc_cuda_event, unsigned) \
    X(cuEventCreate, sc_cuda_event *, unsigned) \
    X(cuEventRecord, sc_cuda_event, sc_cuda_stream) \
    X(cuEventDestroy_v2, sc_cuda_event) \
    X(cuMemHostAlloc, void **, size_t, unsigned) \
    X(cuMemHostGetDevicePointer_v2, sc_cuda_address *, void *, unsigned) \
    X(cuMemFreeHost, void *) \
    X(cuMemcpyDtoHAsync_v2, void *, sc_cuda_address, size_t, sc_cuda_stream) \
    X(cuLaunchHostFunc, sc_cuda_stream, void (*)(void *), void *) \
    X(cuModuleLoadData, sc_cuda_module *, const void *) \
    X(cuModuleGetFunction, sc_cuda_kernel *, sc_cuda_module, const char *) \
    X(cuLaunchKernel, sc_cuda_kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      sc_cuda_stream, void **, void **) \
    X(cuUserObjectCreate, sc_cuda_object *, void *, void (*)(void *), unsigned, unsigned) \
    X(cuUserObjectRelease, sc_cuda_object, unsigned) \
    X(cuGraphRetainUserObject, sc_cuda_graph, sc_cuda_object, unsigned, unsigned)
/* clang-format on */

#define SC_CUDA_MEMBER(name, ...) sc_cuda_result (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */

/* A stretch of calls on one thread, for one device. */
typedef struct {
    SC_CUDA_CALLS(SC_CUDA_MEMBER)
    int device;
    unsigned outer_mode;
} sc_cuda;

/* Loads the driver if need be, makes the device's primary context (PyTorch's) current, and puts the thread in relaxed
 * capture mode, in which it may allocate while a stream is captured. On success, sc_cuda_leave must follow. */
SC_MUST_USE sc_status sc_cuda_enter(sc_cuda *cuda, int device, sc_error *err);
void sc_cuda_leave(sc_cuda *cuda);

/* SC_OK, or a failure that says "could not <doing>" and gives the driver's name for `result`. */
SC_MUST_USE sc_status sc_cuda_check(const sc_cuda *cuda, sc_cuda_result result, const char *doing, sc_error *err);

#endif
