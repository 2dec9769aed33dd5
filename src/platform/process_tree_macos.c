#include "platform/process_tree.h"

#include <libproc.h>
#include <mach/mach_time.h>
#include <string.h>
#include <sys/proc.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include "base/text.h"

enum { MOST_PROCESSES = 1 << 16, LONGEST_COMMAND_LINE = 4096 };

static bool read_usage(pid_t pid, struct rusage_info_v2 *usage) {
    return proc_pid_rusage(pid, RUSAGE_INFO_V2, (rusage_info_t *)usage) == 0;
}

/* Unlike proc_pidinfo, this sysctl also knows zombies and other users' processes. */
bool sc_process_read(pid_t pid, sc_process_usage *out) {
    struct kinfo_proc info;
    size_t bytes = sizeof info;
    if (sysctl((int[]){CTL_KERN, KERN_PROC, KERN_PROC_PID, pid}, 4, &info, &bytes, NULL, 0) != 0 || !bytes)
        return false;
    char state = info.kp_proc.p_stat;
    *out = (sc_process_usage){.parent = info.kp_eproc.e_ppid,
                              .state = state == SZOMB   ? 'Z'
                                       : state == SSTOP ? 'T'
                                                        : 'R'};
    struct rusage_info_v2 usage;
    mach_timebase_info_data_t unit; /* on Apple's processors, times are not in nanoseconds */
    if (read_usage(pid, &usage) && mach_timebase_info(&unit) == KERN_SUCCESS) {
        uint64_t ticks =
            usage.ri_user_time + usage.ri_system_time + usage.ri_child_user_time + usage.ri_child_system_time;
        out->cpu_ns = (int64_t)(ticks * unit.numer / unit.denom);
        out->rss_bytes = (int64_t)usage.ri_resident_size;
    }
    return true;
}

static void add_children(sc_arena *arena, pid_t parent, sc_pids *found) {
    for (size_t room = 64; room <= MOST_PROCESSES; room *= 4) {
        pid_t *pids = SC_NEW_ARRAY(arena, pid_t, room);
        int bytes = proc_listpids(PROC_PPID_ONLY, (uint32_t)parent, pids, (int)(room * sizeof *pids));
        size_t count = bytes > 0 ? (size_t)bytes / sizeof *pids : 0;
        if (count == room)
            continue;
        for (size_t i = 0; i < count; i++)
            if (pids[i] > 0)
                *SC_PUSH(arena, found) = pids[i];
        return;
    }
}

sc_pids sc_process_descendants(sc_arena *arena, pid_t root) {
    sc_pids found = {0};
    add_children(arena, root, &found);
    for (size_t i = 0; i < found.count && i < MOST_PROCESSES; i++)
        add_children(arena, found.items[i], &found);
    return found;
}

/* The footprint is the system's own measure of what a process costs, and leaves out shared libraries. */
int64_t sc_process_proportional_bytes(sc_arena *arena, pid_t pid) {
    (void)arena;
    struct rusage_info_v2 usage;
    return read_usage(pid, &usage) ? (int64_t)usage.ri_phys_footprint : 0;
}

/* The kernel gives the number of arguments, the program's path, padding, the arguments and then the variables. */
static void read_start(sc_arena *arena, pid_t pid, sc_strings *arguments, sc_strings *variables) {
    int most_bytes, count;
    size_t bytes = sizeof most_bytes;
    if (sysctl((int[]){CTL_KERN, KERN_ARGMAX}, 2, &most_bytes, &bytes, NULL, 0) != 0)
        return;
    bytes = (size_t)most_bytes;
    char *block = sc_arena_alloc(arena, bytes + 1, 1);
    if (sysctl((int[]){CTL_KERN, KERN_PROCARGS2, pid}, 3, block, &bytes, NULL, 0) != 0 || bytes <= sizeof count)
        return;
    memcpy(&count, block, sizeof count);
    const char *at = block + sizeof count, *end = block + bytes;
    for (at += strlen(at); at < end && !*at;)
        at++;
    for (; at < end; at += strlen(at) + 1) {
        sc_strings *list = count-- > 0 ? arguments : variables;
        *SC_PUSH(arena, list) = at;
    }
}

const char *sc_process_command_line(sc_arena *arena, pid_t pid) {
    sc_strings arguments = {0}, variables = {0};
    read_start(arena, pid, &arguments, &variables);
    return sc_shorten(arena, sc_strings_join(arena, &arguments, " "), LONGEST_COMMAND_LINE);
}

const char *sc_process_variable(sc_arena *arena, pid_t pid, const char *name) {
    sc_strings arguments = {0}, variables = {0};
    read_start(arena, pid, &arguments, &variables);
    SC_EACH (variable, &variables)
        if (sc_starts_with(*variable, name) && (*variable)[strlen(name)] == '=')
            return *variable + strlen(name) + 1;
    return NULL;
}

bool sc_process_ids_are_private(void) {
    return false;
}
