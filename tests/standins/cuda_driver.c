/* A stand-in for libcuda.so.1 that records and replays, for one thread at a time. Device memory is host memory.
 *
 * It is as unhelpful as cuda.h allows. Whatever the host can see (copies, host functions, writes to mapped memory)
 * happens only at a synchronisation. A graph's branches run latest first. A call that cuda.h forbids fails, spoils the
 * captures under way, and is noted as a violation. */
#include "cuda_standin.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICES = 2, MAX_NODES = 512, MAX_OBJECTS = 16, MAX_CONTEXT_DEPTH = 8 };

typedef struct node {
    enum { JOIN, KERNEL, COPY, HOST, COUNT, RELEASE } kind;
    int after[2]; /* nodes, counted from 1 */
    CUhostFn function;
    void *to, *from;
    size_t bytes;
    struct node *next; /* in the queue */
} node;

struct CUuserObject_st {
    void *what;
    CUhostFn destroy;
    unsigned references;
};

struct CUgraph_st {
    node nodes[MAX_NODES + 1];
    CUuserObject objects[MAX_OBJECTS];
    int node_count, object_count;
    cuuint64_t id;
    CUstream origin;
    CUstreamCaptureMode mode;
    bool is_spoilt;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

struct CUstream_st {
    CUgraph capture;
    int tail;
    CUstream next;
};

struct CUevent_st {
    cuuint64_t capture_id;
    int node;
};

typedef struct pinned {
    char *bytes;
    size_t length;
    struct pinned *next;
} pinned;

static struct CUstream_st legacy;
static CUstream streams = &legacy;
static pinned *blocks;
static node *queue, **queue_end = &queue;
static const char *violation;
static char failing_call[64], contexts[DEVICES];
static int live_resources, host_functions_run;
static bool is_started;
static _Thread_local CUstreamCaptureMode thread_mode;
static _Thread_local int context_depth;
static _Thread_local bool in_callback;

static CUresult refuse(CUresult result, const char *rule) {
    violation = violation ? violation : rule;
    for (CUstream stream = streams; stream; stream = stream->next)
        if (stream->capture)
            stream->capture->is_spoilt = true;
    return result;
}

enum { ANY_TIME = 0, IN_CONTEXT = 1, UNSAFE = 2 | IN_CONTEXT, CONFLICTS = 4 | IN_CONTEXT };

static CUresult admit(const char *call, unsigned needs) {
    if (in_callback)
        return refuse(CUDA_ERROR_NOT_PERMITTED, "a host function or destructor called the driver");
    if (!is_started)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "a call came before cuInit");
    if (needs && !context_depth)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    for (CUstream stream = streams; stream; stream = stream->next) {
        bool is_relaxed = thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                          (stream->capture && stream->capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED);
        if (stream->capture && (needs == CONFLICTS || (needs == UNSAFE && !is_relaxed)))
            return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a call is not allowed during capture");
    }
    if (!*failing_call || strncmp(call, failing_call, strlen(failing_call)) != 0)
        return CUDA_SUCCESS;
    *failing_call = 0;
    return CUDA_ERROR_OUT_OF_MEMORY;
}

static bool is_pinned(const char *at, size_t length) {
    for (pinned *block = blocks; block; block = block->next)
        if (at >= block->bytes && at + length <= block->bytes + block->length)
            return true;
    return false;
}

static void *run_callback(void *what) {
    in_callback = true;
    ((node *)what)->function(((node *)what)->to);
    return NULL;
}

static void call_back(node what) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_callback, &what);
    pthread_join(thread, NULL);
}

static void release(CUuserObject object, unsigned count) {
    if ((object->references -= count))
        return;
    call_back((node){.function = object->destroy, .to = object->what});
    free(object);
    live_resources--;
}

/* The device's side of a node. The host's side is queued. */
static void start(node work) {
    if (work.kind == KERNEL)
        work.function(work.to);
    if (work.kind == COPY)
        work.from = memcpy(malloc(work.bytes), work.from, work.bytes);
    *queue_end = memcpy(malloc(sizeof work), &work, sizeof work);
    queue_end = &(*queue_end)->next;
}

static void finish(node *work) {
    uint64_t *total = work->from, *graph = work->to;
    if (work->kind == COPY && is_pinned(work->to, work->bytes)) {
        memcpy(work->to, work->from, work->bytes);
    } else if (work->kind == COUNT && is_pinned(work->from, 8) && is_pinned(work->to, 16)) {
        graph[0] = ++*total;
        graph[1]++;
    } else if (work->kind == COPY || work->kind == COUNT) {
        refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "the device wrote to memory that is not pinned, or was freed");
    } else if (work->kind == HOST) {
        host_functions_run++;
        call_back(*work);
    } else if (work->kind == RELEASE) {
        release(work->to, 1);
    }
    free(work->kind == COPY ? work->from : NULL);
}

