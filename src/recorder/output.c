#include "recorder/output.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

sc_control *_Atomic sc_output_control;
const sc_overlay_link *sc_output_overlay;
sc_writer sc_output_writer;
sc_curves sc_output_curves;

static char *about_json;
static uint32_t generation;
static atomic_bool introduced;

static void begin_capture(sc_control *control, bool is_essential) {
    char name[64]; /* with the time, because a process id can come round again, and exec keeps it */
    snprintf(name, sizeof name, "%ld-%llx", (long)getpid(), (unsigned long long)sc_clock_ns());
    sc_writer_init(&sc_output_writer, control->captures, name, SC_WRITE_BEST);
    sc_output_writer.budget = control->recording ? &control->budget : NULL;
    sc_output_writer.is_essential = is_essential;
    sc_output_curves = (sc_curves){0};
    introduced = false;
    generation++;
}

sc_status sc_output_open(const char *control_path, const char *about, sc_error *err) {
    if (about_json)
        return sc_fail(err, SC_ERR_USAGE, "the recorder is already running in this process");
    sc_control *control;
    sc_status status = sc_control_attach(&control, control_path, err);
    if (status != SC_OK)
        return status;
    if (!(about_json = strdup(about)))
        return sc_fail_errno(err, "cannot start the recorder");
    begin_capture(control, true);
    sc_output_overlay = control->recording ? NULL : dlsym(RTLD_DEFAULT, SC_OVERLAY_LINK_SYMBOL);
    control->loaded++;
    sc_output_control = control;
    return SC_OK;
}

void sc_output_close(void) {
    if (!about_json)
        return;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s.%u" SC_CAPTURE_SUFFIX, sc_output_writer.stem, sc_output_writer.segments - 1);
    sc_output_control = NULL;
    sc_writer_close(&sc_output_writer);
    sc_reader_trim(path);
    free(about_json);
    about_json = NULL;
}

void sc_output_forked(void) {
    if (!sc_output_control)
        return;
    sc_writer_close(&sc_output_writer);
    begin_capture(sc_output_control, false);
}

void sc_output_begin_training(void) {
    sc_output_writer.is_essential = true;
}

uint32_t sc_output_generation(void) {
    return generation;
}

void sc_output_write(sc_record_type type, const void *fixed, size_t fixed_bytes, const void *tail, size_t tail_bytes) {
    const sc_control *control = sc_output_control;
    if (!control || control->is_over) {
        sc_output_control = NULL;
        return;
    }
    sc_curves_add(&sc_output_curves, &(sc_record){type, fixed, fixed_bytes});
    if (!introduced && !atomic_exchange(&introduced, true)) {
        sc_fact_record fact = {.at_ns = sc_clock_ns()};
        sc_writer_append(&sc_output_writer, SC_RECORD_FACT, &fact, sizeof fact, about_json, strlen(about_json));
    }
    int failure = sc_writer_append(&sc_output_writer, type, fixed, fixed_bytes, tail, tail_bytes);
    bool is_left_out =
        failure == EDQUOT && sc_output_writer.budget && !sc_output_writer.is_essential; /* the report says so */
    if (failure && failure != EMSGSIZE && !is_left_out) {
        char why[128];
        snprintf(why, sizeof why, "cannot write its capture: %s", strerror(failure));
        sc_output_fault(why);
    }
}

sc_json sc_output_new_fact(const char *topic) {
    sc_json fact = sc_json_new(sc_arena_new());
    sc_json_add_string(fact, "topic", topic);
    return fact;
}

void sc_output_fact(sc_json fact, uint32_t frame, int64_t at_ns) {
    const char *text = sc_json_write(fact, false);
    sc_fact_record record = {.at_ns = at_ns, .frame = frame};
    sc_output_write(SC_RECORD_FACT, &record, sizeof record, text, strlen(text));
    sc_arena_free(fact.arena);
}

void sc_output_clocks(sc_thread_id thread, sc_thread_clock cpu_clock) {
    sc_clocks_record clocks = {sc_clock_ns(), sc_thread_cpu_ns(cpu_clock), sc_thread_run_queue_ns(thread)};
    if (!clocks.cpu_ns || sc_output_is_busy())
        return;
    int64_t lost_ns =
        sc_output_writer.rolling_cpu_ns + (sc_output_overlay ? sc_output_overlay->lost_cpu_ns(thread) : 0);
    int64_t queued_ns = sc_output_writer.rolling_run_queue_ns;
    clocks.cpu_ns -= lost_ns < clocks.cpu_ns ? lost_ns : clocks.cpu_ns;
    clocks.run_queue_ns -= queued_ns < clocks.run_queue_ns ? queued_ns : clocks.run_queue_ns;
    sc_output_write(SC_RECORD_CLOCKS, &clocks, sizeof clocks, NULL, 0);
}

void sc_output_fault(const char *why) {
    sc_control *control = atomic_exchange(&sc_output_control, NULL);
    if (!control)
        return;
    char line[512];
    snprintf(line, sizeof line, "stepscope: the recorder has switched off%s: %.400s\n",
             control->recording ? ", and training goes on" : "", why);
    sc_file_write_all(STDERR_FILENO, line, strlen(line));
    if (atomic_fetch_add(&control->faults, 1))
        return;
    snprintf(control->fault, sizeof control->fault, "%s", why);
    control->faulted = true; /* last, since the launcher then ends a bounded run */
    sc_control_signal(&control->events);
}
