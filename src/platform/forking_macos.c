#include "platform/forking.h"

const char *sc_forking_hazard(sc_arena *arena, int last_own_fd) {
    (void)arena, (void)last_own_fd;
    return "loads system libraries that macOS does not let a forked process use";
}

sc_page_runs sc_forking_resident_pages(sc_arena *arena) {
    (void)arena;
    return (sc_page_runs){0};
}

void sc_forking_take_pages(const sc_page_runs *runs) {
    (void)runs;
}
