#include "run/nodes.h"

#include <dirent.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

/* In names read. A node pays for the logs and folders around it, so a job of any size is found whole. */
enum { DEEPEST_NODE = 3, MOST_NAMES = 20000, MOST_NAMES_IN_FOLDER = 5000, NAMES_PER_NODE = 100 };

typedef struct {
    sc_arena *arena;
    sc_node_search found;
    size_t names_read;
} search;

static bool is_run(sc_arena *arena, const char *folder) {
    return sc_file_exists(sc_path_join(arena, folder, "run.json"));
}

/* Adds the folders to go on with to `below`. One with very many names and no node among them, a dataset say, is left at
 * that, so that it does not use up the search. */
static void look_in(search *s, const char *folder, sc_strings *below) {
    sc_strings *nodes = &s->found.folders;
    size_t names_before = s->names_read, nodes_before = nodes->count, below_before = below->count;
    DIR *dir = is_run(s->arena, folder) ? NULL : opendir(folder);
    if (!dir)
        return;
    for (struct dirent *entry; (entry = readdir(dir));) {
        s->names_read++;
        if (s->names_read > MOST_NAMES + NAMES_PER_NODE * nodes->count ||
            s->names_read - names_before > MOST_NAMES_IN_FOLDER + NAMES_PER_NODE * (nodes->count - nodes_before)) {
            s->found.gave_up = true;
            below->count = below_before;
            break;
        }
        if (entry->d_type == DT_REG || entry->d_name[0] == '.')
            continue;
        const char *path = sc_path_join(s->arena, folder, entry->d_name);
        bool is_node = sc_starts_with(entry->d_name, SC_NODE_PREFIX "-") && is_run(s->arena, path);
        sc_strings *list = is_node ? nodes : below;
        *SC_PUSH(s->arena, list) = path;
    }
    closedir(dir);
}

static int by_path(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Level by level, since nodes are most often right in the folder. */
sc_node_search sc_run_find_nodes(sc_arena *arena, const char *folder) {
    search s = {arena};
    sc_strings level = {&folder, 1};
    for (int depth = 1; depth <= DEEPEST_NODE; depth++) {
        sc_strings below = {0};
        SC_EACH (each, &level)
            if (s.names_read <= MOST_NAMES + NAMES_PER_NODE * s.found.folders.count)
                look_in(&s, *each, &below);
        level = below;
    }
    SC_SORT(&s.found.folders, by_path);
    return s.found;
}
