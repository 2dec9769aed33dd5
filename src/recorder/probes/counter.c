#include "recorder/probes/counter.h"

#include <pthread.h>
#include <stdbool.h>

static const char kernel_name[] = "stepscope_count_replay";
static const char kernel_ptx[] = ".version 6.0\n"
                                 ".target sm_50\n"
                                 ".address_size 64\n"
                                 ".visible .entry stepscope_count_replay(.param .u64 total, .param .u64 count) {\n"
                                 "  .reg .u64 %total, %count, %value;\n"
                                 "  ld.param.u64 %total, [total];\n"
                                 "  ld.param.u64 %count, [count];\n"
                                 "  atom.add.u64 %value, [%total], 1;\n"
                                 "  add.u64 %value, %value, 1;\n"
                                 "  st.volatile.u64 [%count], %value;\n"
                                 "  atom.add.u64 %value, [%count+8], 1;\n"
                                 "  membar.sys;\n"
                                 "  ret;\n"
                                 "}\n";

_Static_assert(offsetof(sc_replay_count, latest) == 0 && offsetof(sc_replay_count, replays) == 8, "see the kernel");

/* NULL if the driver refuses it. Modules are never unloaded, since a graph may use one at any time. */
static sc_cuda_kernel find_kernel(const sc_cuda *cuda) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        bool was_tried;
        sc_cuda_kernel kernel;
    } devices[SC_CUDA_MAX_DEVICES];
    pthread_mutex_lock(&lock);
    sc_cuda_kernel *kernel = &devices[cuda->device].kernel;
    sc_cuda_module module;
    if (!devices[cuda->device].was_tried &&
        (cuda->cuModuleLoadData(&module, kernel_ptx) || cuda->cuModuleGetFunction(kernel, module, kernel_name)))
        *kernel = NULL;
    devices[cuda->device].was_tried = true;
    pthread_mutex_unlock(&lock);
    return *kernel;
}

static void count_on_host(void *argument) {
    sc_replay_count *count = argument;
    count->latest = ++*count->total;
    count->replays++;
}

sc_status sc_counter_capture(const sc_cuda *cuda, sc_cuda_stream stream, sc_pinned *total, sc_pinned *count,
                             sc_error *err) {
    sc_replay_count *words = count->bytes;
    words->total = total->bytes;
    words->stream = stream;
    sc_cuda_kernel kernel = find_kernel(cuda);
    void *parameters[] = {&total->address, &count->address};
    sc_cuda_result result = count->event ? 0 : cuda->cuEventCreate(&count->event, SC_CU_EVENT_DISABLE_TIMING);
    if (!result)
        result = kernel ? cuda->cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL)
                        : cuda->cuLaunchHostFunc(stream, count_on_host, words);
    if (!result)
        result = cuda->cuEventRecord(count->event, stream);
    return sc_cuda_check(cuda, result, "capture the replay counter", err);
}

sc_status sc_counter_await(const sc_cuda *cuda, sc_cuda_stream stream, const sc_pinned *count, sc_error *err) {
    if (stream == ((const sc_replay_count *)count->bytes)->stream)
        return SC_OK;
    return sc_cuda_check(cuda, cuda->cuStreamWaitEvent(stream, count->event, 0), "wait for the replay counter", err);
}
