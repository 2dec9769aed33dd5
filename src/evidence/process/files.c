#include "evidence/process/files.h"

#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "evidence/process/loader.h"

enum { MOST_ATTEMPTS = 50 };

static const char *segment_path(sc_arena *arena, const sc_process *process, size_t segment) {
    return sc_format(arena, "%s.%zu" SC_CAPTURE_SUFFIX, process->stem, segment);
}

/* A file that is not there is no error, and leaves the reader without content. */
static sc_status open_file(sc_arena *scratch, sc_process *process, sc_reader *reader, const char *path, sc_error *err) {
    sc_status status = sc_reader_open_file(scratch, reader, path, err);
    if (status == SC_ERR_SYSTEM && (errno == ENOENT || errno == ESTALE)) {
        *reader = (sc_reader){0};
        return SC_OK;
    }
    if (status == SC_OK && !process->pid) {
        process->pid = reader->header.pid;
        process->parent_pid = reader->header.parent_pid;
    }
    return status;
}

static sc_status take_summary(sc_loader *l, sc_reader *reader, const char *path, sc_error *err) {
    sc_process *process = l->process;
    bool sound = true, has_history = false;
    process->lacks_sums = true;
    for (sc_record record; sound && sc_reader_next(reader, &record);) {
        sc_history_record piece = {0};
        if (record.type == SC_RECORD_HISTORY)
            sc_record_take(&record, &piece, sizeof piece);
        if (piece.version > SC_HISTORY_VERSION)
            return sc_fail(err, SC_ERR_INPUT, "%s: written by a newer stepscope (history %u); upgrade to read it", path,
                           piece.version);
        sound = piece.version ? sc_history_restore(process->history, &record) : sc_loader_add(l, &record);
        has_history = piece.version;
    }
    if (!sound || !has_history || reader->cut || !sc_history_is_sound(process->history)) {
        *process->history = (sc_history){0};
        process->step_sums = (sc_step_sums_record){0};
        process->samples.count = process->folded_calls.count = process->holders.count = 0;
        process->lacks_sums = false;
        process->damaged = l->is_past_gap = true;
        return SC_OK;
    }
    process->folded_steps = process->history->steps;
    process->steps.count = 0;
    process->segment = reader->header.segment;
    return SC_OK;
}

static sc_status read_summary(sc_loader *l, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    const char *path = sc_format(scratch, "%s" SC_SUMMARY_SUFFIX, l->process->stem);
    sc_reader reader;
    sc_status status = open_file(scratch, l->process, &reader, path, err);
    if (status == SC_OK && reader.content.bytes)
        status = take_summary(l, &reader, path, err);
    sc_arena_free(scratch);
    return status;
}

typedef enum { SEGMENT_READ, SEGMENT_CUT, SEGMENT_MISSING } segment_state;

/* Goes on from where the last reading of the process's current segment ended. */
static sc_status read_segment(sc_loader *l, bool is_closed, segment_state *state, sc_error *err) {
    sc_process *process = l->process;
    sc_arena *scratch = sc_arena_new();
    sc_reader reader;
    sc_status status = open_file(scratch, process, &reader, segment_path(scratch, process, process->segment), err);
    *state = SEGMENT_MISSING;
    if (status == SC_OK && reader.content.bytes) {
        if (process->offset > reader.offset && process->offset <= reader.content.length)
            reader.offset = process->offset;
        bool sound = true;
        for (sc_record record; sc_reader_next(&reader, &record) && (sound = sc_loader_add(l, &record));)
            sc_history_add(process->history, &record);
        process->offset = reader.offset;
        process->damaged |= !sound;
        /* A segment is opened for a record, and closed only when the next does not fit. */
        size_t unused = reader.content.length - reader.offset;
        bool is_zeroed = (unused && reader.offset == sizeof reader.header) ||
                         (is_closed && unused > sizeof(sc_record_header) + SC_RECORD_MAX_BYTES);
        *state = !sound || reader.cut || is_zeroed ? SEGMENT_CUT : SEGMENT_READ;
    }
    sc_arena_free(scratch);
    return status;
}

