/* What the recorder finds by name in this library. */
#include "capture/overlay_link.h"
#include "overlay/cost.h"
#include "overlay/lock.h"
#include "overlay/ownership.h"
#include "overlay/state.h"

static int64_t lost_ns(pid_t id) {
    sc_lock lock;
    if (sc_cost_is_copying() && sc_lock_take(&lock) == 0) /* which the copier holds */
        sc_lock_release(&lock);
    return sc_cost_lost_ns(id);
}

__attribute__((visibility("default"))) void stepscope_overlay_move(void) {
    if (sc_state_active())
        sc_state_move();
}

__attribute__((visibility("default"))) const sc_overlay_link stepscope_overlay_link = {
    lost_ns, sc_cost_lost_cpu_ns, sc_cost_is_copying, sc_own_expect_temporary};
