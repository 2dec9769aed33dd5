#include "report/threads.h"

#include "base/text.h"
#include "evidence/stacks/threads.h"
#include "report/run.h"

enum { MOST_THREADS = 8, MOST_PLACES = 5 };
static const double least_held_share = 0.01;

static void add_thread(sc_result row, const sc_evidence *evidence, const sc_rank *rank, const sc_busy_thread *thread) {
    sc_arena *arena = evidence->arena;
    sc_places where = {0};
    SC_EACH (line, &thread->lines.lines) {
        if (where.count == MOST_PLACES)
            break;
        sc_place place = sc_place_of_cost(evidence, line);
        place.share = thread->held_share * sc_line_seconds(line) / thread->lines.running_s;
        *SC_PUSH(arena, &where) = place;
    }
    sc_result_number(row, "rank", evidence->ranks.count > 1 ? "Rank" : NULL, rank->rank, SC_UNIT_INDEX);
    sc_result_text(row, "name", NULL, *thread->name ? thread->name : NULL);
    sc_result_flag(row, "several", NULL, thread->is_several);
    sc_result_say(row, "Thread", "%s%s", *thread->name ? thread->name : "(ended)",
                  thread->is_several ? " and others" : "");
    sc_result_text(row, "function", "Function", thread->function);
    sc_result_number(row, "held_share", "Holds the GIL", thread->held_share, SC_UNIT_SHARE);
    sc_result_number(row, "blocking_share", "Training waits", thread->lost_share, SC_UNIT_SHARE);
    sc_report_line(row, where.items);
    sc_result_flag(row, "seen_after_work", NULL, thread->is_seen_late);
    sc_places_add_json(row.json, "where", &where);
}

void sc_report_threads(sc_result to, const sc_evidence *evidence) {
    if (sc_threads_why_unseen(evidence->lead)) {
        sc_result_raw(to, "threads", NULL);
        return;
    }
    sc_result list = sc_result_list(to, "threads", "Other busy threads");
    SC_EACH (rank, &evidence->ranks) {
        sc_busy_threads threads = sc_threads_of(evidence, rank);
        size_t listed = 0;
        SC_EACH (thread, &threads)
            if (thread->held_share >= least_held_share && listed++ < MOST_THREADS)
                add_thread(sc_result_row(list, true), evidence, rank, thread);
    }
}
