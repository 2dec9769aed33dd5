#include "launch/record/hosted.h"

#include <unistd.h>

#include "base/text.h"
#include "capture/history.h"
#include "launch/record/sweep.h"
#include "platform/remote.h"
#include "run/folder.h"

enum { DISK_CAP_BYTES = 256 << 20 };

sc_status sc_hosted_begin(sc_arena *arena, const char *out, const char *label, bool sample_stacks, sc_launch **launch,
                          sc_error *err) {
    sc_run_spec spec = {.command = sc_remote_arguments(arena, getpid()),
                        .cwd = sc_path_absolute(arena, "."),
                        .kind = SC_KIND_RECORD,
                        .is_hosted = true,
                        .label = label ? sc_copy(arena, label) : NULL,
                        .window.warmup_steps = SC_HISTORY_WARMUP_STEPS,
                        .max_disk_bytes = DISK_CAP_BYTES,
                        .sample_stacks = sample_stacks,
                        .times_device = true,
                        .instrument = "recording"};
    sc_status status = sc_run_folder_create(arena, out, SC_KIND_PROFILE, label, &spec.folder, err);
    *launch = SC_NEW(arena, sc_launch);
    if (status != SC_OK || (status = sc_launch_prepare(*launch, arena, &spec, err)) != SC_OK)
        return status;
    sc_run_folder_ignore_in_git(arena, out);
    sc_launch_begin(*launch);
    (*launch)->manifest.pid = getpid();
    return sc_launch_save(*launch, err);
}

sc_status sc_hosted_end(sc_launch *launch, sc_error *err) {
    launch->control->is_over = true;
    sc_launch_end(launch, SC_END_PROCESS_EXIT, 0);
    launch->manifest.recorder.left_out = launch->control->budget.refusals;
    sc_sweeper_finish(&(sc_sweeper){launch->control});
    return sc_launch_complete(launch, err);
}
