/* A recording as JSON: a diagnosis's keys, with the whole run's figures in them, and some more. docs/record.md lists
 * those. */
#include <math.h>

#include "findings/steps/drift.h"

static sc_json member(sc_json object, const char *key) {
    return (sc_json){object.arena, object.doc, yyjson_mut_obj_get(object.value, key)};
}

/* Takes a member out, so that it can be added anew. */
static sc_json without(sc_json object, const char *key) {
    yyjson_mut_obj_remove_key(object.value, key);
    return object;
}

static void add_count(sc_json to, const char *key, double count) {
    sc_json_add_int(without(to, key), key, (int64_t)fmin(fmax(count, 0), 0x1p62));
}

static void restate_number(sc_json to, const char *key, double value) {
    sc_json_add_number(without(to, key), key, value);
}

static void add_where(sc_json to, bool has_place, const sc_place *place) {
    sc_json where = sc_json_add_array(to, "where");
    if (has_place)
        sc_place_add_json(where, place);
}

static void restate_totals(sc_json json, const sc_whole_run *run) {
    const sc_evidence *evidence = run->evidence;
    sc_json steps = member(json, "steps");
    add_count(steps, "total", (double)sc_process_total_steps(evidence->lead));
    add_count(steps, "detailed", (double)evidence->measured);
    if (evidence->is_live)
        sc_json_add_string(without(steps, "end_reason"), "end_reason", "running");
    for (size_t i = 0; i < evidence->ranks.count; i++) {
        sc_json rank = {json.arena, json.doc, yyjson_mut_arr_get(member(json, "ranks").value, i)};
        add_count(rank, "steps", (double)sc_process_total_steps(evidence->ranks.items[i].process));
    }
    if (sc_process_fact(evidence->lead, "only_last_loss"))
        restate_number(member(json, "loss"), "first", NAN);
    if (!evidence->lead->folded_steps)
        return;
    add_count(steps, "warmup", run->history->warmup.steps);
    add_count(steps, "measured", run->measured.steps);
    restate_number(member(json, "window"), "duration_s", run->measured.total_ns * 1e-9);
    restate_number(member(json, "loss"), "first", sc_process_first_loss(json.arena, evidence->lead));
}

static void add_stall(sc_json list, const sc_explained_stall *stall, bool is_cause) {
    sc_json item = sc_json_add_object(list, NULL);
    add_count(item, "step", stall->step);
    sc_json_add_number(item, "at_s", stall->at_s);
    sc_json_add_number(item, "excess_ms", 1e3 * stall->excess_s);
    if (is_cause) {
        add_count(item, "count", stall->count);
        sc_json_add_number(item, "longest_ms", 1e3 * stall->longest_s);
    }
    sc_json_add_string(item, "phase", sc_phase_name(stall->phase));
    sc_json_add_string(item, "cause", stall->cause);
    sc_json_add_int(item, "rank", stall->rank);
    add_where(item, stall->has_place, &stall->place);
}

static int longest_first(const void *a, const void *b) {
    return SC_ORDER(((const sc_explained_stall *)b)->excess_s, ((const sc_explained_stall *)a)->excess_s);
}

static void restate_stalls(sc_json json, const sc_whole_run *run) {
    sc_json stalls = member(json, "stalls"), first = sc_json_add_array(without(stalls, "first"), "first");
    add_count(stalls, "count", run->history->stall_total);
    sc_json_add_number(stalls, "excess_s", run->stall_s);
    sc_explained_stalls sorted = {0};
    SC_EACH (stall, &run->stalls) {
        if (sorted.count < SC_HISTORY_FIRST_STALLS)
            add_stall(first, stall, false);
        *SC_PUSH(json.arena, &sorted) = *stall;
    }
    SC_SORT(&sorted, longest_first);
    sc_json longest = sc_json_add_array(stalls, "longest"), causes = sc_json_add_array(stalls, "causes");
    SC_EACH (stall, &sorted)
        add_stall(longest, stall, false);
    SC_EACH (cause, &run->causes)
        add_stall(causes, cause, true);
}

static void add_work(sc_json json, const char *key, const sc_whole_run *run, sc_phase phase, double count) {
    sc_json work = sc_json_add_object(json, key);
    add_count(work, "count", count);
    sc_json_add_number(work, "seconds", run->all.phase_ns[phase] * 1e-9);
    sc_place place;
    add_where(work, sc_whole_run_place(run, phase, &place), &place);
}

static void add_epochs(sc_json json, const sc_whole_run *run) {
    sc_json epochs = sc_json_add_array(json, "epochs");
    SC_EACH (epoch, &run->epochs) {
        sc_json item = sc_json_add_object(epochs, NULL);
        add_count(item, "epoch", epoch->number);
        add_count(item, "steps", epoch->steps);
        add_count(item, "samples", epoch->samples);
        sc_json_add_number(item, "seconds", epoch->total_ns * 1e-9);
        sc_json_add_number(item, "validation_s", epoch->evaluation_ns * 1e-9);
        sc_json_add_number(item, "checkpoint_s", epoch->checkpoint_ns * 1e-9);
    }
}

static void add_course(sc_json json, const sc_whole_run *run) {
    sc_json startup = sc_json_add_object(json, "startup");
    sc_json_add_number(startup, "seconds", run->startup_s);
    sc_places_add_json(startup, "where", &run->startup);
    add_epochs(json, run);
    add_work(json, "validation", run, SC_PHASE_EVALUATION, run->all.evaluations);
    add_work(json, "checkpoints", run, SC_PHASE_CHECKPOINT, run->all.saves);
    sc_json drift = sc_json_add_object(json, "drift");
    double first_s = run->quarters.step_s[0], last_s = run->quarters.step_s[SC_QUARTERS - 1];
    sc_json_add_number(drift, "first_ms", 1e3 * first_s);
    sc_json_add_number(drift, "last_ms", 1e3 * last_s);
    sc_json_add_number(drift, "ratio", last_s / first_s);
    sc_json_add_number(drift, "first_memory_mib", run->first_memory_bytes / 0x1p20);
    sc_json_add_number(drift, "last_memory_mib", run->last_memory_bytes / 0x1p20);
    restate_number(member(json, "resources"), "tree_rss_peak", run->peak_memory_bytes);
}

static void add_positions(sc_json json, const sc_whole_run *run) {
    sc_json list = sc_json_add_array(json, "last_seen");
    for (size_t i = 0; i < run->positions.count && sc_history_is_unfinished(run); i++) {
        const sc_position *position = &run->positions.items[i];
        sc_json item = sc_json_add_object(list, NULL);
        if (position->rank < 0)
            sc_json_add_null(item, "rank");
        else
            sc_json_add_int(item, "rank", position->rank);
        sc_json_add_int(item, "pid", position->process->pid);
        sc_json_add_int(item, "steps", position->steps);
        sc_json_add_number(item, "since_step_s", position->silent_s);
        sc_json_add_bool(item, "stuck", position->is_stuck);
        sc_json_add_bool(item, "waiting", position->is_waiting);
        sc_json_add_string(item, "phase", sc_phase_name(position->phase));
        add_where(item, position->has_place, &position->place);
    }
}

sc_json sc_history_json(const sc_whole_run *run, const sc_diagnosis *diagnosis) {
    sc_json json = sc_diagnosis_json(diagnosis);
    restate_totals(json, run);
    restate_stalls(json, run);
    sc_json_add_bool(json, "running", run->evidence->is_live);
    sc_json_add_number(json, "wall_s", run->wall_s);
    add_course(json, run);
    add_positions(json, run);
    return json;
}
