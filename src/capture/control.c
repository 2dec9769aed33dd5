#include "capture/control.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/futex.h"

/* Takes over `fd`. */
static sc_status map(sc_control **out, int fd, const char *path, sc_error *err) {
    void *mapping = mmap(NULL, sizeof(sc_control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    sc_status status = mapping == MAP_FAILED ? sc_fail_errno(err, "cannot map %s", path) : SC_OK;
    close(fd);
    if (status == SC_OK)
        *out = mapping;
    return status;
}

sc_status sc_control_create(sc_control **out, const char *path, sc_error *err) {
    static const sc_control empty; /* written out, so that its pages exist even if the disk fills later */
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return sc_fail_errno(err, "cannot create %s", path);
    if (sc_file_write_all(fd, &empty, sizeof empty))
        return map(out, fd, path, err);
    sc_status status = sc_fail_errno(err, "cannot write %s", path);
    close(fd);
    return status;
}

sc_status sc_control_attach(sc_control **out, const char *path, sc_error *err) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return sc_fail_errno(err, "cannot open %s", path);
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_size == sizeof(sc_control))
        return map(out, fd, path, err);
    close(fd);
    return sc_fail(err, SC_ERR_INPUT, "%s belongs to another version of stepscope", path);
}

void sc_control_detach(sc_control *control) {
    if (control)
        munmap(control, sizeof *control);
}

void sc_control_mark_started(const sc_control *control) {
    int fd = control->started_path[0] ? open(control->started_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (fd >= 0)
        close(fd);
}

void sc_control_add_period(sc_control *control, int64_t steps) {
    for (int i = 0; i < SC_MOST_PERIODS; i++) {
        int64_t found = 0;
        if (atomic_compare_exchange_strong(&control->periods[i], &found, steps) || found == steps)
            return;
    }
}

void sc_control_wait(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns) {
    sc_futex_wait(word, seen, timeout_ns);
}

void sc_control_signal(_Atomic uint32_t *word) {
    atomic_fetch_add(word, 1);
    sc_futex_wake(word);
}
