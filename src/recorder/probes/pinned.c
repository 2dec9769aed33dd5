#include "recorder/probes/pinned.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE_BYTES = 4096 };

/* Host functions take this lock, so it is never held over a call to CUDA. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sc_pinned *retired;

/* Four sizes to each doubling, so that tensors of ever-changing length keep a bounded set of blocks in use. */
static size_t capacity_for(size_t length) {
    size_t step = PAGE_BYTES;
    while (step < length / 8)
        step *= 2;
    return length ? (length + step - 1) / step * step : step;
}

static sc_pinned *take_retired(int device, size_t capacity) {
    pthread_mutex_lock(&lock);
    sc_pinned **link = &retired;
    while (*link && ((*link)->device != device || (*link)->capacity < capacity || (*link)->capacity / 2 > capacity))
        link = &(*link)->next;
    sc_pinned *block = *link;
    if (block)
        *link = block->next;
    pthread_mutex_unlock(&lock);
    return block;
}

static sc_status allocate(const sc_cuda *cuda, size_t capacity, sc_pinned **out, sc_error *err) {
    sc_pinned *block = malloc(sizeof *block);
    if (!block)
        return sc_fail_errno(err, "a probe could not allocate");
    *block = (sc_pinned){.capacity = capacity, .device = cuda->device};
    sc_cuda_result result =
        cuda->cuMemHostAlloc(&block->bytes, capacity, SC_CU_MEMHOSTALLOC_PORTABLE | SC_CU_MEMHOSTALLOC_DEVICEMAP);
    if (result) {
        free(block);
    } else if ((result = cuda->cuMemHostGetDevicePointer_v2(&block->address, block->bytes, 0))) {
        block->capacity = 0; /* fit only for a sweep */
        sc_pinned_retire(block);
    }
    *out = result ? NULL : block;
    return sc_cuda_check(cuda, result, "pin host memory for a probe", err);
}

sc_status sc_pinned_new(const sc_cuda *cuda, size_t length, sc_pinned **out, sc_error *err) {
    size_t capacity = capacity_for(length);
    *out = take_retired(cuda->device, capacity);
    sc_status status = *out ? SC_OK : allocate(cuda, capacity, out, err);
    if (*out)
        memset((*out)->bytes, 0, length);
    return status;
}

void sc_pinned_retire(sc_pinned *block) {
    if (!block)
        return;
    pthread_mutex_lock(&lock);
    block->next = retired;
    retired = block;
    pthread_mutex_unlock(&lock);
}

void sc_pinned_sweep(void) {
    pthread_mutex_lock(&lock);
    sc_pinned *next = retired;
    retired = NULL;
    pthread_mutex_unlock(&lock);
    for (sc_pinned *block; (block = next); free(block)) {
        next = block->next;
        sc_cuda cuda;
        if (sc_cuda_enter(&cuda, block->device, NULL) != SC_OK)
            continue; /* the driver is shutting down, and takes the memory with it */
        if (block->event)
            cuda.cuEventDestroy_v2(block->event);
        cuda.cuMemFreeHost(block->bytes);
        sc_cuda_leave(&cuda);
    }
}
