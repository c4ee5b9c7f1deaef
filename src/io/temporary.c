#include "io/temporary.h"

#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static _Atomic(const char *) path_to_remove;

void temporary_abandon(void) {
    const char *path = path_to_remove;
    if (path)
        unlink(path);
}

void temporary_die(int signal_number) {
    temporary_abandon();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static bool remove_on_signals(void) {
    static const int signals[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGPIPE,
                                  SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction current;
        // A signal that is ignored, as under nohup, stays so.
        if (sigaction(signals[i], NULL, &current) != 0 ||
            (current.sa_handler == SIG_DFL &&
             sigaction(signals[i], &(struct sigaction){.sa_handler = temporary_die}, NULL) != 0))
            return false;
    }
    return true;
}

// An output that is a symbolic link is written through, as other programs do, even if its target
// does not exist yet.
static const char *follow_link(const char *path, char *resolved) {
    for (int links = 0; links < MAX_LINKS; links++) {
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) < 0)
            break;
        size_t kept = target[0] == '/' ? 0 : (size_t)(path_name(path) - path);
        if (kept + strlen(target) >= PATH_MAX)
            break;
        memmove(resolved, path, kept);
        memcpy(resolved + kept, target, strlen(target) + 1);
        path = resolved;
    }
    return path;
}

Status temporary_create(Temporary *temporary, const char *final_path, Error *error) {
    char resolved[PATH_MAX];
    char folder[PATH_MAX];
    const char *target = follow_link(final_path, resolved);
    path_folder(target, folder);
    if (!system_make_folders(folder))
        return error_from_errno(error, STATUS_MACHINE, "cannot make the folder %s", folder);
    // Nodes that share the folder may share a process number too.
    Label seed = {0};
    label_append(&seed, "%.9f %d", system_seconds(), (int)getpid());
    if (snprintf(temporary->path, PATH_MAX, "%s/.%.200s.%016" PRIx64 TEMPORARY_SUFFIX, folder,
                 path_name(target), hash_string(HASH_START, seed.chars)) >= PATH_MAX)
        return error_set(error, STATUS_MACHINE, "cannot write %s: the path is too long",
                         final_path);
    if (!remove_on_signals())
        return error_from_errno(error, STATUS_MACHINE, "cannot handle signals");
    path_to_remove = temporary->path;
    temporary->descriptor = open(temporary->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    temporary->exists = temporary->descriptor >= 0;
    if (temporary->exists)
        return STATUS_OK;
    path_to_remove = NULL;
    return error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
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
static Status commit_copy(Temporary *temporary, const char *final_path, bool sync, Error *error) {
    int original = open(temporary->path, O_RDONLY | O_CLOEXEC);
    if (original < 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    temporary_discard(temporary);
    Status status = temporary_create(temporary, final_path, error);
    for (ssize_t sent = 1; sent != 0 && status == STATUS_OK;) {
        sent = sendfile(temporary->descriptor, original, NULL, 1U << 30);
        if (sent < 0 && errno != EINTR)
            status = error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    }
    close(original);
    return status == STATUS_OK ? temporary_commit(temporary, final_path, sync, error) : status;
}

Status temporary_commit(Temporary *temporary, const char *final_path, bool sync, Error *error) {
    char resolved[PATH_MAX];
    const char *target = follow_link(final_path, resolved);
    // A result that was kept private stays so. Some file systems have no modes, and refuse.
    struct stat earlier;
    if (stat(target, &earlier) == 0)
        (void)fchmod(temporary->descriptor, earlier.st_mode & 0777);
    if (sync && fsync(temporary->descriptor) != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    // NFS reports a failed write as late as this.
    int closed = close(temporary->descriptor);
    temporary->descriptor = -1;
    if (closed != 0 || rename(temporary->path, target) != 0)
        return errno == EXDEV
                   ? commit_copy(temporary, final_path, sync, error)
                   : error_from_errno(error, STATUS_MACHINE, "cannot write %s", final_path);
    temporary->exists = false;
    path_to_remove = NULL;
    if (sync && !sync_folder(target))
        return error_from_errno(error, STATUS_MACHINE,
                                "%s is written, but its folder cannot be synced", final_path);
    return STATUS_OK;
}

void temporary_discard(Temporary *temporary) {
    if (!temporary->exists)
        return;
    if (temporary->descriptor >= 0)
        close(temporary->descriptor);
    unlink(temporary->path);
    temporary->exists = false;
    path_to_remove = NULL;
}
