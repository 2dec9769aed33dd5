/* Another process, seen from outside. Nothing here stops it, signals it or writes to it. */
#ifndef SC_PLATFORM_REMOTE_H
#define SC_PLATFORM_REMOTE_H

#include "platform/process_tree.h"

/* Why this system cannot do what follows, or NULL. */
const char *sc_remote_why_unsupported(void);

enum { SC_REMOTE_MOST_BLOCKS = 64 };

/* Copies `bytes` from each address into `to`, one after another and at nearly one moment. Returns how many it copied
 * before one failed. If that is none, errno holds the cause: ESRCH, EPERM or EFAULT. */
size_t sc_remote_read(pid_t pid, const uint64_t *addresses, size_t count, size_t bytes, void *to);

/* What to do about an EPERM, as whole sentences. */
const char *sc_remote_explain_refusal(sc_arena *arena, pid_t pid);

typedef struct {
    const char *path;
    uint64_t address; /* of the file's first byte */
} sc_remote_file;

typedef SC_VECTOR(sc_remote_file) sc_remote_files;

/* The files and devices that it has mapped. False, with errno, if they cannot be listed. */
bool sc_remote_list_files(sc_arena *arena, pid_t pid, sc_remote_files *out);

/* Its "exe" or its "cwd"; NULL if unknown. */
const char *sc_remote_path(sc_arena *arena, pid_t pid, const char *which);

/* The folder through which its own paths can be opened, if it is in a container; otherwise NULL. */
const char *sc_remote_root(sc_arena *arena, pid_t pid);

/* Empty if it is gone. */
sc_strings sc_remote_arguments(sc_arena *arena, pid_t pid);

/* On CLOCK_REALTIME, to about 10 ms; 0 if it is gone. */
int64_t sc_remote_started_unix_ns(sc_arena *arena, pid_t pid);

sc_pids sc_remote_children(sc_arena *arena, pid_t pid);

/* Our id for the thread that calls itself `own_id`, which differs in a container; 0 if it has no such thread. */
pid_t sc_remote_find_thread(sc_arena *arena, pid_t pid, pid_t own_id);

/* One of its threads. Its files stay open, since they are read hundreds of times a second. */
typedef struct {
    pid_t pid, id;
    int state_fd, turns_fd;
} sc_remote_thread;

/* Lets this process keep as many files open as it may. */
void sc_remote_allow_many_threads(void);

sc_remote_thread sc_remote_thread_open(pid_t pid, pid_t id);
void sc_remote_thread_close(sc_remote_thread *thread);

/* As in ps: 'R', 'S', 'D', 'T', ...; 0 if it is gone. */
char sc_remote_thread_state(const sc_remote_thread *thread);

/* How often it has been given a processor; 0 if unknown. */
int64_t sc_remote_thread_turns(const sc_remote_thread *thread);

/* That it has read and written, other than through sockets' own calls and mappings; 0 if unknown. */
int64_t sc_remote_thread_moved_bytes(const sc_remote_thread *thread);

/* The first argument of the system call that it sleeps in, which for a lock lies inside that; 0 if there is none. */
uint64_t sc_remote_thread_awaited(const sc_remote_thread *thread);

/* The system's name for it; empty if unknown. */
const char *sc_remote_thread_name(sc_arena *arena, const sc_remote_thread *thread);

#endif
