/* ioreg needs no privilege, but says nothing of power, clocks or processes. */
#include "platform/gpu/gpu.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "platform/gpu/ioreg.h"
#include "platform/process_tree.h"

enum { PERIOD_NS = 1000000000 }; /* each reading starts a program */

static const char *const ioreg[] = {"/usr/sbin/ioreg", "-r", "-d", "1", "-w", "0", "-c", "IOAccelerator", NULL};

static sc_status ask(sc_arena *arena, sc_ioreg_gpu *out, sc_error *err) {
    const char *text = sc_process_output(arena, ioreg);
    if (!text || !sc_ioreg_parse(arena, text, out))
        return sc_fail(err, SC_ERR_SYSTEM, "ioreg shows no GPU with statistics");
    return SC_OK;
}

bool sc_gpu_driver_is_installed(void) {
    return access(ioreg[0], X_OK) == 0;
}

sc_status sc_gpu_driver_open(sc_arena *arena, sc_gpu_driver *out, sc_error *err) {
    sc_ioreg_gpu found;
    sc_status status = ask(arena, &found, err);
    if (status != SC_OK)
        return status;
    *out = (sc_gpu_driver){.backend = "apple", .period_ns = PERIOD_NS};
    *SC_PUSH(arena, &out->gpus) = (sc_gpu){
        .id = 1,
        .name = found.name,
        .uuid = "",
        .total_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
        .power_limit_w = NAN,
        .max_clock_mhz = NAN,
    };
    return SC_OK;
}

sc_status sc_gpu_read(const sc_gpu_driver *driver, const sc_gpu *gpu, sc_gpu_reading *out, sc_error *err) {
    (void)driver, (void)gpu;
    sc_arena *arena = sc_arena_new();
    sc_ioreg_gpu found;
    sc_status status = ask(arena, &found, err);
    if (status == SC_OK)
        *out = (sc_gpu_reading){sc_clock_ns(), found.used_bytes, -1, (float)found.utilisation, NAN, NAN, NAN, NAN};
    sc_arena_free(arena);
    return status;
}

sc_gpu_users sc_gpu_list_users(sc_arena *arena, const sc_gpu_driver *driver, const sc_gpu *gpu) {
    (void)arena, (void)driver, (void)gpu;
    return (sc_gpu_users){0};
}
