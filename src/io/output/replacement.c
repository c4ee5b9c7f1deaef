#include "io/output/replacement.h"

#include "base/system.h"
#include "io/output/result_checksum.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *replacement_job_file(Arena *arena, const char *path) {
    char real[PATH_MAX];
    struct stat file;
    bool is_file = realpath(path, real) && stat(real, &file) == 0 && S_ISREG(file.st_mode);
    return is_file ? arena_format(arena, "%s", real) : "";
}

// Of the file that a write to `path` makes. It ends in a slash.
static const char *real_folder(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    char folder[PATH_MAX];
    path_folder(path_follow_links(path, resolved), folder);
    const char *real = path_absolute(folder, resolved);
    return arena_format(arena, "%s/", strcmp(real, "/") == 0 ? "" : real);
}

const char *replacement_job_from_result(Arena *arena, const char *path, const char *job_file) {
    const char *folder = real_folder(arena, path);
    size_t common = 0;
    for (size_t i = 0; folder[i] && folder[i] == job_file[i]; i++)
        common = folder[i] == '/' ? i + 1 : common;
    const char *relative = job_file + common;
    for (const char *at = folder + common; job_file[0] && *at; at++)
        relative = *at == '/' ? arena_format(arena, "../%s", relative) : relative;
    return relative;
}

const char *replacement_recorded_job_file(Arena *arena, const char *path, const Record *record) {
    const char *beside = replacement_job_file(
        arena, arena_format(arena, "%s%s", real_folder(arena, path), record->job_file_relative));
    return beside[0] ? beside : record->job_file;
}

static bool command_mentions(const char *command, const char *name) {
    for (const char *at = command; name[0] && (at = strstr(at, name)); at++)
        if (at > command && strchr(" /'", at[-1]) && strchr(" '", at[strlen(name)]))
            return true;
    return false;
}

// A job file keeps its path when it is edited, its place beside the result when the project is
// moved or copied, and its text when it is renamed.
static bool is_same_job(Arena *arena, const char *path, const Record *record,
                        const ReplacePolicy *policy) {
    const char *own = policy->job_file;
    if (own[0] && (strcmp(own, record->job_file) == 0 ||
                   strcmp(own, replacement_recorded_job_file(arena, path, record)) == 0))
        return true;
    // An older result names its job file only in its command.
    if (!record->checksum[0] && command_mentions(record->command, path_name(own)))
        return true;
    return strcmp(record->job, policy->job_text) == 0 &&
           (!own[0] || (access(record->job_file, F_OK) != 0 && errno == ENOENT));
}

// The superuser may write to any file, but has still been told not to.
static bool is_writable(const char *path, const struct stat *file) {
    mode_t bits = file->st_uid == geteuid() ? S_IWUSR : S_IWUSR | S_IWGRP | S_IWOTH;
    return (file->st_mode & bits) && (access(path, W_OK) == 0 || errno == EROFS);
}

static Status refuse(const char *path, const char *reason, Error *error) {
    return error_set(error, STATUS_INVALID, "the output %s %s; --force replaces it", path, reason);
}

static Status judge(Arena *scratch, const char *path, const ReplacePolicy *policy,
                    Replaceable *file, Error *error) {
    static const char *const reasons[] = {
        [OWNERSHIP_FOREIGN] = "exists and is not a lapipe result",
        [OWNERSHIP_EXTENDED] = "is a lapipe result to which something was added",
        [OWNERSHIP_BUSY] = "is open for writing in another program",
    };
    Ownership ownership = OWNERSHIP_FOREIGN;
    TRY(record_ownership(path, &ownership, error));
    if (ownership != OWNERSHIP_OURS)
        return refuse(path, reasons[ownership], error);
    if (!is_writable(path, &file->status))
        return refuse(path, "is write-protected", error);
    Record record;
    if (record_read(scratch, path, &record, error) != STATUS_OK)
        return refuse(path, arena_format(scratch, "is kept, since %s", error->message), error);
    if (!is_same_job(scratch, path, &record, policy))
        return refuse(path,
                      arena_format(scratch, "is the result of another job%s%s",
                                   record.job_file[0] ? ", " : "", record.job_file),
                      error);
    file->needs_backup = !record.checksum[0];
    bool is_intact = true;
    if (record.checksum[0] && !result_checksum_verify(path, record.checksum, &is_intact))
        return error_from_errno(error, STATUS_MACHINE,
                                "cannot read %s to see whether it may be replaced", path);
    return is_intact ? STATUS_OK : refuse(path, "has been changed since lapipe wrote it", error);
}

