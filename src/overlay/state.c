#include "overlay/state.h"

#include <sys/mman.h>

enum { UNKNOWN, OFF, ON };

/* Set on first use, which may come before any constructor. Threads that race there write the same bytes. */
static int mode;
static char folder_entry[sizeof SC_OVERLAY_VARIABLE + PATH_MAX] = SC_OVERLAY_VARIABLE "=";
static char pass_entry[sizeof SC_OVERLAY_PASS_VARIABLE + 4 * PATH_MAX] = SC_OVERLAY_PASS_VARIABLE "=";
static char *const folder = folder_entry + sizeof SC_OVERLAY_VARIABLE;
static char *const pass_list = pass_entry + sizeof SC_OVERLAY_PASS_VARIABLE;
static sc_overlay_filter *filter;
static struct stat parent; /* of the folder */

int sc_state_open(const char *name, int flags) {
    char path[PATH_MAX];
    int error = sc_join(path, folder, "/", name, NULL);
    return error ? error : sc_kernel_open(path, flags, 0600);
}

/* Does what sc_overlay_create does, for a folder that was only made. Real blocks, since a write to a sparse mapping on
 * a full disk raises SIGBUS. */
static bool lay_out(int filter_fd) {
    static const char *const parts[] = SC_OVERLAY_FOLDERS;
    char path[PATH_MAX];
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (sc_join(path, folder, "/", parts[i], NULL) == 0)
            sc_kernel_mkdir(path, 0700);
    long error = SC_KERNEL(SYS_fallocate, filter_fd, 0, 0, SC_OVERLAY_FILTER_BYTES);
    return (error == -EOPNOTSUPP ? SC_KERNEL(SYS_ftruncate, filter_fd, SC_OVERLAY_FILTER_BYTES) : error) == 0;
}

