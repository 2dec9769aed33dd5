/* Loading a library that the run has just built.
 *
 * dlopen searches the RUNPATH of whoever it returns to, so the wrapper must leave no frame of its own. C can't promise
 * a tail call, hence the few instructions below. */
#include "overlay/view.h"

typedef struct {
    const char *path;
    void *dlopen;
} onward; /* returned in two registers */

__attribute__((used)) onward sc_wrap_dlopen_onward(const char *path);

onward sc_wrap_dlopen_onward(const char *path) {
    static _Thread_local char buffer[PATH_MAX];
    static void *next;
    const char *place = path;
    if (path && strchr(path, '/') && !strchr(path, '$') && sc_view_locate(AT_FDCWD, &place, SC_FOLLOW, buffer) != 0)
        place = path;
    /* A real library keeps the name it was asked for by, which its $ORIGIN depends on. */
    bool ours = place == buffer && sc_overlay_within(place, sc_state_folder());
    struct stat status;
    bool moved = place == buffer && sc_kernel_stat(AT_FDCWD, path, &status, 0) != 0;
    return (onward){ours || moved ? place : path, sc_kernel_next(&next, "dlopen")};
}

#if defined(__x86_64__)
#define BODY                                                                                                           \
    "endbr64\n"                                                                                                        \
    "push %rsi\n"                                                                                                      \
    "call sc_wrap_dlopen_onward\n"                                                                                     \
    "pop %rsi\n"                                                                                                       \
    "mov %rax, %rdi\n"                                                                                                 \
    "jmp *%rdx\n"
#else
#define BODY                                                                                                           \
    "hint #34\n" /* bti c */                                                                                           \
    "stp x1, x30, [sp, #-16]!\n"                                                                                       \
    "bl sc_wrap_dlopen_onward\n"                                                                                       \
    "mov x16, x1\n"                                                                                                    \
    "ldp x1, x30, [sp], #16\n"                                                                                         \
    "br x16\n"
#endif

__asm__(".pushsection .text\n.balign 16\n.globl dlopen\n.type dlopen, %function\ndlopen:\n" BODY
        ".size dlopen, . - dlopen\n.popsection");
