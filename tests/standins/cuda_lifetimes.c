/* Probes on the stand-in driver, for ASan and UBSan: each scenario must end with everything freed, and nothing early.
 * The argument "without-kernel" makes the driver refuse the counting kernel. */
#include "cuda_standin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recorder/probes/pinned.h"
#include "recorder/probes/probe.h"

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static CUstream stream;
static float memory[4096]; /* the device's */
static sc_error err;

static sc_probe *new_probe(sc_probe_keeping keeping, bool checks) {
    sc_probe_actions *actions;
    sc_probe *probe;
    EXPECT(sc_probe_actions_new(&actions, "p", NULL, 0, &(sc_probe_check){.finite = true}, checks, &err) == SC_OK);
    EXPECT(sc_probe_new(&probe, keeping, actions, &err) == SC_OK);
    return probe;
}

static sc_status observe(sc_probe *probe, const char *name, int64_t length) {
    sc_probe_tensor tensor = {name, {SC_DTYPE_FLOAT32, 1, &length, memory}, &(int64_t){1}, "cuda:0"};
    return sc_probe_observe(probe, &tensor, (sc_probe_source){0, stream}, &err);
}

static void begin(void) {
    EXPECT(!cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUgraphExec end(void) {
    CUgraph graph;
    CUgraphExec executable;
    EXPECT(!cuStreamEndCapture(stream, &graph) && !cuGraphInstantiate(&executable, graph, 0) && !cuGraphDestroy(graph));
    return executable;
}

static CUgraphExec capture(sc_probe *probe, const char *name, int64_t length) {
    begin();
    EXPECT(observe(probe, name, length) == SC_OK);
    return end();
}

static void replay(CUgraphExec graph, float value) {
    memory[0] = value;
    EXPECT(!cuGraphLaunch(graph, stream) && !cuCtxSynchronize());
}

static void expect_reading(sc_probe *probe, size_t wanted, float last_value) {
    sc_probe_reading *readings;
    size_t count;
    EXPECT(sc_probe_read(probe, &readings, &count, &err) == SC_OK && count == wanted);
    EXPECT(*(const float *)readings[count - 1].sample.tensor->values.data == last_value);
    free(readings);
}

static void replay_after_close(void) {
    sc_probe *probe = new_probe(SC_PROBE_NEWEST, true);
    CUgraphExec graph = capture(probe, "x", 4096);
    replay(graph, 1);
    sc_probe_close(probe);
    sc_pinned_sweep();
    replay(graph, 2);
    EXPECT(!cuGraphLaunch(graph, stream) && !cuGraphExecDestroy(graph)); /* destroyed while it runs */
    sc_pinned_sweep();
}

static void several_graphs(void) {
    sc_probe *probe = new_probe(SC_PROBE_NEWEST, true);
    CUgraphExec small = capture(probe, "x", 1), large = capture(probe, "x", 4096), other = capture(probe, "y", 2);
    replay(large, 1);
    replay(small, 2);
    expect_reading(probe, 1, 2);
    replay(other, 3);
    EXPECT(!cuGraphExecDestroy(other));
    sc_pinned_sweep();
    expect_reading(probe, 2, 3);
    EXPECT(sc_probe_replays(probe) == 3 && !sc_probe_first_failure(probe));
    sc_probe_release(probe);
    EXPECT(!cuGraphExecDestroy(small));
    sc_pinned_sweep();
    replay(large, 4);
    EXPECT(!cuGraphExecDestroy(large));
}

static void capturing_again_and_again_keeps_few_blocks(void) {
    sc_probe *probe = new_probe(SC_PROBE_EVERY_CALL, false);
    for (int i = 1; i <= 50; i++) {
        CUgraphExec graph = capture(probe, "x", 8);
        sc_probe_restart(probe);
        replay(graph, i);
        expect_reading(probe, 1, i);
        EXPECT(!cuGraphExecDestroy(graph));
    }
    EXPECT(standin_live_resources() < 12);
    sc_probe_close(probe);
}

static void eager_work_outlives_its_slot_and_probe(void) {
    sc_probe *probe = new_probe(SC_PROBE_NEWEST, true);
    for (int length = 1; length <= 4096; length += 13)
        EXPECT(observe(probe, "x", length) == SC_OK && !cuCtxSynchronize());
    EXPECT(standin_live_resources() <= 8); /* two blocks of each size, from one page to four */
    EXPECT(observe(probe, "x", 7) == SC_OK && observe(probe, "x", 4096) == SC_OK && observe(probe, "y", 0) == SC_OK);
    sc_pinned_sweep();
    sc_probe_close(probe);
    sc_pinned_sweep();
}

static void collected_during_capture(void) {
    sc_probe *earlier = new_probe(SC_PROBE_NEWEST, false), *probe = new_probe(SC_PROBE_NEWEST, true);
    EXPECT(observe(earlier, "x", 8) == SC_OK && !cuCtxSynchronize() && observe(probe, "x", 8) == SC_OK);
    begin();
    sc_probe_release(earlier);
    EXPECT(observe(probe, "x", 8) == SC_OK);
    sc_probe_release(probe);
    CUgraphExec graph = end();
    replay(graph, 1);
    EXPECT(!cuGraphExecDestroy(graph));
}

static void the_driver_fails(void) {
    static const char *const calls[] = {
        "cuCtxPushCurrent",        "cuStreamGetCaptureInfo", "cuMemHostAlloc", "cuMemHostGetDevicePointer",
        "cuUserObjectCreate",      "cuEventCreate",          "cuEventRecord",  "cuMemcpyDtoHAsync",
        "cuGraphRetainUserObject", "cuLaunchHostFunc",
    };
    for (size_t i = 0; i < SC_COUNT(calls); i++) {
        sc_probe *probe = new_probe(SC_PROBE_NEWEST, true);
        sc_pinned_sweep();
        begin();
        standin_fail_next(calls[i]);
        EXPECT(observe(probe, "x", 8) == SC_ERR_SYSTEM && strstr(err.message, "CUDA_ERROR_OUT_OF_MEMORY"));
        EXPECT(observe(probe, "y", 8) == SC_OK);
        CUgraphExec graph = end();
        sc_probe_close(probe);
        sc_pinned_sweep();
        replay(graph, 1);
        EXPECT(!cuGraphExecDestroy(graph) && !cuCtxSynchronize());
    }
}

/* Also shows that the stand-in refuses what it should. */
static void a_spoilt_capture(void) {
    sc_probe *probe = new_probe(SC_PROBE_NEWEST, true);
    begin();
    EXPECT(observe(probe, "x", 8) == SC_OK && !standin_take_violation());
    void *bytes;
    EXPECT(cuMemHostAlloc(&bytes, 8, 0) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && standin_take_violation());
    EXPECT(observe(probe, "x", 8) == SC_ERR_SYSTEM && strstr(err.message, "spoilt"));
    CUgraph spoilt;
    EXPECT(cuStreamEndCapture(stream, &spoilt) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    CUgraphExec graph = capture(probe, "y", 8);
    replay(graph, 5);
    expect_reading(probe, 1, 5);
    sc_probe_close(probe);
    EXPECT(!cuGraphExecDestroy(graph));
}

int main(int count, char **words) {
    static void (*const scenarios[])(void) = {
        replay_after_close,
        several_graphs,
        capturing_again_and_again_keeps_few_blocks,
        eager_work_outlives_its_slot_and_probe,
        collected_during_capture,
        the_driver_fails,
        a_spoilt_capture,
    };
    CUcontext context;
    EXPECT(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent(context));
    EXPECT(!cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    if (count > 1 && strcmp(words[1], "without-kernel") == 0)
        standin_fail_next("cuModuleLoadData");
    for (size_t i = 0; i < SC_COUNT(scenarios); i++) {
        fprintf(stderr, "scenario %zu\n", i);
        scenarios[i]();
        EXPECT(!cuCtxSynchronize());
        sc_pinned_sweep();
        EXPECT(!standin_take_violation() && standin_live_resources() == 0);
    }
    printf("%d\n", standin_host_functions_run());
    return 0;
}
