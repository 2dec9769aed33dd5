#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "commands/cli/cli.h"

/* Otherwise, after `2>&-`, the first file that we open would become stderr. */
static void fill_standard_streams(void) {
    int fd;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv) {
    fill_standard_streams();
    signal(SIGCHLD, SIG_DFL); /* if our parent ignores it, so do we, and exit codes are lost */
    return sc_cli_run(sc_commands, (const char *const *)argv + (argc > 0));
}
