/* Open addressing with linear probing, at most half full. A removal closes its gap, so lookups stay short however many
 * allocations come and go.
 *
 * The peak is never copied. What was alive at it is whatever is older than it and still alive, and whatever is older
 * and has been freed since; the second list is emptied by each new peak. So a tag that is given after the peak, as a
 * gradient's is, still describes the peak. */
#include "recorder/allocations/table.h"

#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"

enum { FIRST_CAPACITY = 1024 };

static void *map(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void unmap(void *memory, size_t bytes) {
    if (memory)
        munmap(memory, bytes);
}

/* The slots, and after them room for all of a half-full table to depart. */
static size_t mapping_bytes(size_t capacity) {
    return (capacity + capacity / 2) * sizeof(sc_allocation);
}

static size_t home_of(const sc_allocation_table *table, uintptr_t address) {
    return (size_t)(((uint64_t)address * 0x9E3779B97F4A7C15u) >> 32) & (table->capacity - 1);
}

/* The slot that holds `address`, or the empty one where it would go. */
static sc_allocation *slot_for(const sc_allocation_table *table, uintptr_t address) {
    size_t at = home_of(table, address);
    while (table->slots[at].address && table->slots[at].address != address)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

static bool grow(sc_allocation_table *table) {
    sc_allocation_table old = *table;
    size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    sc_allocation *slots = map(mapping_bytes(capacity));
    if (!slots)
        return false;
    table->slots = slots;
    table->capacity = capacity;
    table->departed = slots + capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].address)
            *slot_for(table, old.slots[i].address) = old.slots[i];
    for (size_t i = 0; i < old.departed_count; i++)
        table->departed[i] = old.departed[i];
    unmap(old.slots, mapping_bytes(old.capacity));
    return true;
}

static void remember(sc_allocation_table *table, const sc_allocation *allocation, bool is_free) {
    if (table->history_capacity)
        table->history[table->events++ % table->history_capacity] =
            (sc_allocation_event){allocation->address, allocation->bytes, sc_clock_read_ns(CLOCK_REALTIME) / 1000,
                                  allocation->stack, is_free};
}

void sc_allocation_add(sc_allocation_table *table, uintptr_t address, int64_t bytes, uint32_t stack) {
    if (2 * table->count >= table->capacity && !grow(table)) {
        table->overflowed = true;
        return;
    }
    sc_allocation *slot = slot_for(table, address);
    if (slot->address) { /* something that is not watched has freed it */
        sc_allocation_remove(table, address);
        slot = slot_for(table, address);
    }
    *slot = (sc_allocation){address, bytes, ++table->serial, stack, table->tag};
    table->count++;
    table->live_bytes += bytes;
    if (table->live_bytes > table->recent_peak_bytes)
        table->recent_peak_bytes = table->live_bytes;
    if (table->live_bytes > table->peak_bytes) {
        table->peak_bytes = table->live_bytes;
        table->peak_serial = table->serial;
        table->departed_count = 0;
    }
    remember(table, slot, false);
}

sc_allocation *sc_allocation_find(const sc_allocation_table *table, uintptr_t address) {
    sc_allocation *slot = table->count ? slot_for(table, address) : NULL;
    return slot && slot->address ? slot : NULL;
}

static void close_gap(sc_allocation_table *table, size_t gap) {
    size_t mask = table->capacity - 1;
    for (size_t at = (gap + 1) & mask; table->slots[at].address; at = (at + 1) & mask) {
        size_t from_home = (at - home_of(table, table->slots[at].address)) & mask;
        if (from_home >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].address = 0;
}

void sc_allocation_remove(sc_allocation_table *table, uintptr_t address) {
    sc_allocation *slot = sc_allocation_find(table, address);
    if (!slot)
        return;
    remember(table, slot, true);
    if (slot->serial <= table->peak_serial)
        table->departed[table->departed_count++] = *slot;
    table->live_bytes -= slot->bytes;
    table->count--;
    close_gap(table, (size_t)(slot - table->slots));
}

size_t sc_allocation_history_count(const sc_allocation_table *table) {
    return table->events < table->history_capacity ? (size_t)table->events : table->history_capacity;
}

static size_t copy_latest(const sc_allocation_table *table, sc_allocation_event *out, size_t most) {
    size_t kept = sc_allocation_history_count(table), count = kept < most ? kept : most;
    for (size_t i = 0; i < count; i++)
        out[i] = table->history[(table->events - count + i) % table->history_capacity];
    return count;
}

bool sc_allocation_keep_history(sc_allocation_table *table, size_t events) {
    if (events == table->history_capacity)
        return true;
    sc_allocation_event *history = events ? map(events * sizeof *history) : NULL;
    if (events && !history)
        return false;
    table->events = history ? copy_latest(table, history, events) : 0;
    unmap(table->history, table->history_capacity * sizeof *history);
    table->history = history;
    table->history_capacity = events;
    return true;
}

size_t sc_allocation_copy_history(const sc_allocation_table *table, sc_allocation_event *out) {
    return copy_latest(table, out, SIZE_MAX);
}

static size_t copy_up_to(const sc_allocation_table *table, uint64_t serial, sc_allocation *out) {
    size_t count = 0;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].address && table->slots[i].serial <= serial)
            out[count++] = table->slots[i];
    return count;
}

size_t sc_allocation_copy_live(const sc_allocation_table *table, sc_allocation *out) {
    return copy_up_to(table, table->serial, out);
}

size_t sc_allocation_copy_peak(const sc_allocation_table *table, sc_allocation *out) {
    size_t count = copy_up_to(table, table->peak_serial, out);
    for (size_t i = 0; i < table->departed_count; i++)
        out[count++] = table->departed[i];
    return count;
}

void sc_allocation_clear(sc_allocation_table *table) {
    unmap(table->slots, mapping_bytes(table->capacity));
    unmap(table->history, table->history_capacity * sizeof *table->history);
    memset(table, 0, sizeof *table);
}
