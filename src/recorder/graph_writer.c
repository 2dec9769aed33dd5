#include "recorder/graph_writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "recorder/parts.h"
#include "recorder/recorder.h"

enum { FEWEST_STEPS = 2, MOST_STEPS = 5, BUDGET_STEPS = 5, LEAST_BUDGET_NS = 1000000000, ROOM_FOR_FAILURE = 2048 };

/* A loss is often computed outside any module, so `other` shares the forward pass's clock. */
typedef enum { FORWARD_CLOCK, BACKWARD_CLOCK, OPTIMIZER_CLOCK, CLOCKS } phase_clock;

static struct {
    int fd;
    uint32_t generation; /* 0 while it is closed */
    size_t bytes, waiting_bytes;
    int64_t opened_ns, edge_ns, edges;
    int64_t resumed_ns, resumed[CLOCKS];
    char waiting[2 * SC_RECORD_MAX_BYTES];
} graph;

bool sc_graph_writer_is_open(void) {
    return graph.generation && graph.generation == sc_output_generation();
}

static void flush(void) {
    if (sc_graph_writer_is_open() && !sc_file_write_all(graph.fd, graph.waiting, graph.waiting_bytes)) {
        close(graph.fd);
        graph.generation = 0;
    }
    graph.waiting_bytes = 0;
}

static void append(const void *bytes, size_t length) {
    if (length)
        memcpy(graph.waiting + graph.waiting_bytes, bytes, length);
    graph.waiting_bytes += length;
    graph.bytes += length;
}

void sc_graph_writer_open(uint32_t flags) {
    const sc_control *control = sc_output_control;
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%d" SC_GRAPH_SUFFIX, control ? control->captures : "", (int)getpid());
    graph.fd = control ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
    graph.generation = graph.fd >= 0 ? sc_output_generation() : 0;
    graph.bytes = graph.waiting_bytes = 0;
    graph.edges = 0;
    graph.opened_ns = sc_clock_ns();
    sc_graph_header header = {.version = SC_GRAPH_VERSION, .flags = flags};
    memcpy(header.magic, SC_GRAPH_MAGIC, sizeof header.magic);
    append(&header, sizeof header);
    sc_graph_clock_resume();
}

static void put(sc_graph_type type, const void *fixed, size_t fixed_bytes, const void *tail, size_t tail_bytes) {
    static const char padding[8];
    sc_record_header header = {type, (uint32_t)(fixed_bytes + tail_bytes)};
    if (graph.waiting_bytes + sizeof header + header.bytes + sizeof padding > sizeof graph.waiting)
        flush();
    append(&header, sizeof header);
    append(fixed, fixed_bytes);
    append(tail, tail_bytes);
    append(padding, -header.bytes % sizeof padding);
}

void sc_graph_writer_close(void) {
    int64_t took_ns = sc_clock_ns() - graph.opened_ns;
    put(SC_GRAPH_TOOK, &took_ns, sizeof took_ns, NULL, 0);
    flush();
    if (sc_graph_writer_is_open())
        close(graph.fd);
    graph.generation = 0;
}

void sc_graph_writer_fail(const char *why) {
    if (sc_graph_writer_is_open())
        put(SC_GRAPH_FAILURE, why, strnlen(why, SC_GRAPH_LONGEST_TEXT), "", 1);
    sc_graph_writer_close();
}

void sc_graph_write(sc_graph_type type, const void *fixed, size_t fixed_bytes, const void *tail, size_t tail_bytes) {
    if (!sc_graph_writer_is_open() || fixed_bytes + tail_bytes > SC_RECORD_MAX_BYTES)
        return;
    if (graph.bytes + fixed_bytes + tail_bytes + ROOM_FOR_FAILURE > SC_GRAPH_MOST_BYTES)
        sc_graph_writer_fail("its steps run too many operators to log");
    else
        put(type, fixed, fixed_bytes, tail, tail_bytes);
}

void sc_graph_write_texts(sc_graph_type type, const void *fixed, size_t fixed_bytes, const char *first,
                          const char *second) {
    char texts[2 * (SC_GRAPH_LONGEST_TEXT + 1)];
    int length = sprintf(texts, "%.*s", SC_GRAPH_LONGEST_TEXT, first) + 1;
    if (second)
        length += sprintf(texts + length, "%.*s", SC_GRAPH_LONGEST_TEXT, second) + 1;
    sc_graph_write(type, fixed, fixed_bytes, texts, (size_t)length);
}

static phase_clock clock_of(sc_phase phase) {
    return phase == SC_PHASE_FORWARD || phase == SC_PHASE_OTHER ? FORWARD_CLOCK
           : phase == SC_PHASE_BACKWARD                         ? BACKWARD_CLOCK
           : phase == SC_PHASE_OPTIMIZER                        ? OPTIMIZER_CLOCK
                                                                : CLOCKS;
}

static int64_t read_clock(phase_clock clock, int64_t now_ns) {
    const sc_ledger *ledger = &sc_recorder_trainer.loop.ledger;
    const int64_t *ns = ledger->totals.phase_ns;
    const int64_t totals[] = {ns[SC_PHASE_FORWARD] + ns[SC_PHASE_OTHER], ns[SC_PHASE_BACKWARD], ns[SC_PHASE_OPTIMIZER]};
    return totals[clock] + (clock_of(ledger->phase) == clock ? now_ns - ledger->totals.at_ns : 0);
}

/* The ledger may have moved time between phases meanwhile. */
static int64_t passed_ns(phase_clock clock) {
    int64_t now_ns = sc_clock_ns(), ns = clock < CLOCKS ? read_clock(clock, now_ns) - graph.resumed[clock] : 0;
    return ns < 0 ? 0 : ns < now_ns - graph.resumed_ns ? ns : now_ns - graph.resumed_ns;
}

void sc_graph_clock_pause(sc_graph_event_record *event) {
    event->phase = (uint8_t)sc_recorder_phase();
    event->gap_ns = passed_ns(clock_of(event->phase));
}

int64_t sc_graph_clock_backward_ns(void) {
    return passed_ns(BACKWARD_CLOCK);
}

void sc_graph_clock_resume(void) {
    graph.resumed_ns = sc_clock_ns();
    for (phase_clock clock = 0; clock < CLOCKS; clock++)
        graph.resumed[clock] = read_clock(clock, graph.resumed_ns);
}

/* Half of the budget is kept for the peak and for a slow step. Ranks must agree, or their traces would not. */
bool sc_graph_writer_step(void) {
    const sc_look_ahead *window = &sc_recorder_trainer.window.so_far;
    int64_t budget_ns = BUDGET_STEPS * window->active_ns / (window->steps ? window->steps : 1);
    budget_ns = budget_ns > LEAST_BUDGET_NS ? budget_ns : LEAST_BUDGET_NS;
    int64_t now_ns = sc_clock_ns(), step_ns = now_ns - graph.edge_ns, done = graph.edges++;
    graph.edge_ns = now_ns;
    sc_graph_write(SC_GRAPH_STEP, NULL, 0, NULL, 0);
    flush();
    if (!done || sc_recorder_trainer.has_other_ranks)
        return done < FEWEST_STEPS && sc_graph_writer_is_open();
    int64_t spent_ns = done < FEWEST_STEPS ? 0 : now_ns - graph.opened_ns;
    return done < MOST_STEPS && spent_ns + step_ns <= budget_ns / 2 && sc_graph_writer_is_open();
}
