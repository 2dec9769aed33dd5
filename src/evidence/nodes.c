#include "evidence/nodes.h"

#include "base/file.h"
#include "base/text.h"
#include "evidence/stacks/sources.h"
#include "run/nodes.h"

enum { STDERR_BYTES = 16384 };

typedef struct {
    const char *folder;
    sc_manifest manifest;
    yyjson_val *sources;
    sc_processes processes;
    const sc_process *trainer; /* of its lowest rank; NULL if none took a step */
    int64_t rank;
} node;

typedef SC_VECTOR(node) nodes;

static int64_t rank_of(const sc_process *process) {
    const sc_job_fact *job = &process->facts.job;
    return !process->steps.count ? INT64_MAX : job->noted.seen ? job->rank : INT64_MAX - 1;
}

static sc_status load_node(sc_evidence *evidence, const char *folder, node *out, sc_error *err) {
    sc_arena *arena = evidence->arena;
    *out = (node){.folder = folder, .rank = INT64_MAX};
    sc_status status = sc_manifest_read(arena, folder, &out->manifest, err);
    if (status != SC_OK || (status = sc_captures_load(arena, folder, &out->processes, err)) != SC_OK)
        return status;
    sc_strings lost = sc_captures_find_lost(arena, &out->manifest.recorder.files, &out->processes);
    sc_strings_append(arena, &evidence->lost_captures, &lost);
    const char *sources = sc_path_join(arena, folder, "sources.json");
    if (sc_file_exists(sources) && sc_json_load(arena, sources, &out->sources, NULL) != SC_OK)
        sc_strings_add_once(arena, &evidence->limits, "sources.json is damaged, so no source lines are quoted.");
    SC_EACH (process, &out->processes) {
        out->trainer = rank_of(*process) < out->rank ? *process : out->trainer;
        out->rank = out->trainer ? rank_of(out->trainer) : INT64_MAX;
    }
    return SC_OK;
}

static int by_rank(const void *a, const void *b) {
    const node *left = a, *right = b;
    return left->rank != right->rank ? SC_ORDER(left->rank, right->rank) : strcmp(left->folder, right->folder);
}

static sc_status check_one_job(const nodes *all, sc_error *err) {
    for (size_t i = 1; i < all->count; i++) {
        const node *each = &all->items[i];
        const char *own = each->manifest.run_id ? each->manifest.run_id : "",
                   *other = each[-1].manifest.run_id ? each[-1].manifest.run_id : "";
        if (!sc_equal(own, other))
            return sc_fail(err, SC_ERR_INPUT, "%s and %s are of different jobs (--run-id %s and %s); name one job",
                           each[-1].folder, each->folder, other, own);
        if (each->rank == each[-1].rank && each->rank < INT64_MAX - 1)
            return sc_fail(err, SC_ERR_INPUT,
                           "%s and %s both hold rank %lld, so their --run-id was used twice; move one of them away",
                           each[-1].folder, each->folder, (long long)each->rank);
    }
    return SC_OK;
}

static const sc_step_record *step_numbered(const sc_process *process, int64_t number) {
    int64_t index = number - process->steps.items[0].record.number;
    return index >= 0 && (size_t)index < process->steps.count ? &process->steps.items[index].record : NULL;
}

/* What to add to the node's times. Ranks leave a step's last collective together, so the ends of their steps agree. */
static int64_t clock_offset_ns(sc_arena *arena, const node *home, const node *other) {
    int64_t launches_ns = home->manifest.launched_ns - other->manifest.launched_ns;
    if (!home->trainer || !other->trainer)
        return launches_ns;
    sc_doubles gaps = {0};
    int64_t first_ns = 0;
    SC_EACH (step, &other->trainer->steps) {
        const sc_step_record *same = step_numbered(home->trainer, step->record.number);
        if (!same)
            continue;
        first_ns = gaps.count ? first_ns : same->end_ns - step->record.end_ns;
        *SC_PUSH(arena, &gaps) = (double)(same->end_ns - step->record.end_ns - first_ns);
    }
    return gaps.count ? first_ns + (int64_t)sc_summary_of(arena, gaps.items, gaps.count).median : launches_ns;
}

