/* The allocations that are alive, those that were alive at the peak, and the latest events. It has no lock of its own,
 * and never calls malloc, because it is used from inside an allocator. A zeroed table is empty. */
#ifndef SC_RECORDER_ALLOCATIONS_TABLE_H
#define SC_RECORDER_ALLOCATIONS_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uintptr_t address; /* never 0 */
    int64_t bytes;
    uint64_t serial; /* from 1, in order of allocation */
    uint32_t stack;
    uint32_t tag; /* the table's `tag` when it was made, unless it has been changed since */
} sc_allocation;

typedef struct {
    uintptr_t address;
    int64_t bytes, time_us;
    uint32_t stack;
    bool is_free;
} sc_allocation_event;

typedef struct {
    int64_t live_bytes, peak_bytes;
    int64_t recent_peak_bytes;    /* since its reader last set it back */
    uint64_t serial, peak_serial; /* of the latest allocation, and of the one that made the peak */
    uint32_t tag;
    bool overflowed; /* the table could not grow, so an allocation went uncounted */

    sc_allocation *slots;
    size_t count, capacity;
    sc_allocation *departed; /* alive at the peak, and freed since */
    size_t departed_count;
    sc_allocation_event *history;
    size_t history_capacity;
    uint64_t events;
} sc_allocation_table;

void sc_allocation_add(sc_allocation_table *table, uintptr_t address, int64_t bytes, uint32_t stack);

/* Ignores an address that it does not know. */
void sc_allocation_remove(sc_allocation_table *table, uintptr_t address);

/* NULL if it is not alive. Valid until the table changes. */
sc_allocation *sc_allocation_find(const sc_allocation_table *table, uintptr_t address);

/* Keeps the latest `events` from now on, and as many of the earlier ones as fit. False if there is no room. */
bool sc_allocation_keep_history(sc_allocation_table *table, size_t events);

/* Each fills `out` and returns how many it wrote. There must be room for `count`, for `count + departed_count`, and
 * for sc_allocation_history_count. Only the history has an order: oldest first. */
size_t sc_allocation_copy_live(const sc_allocation_table *table, sc_allocation *out);
size_t sc_allocation_copy_peak(const sc_allocation_table *table, sc_allocation *out);
size_t sc_allocation_copy_history(const sc_allocation_table *table, sc_allocation_event *out);

size_t sc_allocation_history_count(const sc_allocation_table *table);

/* Gives back its memory, and leaves it empty. */
void sc_allocation_clear(sc_allocation_table *table);

#endif
