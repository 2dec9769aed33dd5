#include "launch/attach/interpreter/symbols.h"

#include <string.h>

enum { MOST_SEGMENTS = 64, MOST_TAGS = 256, LONGEST_CHAIN = 256, LONGEST_NAME = 64, PAGE_BYTES = 4096 };
enum { SEGMENT_LOAD = 1, SEGMENT_DYNAMIC = 2, TAG_HASH = 4, TAG_NAMES = 5, TAG_SYMBOLS = 6, TAG_GNU_HASH = 0x6ffffef5 };

/* These follow the ELF specification, since not every system has <elf.h>. */
typedef struct {
    char identity[24]; /* with the type, machine and version */
    uint64_t entry, segments_at, sections_at;
    uint32_t flags;
    uint16_t header_bytes, segment_bytes, segments;
} elf_header;

typedef struct {
    uint32_t type, flags;
    uint64_t offset, address, physical, file_bytes, memory_bytes, alignment;
} elf_segment;

typedef struct {
    uint32_t name;
    uint16_t kind, section;
    uint64_t address, bytes;
} elf_symbol;

typedef struct {
    const sc_foreign *memory;
    const char *name;
    uint64_t shift; /* from the file's addresses to the process's */
    uint64_t hash, gnu_hash, names, symbols;
} lookup;

static uint64_t find_dynamic(lookup *l, uint64_t image) {
    elf_header header;
    elf_segment segments[MOST_SEGMENTS];
    if (!sc_foreign_read(l->memory, image, &header, sizeof header) || memcmp(header.identity, "\177ELF\2\1", 6) != 0 ||
        header.segments > MOST_SEGMENTS ||
        !sc_foreign_read(l->memory, image + header.segments_at, segments, header.segments * sizeof *segments))
        return 0;
    uint64_t dynamic = 0;
    for (size_t i = header.segments; i--;) {
        if (segments[i].type == SEGMENT_LOAD)
            l->shift = image - segments[i].address / PAGE_BYTES * PAGE_BYTES;
        if (segments[i].type == SEGMENT_DYNAMIC)
            dynamic = segments[i].address;
    }
    return dynamic ? l->shift + dynamic : 0;
}

static void find_tables(lookup *l, uint64_t image) {
    uint64_t dynamic = find_dynamic(l, image), tag[2];
    for (size_t i = 0; dynamic && i < MOST_TAGS; i++) {
        if (!sc_foreign_read(l->memory, dynamic + i * sizeof tag, tag, sizeof tag) || !tag[0])
            return;
        uint64_t *table = tag[0] == TAG_HASH       ? &l->hash
                          : tag[0] == TAG_GNU_HASH ? &l->gnu_hash
                          : tag[0] == TAG_NAMES    ? &l->names
                          : tag[0] == TAG_SYMBOLS  ? &l->symbols
                                                   : NULL;
        if (table) /* glibc has shifted these, and musl has not */
            *table = tag[1] < image ? tag[1] + l->shift : tag[1];
    }
}

static uint32_t number_at(const lookup *l, uint64_t table, uint64_t index) {
    uint32_t number;
    return sc_foreign_read(l->memory, table + index * sizeof number, &number, sizeof number) ? number : 0;
}

static uint64_t address_if_named(const lookup *l, uint64_t index) {
    elf_symbol symbol;
    char name[LONGEST_NAME];
    size_t bytes = strlen(l->name) + 1;
    bool is_it = bytes <= sizeof name &&
                 sc_foreign_read(l->memory, l->symbols + index * sizeof symbol, &symbol, sizeof symbol) &&
                 symbol.section && sc_foreign_read(l->memory, l->names + symbol.name, name, bytes) &&
                 memcmp(name, l->name, bytes) == 0;
    return is_it ? l->shift + symbol.address : 0;
}

static uint64_t by_gnu_hash(const lookup *l) {
    uint32_t hash = 5381;
    for (const char *at = l->name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    uint64_t buckets = number_at(l, l->gnu_hash, 0), first = number_at(l, l->gnu_hash, 1);
    uint64_t buckets_at = 4 + 2 * (uint64_t)number_at(l, l->gnu_hash, 2); /* past the header and a Bloom filter */
    uint64_t index = buckets ? number_at(l, l->gnu_hash, buckets_at + hash % buckets) : 0, address = 0;
    for (size_t i = 0; index && index >= first && !address && i < LONGEST_CHAIN; i++) {
        address = address_if_named(l, index);
        index = number_at(l, l->gnu_hash, buckets_at + buckets + index - first) & 1 ? 0 : index + 1;
    }
    return address;
}

static uint64_t by_hash(const lookup *l) {
    uint32_t hash = 0;
    for (const char *at = l->name; *at; at++) {
        hash = (hash << 4) + (unsigned char)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t buckets = number_at(l, l->hash, 0), address = 0;
    uint64_t index = buckets ? number_at(l, l->hash, 2 + hash % buckets) : 0;
    for (size_t i = 0; index && !address && i < LONGEST_CHAIN; i++) {
        address = address_if_named(l, index);
        index = number_at(l, l->hash, 2 + buckets + index);
    }
    return address;
}

uint64_t sc_symbol_find(const sc_foreign *memory, uint64_t image, const char *name) {
    lookup l = {memory, name};
    find_tables(&l, image);
    return l.gnu_hash ? by_gnu_hash(&l) : l.hash ? by_hash(&l) : 0;
}
