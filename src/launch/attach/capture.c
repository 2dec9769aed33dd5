#include "launch/attach/capture.h"

#include <stdio.h>

#include "base/text.h"
#include "capture/writer.h"

typedef struct {
    sc_arena *arena;
    const sc_watched *process;
    sc_writer writer;
} writing;

int64_t sc_watched_rank(const sc_watched *process) {
    const sc_about *about = &process->about;
    return about->rank >= 0                                               ? about->rank
           : process->spawned_as >= 0 && process->spawned_as <= INT32_MAX ? process->spawned_as
                                                                          : about->scheduled_rank;
}

static size_t ticks_in(const sc_watched *process, const sc_watched_thread *thread, unsigned call) {
    size_t ticks = 0;
    SC_EACH (look, &thread->looks)
        ticks += process->frames.items[look->frame].calls & call ? look->ticks : 0;
    return ticks;
}

static const sc_watched_thread *most_often_in(const sc_watched *process, unsigned call, const sc_watched_thread *but) {
    const sc_watched_thread *best = NULL;
    size_t most = 0;
    SC_EACH (thread, &process->threads) {
        size_t ticks = *thread == but ? 0 : ticks_in(process, *thread, call);
        best = ticks > most ? *thread : best;
        most = ticks > most ? ticks : most;
    }
    return best;
}

/* A capture has the samples of one thread. That is the main one, unless another trains, or it only waits for another.
 */
static const sc_watched_thread *choose_thread(const sc_watched *process) {
    const sc_watched_thread *first = process->threads.items[0];
    const sc_watched_thread *other = most_often_in(process, SC_CALL_BACKWARD, NULL);
    bool is_idle = 2 * ticks_in(process, first, SC_CALL_JOIN) > ticks_in(process, first, ~0u) ||
                   !ticks_in(process, first, SC_CALL_USERS | SC_CALL_WORKER);
    if (!other && is_idle)
        other = most_often_in(process, SC_CALL_USERS, first);
    return other ? other : first;
}

static sc_json new_fact(const writing *w, const char *topic) {
    sc_json fact = sc_json_new(w->arena);
    sc_json_add_string(fact, "topic", topic);
    return fact;
}

static void write_fact(writing *w, sc_json fact, uint32_t frame) {
    const char *text = sc_json_write(fact, false);
    sc_fact_record record = {.at_ns = w->process->first_ns, .frame = frame};
    sc_writer_append(&w->writer, SC_RECORD_FACT, &record, sizeof record, text, strlen(text));
}

static void write_stacks(writing *w) {
    const sc_watched *process = w->process;
    SC_EACH (entry, &process->codes.all) {
        const sc_code *code = *entry;
        sc_text names = {.arena = w->arena};
        sc_text_add_bytes(&names, code->name, strlen(code->name) + 1);
        sc_text_add_bytes(&names, code->file, strlen(code->file) + 1);
        sc_function_record record = {code->number, (uint32_t)code->first_line};
        sc_writer_append(&w->writer, SC_RECORD_FUNCTION, &record, sizeof record, names.bytes, names.length);
    }
    for (uint32_t id = 1; id < process->frames.count; id++) {
        const sc_watched_frame *frame = &process->frames.items[id];
        sc_frame_record record = {id, frame->caller, frame->code, (uint32_t)frame->line};
        sc_writer_append(&w->writer, SC_RECORD_FRAME, &record, sizeof record, NULL, 0);
    }
}

static void write_cells(writing *w) {
    const sc_watched *process = w->process;
    sc_strings files = {0};
    for (size_t number = 1; process->shell && number < process->calls.count; number++)
        if (process->calls.items[number] & SC_CALL_USERS)
            sc_strings_add_once(w->arena, &files, process->codes.all.items[number - 1]->file);
    SC_EACH (file, &files) {
        sc_cell_pieces pieces = sc_about_cell(w->arena, &process->python, process->shell, *file);
        SC_EACH (piece, &pieces)
            write_fact(w, *piece, 0);
    }
}

