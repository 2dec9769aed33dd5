/* Compiles only if our declarations of the driver agree with NVIDIA's. */
#include <cuda.h>

#include "platform/gpu/cuda_driver.h"

/* cuda.h maps this name to a later version, and NVIDIA declares the earlier one's type here. */
#include <cudaTypedefs.h>
extern __typeof__(*(PFN_cuStreamGetCaptureInfo_v11030)0) cuStreamGetCaptureInfo_v2;

#define SAME_TYPE(name, ...)                                                                                           \
    _Static_assert(__builtin_types_compatible_p(__typeof__(&(name)), sc_cuda_result (*)(__VA_ARGS__)), #name);
SC_CUDA_CALLS(SAME_TYPE)

#define SAME_VALUE(name) _Static_assert((int)SC_##name == (int)(name), #name)
SAME_VALUE(CU_STREAM_CAPTURE_STATUS_NONE);
SAME_VALUE(CU_STREAM_CAPTURE_STATUS_ACTIVE);
SAME_VALUE(CU_STREAM_CAPTURE_MODE_RELAXED);
SAME_VALUE(CU_MEMHOSTALLOC_PORTABLE);
SAME_VALUE(CU_MEMHOSTALLOC_DEVICEMAP);
SAME_VALUE(CU_EVENT_DISABLE_TIMING);
SAME_VALUE(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
SAME_VALUE(CU_GRAPH_USER_OBJECT_MOVE);
