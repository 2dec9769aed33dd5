#include "overlay/kernel.h"

#include <stdarg.h>
#include <unistd.h>

#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif

long sc_kernel_call(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#else
#error "stepscope's overlay supports x86-64 and AArch64"
#endif
}

/* Before glibc 2.36, dlsym(RTLD_NEXT) finds the oldest version. dlvsym alone would pass over other preloaded libraries.
 */
void *sc_kernel_next_since(void **found, const char *name, const char *version) {
    void *function = __atomic_load_n(found, __ATOMIC_RELAXED);
    if (function)
        return function;
    function = dlsym(RTLD_NEXT, name);
#ifdef __GLIBC__
    void *newer = dlvsym(RTLD_NEXT, name, version);
    Dl_info first, second;
    if (newer && dladdr(function, &first) && dladdr(newer, &second) && first.dli_fbase == second.dli_fbase)
        function = newer;
#else
    (void)version;
#endif
    __atomic_store_n(found, function, __ATOMIC_RELAXED);
    return function;
}

int sc_kernel_stat(int at, const char *path, struct stat *status, int flags) {
    *status = (struct stat){0};
    return (int)SC_KERNEL(SYS_newfstatat, at, path, status, flags);
}

int sc_kernel_readlink(const char *path, char text[PATH_MAX]) {
    text[0] = '\0';
    long length = SC_KERNEL(SYS_readlinkat, AT_FDCWD, path, text, PATH_MAX - 1);
    if (length >= 0)
        text[length] = '\0';
    return (int)length;
}

int sc_kernel_access(int at, const char *path, int mode, int flags) {
    long result = flags ? SC_KERNEL(SYS_faccessat2, at, path, mode, flags) : -ENOSYS;
    /* Older container sandboxes answer EPERM to a call that they don't know. */
    if (result != -ENOSYS && result != -EPERM)
        return (int)result;
    struct stat status;
    if ((flags & AT_SYMLINK_NOFOLLOW) && sc_kernel_stat(at, path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(status.st_mode))
        return 0;
    return (int)SC_KERNEL(SYS_faccessat, at, path, mode);
}

int sc_join(char out[PATH_MAX], ...) {
    va_list parts;
    va_start(parts, out);
    size_t used = 0;
    for (const char *part; (part = va_arg(parts, const char *));) {
        size_t length = strlen(part);
        if (used + length < PATH_MAX)
            memmove(out + used, part, length);
        used += length;
    }
    va_end(parts);
    /* An empty path names nothing, where one cut short could name the wrong thing. */
    out[used < PATH_MAX ? used : 0] = '\0';
    return used < PATH_MAX ? 0 : -ENAMETOOLONG;
}

sc_short_text sc_numbered(const char *prefix, uint64_t number) {
    sc_short_text result = {{0}};
    size_t end = strlen(prefix);
    memcpy(result.text, prefix, end);
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        end++;
    do
        result.text[end--] = (char)('0' + number % 10);
    while (number /= 10);
    return result;
}
