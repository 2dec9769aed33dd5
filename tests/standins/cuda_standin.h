/* What the stand-in for libcuda.so.1 offers to tests, besides the driver's own calls. */
#ifndef SC_TEST_CUDA_STANDIN_H
#define SC_TEST_CUDA_STANDIN_H

#include <cuda.h>

/* A kernel of the test's: `work` runs now, or on each replay if the stream is being captured. */
CUresult standin_launch(CUstream stream, CUhostFn work, void *argument);

/* Makes the next `call`, such as "cuMemHostAlloc", fail. */
void standin_fail_next(const char *call);

/* The first rule that was broken since this was last asked, or NULL. */
const char *standin_take_violation(void);

/* Pinned blocks, events and user objects that are alive. */
int standin_live_resources(void);

int standin_host_functions_run(void);

#endif
