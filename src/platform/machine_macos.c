#include "platform/machine.h"

#include <mach/mach.h>
#include <math.h>
#include <sys/sysctl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/text.h"

int64_t sc_machine_busy_ns(void) {
    host_cpu_load_info_data_t load;
    mach_msg_type_number_t count = HOST_CPU_LOAD_INFO_COUNT;
    mach_port_t host = mach_host_self();
    kern_return_t result = host_statistics(host, HOST_CPU_LOAD_INFO, (host_info_t)&load, &count);
    mach_port_deallocate(mach_task_self(), host);
    if (result != KERN_SUCCESS)
        return 0;
    int64_t ticks =
        (int64_t)load.cpu_ticks[CPU_STATE_USER] + load.cpu_ticks[CPU_STATE_SYSTEM] + load.cpu_ticks[CPU_STATE_NICE];
    return ticks * (1000000000 / sysconf(_SC_CLK_TCK));
}

double sc_machine_free_bytes(sc_arena *arena, const char *root) {
    (void)arena, (void)root;
    vm_statistics64_data_t pages;
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    kern_return_t result = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    return result == KERN_SUCCESS ? ((double)pages.free_count + pages.inactive_count) * (double)vm_kernel_page_size
                                  : NAN;
}

/* 0 if unknown. A narrower value fills the low bytes. */
static int64_t number_of(const char *name) {
    int64_t value = 0;
    size_t bytes = sizeof value;
    return sysctlbyname(name, &value, &bytes, NULL, 0) == 0 ? value : 0;
}

static const char *text_of(sc_arena *arena, const char *name) {
    char text[256] = "";
    size_t bytes = sizeof text - 1;
    return sysctlbyname(name, text, &bytes, NULL, 0) == 0 ? sc_copy(arena, text) : NULL;
}

double sc_machine_usable_cores(sc_arena *arena) {
    (void)arena;
    return (double)number_of("hw.logicalcpu");
}

void sc_machine_add_json(sc_json to, const char *key) {
    sc_arena *arena = to.arena;
    sc_json machine = sc_json_add_object(to, key);
    struct utsname system = {0};
    uname(&system);
    const char *chip = text_of(arena, "machdep.cpu.brand_string");
    bool has_apple_gpu = sc_starts_with(chip, "Apple");

    sc_json_add_string(machine, "os", system.sysname);
    sc_json_add_string(machine, "platform",
                       sc_format(arena, "%s-%s-%s", system.sysname, system.release, system.machine));
    sc_json_add_string(machine, "arch", system.machine);
    sc_json_add_string(machine, "cpu", chip);
    sc_json_add_int(machine, "cores_physical", number_of("hw.physicalcpu"));
    sc_json_add_int(machine, "cores_logical", number_of("hw.logicalcpu"));
    sc_json_add_number(machine, "cores_usable", sc_machine_usable_cores(arena));
    sc_json_add_int(machine, "ram_bytes", number_of("hw.memsize"));
    sc_json_add_string(machine, "gpu_backend", has_apple_gpu ? "apple" : "none");
    sc_json gpus = sc_json_add_array(machine, "gpus");
    if (has_apple_gpu)
        sc_json_add_string(sc_json_add_object(gpus, NULL), "name", chip);
}
