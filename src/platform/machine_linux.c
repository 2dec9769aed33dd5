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

/* The folders of our control groups that may have this controller, and of those above them, whose limits count too. */
static sc_strings control_groups(sc_arena *arena, const char *root, const char *controller) {
    const char *membership = sc_file_text(arena, sc_format(arena, "%s/proc/self/cgroup", root));
    sc_strings lines = sc_split(arena, membership ? membership : "", '\n'), folders = {0};
    SC_EACH (line, &lines) {
        const char *list = strchr(*line, ':'), *group = list ? strchr(++list, ':') : NULL; /* number:controllers:path */
        if (!group)
            continue;
        sc_strings controllers = sc_split(arena, sc_copy_bytes(arena, list, (size_t)(group - list)), ',');
        if (controllers.count && !sc_strings_have(&controllers, controller))
            continue;
        char *path = sc_copy(arena, group + 1);
        for (char *cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
            *cut = '\0';
            *SC_PUSH(arena, &folders) =
                sc_format(arena, "%s/sys/fs/cgroup/%s%s", root, controllers.count ? controller : "", path);
        }
    }
    return folders;
}

/* NaN if there is none, as for the limit "max". */
static double number_after(sc_arena *arena, const char *folder, const char *name, const char *label) {
    const char *text = sc_file_text(arena, sc_format(arena, "%s/%s", folder, name));
    const char *at = text ? strstr(text, label) : NULL;
    if (!at)
        return NAN;
    char *end;
    double number = strtod(at + strlen(label), &end);
    return end > at + strlen(label) ? number : NAN;
}

/* A group has the files of one version of cgroups, and fmin passes over the other's NaN. */
double sc_machine_quota_cores(sc_arena *arena, const char *root) {
    double least = INFINITY;
    sc_strings groups = control_groups(arena, root, "cpu");
    SC_EACH (group, &groups) {
        double cores = fmin(number_after(arena, *group, "cpu.max", "") / number_after(arena, *group, "cpu.max", " "),
                            number_after(arena, *group, "cpu.cfs_quota_us", "") /
                                number_after(arena, *group, "cpu.cfs_period_us", ""));
        least = cores > 0 ? fmin(least, cores) : least;
    }
    return least;
}

double sc_machine_usable_cores(sc_arena *arena) {
    cpu_set_t allowed;
    long cores =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return fmin((double)cores, sc_machine_quota_cores(arena, ""));
}

double sc_machine_free_bytes(sc_arena *arena, const char *root) {
    static const struct {
        const char *limit, *usage, *reclaimable;
    } versions[] = {
        {"memory.max", "memory.current", "\ninactive_file "},
        {"memory.limit_in_bytes", "memory.usage_in_bytes", "\ntotal_inactive_file "},
    };
    double least = 1024 * number_after(arena, root, "proc/meminfo", "MemAvailable:");
    sc_strings groups = control_groups(arena, root, "memory");
    SC_EACH (group, &groups) {
        for (size_t i = 0; i < SC_COUNT(versions); i++) {
            double used = number_after(arena, *group, versions[i].usage, "") -
                          fmax(0, number_after(arena, *group, "memory.stat", versions[i].reclaimable));
            least = fmin(least, number_after(arena, *group, versions[i].limit, "") - used);
        }
    }
    return least;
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

    sc_json_add_string(machine, "os", system.sysname);
    sc_json_add_string(machine, "platform",
                       sc_format(arena, "%s-%s-%s", system.sysname, system.release, system.machine));
    sc_json_add_string(machine, "arch", system.machine);
    sc_json_add_string(machine, "cpu", field_of(arena, "/proc/cpuinfo", "model name"));
    sc_json_add_int(machine, "cores_physical", physical_cores(arena, logical));
    sc_json_add_int(machine, "cores_logical", logical);
    sc_json_add_number(machine, "cores_usable", sc_machine_usable_cores(arena));
    sc_json_add_int(machine, "ram_bytes", (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    add_gpus(machine);
}
