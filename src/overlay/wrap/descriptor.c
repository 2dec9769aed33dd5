/* libc's functions on an open file: closing it, for ownership.c, and those that SQLite uses, for database.c. */
#include <stdio.h>
#include <sys/mman.h>

#include "overlay/database.h"
#include "overlay/ownership.h"

SC_WRAP(int, close, (int fd)) {
    if (sc_database_may_be(fd))
        sc_database_forget(fd);
    sc_closing closing;
    sc_own_closing(fd, &closing);
    int result = SC_NEXT(close)(fd);
    sc_own_closed(&closing);
    return result;
}

SC_WRAP(int, fclose, (FILE * stream)) {
    int error = errno;
    sc_closing closing;
    sc_own_closing(fileno(stream), &closing); /* which fails for a stream in memory */
    errno = error;
    int result = SC_NEXT(fclose)(stream);
    sc_own_closed(&closing);
    return result;
}

SC_WRAP(ssize_t, pread, (int fd, void *bytes, size_t count, off_t offset)) {
    return SC_NEXT(pread)(sc_database_may_be(fd) ? sc_database_source(fd, offset) : fd, bytes, count, offset);
}
SC_ALSO(pread, pread64);

SC_WRAP(ssize_t, read, (int fd, void *bytes, size_t count)) {
    off_t offset = sc_database_may_be(fd) ? SC_KERNEL(SYS_lseek, fd, 0, SEEK_CUR) : -1;
    int source = offset < 0 ? fd : sc_database_source(fd, offset);
    if (source == fd)
        return SC_NEXT(read)(fd, bytes, count);
    long got = SC_KERNEL(SYS_pread64, source, bytes, count, offset);
    if (got > 0)
        SC_KERNEL(SYS_lseek, fd, offset + got, SEEK_SET);
    return sc_kernel_result(got);
}

static bool may_write(int fd) {
    return !sc_database_may_be(fd) || sc_kernel_result(sc_database_fill(fd)) == 0;
}

SC_WRAP(ssize_t, pwrite, (int fd, const void *bytes, size_t count, off_t offset)) {
    return may_write(fd) ? SC_NEXT(pwrite)(fd, bytes, count, offset) : -1;
}
SC_ALSO(pwrite, pwrite64);

SC_WRAP(ssize_t, write, (int fd, const void *bytes, size_t count)) {
    return may_write(fd) ? SC_NEXT(write)(fd, bytes, count) : -1;
}

SC_WRAP(int, ftruncate, (int fd, off_t length)) {
    return may_write(fd) ? SC_NEXT(ftruncate)(fd, length) : -1;
}
SC_ALSO(ftruncate, ftruncate64);

/* An allocator may ask for memory while dlsym is running, so this one never looks libc's up by itself. */
static void *(*next_mmap)(void *, size_t, int, int, int, off_t);

/* SQLite then reads instead. */
SC_WRAP(void *, mmap, (void *address, size_t length, int protection, int flags, int fd, off_t offset)) {
    if (!(flags & MAP_ANONYMOUS) && sc_database_may_be(fd) && sc_database_source(fd, offset) != fd)
        return (void *)sc_kernel_result(-ENODEV);
    return next_mmap ? next_mmap(address, length, protection, flags, fd, offset)
                     : (void *)sc_kernel_result(SC_KERNEL(SYS_mmap, address, length, protection, flags, fd, offset));
}
SC_ALSO(mmap, mmap64);

/* The first call may come from a signal handler or a vfork child, where dlsym is not safe. */
__attribute__((constructor)) static void find_libcs(void) {
    int error = errno;
    next_mmap = dlsym(RTLD_NEXT, "mmap");
    (void)sc_wrap_read(-1, NULL, 0);
    (void)sc_wrap_write(-1, NULL, 0);
    (void)sc_wrap_close(-1);
    errno = error;
}
