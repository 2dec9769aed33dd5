#include "agents/setup/change.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agents/setup/skill.h"
#include "base/backup.h"

enum { MAX_FILE_BYTES = 128 << 20 };

static bool is_link(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 && S_ISLNK(info.st_mode);
}

/* Leaves *out NULL if there is no such file. */
static sc_status read_text(sc_arena *arena, const char *path, const char **out, sc_error *err) {
    struct stat info;
    *out = NULL;
    if (stat(path, &info) != 0) {
        if (errno != ENOENT)
            return sc_fail_errno(err, "it cannot be read");
        return is_link(path) ? sc_fail(err, SC_ERR_INPUT, "it is a link to a file that does not exist") : SC_OK;
    }
    if (!S_ISREG(info.st_mode))
        return sc_fail(err, SC_ERR_INPUT, "it is not a regular file");
    sc_bytes content;
    sc_status status = sc_file_read(arena, path, MAX_FILE_BYTES, &content, err);
    if (status != SC_OK)
        return status;
    if (strlen(content.bytes) != content.length)
        return sc_fail(err, SC_ERR_INPUT, "it is not UTF-8 text");
    *out = content.bytes;
    return SC_OK;
}

/* Whether the file is `original` with nothing but our entry added. `change->after` is the file without that entry. */
static bool grew_from(sc_arena *arena, const sc_change *change, const char *original) {
    sc_strings any_command = {(const char *[]){SC_SERVER_NAME}, 1};
    const char *text;
    return change->editor(arena, original, NULL, &text, NULL) == SC_OK && sc_equal(text, original) &&
           change->editor(arena, original, &any_command, &text, NULL) == SC_OK &&
           change->editor(arena, text, NULL, &text, NULL) == SC_OK && sc_equal(text, change->after);
}

/* Taking the entry out can leave traces, such as an empty `mcpServers`. If nothing else has changed since it was put
 * in, the exact original is in a backup, or there was no file. */
static const char *original_text(sc_arena *arena, const sc_change *change) {
    const char *folder = sc_path_parent(arena, change->path);
    const char *prefix = sc_format(arena, "%s" SC_BACKUP_MARK, sc_path_name(change->path)), *saved;
    sc_strings names = sc_file_list(arena, folder);
    for (size_t i = names.count; i--;)
        if (sc_starts_with(names.items[i], prefix) &&
            read_text(arena, sc_path_join(arena, folder, names.items[i]), &saved, NULL) == SC_OK && saved &&
            grew_from(arena, change, saved))
            return saved;
    return !is_link(change->path) && grew_from(arena, change, "") ? NULL : change->after;
}

static sc_status work_out(sc_arena *arena, sc_change *change, const sc_strings *command, sc_error *err) {
    sc_status status = read_text(arena, change->path, &change->before, err);
    change->after = command ? sc_skill_text : NULL;
    if (status != SC_OK || !change->editor || (!command && !change->before))
        return status;
    status = change->editor(arena, change->before ? change->before : "", command, &change->after, err);
    if (status == SC_OK && !command && !sc_equal(change->before, change->after))
        change->after = original_text(arena, change);
    return status;
}

static void refuse(sc_arena *arena, sc_change *change, const char *reason) {
    change->kind = SC_CHANGE_REFUSED;
    change->reason = sc_copy(arena, reason);
}

/* Replacing a file needs only its folder's permission, and root needs none, but the file's own says what is meant. */
static bool is_read_only(const char *path) {
    struct stat info;
    return access(path, W_OK) != 0 || (stat(path, &info) == 0 && !(info.st_mode & 0222));
}

void sc_change_plan(sc_arena *arena, sc_change *change, const sc_strings *command) {
    sc_error err;
    if (work_out(arena, change, command, &err) != SC_OK)
        refuse(arena, change, err.message);
    else if (!change->before)
        change->kind = change->after ? SC_CHANGE_CREATE : SC_CHANGE_NONE;
    else if (sc_equal(change->before, change->after))
        change->kind = SC_CHANGE_NONE;
    else if (is_read_only(change->path))
        refuse(arena, change, "it is read-only");
    else
        change->kind = change->after ? SC_CHANGE_EDIT : SC_CHANGE_DELETE;
}

/* Config files hold tokens, so only their owner may read a backup. */
static sc_status back_up(sc_arena *arena, sc_change *change, sc_error *err) {
    sc_bytes content = {change->before, strlen(change->before)};
    return sc_backup_write(arena, change->path, content, 0600, &change->backup, err);
}

static sc_status carry_out(sc_arena *arena, sc_change *change, sc_error *err) {
    const char *folder = sc_path_parent(arena, change->path), *now;
    bool worth_saving = change->before && !sc_equal(change->before, sc_skill_text);
    sc_status status = worth_saving ? back_up(arena, change, err) : sc_file_make_folders(folder, err);
    if (status == SC_OK)
        status = read_text(arena, change->path, &now, err);
    if (status != SC_OK)
        return status;
    if (now != change->before && !sc_equal(now, change->before))
        return sc_fail(err, SC_ERR_INPUT, "another program has just changed it; run setup again");
    if (change->after)
        return sc_file_write(change->path, change->after, strlen(change->after), err);
    if (unlink(change->path) != 0)
        return sc_fail_errno(err, "it cannot be deleted");
    if (!change->editor)
        rmdir(folder); /* fails, as it should, if the user keeps anything else there */
    return SC_OK;
}

void sc_change_apply(sc_arena *arena, sc_change *change) {
    sc_error err;
    if (change->kind != SC_CHANGE_NONE && change->kind != SC_CHANGE_REFUSED && carry_out(arena, change, &err) != SC_OK)
        refuse(arena, change, err.message);
}