static void drain(void) {
    for (node *work; (work = queue); free(work)) {
        queue = work->next;
        finish(work);
    }
    queue_end = &queue;
}

static CUresult submit(const char *call, CUstream stream, node work) {
    CUresult result = admit(call, IN_CONTEXT);
    CUgraph graph = stream ? stream->capture : NULL;
    if (result)
        return result;
    if (!graph) {
        start(work);
        return CUDA_SUCCESS;
    }
    if (graph->is_spoilt || graph->node_count == MAX_NODES)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    work.after[0] = stream->tail;
    graph->nodes[stream->tail = ++graph->node_count] = work;
    return CUDA_SUCCESS;
}

CUresult standin_launch(CUstream stream, CUhostFn work, void *argument) {
    context_depth++; /* the runtime makes its own current */
    CUresult result = submit(__func__, stream, (node){KERNEL, .function = work, .to = argument});
    context_depth--;
    return result;
}

void standin_fail_next(const char *call) {
    strncpy(failing_call, call, sizeof failing_call - 1);
}

const char *standin_take_violation(void) {
    const char *rule = thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL ? violation : "the capture mode was not restored";
    violation = NULL;
    return rule;
}

int standin_live_resources(void) {
    return live_resources;
}

int standin_host_functions_run(void) {
    return host_functions_run;
}

CUresult cuInit(unsigned flags) {
    is_started = !flags;
    return admit(__func__, ANY_TIME);
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal < DEVICES ? admit(__func__, ANY_TIME) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)&contexts[device];
    return admit(__func__, ANY_TIME);
}

CUresult cuCtxPushCurrent(CUcontext context) {
    if (!context || context_depth == MAX_CONTEXT_DEPTH)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "contexts are pushed and never popped");
    CUresult result = admit(__func__, ANY_TIME);
    context_depth += !result;
    return result;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    CUresult result = admit(__func__, IN_CONTEXT);
    context_depth -= !result;
    *context = (CUcontext)contexts;
    return result;
}

CUresult cuCtxSynchronize(void) {
    CUresult result = admit(__func__, CONFLICTS);
    if (!result)
        drain();
    return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return admit(__func__, ANY_TIME);
}

CUresult cuMemHostAlloc(void **bytes, size_t length, unsigned flags) {
    CUresult result = length && flags < 8 ? admit(__func__, UNSAFE) : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    *bytes = memset(malloc(length), 0xA5, length);
    blocks = memcpy(malloc(sizeof(pinned)), &(pinned){*bytes, length, blocks}, sizeof(pinned));
    live_resources++;
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *bytes, unsigned flags) {
    *address = (uintptr_t)bytes;
    return !flags && is_pinned(bytes, 1) ? admit(__func__, IN_CONTEXT) : CUDA_ERROR_INVALID_VALUE;
}

/* The real one may wait for the device, which no capture survives. */
CUresult cuMemFreeHost(void *bytes) {
    CUresult result = admit(__func__, CONFLICTS);
    for (pinned **link = &blocks, *block; !result && (block = *link); link = &block->next)
        if (block->bytes == bytes) {
            *link = block->next;
            free(bytes);
            free(block);
            live_resources--;
            return CUDA_SUCCESS;
        }
    return result ? result : refuse(CUDA_ERROR_INVALID_VALUE, "memory that is not pinned was freed");
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    if (!bytes || !from || !is_pinned(to, bytes))
        return refuse(CUDA_ERROR_INVALID_VALUE, "a copy is empty, or its target is not pinned");
    return submit(__func__, stream, (node){COPY, .to = to, .from = (void *)(uintptr_t)from, .bytes = bytes});
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
    return submit(__func__, stream, (node){HOST, .function = function, .to = argument});
}

/* PTX is not interpreted. The one kernel that probes launch is known by its name, and `finish` does its work. */
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    *module = (CUmodule)image;
    return admit(__func__, UNSAFE);
}

CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) {
    *kernel = (CUfunction)strstr((const char *)module, name);
    return *kernel && strcmp(name, "stepscope_count_replay") == 0 ? admit(__func__, UNSAFE) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters,
                        void **extra) {
    if (!kernel || grid_x * grid_y * grid_z * block_x * block_y * block_z != 1 || shared_bytes || extra)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the counting kernel takes one thread");
    return submit(__func__, stream, (node){COUNT, .from = *(void **)parameters[0], .to = *(void **)parameters[1]});
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    *stream = calloc(1, sizeof **stream);
    (*stream)->next = streams;
    streams = *stream;
    return flags == CU_STREAM_NON_BLOCKING ? admit(__func__, IN_CONTEXT) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    static cuuint64_t captures;
    if (!stream || stream->capture)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this stream cannot begin a capture");
    stream->capture = calloc(1, sizeof *stream->capture);
    stream->capture->id = ++captures;
    stream->capture->origin = stream;
    stream->capture->mode = mode;
    stream->tail = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *dependency_count) {
    CUgraph capture = stream ? stream->capture : NULL;
    *status = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id)
        *id = *status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture->id : 0xBAD;
    if (graph)
        *graph = *status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? capture : NULL;
    return dependencies || dependency_count ? CUDA_ERROR_NOT_SUPPORTED : admit(__func__, IN_CONTEXT);
}

