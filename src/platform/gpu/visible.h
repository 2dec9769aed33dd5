/* Which GPUs CUDA_VISIBLE_DEVICES leaves to a process. */
#ifndef SC_PLATFORM_GPU_VISIBLE_H
#define SC_PLATFORM_GPU_VISIBLE_H

#include "platform/gpu/gpu.h"

/* `devices` and `order` are CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, or NULL where they are not set.
 *
 * CUDA numbers GPUs fastest first unless told otherwise, and NVML by their bus. So among different models a number may
 * stand for any GPU, and this is then true of all. */
bool sc_gpu_may_be_visible(sc_arena *arena, const sc_gpu_list *all, const sc_gpu *gpu, const char *devices,
                           const char *order);

#endif