static void write_about(writing *w) {
    const sc_watched *process = w->process;
    const sc_about *about = &process->about;
    write_fact(w, about->python, 0);
    write_fact(w, new_fact(w, "gil_watch"), 0);
    sc_json outside = new_fact(w, "outside"), job = new_fact(w, "job"), torch = new_fact(w, "torch");
    sc_json_add_int(outside, "watched_ns", process->last_ns - process->first_ns);
    sc_json_add_bool(outside, "has_ended", process->has_ended);
    sc_json_add_int(outside, "workers", process->workers);
    sc_json_add_int(outside, "local_world_size", about->local_world_size);
    sc_json_add_string(outside, "device", process->device);
    sc_json_add_int(outside, "stacks_read", (int64_t)process->stacks_read);
    sc_json_add_int(outside, "stacks_torn", (int64_t)process->stacks_torn);
    write_fact(w, outside, 0);
    sc_json_add_int(job, "rank", sc_watched_rank(process));
    sc_json_add_int(job, "world_size", about->world_size > 0 ? about->world_size : 1);
    if (sc_watched_rank(process) >= 0)
        write_fact(w, job, 0);
    sc_json_add_string(torch, "folder", process->libraries.torch);
    if (process->libraries.torch)
        write_fact(w, torch, 0);
}

static void write_threads(writing *w, const sc_watched_thread *sampled) {
    int64_t number = 0;
    SC_EACH (entry, &w->process->threads) {
        const sc_watched_thread *thread = *entry;
        if (thread->is_gone && thread != sampled)
            continue;
        double ticks = 0, running_ticks = 0;
        SC_EACH (look, &thread->looks) {
            ticks += look->ticks;
            running_ticks += look->is_running ? look->ticks : 0;
        }
        sc_json fact = new_fact(w, "outside_thread");
        sc_json_add_int(fact, "id", ++number);
        sc_json_add_int(fact, "native_id", thread->system.id);
        sc_json_add_string(fact, "name", thread->name);
        sc_json_add_string(fact, "state", (char[]){thread->state, '\0'});
        sc_json_add_bool(fact, "is_sampled", thread == sampled);
        sc_json_add_number(fact, "running_share", running_ticks / ticks);
        write_fact(w, fact, thread->latest.frame);
    }
}

static void write_look(writing *w, const sc_watched_sample *look) {
    bool was_trained = look->module && sc_index_get(&w->process->trained_modules, look->module);
    sc_sample_record sample = {.at_ns = look->at_ns,
                               .frame = look->frame,
                               .running_ticks = look->is_running ? look->ticks : 0,
                               .waiting_ticks = look->is_running ? 0 : look->ticks,
                               .phase = SC_PHASE_OTHER,
                               .gil_ticks = look->awaits_gil ? look->ticks : 0,
                               .flags = look->flags | (was_trained ? SC_SAMPLE_TRAINED_MODULE : 0)};
    sc_writer_append(&w->writer, SC_RECORD_SAMPLE, &sample, sizeof sample, NULL, 0);
    if (!look->holder)
        return;
    sc_holder_record holder = {look->at_ns, look->holder_frame, SC_PHASE_OTHER, 0, look->ticks, sample.gil_ticks};
    snprintf(holder.name, sizeof holder.name, "%s", look->holder->name);
    sc_writer_append(&w->writer, SC_RECORD_HOLDER, &holder, sizeof holder, NULL, 0);
}

sc_status sc_watched_write(const sc_watched *process, const char *folder, sc_error *err) {
    if (!process->first_ns)
        return SC_OK;
    writing w = {sc_arena_new(), process};
    sc_writer_init(&w.writer, folder, sc_format(w.arena, "%ld-%llx", (long)process->pid, (long long)process->first_ns),
                   SC_WRITE_BEST);
    w.writer.pid = process->pid;
    w.writer.parent_pid = process->parent;
    const sc_watched_thread *sampled = choose_thread(process);
    write_stacks(&w);
    write_about(&w);
    write_cells(&w);
    write_threads(&w, sampled);
    SC_EACH (look, &sampled->looks)
        write_look(&w, look);
    int failure = w.writer.failure;
    sc_writer_close(&w.writer);
    sc_arena_free(w.arena);
    return failure ? sc_fail(err, SC_ERR_SYSTEM, "cannot write to %s: %s", folder, strerror(failure)) : SC_OK;
}
