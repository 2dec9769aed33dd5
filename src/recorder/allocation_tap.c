/* Only the one library's import slots are changed, so the rest of the process allocates as before. They are never
 * changed back, because another thread may be inside the replacement. */
#include "recorder/allocation_tap.h"

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

enum { SPINS_BEFORE_YIELDING = 64 };

static sc_allocation_table table;
static atomic_bool locked;
static _Atomic sc_tap_stack_source stack_source;
static sc_tap_alarm on_alarm;
static int64_t alarm_bytes;

sc_allocation_table *sc_tap_lock(void) {
    for (unsigned spins = 0; atomic_exchange_explicit(&locked, true, memory_order_acquire); spins++)
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
    return &table;
}

void sc_tap_unlock(void) {
    atomic_store_explicit(&locked, false, memory_order_release);
}

void sc_tap_take_stacks(sc_tap_stack_source source) {
    stack_source = source;
}

void sc_tap_set_alarm(sc_tap_alarm wanted, int64_t live_bytes) {
    sc_tap_lock();
    on_alarm = wanted;
    alarm_bytes = live_bytes;
    sc_tap_unlock();
}

static int tapped_memalign(void **out, size_t alignment, size_t bytes) {
    int error = posix_memalign(out, alignment, bytes);
    sc_tap_stack_source source = atomic_load_explicit(&stack_source, memory_order_relaxed);
    int64_t size = (int64_t)(bytes & INT64_MAX);
    uint32_t stack = source ? source() : 0;
    sc_tap_lock();
    if (!error && *out)
        sc_allocation_add(&table, (uintptr_t)*out, size, stack);
    sc_tap_alarm due = error || table.live_bytes > alarm_bytes ? on_alarm : NULL;
    sc_tap_unlock();
    if (due)
        due(size, stack, error);
    return error;
}

/* The entry goes first: once the memory is free, another thread may be given the same address. */
static void tapped_free(void *memory) {
    sc_allocation_remove(sc_tap_lock(), (uintptr_t)memory);
    sc_tap_unlock();
    free(memory);
}

typedef struct {
    const char *name;
    uintptr_t base, read_only_start, read_only_end;
    const Elf64_Dyn *dynamic;
} loaded_library;

static int match_library(struct dl_phdr_info *info, size_t info_bytes, void *context) {
    loaded_library *library = context;
    (void)info_bytes;
    if (strcmp(sc_path_name(info->dlpi_name), library->name) != 0)
        return 0;
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);
    library->base = info->dlpi_addr;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        if (info->dlpi_phdr[i].p_type == PT_DYNAMIC)
            library->dynamic = (const Elf64_Dyn *)start;
        if (info->dlpi_phdr[i].p_type == PT_GNU_RELRO) {
            library->read_only_start = start & page_mask;
            library->read_only_end = (start + info->dlpi_phdr[i].p_memsz) & page_mask;
        }
    }
    return 1;
}

static uintptr_t dynamic_value(const loaded_library *library, Elf64_Sxword tag) {
    for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc's loader has added the base to these already, and musl's has not. */
static const void *dynamic_table(const loaded_library *library, Elf64_Sxword tag) {
    uintptr_t value = dynamic_value(library, tag);
    return (const void *)(value && value < library->base ? library->base + value : value);
}

static bool is_import(const Elf64_Rela *relocation) {
    uint64_t type = ELF64_R_TYPE(relocation->r_info);
#if defined(__x86_64__)
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#else
    (void)type;
    return false;
#endif
}

static bool write_slot(const loaded_library *library, uintptr_t slot, uintptr_t function) {
    size_t page_bytes = (size_t)getpagesize();
    void *page = (void *)(slot & ~(page_bytes - 1));
    bool read_only = slot >= library->read_only_start && slot < library->read_only_end;
    if (read_only && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    atomic_store((_Atomic uintptr_t *)slot, function);
    if (read_only)
        mprotect(page, page_bytes, PROT_READ);
    return true;
}

/* Whether the library imports `name`, and each of its slots now holds `function`. */
static bool rebind(const loaded_library *library, const char *name, uintptr_t function) {
    static const Elf64_Sxword lists[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    bool found = false;
    for (size_t list = 0; symbols && names && list < SC_COUNT(lists); list++) {
        const Elf64_Rela *relocations = dynamic_table(library, lists[list][0]);
        size_t count = relocations ? dynamic_value(library, lists[list][1]) / sizeof *relocations : 0;
        for (const Elf64_Rela *at = relocations; count--; at++) {
            if (!is_import(at) || strcmp(names + symbols[ELF64_R_SYM(at->r_info)].st_name, name) != 0)
                continue;
            if (!write_slot(library, library->base + at->r_offset, function))
                return false;
            found = true;
        }
    }
    return found;
}

static void lock_for_fork(void) {
    sc_tap_lock();
}

const char *sc_tap_install(const char *name) {
    static bool survives_fork;
    loaded_library library = {.name = name};
    dl_iterate_phdr(match_library, &library);
    if (!library.dynamic)
        return "PyTorch's allocator library is not loaded";
    if (!survives_fork && pthread_atfork(lock_for_fork, sc_tap_unlock, sc_tap_unlock) != 0)
        return "there is no memory to spare";
    survives_fork = true;
    if (!rebind(&library, "free", (uintptr_t)tapped_free) ||
        !rebind(&library, "posix_memalign", (uintptr_t)tapped_memalign))
        return "this build of PyTorch does not allocate through the C library's posix_memalign";
    return NULL;
}
