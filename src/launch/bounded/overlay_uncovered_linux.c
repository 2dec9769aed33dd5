#include "launch/bounded/overlay.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/text.h"

static const char *elf_escapes(int fd) {
    Elf64_Ehdr header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return "is a 32-bit program";
    for (uint64_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (pread(fd, &segment, sizeof segment, (off_t)(header.e_phoff + i * header.e_phentsize)) != sizeof segment)
            return NULL; /* damaged: it will not start at all */
        if (segment.p_type != PT_INTERP)
            continue;
        char loader[256] = "";
        size_t length = segment.p_filesz < sizeof loader ? segment.p_filesz : sizeof loader - 1;
        bool musl = pread(fd, loader, length, (off_t)segment.p_offset) > 0 && strstr(loader, "ld-musl");
        return musl ? "is built on musl, not glibc" : NULL;
    }
    return "is statically linked";
}

/* The loader ignores LD_PRELOAD for a program that gains privileges as it starts. */
static const char *privilege_escapes(const char *path, const struct stat *status) {
    if ((status->st_mode & S_ISUID) && status->st_uid != getuid())
        return "is setuid";
    if ((status->st_mode & S_ISGID) && (status->st_mode & S_IXGRP) && status->st_gid != getgid())
        return "is setgid";
    return getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0 ? "has file capabilities" : NULL;
}

const char *sc_overlay_uncovered(sc_arena *arena, const char *path) {
    for (int depth = 0; depth < 5; depth++) {
        struct stat status;
        if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
            return NULL;
        char line[256] = "";
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        bool script = fd >= 0 && read(fd, line, sizeof line - 1) > 2 && sc_starts_with(line, "#!");
        const char *reason = script ? NULL : privilege_escapes(path, &status);
        if (fd >= 0) {
            reason = reason ? reason : elf_escapes(fd);
            close(fd);
        }
        if (reason)
            return depth ? sc_format(arena, "its interpreter %s %s", path, reason) : sc_format(arena, "it %s", reason);
        if (!script)
            return NULL;
        const char *interpreter = line + 2 + strspn(line + 2, " \t");
        path = sc_copy_bytes(arena, interpreter, strcspn(interpreter, " \t\n"));
    }
    return NULL;
}
