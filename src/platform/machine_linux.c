#include "platform/machine.h"

#include <math.h>
#include <sched.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "platform/proc.h"

int64_t sc_machine_busy_ns(void) {
    char text[512];
    if (!sc_proc_read("/proc/stat", text, sizeof text))
        return 0;
    char *at = text + strlen("cpu");
    int64_t ticks = 0;
    for (int field = 0; field < 8; field++) {
        int64_t value = strtoll(at, &at, 10);
        ticks += field == 3 || field == 4 ? 0 : value; /* idle, and waiting for a disk */
    }
    return ticks * (1000000000 / sysconf(_SC_CLK_TCK));
}

static double quota_in(sc_arena *arena, const char *folder) {
    const char *quota = sc_file_text(arena, sc_path_join(arena, folder, "cpu.max"));
    const char *period = quota ? strchr(quota, ' ') : NULL;
    if (!quota) {
        quota = sc_file_text(arena, sc_path_join(arena, folder, "cpu.cfs_quota_us"));
        period = sc_file_text(arena, sc_path_join(arena, folder, "cpu.cfs_period_us"));
    }
    double cores = quota && period ? strtod(quota, NULL) / strtod(period, NULL) : 0;
    return cores > 0 ? cores : INFINITY;
}

double sc_machine_quota_cores(sc_arena *arena, const char *membership, const char *root) {
    double cores = INFINITY;
    sc_strings lines = sc_split(arena, membership, '\n');
    SC_EACH (line, &lines) {
        sc_strings parts = sc_split(arena, *line, ':'); /* number, controllers, path */
        if (parts.count < 3)
            continue;
        sc_strings controllers = sc_split(arena, parts.items[1], ',');
        if (controllers.count && !sc_strings_have(&controllers, "cpu"))
            continue;
        const char *mount = controllers.count ? sc_path_join(arena, root, "cpu") : root;
        const char *folder = sc_format(arena, "%s%s", mount, parts.items[2]);
        for (; strlen(folder) >= strlen(mount) && strlen(folder) > 1; folder = sc_path_parent(arena, folder))
            cores = fmin(cores, quota_in(arena, folder));
    }
    return cores;
}

/* The text after the colon on the first line that starts with `name`, or NULL. */
static const char *field_of(sc_arena *arena, const char *path, const char *name) {
    const char *text = sc_file_text(arena, path);
    sc_strings lines = sc_split(arena, text ? text : "", '\n');
    SC_EACH (line, &lines)
        if (sc_starts_with(*line, name) && strchr(*line, ':'))
            return sc_trim(arena, strchr(*line, ':') + 1);
    return NULL;
}

static int64_t physical_cores(sc_arena *arena, long logical) {
    sc_strings cores = {0};
    for (long cpu = 0; cpu < logical; cpu++) {
        const char *path = sc_format(arena, "/sys/devices/system/cpu/cpu%ld/topology/thread_siblings_list", cpu);
        const char *siblings = sc_file_text(arena, path);
        sc_strings_add_once(arena, &cores, siblings ? siblings : path);
    }
    return (int64_t)cores.count;
}

static void add_gpus(sc_json machine) {
    static const char folder[] = "/proc/driver/nvidia/gpus";
    sc_arena *arena = machine.arena;
    sc_strings buses = sc_file_list(arena, folder);
    sc_json_add_string(machine, "gpu_backend", buses.count || sc_file_exists("/dev/nvidiactl") ? "nvidia" : "none");
    sc_json gpus = sc_json_add_array(machine, "gpus");
    SC_EACH (bus, &buses) {
        const char *model = field_of(arena, sc_format(arena, "%s/%s/information", folder, *bus), "Model");
        sc_json_add_string(sc_json_add_object(gpus, NULL), "name", model);
    }
}

void sc_machine_add_json(sc_json to, const char *key) {
    sc_arena *arena = to.arena;
    sc_json machine = sc_json_add_object(to, key);
    struct utsname system = {0};
    uname(&system);
    long logical = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    double usable = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : (double)logical;
    const char *membership = sc_file_text(arena, "/proc/self/cgroup");
    usable = fmin(usable, sc_machine_quota_cores(arena, membership ? membership : "", "/sys/fs/cgroup"));

    sc_json_add_string(machine, "os", system.sysname);
    sc_json_add_string(machine, "platform",
                       sc_format(arena, "%s-%s-%s", system.sysname, system.release, system.machine));
    sc_json_add_string(machine, "arch", system.machine);
    sc_json_add_string(machine, "cpu", field_of(arena, "/proc/cpuinfo", "model name"));
    sc_json_add_int(machine, "cores_physical", physical_cores(arena, logical));
    sc_json_add_int(machine, "cores_logical", logical);
    sc_json_add_number(machine, "cores_usable", usable);
    sc_json_add_int(machine, "ram_bytes", (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    add_gpus(machine);
}