static bool is_joined(CUgraph graph, int tail) {
    bool is_reached[MAX_NODES + 1] = {0};
    is_reached[tail] = true;
    for (int at = graph->node_count; at > 0; at--) {
        if (!is_reached[at] && graph->nodes[at].kind != JOIN)
            return false;
        for (int side = 0; side < 2; side++)
            is_reached[graph->nodes[at].after[side]] |= is_reached[at];
    }
    return true;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) {
    CUgraph graph = stream->capture;
    if (!graph || graph->origin != stream)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "a capture ended on another stream");
    CUresult result = graph->is_spoilt                 ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                      : is_joined(graph, stream->tail) ? CUDA_SUCCESS
                                                       : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    for (CUstream each = streams; each; each = each->next)
        each->capture = each->capture == graph ? NULL : each->capture;
    *out = result ? NULL : graph;
    if (result)
        cuGraphDestroy(graph);
    return result;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    CUresult result = flags < 8 ? admit(__func__, IN_CONTEXT) : CUDA_ERROR_INVALID_VALUE;
    *event = result ? NULL : calloc(1, sizeof **event);
    live_resources += !result;
    return result;
}

CUresult cuEventDestroy(CUevent event) {
    free(event);
    live_resources--;
    return admit(__func__, IN_CONTEXT);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    *event =
        stream && stream->capture ? (struct CUevent_st){stream->capture->id, stream->tail} : (struct CUevent_st){0};
    return admit(__func__, IN_CONTEXT);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    CUgraph source = NULL, own = stream ? stream->capture : NULL;
    for (CUstream each = streams; each; each = each->next)
        source = each->capture && each->capture->id == event->capture_id ? each->capture : source;
    if (flags || (event->capture_id && (!source || !stream)))
        return refuse(CUDA_ERROR_CAPTURED_EVENT, "an event was used outside its capture");
    if (own && own != source)
        return refuse(source ? CUDA_ERROR_STREAM_CAPTURE_MERGE : CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                      "a captured stream waited for work outside its capture");
    if (source && stream && !own) {
        stream->capture = source;
        stream->tail = 0;
    }
    return submit(__func__, stream, (node){JOIN, .after[1] = event->node});
}

CUresult cuUserObjectCreate(CUuserObject *object, void *what, CUhostFn destroy, unsigned references, unsigned flags) {
    CUresult result = references && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC ? admit(__func__, IN_CONTEXT)
                                                                               : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    *object = memcpy(malloc(sizeof **object), &(struct CUuserObject_st){what, destroy, references}, sizeof **object);
    live_resources++;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
    release(object, count);
    return admit(__func__, ANY_TIME);
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
    CUresult result =
        graph && count == 1 && graph->object_count < MAX_OBJECTS ? admit(__func__, ANY_TIME) : CUDA_ERROR_INVALID_VALUE;
    if (result)
        return result;
    object->references += flags != CU_GRAPH_USER_OBJECT_MOVE;
    graph->objects[graph->object_count++] = object;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    for (int i = 0; i < graph->object_count; i++)
        release(graph->objects[i], 1);
    free(graph);
    return CUDA_SUCCESS;
}

/* An executable graph has its own references to the graph's user objects, and so has each launch until it is done. */
CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    *executable = memcpy(malloc(sizeof **executable), graph, sizeof *graph);
    for (int i = 0; i < graph->object_count; i++)
        graph->objects[i]->references++;
    return flags ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    return cuGraphDestroy(&executable->graph);
}

/* A join is no work, so it never holds a branch back. */
static bool is_past(CUgraph graph, const bool *is_done, int at) {
    const node *work = &graph->nodes[at];
    return is_done[at] ||
           (work->kind == JOIN && is_past(graph, is_done, work->after[0]) && is_past(graph, is_done, work->after[1]));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    CUgraph graph = &executable->graph;
    if (stream && stream->capture)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph was launched into a capture");
    bool is_done[MAX_NODES + 1] = {true};
    for (int at = graph->node_count; at > 0; at--) {
        node *work = &graph->nodes[at];
        if (is_done[at] || work->kind == JOIN || !is_past(graph, is_done, work->after[0]))
            continue;
        start(*work);
        is_done[at] = true;
        at = graph->node_count + 1;
    }
    for (int i = 0; i < graph->object_count; i++) {
        graph->objects[i]->references++;
        start((node){RELEASE, .to = graph->objects[i]});
    }
    return CUDA_SUCCESS;
}
