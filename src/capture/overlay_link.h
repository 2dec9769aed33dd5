/* What the overlay library offers the recorder in the same process, which finds it by this symbol. It needs libc only.
 */
#ifndef SC_CAPTURE_OVERLAY_LINK_H
#define SC_CAPTURE_OVERLAY_LINK_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SC_OVERLAY_LINK_SYMBOL "stepscope_overlay_link"

/* A `void (void)` function, for a process with one thread: from now on, it is in the overlay that its variables name.
 */
#define SC_OVERLAY_MOVE_SYMBOL "stepscope_overlay_move"

typedef struct {
    /* A running total of the time that a thread of this process has lost to the overlay: its own detours, and every
     * large copy in the run, which it may have been waiting for. While such a copy lasts, this waits. */
    int64_t (*lost_ns)(pid_t thread);

    /* The same for the thread's processor time. It does not wait. */
    int64_t (*lost_cpu_ns)(pid_t thread);

    bool (*is_copying)(void);

    /* Says that what the calling thread makes, from now until it says otherwise, has a random name. Calls nest. */
    void (*expect_temporary)(bool expected);
} sc_overlay_link;
_Static_assert(sizeof(sc_overlay_link) == 4 * sizeof(void *),
               "two libraries share this: a new layout needs a new symbol");

#endif
