#include "launch/description.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "launch/provenance.h"
#include "run/folder.h"

sc_json sc_describe_launch(sc_arena *arena, const sc_run_spec *spec, const sc_environment *environment) {
    sc_json provenance = sc_json_new(arena); /* first, since git may take a while */
    sc_provenance_add_json(provenance, "provenance", spec);
    sc_json manifest = sc_run_folder_manifest(arena, spec->kind, spec->label, spec->cwd);
    sc_json_add_int(manifest, "launched_ns", sc_clock_ns());
    if (spec->run_id) {
        sc_json_add_string(manifest, "run_id", spec->run_id);
        sc_json_add_string(manifest, "host", sc_run_folder_host(arena));
    }
    sc_json_add_strings(manifest, "cmd", &spec->command);
    sc_json_add_string(manifest, "executable", environment->program);
    double load = NAN;
    getloadavg(&load, 1);
    sc_json_add_number(manifest, "load_avg_1m", load);
    sc_json_add_read(manifest, "provenance", sc_json_get(sc_json_freeze(provenance), "provenance"));
    return manifest;
}

sc_json sc_describe_recorder(sc_json manifest, const sc_control *control, const char *scratch) {
    sc_arena *arena = manifest.arena;
    sc_json recorder = sc_json_add_object(manifest, "recorder");
    sc_json_add_int(recorder, "loaded", control->loaded);
    sc_json_add_string(recorder, "refused", sc_file_text(arena, sc_path_join(arena, scratch, "control.refused")));
    sc_json_add_string(recorder, "fault",
                       control->faulted ? sc_copy_bytes(arena, control->fault, sizeof control->fault) : NULL);
    return recorder;
}
