/* libc's ways to open a file. Those in stdio and mkstemp call the kernel without going through open(). */
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "overlay/change.h"
#include "overlay/ownership.h"
#include "overlay/trap.h"

static int open_file(int at, const char *path, int flags, mode_t mode) {
    return (int)sc_kernel_result(sc_change_open(at, path, flags, mode));
}

static bool takes_mode(int flags) {
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

static int open_with(int at, const char *path, int flags, va_list rest) {
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    /* Rust creates a temporary file this way, and then renames it without libc. */
    int error = (flags & O_CREAT) && (flags & O_CLOEXEC) ? sc_trap_refresh() : 0;
    return error ? (int)sc_kernel_result(error) : open_file(at, path, flags, mode);
}

SC_WRAP(int, open, (const char *path, int flags, ...)) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}
SC_ALSO(open, open64);
SC_ALSO(open, __open);
SC_ALSO(open, __open64);

SC_WRAP(int, openat, (int at, const char *path, int flags, ...)) {
    va_list rest;
    va_start(rest, flags);
    int fd = open_with(at, path, flags, rest);
    va_end(rest);
    return fd;
}
SC_ALSO(openat, openat64);

SC_WRAP(int, __open_2, (const char *path, int flags)) {
    return open_file(AT_FDCWD, path, flags, 0);
}
SC_ALSO(__open_2, __open64_2);

SC_WRAP(int, __openat_2, (int at, const char *path, int flags)) {
    return open_file(at, path, flags, 0);
}
SC_ALSO(__openat_2, __openat64_2);

SC_WRAP(int, creat, (const char *path, mode_t mode)) {
    return open_file(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
SC_ALSO(creat, creat64);

static int flags_of(const char *mode) {
    int flags = mode[0] == 'w' ? O_WRONLY | O_CREAT | O_TRUNC : mode[0] == 'a' ? O_WRONLY | O_CREAT | O_APPEND : 0;
    for (size_t i = 1; mode[0] && i < 7 && mode[i]; i++) /* as far as libc reads */
        if (mode[i] == '+')
            flags = (flags & ~O_ACCMODE) | O_RDWR;
        else if (mode[i] == 'x')
            flags |= O_EXCL;
    return flags;
}

typedef struct {
    char path[PATH_MAX];
    char mode[64];
} stream_request;

/* Points `*path` and `*mode` at what libc can safely be given. */
static bool ready_stream(const char **path, const char **mode, stream_request *request) {
    int flags = flags_of(*mode);
    if (sc_kernel_result(sc_change_ready(path, flags, 0666, request->path)) < 0)
        return false;
    if ((flags & O_EXCL) && *path == request->path && sc_flags_write(flags)) { /* it has just been created */
        size_t length = strnlen(*mode, sizeof request->mode - 1);
        for (size_t i = 0; i < length; i++)
            request->mode[i] = i < 7 && (*mode)[i] == 'x' ? 'b' : (*mode)[i];
        request->mode[length] = '\0';
        *mode = request->mode;
    }
    return true;
}

SC_WRAP(FILE *, fopen, (const char *path, const char *mode)) {
    stream_request request;
    FILE *stream = ready_stream(&path, &mode, &request) ? SC_NEXT(fopen)(path, mode) : NULL;
    if (stream && path == request.path && sc_flags_write(flags_of(mode)))
        sc_own_follow(fileno(stream));
    return stream;
}
SC_ALSO(fopen, fopen64);
SC_ALSO(fopen, _IO_fopen);

SC_WRAP(FILE *, freopen, (const char *path, const char *mode, FILE *stream)) {
    stream_request request;
    /* With no path, it reopens the stream's own file, perhaps to write. */
    sc_short_text same = sc_numbered("/proc/self/fd/", (unsigned)fileno(stream));
    const char *place = path ? path : same.text;
    if (ready_stream(&place, &mode, &request))
        return SC_NEXT(freopen)(place == same.text ? NULL : place, mode, stream);
    int error = errno;
    (void)SC_NEXT(freopen)("", "r", stream); /* a failure closes the stream */
    errno = error;
    return NULL;
}
SC_ALSO(freopen, freopen64);

static void randomize(char name[6]) {
    static uint64_t count;
    struct timespec now = {0};
    SC_KERNEL(SYS_clock_gettime, CLOCK_REALTIME, &now);
    uint64_t seed[] = {0, now.tv_nsec, SC_KERNEL(SYS_gettid), __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED)};
    SC_KERNEL(SYS_getrandom, seed, sizeof *seed, 1 /* without waiting */);
    uint64_t bits = sc_overlay_hash(seed, sizeof seed, 1);
    for (int i = 0; i < 6; i++, bits /= 62)
        name[i] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"[bits % 62];
}

/* A folder if `flags` is O_DIRECTORY. */
static int make_temporary(char *pattern, int suffix_length, int flags) {
    size_t length = strlen(pattern);
    if (suffix_length < 0 || length < 6 + (size_t)suffix_length ||
        strncmp(pattern + length - suffix_length - 6, "XXXXXX", 6) != 0)
        return (int)sc_kernel_result(-EINVAL);
    int result = -EEXIST;
    sc_own_expect_temporary(true);
    for (int tries = 0; tries < 1000 && result == -EEXIST; tries++) {
        randomize(pattern + length - suffix_length - 6);
        result = flags == O_DIRECTORY
                     ? sc_change_mkdir(AT_FDCWD, pattern, 0700)
                     : sc_change_open(AT_FDCWD, pattern, (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL, 0600);
    }
    sc_own_expect_temporary(false);
    return (int)sc_kernel_result(result);
}

SC_WRAP(int, mkstemp, (char *pattern)) {
    return make_temporary(pattern, 0, 0);
}
SC_ALSO(mkstemp, mkstemp64);

SC_WRAP(int, mkostemp, (char *pattern, int flags)) {
    return make_temporary(pattern, 0, flags | O_RDWR);
}
SC_ALSO(mkostemp, mkostemp64);

SC_WRAP(int, mkstemps, (char *pattern, int suffix_length)) {
    return make_temporary(pattern, suffix_length, 0);
}
SC_ALSO(mkstemps, mkstemps64);

SC_WRAP(int, mkostemps, (char *pattern, int suffix_length, int flags)) {
    return make_temporary(pattern, suffix_length, flags | O_RDWR);
}
SC_ALSO(mkostemps, mkostemps64);

SC_WRAP(char *, mkdtemp, (char *pattern)) {
    return make_temporary(pattern, 0, O_DIRECTORY) == 0 ? pattern : NULL;
}