/* Times are not checked everywhere, so this wraps instead of overflowing. */
static void shift(int64_t *ns, int64_t by_ns) {
    *ns = (int64_t)((uint64_t)*ns + (uint64_t)by_ns);
}

#define SHIFT_ALL(vector, member)                                                                                      \
    SC_EACH (item, &process->vector)                                                                                   \
    shift(&item->member, by_ns)

static void shift_process(sc_process *process, int64_t by_ns) {
    SHIFT_ALL(steps, record.start_ns);
    SHIFT_ALL(steps, record.end_ns);
    sc_facts_shift(&process->facts, by_ns);
    SHIFT_ALL(samples, record.at_ns);
    SHIFT_ALL(holders, at_ns);
    SHIFT_ALL(spans, end_ns);
    SHIFT_ALL(folded_calls, at_ns);
    SHIFT_ALL(clocks, at_ns);
    SHIFT_ALL(fingerprints, at_ns);
    SHIFT_ALL(acts, record.at_ns);
    SHIFT_ALL(resources, at_ns);
    SHIFT_ALL(logged_losses, at_ns);
    SHIFT_ALL(user_spans, end_ns);
    SHIFT_ALL(devices, at_ns);
    SHIFT_ALL(device_steps, end_ns);
    SHIFT_ALL(device_steps, passed_ns);
}

/* A crash makes every other node fail too, in a collective. The node to quote is one that says something else. */
static node *node_to_quote(sc_arena *arena, const nodes *all) {
    node *chosen = NULL;
    SC_EACH (each, all) {
        if (each->manifest.outcome.exit_code <= 0)
            continue;
        const char *tail = sc_file_tail(arena, sc_path_join(arena, each->folder, "stderr.log"), STDERR_BYTES);
        if (!sc_contains(tail, " by peer") && !sc_contains(tail, "remote process"))
            return each;
        chosen = chosen ? chosen : each;
    }
    return chosen ? chosen : all->items;
}

static void merge(sc_evidence *evidence, const nodes *all) {
    sc_arena *arena = evidence->arena;
    const node *home = node_to_quote(arena, all);
    sc_run_nodes listed = {0};
    SC_EACH (each, all) {
        *SC_PUSH(arena, &listed) = (sc_run_node){each->folder, each->manifest.host};
        sc_sources_add(evidence, each->sources);
        int64_t offset_ns = each == home ? 0 : clock_offset_ns(arena, home, each);
        SC_EACH (process, &each->processes) {
            (*process)->node = (size_t)(each - all->items);
            shift_process(*process, offset_ns);
            *SC_PUSH(arena, &evidence->processes) = *process;
        }
    }
    evidence->run = home->manifest;
    sc_manifest_join(arena, &evidence->run, evidence->folder, listed);
    evidence->folder = home->folder;
}

sc_status sc_nodes_load(sc_evidence *evidence, sc_error *err) {
    sc_arena *arena = evidence->arena;
    sc_strings folders = sc_run_find_nodes(arena, evidence->folder).folders;
    bool is_job = folders.count;
    if (!is_job)
        *SC_PUSH(arena, &folders) = evidence->folder;
    nodes all = {0};
    SC_EACH (folder, &folders) {
        sc_status status = load_node(evidence, *folder, SC_PUSH(arena, &all), err);
        if (status != SC_OK)
            return status;
    }
    evidence->nodes = all.count;
    SC_SORT(&all, by_rank);
    sc_status status = check_one_job(&all, err);
    if (status == SC_OK && is_job) {
        merge(evidence, &all);
    } else if (all.items) {
        evidence->run = all.items->manifest;
        sc_sources_add(evidence, all.items->sources);
        evidence->processes = all.items->processes;
    }
    return status;
}
