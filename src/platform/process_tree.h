/* The processes below one process, and what they use. */
#ifndef SC_PLATFORM_PROCESS_TREE_H
#define SC_PLATFORM_PROCESS_TREE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/file.h"
#include "base/vector.h"

typedef SC_VECTOR(pid_t) sc_pids;

typedef struct {
    pid_t parent;
    char state;     /* as in ps: 'R', 'S', 'T', 'Z', ... */
    int64_t cpu_ns; /* with that of the children that it has waited for */
    int64_t rss_bytes;
} sc_process_usage;

bool sc_pids_have(const sc_pids *pids, pid_t pid);

/* Whether this is a container, whose processes have other ids on the host. */
bool sc_process_ids_are_private(void);

/* Parents come before their children. `root` is not listed. */
sc_pids sc_process_descendants(sc_arena *arena, pid_t root);

/* False if the process is gone. */
bool sc_process_read(pid_t pid, sc_process_usage *out);

/* A zombie is not. */
bool sc_process_is_alive(pid_t pid);

/* Its resident memory, with each page divided among the processes that share it; 0 if unknown. This walks its page
 * tables and holds it up meanwhile, so it is not for a process that is being timed. */
int64_t sc_process_proportional_bytes(sc_arena *arena, pid_t pid);

/* Its arguments, separated by spaces; empty if it is gone. */
const char *sc_process_command_line(sc_arena *arena, pid_t pid);

/* A variable that it was started with, or NULL. Changes that it has made since are not seen. */
const char *sc_process_variable(sc_arena *arena, pid_t pid, const char *name);

/* Signals every descendant, and then any that appeared meanwhile. */
void sc_process_signal_tree(pid_t root, int signal_number);

/* Runs a helper program, with its stderr in a file. Gives its exit code, or -1 if it is missing or was killed. */
int sc_process_run(sc_arena *arena, const char *const *argv, const char *errors_path, sc_bytes *out);

/* What a helper program prints, or NULL if it is missing or fails. `argv` ends with NULL. */
const char *sc_process_output(sc_arena *arena, const char *const *argv);

#endif
