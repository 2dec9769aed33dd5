#include "overlay/lock.h"

#include <signal.h>
#include <sys/file.h>

#include "overlay/cost.h"

int sc_lock_take(sc_lock *lock) {
    sc_cost_begin();
    lock->fd = sc_state_filter() ? sc_state_open("lock", O_RDWR | O_CREAT) : -EROFS;
    if (lock->fd < 0) {
        sc_cost_end();
        return lock->fd == -ENOENT ? -EROFS : lock->fd;
    }
    uint64_t all = UINT64_MAX;
    SC_KERNEL(SYS_rt_sigprocmask, SIG_BLOCK, &all, &lock->signals, sizeof all);
    /* Some cluster file systems have no locks. The real files are safe without one; it keeps the view consistent. */
    while (SC_KERNEL(SYS_flock, lock->fd, LOCK_EX) == -EINTR)
        continue;
    sc_cost_end_abandoned_copy();
    return 0;
}

void sc_lock_release(const sc_lock *lock) {
    /* Closing is not enough: another thread may have forked a child that shares the descriptor. */
    SC_KERNEL(SYS_flock, lock->fd, LOCK_UN);
    sc_kernel_close(lock->fd);
    sc_cost_end();
    SC_KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &lock->signals, NULL, sizeof lock->signals);
}
