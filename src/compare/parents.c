#include "compare/parents.h"

#include "base/clock.h"
#include "base/text.h"

enum { POLL_MS = 50, STARTS_SERVED = 4, STARTS_LEFT = 3 };

static const double LEAST_SAVING_S = 0.25;

static const char *folder_of(const sc_parents *parents) {
    return sc_path_join(parents->arena, parents->launch.folder, "parents");
}

void sc_parents_stop(sc_parents *parents) {
    if (!parents->alive)
        return;
    sc_arena_free(parents->alive);
    parents->alive = NULL;
    sc_file_remove_tree(folder_of(parents));
}

static sc_status launch(sc_parents *parents, size_t index, sc_error *err) {
    sc_arena *arena = parents->alive;
    sc_run_spec spec = parents->launch;
    spec.command = parents->preload.command;
    spec.preload = sc_preload_text(arena, &parents->preload);
    spec.folder = sc_format(arena, "%s/%zu", folder_of(parents), index);
    spec.seed = (int64_t)((uint64_t)spec.seed + parents->started + index);
    spec.echo = false;
    return sc_run_start(arena, &parents->runs[index], &spec, err);
}

static sc_status await(const sc_parents *parents, size_t index, int64_t began_ns, sc_parent_news *news, sc_error *err) {
    const sc_observer *observer = parents->launch.observer;
    sc_observer_progress(observer, "importing libraries for the pairs");
    while (!sc_run_await_parent(parents->runs[index], POLL_MS, news)) {
        if (sc_observer_cancelled(observer))
            return sc_fail(err, SC_ERR_CANCELLED, "cancelled");
        if (sc_clock_ns() > parents->deadline_ns || sc_seconds(sc_clock_ns() - began_ns) > parents->launch.timeout_s) {
            *news = (sc_parent_news){.hazard = "time ran out while the libraries were imported"};
            break;
        }
    }
    return SC_OK;
}

static sc_status try_to_start(sc_parents *parents, sc_error *err) {
    int64_t began_ns = sc_clock_ns();
    sc_parent_news news = {0};
    sc_status status = SC_OK;
    parents->alive = sc_arena_new();
    for (size_t i = 0; i < parents->count && status == SC_OK; i++)
        status = launch(parents, i, err);
    for (size_t i = 0; i < parents->count && status == SC_OK && !*news.hazard; i++)
        status = await(parents, i, began_ns, &news, err);
    if (status != SC_OK || *news.hazard) {
        sc_parents_stop(parents);
        size_t *count = &parents->preload.imports.count;
        *count = (size_t)news.harmless < *count ? (size_t)news.harmless : 0;
        parents->preload.stopped = sc_copy(parents->arena, news.hazard);
        return status;
    }
    parents->started += parents->count;
    parents->turn = 0;
    parents->ready_ns = sc_clock_ns();
    parents->starting_ns = parents->ready_ns - began_ns;
    return SC_OK;
}

sc_status sc_parents_start(sc_parents *parents, sc_error *err) {
    sc_parents_stop(parents);
    sc_status status = SC_OK;
    while (status == SC_OK && !parents->alive && sc_preload_seconds(&parents->preload) >= LEAST_SAVING_S)
        status = try_to_start(parents, err);
    if (!parents->alive && !parents->preload.stopped)
        parents->preload.stopped = "the libraries that both sides import take little time";
    return status;
}

bool sc_parents_could_repay(const sc_parents *parents, double left_s) {
    return left_s > STARTS_LEFT * sc_seconds(parents->starting_ns);
}

bool sc_parents_are_due(const sc_parents *parents, double left_s) {
    return parents->alive && parents->turn && parents->turn % parents->count == 0 &&
           sc_clock_ns() - parents->ready_ns > STARTS_SERVED * parents->starting_ns &&
           sc_parents_could_repay(parents, left_s);
}

/* The arms take it in turns to go first, and that must not pass for a difference between parents. So with an even
 * number of those, each round starts one further on. */
sc_run *sc_parents_next(sc_parents *parents, size_t *number) {
    size_t turn = parents->turn++, count = parents->count;
    size_t index = (turn + (count % 2 ? 0 : turn / count)) % count;
    *number = parents->started - parents->count + index + 1;
    return parents->runs[index];
}