/* A long wait fills segments with samples alone, and so pushes every step out of them. The history has the last few. */
static void recall_recent_steps(sc_arena *arena, sc_process *process) {
    const sc_history *history = process->history;
    if (!process->folded_steps || process->lost_steps || process->steps.count >= SC_HISTORY_RECENT)
        return;
    process->steps.count = 0;
    process->folded_steps = history->steps > SC_HISTORY_RECENT ? history->steps - SC_HISTORY_RECENT : 0;
    for (int64_t number = process->folded_steps + 1; number <= history->steps; number++)
        *SC_PUSH(arena, &process->steps) = (sc_step){history->recent[number % SC_HISTORY_RECENT].record};
}

/* The lowest number above `segment` that has a file; SIZE_MAX for none. */
static size_t next_present(const char *folder, const char *name, size_t segment) {
    sc_arena *scratch = sc_arena_new();
    const char *prefix = sc_format(scratch, "%s.", name);
    sc_strings files = sc_file_list(scratch, folder);
    size_t next = SIZE_MAX;
    SC_EACH (file, &files) {
        size_t number = sc_starts_with(*file, prefix) ? strtoul(*file + strlen(prefix), NULL, 10) : 0;
        next = number > segment && number < next ? number : next;
    }
    sc_arena_free(scratch);
    return next;
}

/* Stops at a segment above *missing that is not there, and sets *missing to it, unless it is the last attempt. */
static sc_status read_once(sc_loader *l, const char *folder, size_t end, bool is_last, int64_t *missing,
                           sc_error *err) {
    sc_process *process = l->process;
    sc_status status = read_summary(l, err);
    for (size_t segment = process->segment; status == SC_OK && segment < end;) {
        segment_state state;
        process->segment = segment;
        process->offset = 0;
        status = read_segment(l, segment + 1 < end, &state, err);
        if (state == SEGMENT_MISSING && (int64_t)segment > *missing && !is_last) {
            *missing = (int64_t)segment;
            break;
        }
        process->damaged = l->is_past_gap = l->is_past_gap || state != SEGMENT_READ;
        segment = state == SEGMENT_MISSING ? next_present(folder, process->name, segment) : segment + 1;
    }
    return status;
}

sc_status sc_process_load(sc_arena *arena, const char *folder, const char *name, size_t segments, sc_process **out,
                          sc_error *err) {
    sc_loader l;
    /* A segment may be folded between the reading of the summary and its own. The next summary then covers it. */
    for (int64_t attempt = 1, missing = -1;; attempt++) {
        l = (sc_loader){arena, *out = sc_process_new(arena, name)};
        l.process->stem = sc_path_join(arena, folder, name);
        int64_t missing_before = missing;
        sc_status status = read_once(&l, folder, segments, attempt == MOST_ATTEMPTS, &missing, err);
        if (status != SC_OK)
            return status;
        if (missing == missing_before)
            break;
    }
    if (l.process->lost_steps) /* they ran on through the gap, so ticks alone must weigh the samples */
        l.process->clocks.count = 0;
    recall_recent_steps(arena, l.process);
    sc_loader_assign_losses(&l, 0);
    sc_history_settle(l.process->history);
    l.process->first_loss = sc_loader_first_loss(arena, l.process->history);
    return SC_OK;
}

bool sc_process_catch_up(sc_arena *arena, sc_process *process, size_t most_segments) {
    sc_loader l = {arena, process};
    size_t known_steps = process->steps.count;
    int64_t total_steps = sc_process_total_steps(process);
    segment_state state = SEGMENT_READ;
    if (!process->stem)
        return true;
    for (size_t done = 0; done < most_segments && !process->damaged; done++) {
        char next[4200];
        snprintf(next, sizeof next, "%s.%zu" SC_CAPTURE_SUFFIX, process->stem, process->segment + 1);
        bool is_closed = sc_file_exists(next);
        if (read_segment(&l, is_closed, &state, NULL) != SC_OK || state == SEGMENT_MISSING)
            return false;
        if (!is_closed) {
            sc_loader_assign_losses(&l, known_steps);
            return sc_process_total_steps(process) >= total_steps && !process->damaged;
        }
        process->segment++;
        process->offset = 0;
    }
    return false;
}
