#include "platform/free_memory.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

typedef struct {
    const char *controller; /* as in /proc/self/cgroup */
    const char *mount, *limit, *usage, *reclaimable;
} hierarchy;

static const hierarchy HIERARCHIES[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "\ntotal_inactive_file "},
};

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

/* A limit may be set on any group above ours. */
static double left_by_groups(sc_arena *arena, const char *root, const hierarchy *kind, const char *group) {
    double least = NAN;
    char *path = sc_copy(arena, group);
    for (char *cut = path + strlen(path); cut; cut = strrchr(path, '/')) {
        *cut = '\0';
        const char *folder = sc_format(arena, "%s%s%s", root, kind->mount, path);
        double used = number_after(arena, folder, kind->usage, "") -
                      fmax(0, number_after(arena, folder, "memory.stat", kind->reclaimable));
        least = fmin(least, number_after(arena, folder, kind->limit, "") - used);
    }
    return least;
}

double sc_free_memory_bytes(sc_arena *arena, const char *root) {
    double least = 1024 * number_after(arena, root, "proc/meminfo", "MemAvailable:");
    const char *groups = sc_file_text(arena, sc_format(arena, "%s/proc/self/cgroup", root));
    sc_strings lines = sc_split(arena, groups ? groups : "", '\n');
    SC_EACH (line, &lines) {
        for (const hierarchy *kind = HIERARCHIES; kind < HIERARCHIES + SC_COUNT(HIERARCHIES); kind++) {
            const char *at = strstr(*line, kind->controller);
            if (at)
                least = fmin(least, left_by_groups(arena, root, kind, at + strlen(kind->controller)));
        }
    }
    return least;
}