static void map_filter(void) {
    int fd = sc_state_open("filter", O_RDWR | O_CREAT);
    struct stat status;
    if (fd >= 0 && sc_kernel_fstat(fd, &status) == 0 && (status.st_size >= SC_OVERLAY_FILTER_BYTES || lay_out(fd))) {
        long address = SC_KERNEL(SYS_mmap, NULL, SC_OVERLAY_FILTER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (address > 0)
            __atomic_store_n(&filter, (sc_overlay_filter *)address, __ATOMIC_RELEASE);
    }
    sc_kernel_close(fd);
}

/* A value that does not fit is left out: with no folder every change fails, and with no list nothing passes. */
static void keep(char *to, size_t room, const char *value) {
    if (value && strlen(value) < room)
        memcpy(to, value, strlen(value) + 1);
}

SC_OUT_OF_LINE static int switch_on(char *const *environment) {
    const char *given = sc_overlay_variable(environment, SC_OVERLAY_VARIABLE);
    if (!given || !*given)
        return OFF;
    keep(pass_list, 4 * PATH_MAX, sc_overlay_variable(environment, SC_OVERLAY_PASS_VARIABLE));
    char canonical[PATH_MAX];
    int fd = given[0] == '/' ? sc_kernel_open(given, O_PATH | O_DIRECTORY, 0) : -1;
    bool found = fd >= 0 && sc_kernel_readlink(sc_numbered("/proc/self/fd/", fd).text, canonical) > 0;
    sc_kernel_close(fd);
    keep(folder, PATH_MAX, found ? canonical : given);
    if (fd >= 0) {
        struct stat above;
        if (sc_join(canonical, folder, "/..", NULL) == 0 && sc_kernel_lstat(canonical, &above) == 0)
            parent = above;
        map_filter();
        sc_kernel_close(sc_state_open("loaded", O_RDONLY | O_CREAT));
    }
    return ON;
}

/* So early in a process that libc has not yet set `environ`, the kernel's record has to do. */
SC_OUT_OF_LINE static int switch_on_early(void) {
    enum { ROOM = 8 << 20 };
    long address = SC_KERNEL(SYS_mmap, NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address < 0)
        return UNKNOWN;
    char *text = (char *)address, *ours[3] = {0};
    int fd = sc_kernel_open("/proc/self/environ", O_RDONLY, 0);
    long used = 0;
    for (long got; (got = SC_KERNEL(SYS_read, fd, text + used, ROOM - 1 - used)) > 0;)
        used += got;
    sc_kernel_close(fd);
    size_t count = 0;
    for (char *entry = text; entry < text + used && count < 2; entry += strlen(entry) + 1) {
        char *const alone[] = {entry, NULL};
        if (sc_overlay_variable(alone, SC_OVERLAY_VARIABLE) || sc_overlay_variable(alone, SC_OVERLAY_PASS_VARIABLE))
            ours[count++] = entry;
    }
    int found = fd < 0 ? UNKNOWN : switch_on(ours);
    SC_KERNEL(SYS_munmap, text, ROOM);
    return found;
}

static SC_THREAD_LOCAL bool is_suspended;

void sc_state_suspend(bool suspend) {
    is_suspended = suspend;
}

bool sc_state_active(void) {
    int now = __atomic_load_n(&mode, __ATOMIC_ACQUIRE);
    if (now == UNKNOWN) {
        now = environ ? switch_on(environ) : switch_on_early();
        __atomic_store_n(&mode, now, __ATOMIC_RELEASE);
    }
    return now == ON && !is_suspended;
}

void sc_state_move(void) {
    sc_overlay_filter *before = filter;
    filter = NULL;
    switch_on(environ);
    if (before && filter)
        filter->trapping |= before->trapping;
    if (before)
        SC_KERNEL(SYS_munmap, before, SC_OVERLAY_FILTER_BYTES);
}

/* Reads the variables before the program can change them. */
__attribute__((constructor)) static void start(void) {
    sc_state_active();
}

const char *sc_state_folder(void) {
    return folder;
}

bool sc_state_is_parent(const struct stat *status) {
    return status->st_ino == parent.st_ino && status->st_dev == parent.st_dev;
}

const char *sc_state_folder_entry(void) {
    return folder_entry;
}

const char *sc_state_pass_entry(void) {
    return pass_entry;
}

sc_overlay_filter *sc_state_filter(void) {
    return __atomic_load_n(&filter, __ATOMIC_ACQUIRE);
}

bool sc_state_may_have_name(const char *name, size_t length) {
    return !filter || sc_overlay_filter_has(filter, sc_overlay_name_hash(name, length));
}

bool sc_state_may_have_inode(ino_t inode) {
    return !filter || sc_overlay_filter_has(filter, sc_overlay_inode_hash(inode));
}

void sc_state_mark_name(const char *name) {
    if (filter)
        sc_overlay_filter_add(filter, sc_overlay_name_hash(name, strlen(name)));
}

void sc_state_mark_inode(ino_t inode) {
    if (filter)
        sc_overlay_filter_add(filter, sc_overlay_inode_hash(inode));
}

void sc_state_mark_relinked(void) {
    if (filter)
        __atomic_store_n(&filter->relinked, 1, __ATOMIC_SEQ_CST);
}

bool sc_state_started(void) {
    char path[PATH_MAX];
    struct stat status;
    return sc_join(path, folder, "/started", NULL) != 0 || sc_kernel_lstat(path, &status) != -ENOENT;
}

/* Is `path` within the folder that starts at `listed` and runs to a colon? */
static bool within_listed(const char *path, const char *listed) {
    if (*listed != '/')
        return false;
    for (; *listed && *listed != ':'; listed++, path++) {
        if (listed[0] == '/' && (!listed[1] || listed[1] == ':'))
            break;
        bool colon = strncmp(listed, "%3A", 3) == 0, percent = strncmp(listed, "%25", 3) == 0;
        if (*path != (colon ? ':' : *listed))
            return false;
        listed += colon || percent ? 2 : 0;
    }
    return *path == '/' || !*path;
}

bool sc_state_passes(const char *path) {
    if (sc_overlay_within(path, "/proc") || sc_overlay_within(path, "/sys") || sc_overlay_within(path, folder))
        return true;
    for (const char *listed = pass_list; listed; listed = strchr(listed, ':')) {
        listed += *listed == ':';
        if (within_listed(path, listed))
            return true;
    }
    return false;
}

int sc_state_path(char out[PATH_MAX], const char *part, sc_overlay_key key) {
    return sc_join(out, folder, "/", part, "/", key.text, NULL);
}
