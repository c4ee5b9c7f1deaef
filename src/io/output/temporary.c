#include "io/output/temporary.h"

#include "base/system.h"
#include "io/exit_cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

// Each run that commits to one path at the same time may cost the others an attempt.
enum { MAX_ATTEMPTS = 1000 };

static bool open_new(Temporary *temporary) {
    exit_cleanup_hold();
    temporary->descriptor = open(temporary->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    temporary->exists = temporary->descriptor >= 0;
    exit_cleanup_set_file(temporary->exists ? temporary->path : NULL);
    exit_cleanup_release();
    return temporary->exists;
}

// What would let the temporary file be made, and show only at the rename.
static Status check_name(const char *final_path, const char *target, const char *folder,
                         Error *error) {
    struct stat file;
    if (stat(target, &file) != 0)
        return errno == ENOENT
                   ? STATUS_OK
                   : error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    if (S_ISDIR(file.st_mode))
        return error_set(error, STATUS_MACHINE, "cannot write %s: it is a folder", final_path);
    struct stat parent;
    uid_t user = geteuid();
    if (user != 0 && file.st_uid != user && stat(folder, &parent) == 0 &&
        (parent.st_mode & S_ISVTX) && parent.st_uid != user)
        return error_set(error, STATUS_MACHINE,
                         "cannot write %s: in that folder, only its owner may replace it",
                         final_path);
    return STATUS_OK;
}

Status temporary_create(Temporary *temporary, const char *final_path, Error *error) {
    char resolved[PATH_MAX];
    char folder[PATH_MAX];
    const char *target = path_follow_links(final_path, resolved);
    path_folder(target, folder);
    if (!system_make_folders(folder))
        return error_from_errno(error, STATUS_MACHINE, "cannot make the folder %s", folder);
    TRY(check_name(final_path, target, folder, error));
    if (snprintf(temporary->path, PATH_MAX, "%s/.%.*s%s", folder, TEMPORARY_NAME_BYTES,
                 path_name(target), stale_files_signature().chars) >= PATH_MAX)
        return error_set(error, STATUS_MACHINE, "cannot write %s: the path is too long",
                         final_path);
    return open_new(temporary)
               ? STATUS_OK
               : error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
}

static bool sync_folder(const char *path) {
    char folder[PATH_MAX];
    path_folder(path, folder);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // A folder that cannot be read or synced is no reason to fail a result that is in place.
    if (descriptor < 0)
        return errno == EACCES;
    bool synced = fsync(descriptor) == 0 || errno == EINVAL;
    return close(descriptor) == 0 && synced;
}

// Behind a link, FILE and FILE.failed may be on two file systems, which a rename cannot cross.
static Status commit_copy(Temporary *temporary, const char *final_path, ReplacePolicy *policy,
                          bool sync, Error *error) {
    SCOPED_DESCRIPTOR int original = open(temporary->path, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    temporary_discard(temporary);
    Status status = temporary_create(temporary, final_path, error);
    for (ssize_t sent = 1; sent != 0 && status == STATUS_OK;) {
        sent = sendfile(temporary->descriptor, original, NULL, 1U << 30);
        if (sent < 0 && errno != EINTR)
            status = error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    }
    if (status == STATUS_OK)
        return temporary_commit(temporary, final_path, policy, sync, error);
    temporary_discard(temporary);
    return status;
}

// Like rename, but fails with EEXIST unless `target` is still the file `judged`, or for NULL still
// absent. Only the second can the kernel make sure of, and not on every file system.
static bool rename_over(const char *path, const char *target, const struct stat *judged) {
    if (!judged && renameat2(AT_FDCWD, path, AT_FDCWD, target, RENAME_NOREPLACE) == 0)
        return true;
    struct stat now;
    if (lstat(target, &now) != 0)
        return errno == ENOENT && rename(path, target) == 0;
    errno = EEXIST;
    return judged && !system_file_changed(judged, &now) && rename(path, target) == 0;
}

static Status finish_writing(Temporary *temporary, const char *final_path, bool sync,
                             Error *error) {
    // A result that was kept private stays so. Some file systems have no modes, and refuse.
    struct stat earlier;
    if (stat(final_path, &earlier) == 0)
        (void)fchmod(temporary->descriptor, earlier.st_mode & 0777);
    bool is_written = !sync || fsync(temporary->descriptor) == 0;
    if (is_written) {
        // NFS reports a failed write as late as this.
        is_written = close(temporary->descriptor) == 0;
        temporary->descriptor = -1;
    }
    if (is_written)
        return STATUS_OK;
    Status status = error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    temporary_discard(temporary);
    return status;
}

Status temporary_commit(Temporary *temporary, const char *final_path, ReplacePolicy *policy,
                        bool sync, Error *error) {
    if (temporary->descriptor >= 0)
        TRY(finish_writing(temporary, final_path, sync, error));
    struct stat earlier;
    char resolved[PATH_MAX];
    const char *target = NULL;
    for (int attempt = 1;; attempt++) {
        bool exists = stat(final_path, &earlier) == 0;
        if (policy)
            TRY(replacement_check(final_path, policy, error));
        else if (lstat(final_path, &(struct stat){0}) == 0)
            return error_set(error, STATUS_INVALID, "%s exists", final_path);
        target = path_follow_links(final_path, resolved);
        if (rename_over(temporary->path, target, exists ? &earlier : NULL))
            break;
        if (errno == EXDEV)
            return commit_copy(temporary, final_path, policy, sync, error);
        if (errno != EEXIST)
            return error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
        if (attempt == MAX_ATTEMPTS)
            return error_set(error, STATUS_MACHINE,
                             "cannot write %s: another program keeps changing it", final_path);
    }
    temporary->exists = false;
    exit_cleanup_set_file(NULL);
    if (sync && !sync_folder(target))
        return error_from_errno(error, STATUS_MACHINE,
                                "%s is written, but its folder cannot be synced", final_path);
    return STATUS_OK;
}

void temporary_discard(Temporary *temporary) {
    if (!temporary->exists)
        return;
    system_close(&temporary->descriptor);
    unlink(temporary->path);
    temporary->exists = false;
    exit_cleanup_set_file(NULL);
}
