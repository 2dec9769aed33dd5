#include "evidence/memory/lines.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/samples.h"
#include "evidence/stacks/sources.h"

enum { FEWEST_WATCHED_STEPS = 3 };

bool sc_memory_place_of(const sc_evidence *evidence, const sc_process *process, const sc_memory_site *site,
                        sc_place *out) {
    if (!site->file)
        return site->frame && site->frame < process->frames.count && sc_place_of(evidence, process, site->frame, out);
    *out = (sc_place){sc_sources_path(evidence, site->file), site->line, site->function,
                      sc_sources_line(evidence, site->file, site->line), NAN};
    return true;
}

static void add_line(sc_arena *arena, sc_memory_lines *lines, const sc_memory_line *line) {
    SC_EACH (known, lines) {
        if (known->part == line->part && known->place.line == line->place.line &&
            sc_equal(known->place.file, line->place.file)) {
            known->bytes += line->bytes;
            known->count += line->count;
            return;
        }
    }
    *SC_PUSH(arena, lines) = *line;
}

static int largest_first(const void *a, const void *b) {
    const sc_memory_line *left = a, *right = b;
    return left->bytes != right->bytes ? SC_ORDER(right->bytes, left->bytes)
                                       : SC_ORDER(left->place.line, right->place.line);
}

sc_memory_lines sc_memory_lines_of(const sc_evidence *evidence, const sc_process *process,
                                   const sc_memory_sites *sites) {
    sc_memory_lines lines = {0};
    SC_EACH (site, sites) {
        sc_memory_line line = {.part = site->part, .bytes = site->bytes, .count = site->count};
        if (sc_memory_place_of(evidence, process, site, &line.place))
            add_line(evidence->arena, &lines, &line);
    }
    SC_SORT(&lines, largest_first);
    return lines;
}

sc_memory_lines sc_memory_lines_beyond(sc_arena *arena, const sc_memory_lines *more, const sc_memory_lines *less) {
    sc_memory_lines lines = {0};
    SC_EACH (line, more)
        add_line(arena, &lines, &(sc_memory_line){line->place, SC_MEMORY_PART_COUNT, line->bytes, line->count});
    SC_EACH (line, less)
        add_line(arena, &lines, &(sc_memory_line){line->place, SC_MEMORY_PART_COUNT, -line->bytes, -line->count});
    SC_SORT(&lines, largest_first);
    while (lines.count && lines.items[lines.count - 1].bytes <= 0)
        lines.count--;
    return lines;
}

/* One step's census is two facts: the glue's, and what the extension counted. */
typedef struct {
    sc_memory_holders_fact named; /* its id is 0 if there is no census */
    double host_room;
} census;

/* The latest at or before `step`. */
static census census_by(const sc_process *process, int64_t step) {
    census found = {{.collects = true, .room = NAN}, NAN};
    SC_EACH (named, &process->facts.memory_holders)
        if (named->id > found.named.id && named->id <= step)
            found.named = *named;
    SC_EACH (counted, &process->facts.memory_censuses) {
        if (counted->id != found.named.id)
            continue;
        found.host_room = counted->host_room;
        found.named.sites = found.named.sites.count ? found.named.sites : counted->sites;
    }
    return found;
}

/* Without a name, and empty, if the census did not meet it. */
static sc_memory_holder holder_in(const census *taken, const char *name) {
    SC_EACH (holder, &taken->named.holders)
        if (sc_equal(holder->name, name))
            return *holder;
    return (sc_memory_holder){0};
}

static bool has_grown(const sc_memory_holder *before, const sc_memory_holder *after) {
    return after->nodes > before->nodes || after->bytes > before->bytes;
}

static int fastest_first(const void *a, const void *b) {
    const sc_memory_holder *left = a, *right = b;
    return left->bytes != right->bytes ? SC_ORDER(right->bytes, left->bytes) : strcmp(left->name, right->name);
}