Status replacement_check_not_read(const char *path, const ReplacePolicy *policy, Error *error) {
    struct stat existing;
    if (stat(path, &existing) != 0)
        return STATUS_OK;
    LIST_EACH(file, policy->read_files)
        if (same_file(&existing, &file->status))
            return error_set(error, STATUS_INVALID, "the output %s is a file that the job reads",
                             path);
    return STATUS_OK;
}

static Status check_file(const char *path, ReplacePolicy *policy, Replaceable *file, Error *error) {
    TRY(replacement_check_not_read(path, policy, error));
    if (!S_ISREG(file->status.st_mode))
        return error_set(error, STATUS_INVALID, "the output %s is %s", path,
                         S_ISDIR(file->status.st_mode) ? "a folder" : "not an ordinary file");
    if (policy->force)
        return STATUS_OK;
    LIST_EACH(known, policy->replaceable)
        if (!system_file_changed(&known->status, &file->status)) {
            *file = *known;
            return STATUS_OK;
        }
    Arena *scratch = arena_nested(policy->arena);
    Status status = judge(scratch, path, policy, file, error);
    arena_release(scratch);
    if (status == STATUS_OK)
        LIST_PUSH(policy->arena, policy->replaceable, *file);
    return status;
}

// What `new/../x.h5` will mean once the run has made the folder `new`.
static const char *skip_missing_folders(Arena *arena, const char *path) {
    for (const char *up = strstr(path, "/../"); up; up = strstr(up + 1, "/../")) {
        const char *folder = arena_substring(arena, path, (size_t)(up - path));
        if (folder[0] && access(folder, F_OK) != 0 && errno == ENOENT)
            return skip_missing_folders(arena, arena_format(arena, "%.*s%s",
                                                            (int)(path_name(folder) - folder),
                                                            folder, up + strlen("/../")));
    }
    return path;
}

// Another run of the job may replace the file while it is being read, so a refusal counts only if
// the file has stayed the same.
static Status check(const char *path, ReplacePolicy *policy, Replaceable *file, Error *error) {
    enum { MAX_ATTEMPTS = 10 };
    path = skip_missing_folders(policy->arena, path);
    Status status = STATUS_OK;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        struct stat now;
        if (stat(path, &now) != 0)
            return errno == ENOENT
                       ? STATUS_OK
                       : error_from_errno(error, STATUS_MACHINE, "cannot write %s", path);
        if (attempt > 0 && !system_file_changed(&file->status, &now))
            break;
        *file = (Replaceable){now};
        status = check_file(path, policy, file, error);
        if (status == STATUS_OK)
            break;
    }
    return status;
}

Status replacement_check(const char *path, ReplacePolicy *policy, Error *error) {
    return check(path, policy, &(Replaceable){0}, error);
}

Status replacement_prepare(const char *path, ReplacePolicy *policy, Error *notice, Error *error) {
    Replaceable file = {0};
    TRY(check(path, policy, &file, error));
    if (!file.needs_backup)
        return STATUS_OK;
    char resolved[PATH_MAX];
    const char *target = path_follow_links(path, resolved);
    const char *backup = replacement_free_name(policy->arena, target, "old");
    // Some file systems have no hard links.
    if (link(target, backup) != 0 && rename(target, backup) != 0)
        return error_from_errno(error, STATUS_INVALID, "cannot keep %s as %s", path, backup);
    error_format(notice,
                 "the earlier %s has no checksum to show that it is unchanged, so it is kept as %s",
                 path, backup);
    return STATUS_OK;
}

const char *replacement_free_name(Arena *arena, const char *path, const char *suffix) {
    enum { MOST_NAME_BYTES = NAME_MAX - 20 };
    int length = (int)(path_name(path) - path) + MOST_NAME_BYTES;
    const char *first = arena_format(arena, "%.*s.%s", length, path, suffix);
    const char *name = first;
    struct stat file;
    for (int number = 2; lstat(name, &file) == 0; number++)
        name = arena_format(arena, "%s-%d", first, number);
    return name;
}
