#include "evidence/memory/lines.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/stacks/samples.h"
#include "evidence/stacks/sources.h"

/* A site on the CPU has a stack, and one on a device has a line. */
static bool place_of_site(const sc_evidence *evidence, const sc_process *process, yyjson_val *site, sc_place *out) {
    const char *file = sc_json_string(site, "file", NULL);
    int64_t frame = sc_json_int(site, "frame", 0);
    if (!file)
        return frame > 0 && (size_t)frame < process->frames.count &&
               sc_place_of(evidence, process, (uint32_t)frame, out);
    int line = (int)sc_json_int(site, "line", 0);
    *out = (sc_place){sc_path_join(evidence->arena, sc_json_string(evidence->manifest, "cwd", "."), file), line,
                      sc_json_string(site, "function", "?"), sc_sources_line(evidence, file, line), NAN};
    return true;
}

static sc_memory_part part_of_site(yyjson_val *site) {
    sc_memory_part part = 0;
    while (part < SC_MEMORY_PART_COUNT && !sc_equal(sc_memory_part_names[part], sc_json_string(site, "part", NULL)))
        part++;
    return part;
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

sc_memory_lines sc_memory_lines_of(const sc_evidence *evidence, const sc_process *process, yyjson_val *fact) {
    sc_memory_lines lines = {0};
    yyjson_val *sites = sc_json_get(fact, "sites"), *site;
    size_t i, n;
    yyjson_arr_foreach (sites, i, n, site) {
        sc_memory_line line = {.part = part_of_site(site),
                               .bytes = sc_json_number(site, "bytes", 0),
                               .count = sc_json_number(site, "count", 0)};
        if (place_of_site(evidence, process, site, &line.place))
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

/* One step's census is two facts: the extension's, and the glue's. */
typedef struct {
    int64_t step;
    yyjson_val *counted, *named;
} census;

/* The latest at or before `step`. Without one, `named` is NULL. */
static census census_by(const sc_process *process, int64_t step) {
    census found = {0};
    SC_EACH_FACT (fact, process, "memory_holders") {
        int64_t id = sc_json_int(fact->data, "id", 0);
        if (id > found.step && id <= step)
            found = (census){id, NULL, fact->data};
    }
    SC_EACH_FACT (fact, process, "memory_census")
        if (sc_json_int(fact->data, "id", 0) == found.step)
            found.counted = fact->data;
    return found;
}

static sc_memory_lines lines_of_census(const sc_evidence *evidence, const sc_process *process, const census *taken) {
    return sc_memory_lines_of(evidence, process, sc_json_get(taken->named, "sites") ? taken->named : taken->counted);
}

static double gain(yyjson_val *before, yyjson_val *after, const char *key) {
    return sc_json_number(after, key, 0) - sc_json_number(before, key, 0);
}

static bool has_grown(yyjson_val *before, yyjson_val *after) {
    return gain(before, after, "nodes") > 0 || gain(before, after, "bytes") > 0;
}

static int fastest_first(const void *a, const void *b) {
    const sc_memory_holder *left = a, *right = b;
    return left->bytes != right->bytes ? SC_ORDER(right->bytes, left->bytes) : strcmp(left->name, right->name);
}

/* A holder must have grown twice running, which a variable that is merely assigned late does not. */
static void find_growing_holders(sc_arena *arena, sc_memory_rank *rank, const census taken[3]) {
    yyjson_val *holders = sc_json_get(taken[2].named, "holders"), *key, *last;
    double steps = (double)(taken[2].step - taken[1].step);
    size_t i, n;
    yyjson_obj_foreach (holders, i, n, key, last) {
        const char *name = yyjson_get_str(key);
        yyjson_val *first = yyjson_obj_get(sc_json_get(taken[0].named, "holders"), name);
        yyjson_val *middle = yyjson_obj_get(sc_json_get(taken[1].named, "holders"), name);
        if (!has_grown(first, middle) || !has_grown(middle, last))
            continue;
        bool graph_grew_before = first && gain(first, middle, "nodes") > 0;
        *SC_PUSH(arena, &rank->growing_holders) =
            (sc_memory_holder){name, gain(middle, last, "count") / steps, gain(middle, last, "bytes") / steps,
                               graph_grew_before ? gain(middle, last, "nodes") / steps : 0};
    }
    SC_SORT(&rank->growing_holders, fastest_first);
}

void sc_memory_compare_censuses(const sc_evidence *evidence, sc_memory_rank *rank) {
    census taken[3];
    taken[2] = census_by(rank->process, (int64_t)rank->steps.count);
    taken[1] = census_by(rank->process, 3 * taken[2].step / 4);
    taken[0] = census_by(rank->process, taken[1].step - 1);
    rank->room_step = taken[2].step;
    rank->host_room = sc_json_number(taken[2].counted, "host_room", NAN);
    rank->room = sc_json_number(taken[2].named, "room", rank->host_room);
    rank->room = rank->room < 0 ? NAN : rank->room;
    rank->collector_is_off = !sc_json_bool(taken[2].named, "collects", true);
    if (!taken[1].named)
        return;
    sc_memory_lines later = lines_of_census(evidence, rank->process, &taken[2]);
    sc_memory_lines earlier = lines_of_census(evidence, rank->process, &taken[1]);
    rank->growing_lines = sc_memory_lines_beyond(evidence->arena, &later, &earlier);
    SC_EACH (line, &rank->growing_lines) {
        line->bytes /= (double)(taken[2].step - taken[1].step);
        line->count /= (double)(taken[2].step - taken[1].step);
    }
    find_growing_holders(evidence->arena, rank, taken);
}