/* A holder must have grown twice running, which a variable that is merely assigned late does not. */
static void find_growing_holders(sc_arena *arena, sc_memory_rank *rank, const census taken[3], double steps) {
    SC_EACH (last, &taken[2].named.holders) {
        sc_memory_holder first = holder_in(&taken[0], last->name), middle = holder_in(&taken[1], last->name);
        if (!has_grown(&first, &middle) || !has_grown(&middle, last))
            continue;
        bool graph_grew_before = first.name && middle.nodes > first.nodes;
        *SC_PUSH(arena, &rank->growing_holders) = (sc_memory_holder){
            last->name, (last->count - middle.count) / steps, (last->bytes - middle.bytes) / steps,
            graph_grew_before ? (last->nodes - middle.nodes) / steps : 0, (last->viewed - middle.viewed) / steps};
    }
    SC_SORT(&rank->growing_holders, fastest_first);
}

void sc_memory_compare_censuses(const sc_evidence *evidence, sc_memory_rank *rank) {
    census taken[3];
    const sc_memory_holders_fact *middle = &taken[1].named, *last = &taken[2].named;
    taken[2] = census_by(rank->process, (int64_t)rank->steps.count);
    taken[1] = census_by(rank->process, 3 * last->id / 4);
    taken[0] = census_by(rank->process, middle->id - 1);
    rank->room_step = last->id;
    rank->host_room = taken[2].host_room;
    rank->room = isnan(last->room) ? rank->host_room : last->room;
    rank->room = rank->room < 0 ? NAN : rank->room;
    rank->collector_is_off = !last->collects;
    if (!middle->id)
        return;
    double steps = (double)(last->id - middle->id);
    sc_memory_lines later = sc_memory_lines_of(evidence, rank->process, &last->sites);
    sc_memory_lines earlier = sc_memory_lines_of(evidence, rank->process, &middle->sites);
    rank->growing_lines = sc_memory_lines_beyond(evidence->arena, &later, &earlier);
    SC_EACH (line, &rank->growing_lines) {
        line->bytes /= steps;
        line->count /= steps;
    }
    find_growing_holders(evidence->arena, rank, taken, steps);
}

sc_places sc_memory_storing_lines(const sc_evidence *evidence, const sc_process *process, const char *holder) {
    sc_places places = {0};
    SC_EACH (store, &process->facts.memory_stores) {
        sc_memory_site site = {.file = store->noted.file, .line = store->noted.line, .function = store->noted.function};
        sc_place place;
        if (sc_equal(store->holder, holder) && sc_memory_place_of(evidence, process, &site, &place))
            *SC_PUSH(evidence->arena, &places) = place;
    }
    return places;
}

static int most_unused_first(const void *a, const void *b) {
    const sc_memory_unused *left = a, *right = b;
    return left->bytes != right->bytes ? SC_ORDER(right->bytes, left->bytes) : strcmp(left->name, right->name);
}

/* What is still growing is a leak. Threads, workers and compiled kernels read data and weights, but no checkpoint. */
void sc_memory_find_unused(const sc_evidence *evidence, sc_memory_rank *rank) {
    const sc_memory_untouched_fact *seen = &rank->process->facts.memory_untouched;
    rank->unused_steps = seen->steps;
    SC_EACH (holder, &seen->holders) {
        bool grows = false;
        SC_EACH (growing, &rank->growing_holders)
            grows |= sc_equal(growing->name, holder->name);
        if (grows)
            continue;
        const char *unknown =
            seen->failure ? seen->failure
            : !seen->sees_every_reader && !holder->is_checkpoint
                ? sc_format(evidence->arena, "workers, threads or compiled code may read `%s`", holder->name)
            : seen->steps < FEWEST_WATCHED_STEPS ? "too few steps were watched"
                                                 : NULL;
        if (unknown)
            rank->unused_unknown = unknown;
        else
            *SC_PUSH(evidence->arena, &rank->unused) = (sc_memory_unused){
                holder->name, holder->bytes, sc_memory_lines_of(evidence, rank->process, &holder->sites)};
    }
    SC_SORT(&rank->unused, most_unused_first);
}
