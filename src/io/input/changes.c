#include "io/input/changes.h"

#include "base/system.h"
#include "io/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <unistd.h>

// What the start of a run may spend: blocks of whole files, blocks as samples, and the user's
// inotify watches.
enum { WHOLE_BLOCKS = 1024, SAMPLED_BLOCKS = 256, SAMPLES_PER_FILE = 16, MAX_NOTIFIED = 4096 };

// The kernel's header lacks them, or does in older versions.
enum { XFS_MAGIC = 0x58465342, ZFS_MAGIC = 0x2fc12fc1 };

typedef enum Coverage { COVERAGE_NONE, COVERAGE_SAMPLES, COVERAGE_WHOLE } Coverage;

typedef struct TrackedFile {
    NeededFile file;
    struct stat accepted; // the latest status with which it was found unchanged
    Coverage coverage;
    uint64_t checksum;
    int notifier;     // inotify's number for it, or not above 0
    uint32_t events;  // that inotify has reported since `accepted`
    bool is_in_doubt; // a harmless change may have hidden a write
} TrackedFile;

static struct {
    TrackedFile *items; // sorted
    int count;
    int inotify;
    pthread_mutex_t lock;
} tracking = {.inotify = -1, .lock = PTHREAD_MUTEX_INITIALIZER};

static int compare_files(const void *left, const void *right) {
    const struct stat *a = &((const TrackedFile *)left)->file.status;
    const struct stat *b = &((const TrackedFile *)right)->file.status;
    return a->st_ino != b->st_ino       ? COMPARE(a->st_ino, b->st_ino)
           : a->st_dev != b->st_dev     ? COMPARE(a->st_dev, b->st_dev)
           : a->st_ctime != b->st_ctime ? COMPARE(a->st_ctime, b->st_ctime)
                                        : COMPARE(a->st_ctim.tv_nsec, b->st_ctim.tv_nsec);
}

static TrackedFile *find(NeededFile file) {
    return tracking.count == 0
               ? NULL
               : bsearch(&(TrackedFile){file}, tracking.items, (size_t)tracking.count,
                         sizeof(TrackedFile), compare_files);
}

static Status changed(const char *path, Error *error) {
    return error_set(error, STATUS_INVALID, "%s changed during the run", path);
}

// Gives the status that the file had when the sum was complete.
static Status sum(const TrackedFile *tracked, Coverage coverage, uint64_t *checksum,
                  struct stat *after, Error *error) {
    SCOPED_DESCRIPTOR int descriptor = open(tracked->file.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ChecksumRequest request = {descriptor, tracked->file.status.st_size,
                               .samples = coverage == COVERAGE_WHOLE ? 0 : SAMPLES_PER_FILE};
    if (descriptor >= 0 && checksum_file(request, checksum) && fstat(descriptor, after) == 0)
        return STATUS_OK;
    if (errno == ENOENT || errno == ENODATA)
        return changed(tracked->file.path, error);
    return error_from_errno(error, STATUS_MACHINE, "cannot read %s", tracked->file.path);
}

// Without inotify, or past its limits, there is less evidence, which `is_rewritten` allows for.
static void notify_of_writes(TrackedFile *tracked) {
    if (tracking.inotify < 0)
        tracking.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (tracking.inotify >= 0)
        tracked->notifier = inotify_add_watch(tracking.inotify, tracked->file.path,
                                              IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB);
}

// A watch on a file has events without a name.
static void read_notifications(void) {
    struct inotify_event event;
    while (tracking.inotify >= 0 && read(tracking.inotify, &event, sizeof event) == sizeof event)
        for (int i = 0; i < tracking.count; i++)
            tracking.items[i].events |= event.wd == tracking.items[i].notifier ? event.mask : 0;
}

static void end_tracking(void *unused) {
    (void)unused;
    system_close(&tracking.inotify);
    tracking.inotify = -1;
    tracking.count = 0;
}

void changes_list_files(Arena *arena, const Dataset *dataset, NeededFiles *files) {
    LIST_PUSH(arena, *files, ((NeededFile){dataset->file, dataset->named}));
    LIST_EACH(other, dataset->others)
        LIST_PUSH(arena, *files, *other);
}

static void list_distinct(Arena *arena, NeededFiles files) {
    tracking.items = ARENA_NEW(arena, TrackedFile, files.count);
    arena_defer(arena, 1, end_tracking);
    for (int i = 0; i < files.count; i++)
        tracking.items[i] = (TrackedFile){files.items[i], files.items[i].status};
    qsort(tracking.items, (size_t)files.count, sizeof(TrackedFile), compare_files);
    for (int i = 0; i < files.count; i++)
        if (tracking.count == 0 ||
            compare_files(&tracking.items[i], &tracking.items[tracking.count - 1]) != 0)
            tracking.items[tracking.count++] = tracking.items[i];
}

Status changes_begin(Arena *arena, NeededFiles files, Error *error) {
    list_distinct(arena, files);
    int64_t whole = WHOLE_BLOCKS;
    int64_t sampled = SAMPLED_BLOCKS;
    int notified = 0;
    for (TrackedFile *tracked = tracking.items; tracked < tracking.items + tracking.count;
         tracked++) {
        int64_t blocks = divide_up(tracked->file.status.st_size, CHECKSUM_BLOCK_BYTES);
        if (blocks <= whole) {
            whole -= blocks;
            tracked->coverage = COVERAGE_WHOLE;
        } else if ((sampled -= SAMPLES_PER_FILE) >= 0) {
            tracked->coverage = COVERAGE_SAMPLES;
        }
        if (tracked->coverage != COVERAGE_WHOLE && notified++ < MAX_NOTIFIED)
            notify_of_writes(tracked);
        if (tracked->coverage == COVERAGE_NONE)
            continue;
        TRY(sum(tracked, tracked->coverage, &tracked->checksum, &tracked->accepted, error));
        if (system_file_changed(&tracked->file.status, &tracked->accepted))
            return changed(tracked->file.path, error);
    }
    return STATUS_OK;
}

void changes_stop(void) {
    for (int i = 0; i < tracking.count; i++)
        if (tracking.items[i].notifier > 0)
            inotify_rm_watch(tracking.inotify, tracking.items[i].notifier);
}

// The kernel grants a read lease only if nobody has the file open for writing, or so mapped. It
// may also refuse for other reasons. A writer who comes meanwhile raises a signal that is ignored.
static bool surely_has_no_writer(const char *path) {
    SCOPED_DESCRIPTOR int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return descriptor >= 0 && fcntl(descriptor, F_SETSIG, SIGURG) == 0 &&
           fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0;
}

// For a file whose checksum does not cover it all, and whose ctime has moved. That counts
// as a write unless something else explains it, since inotify reports no write from another host
// or through a memory map.
static bool is_rewritten(const TrackedFile *tracked, const struct stat *now) {
    const struct stat *then = &tracked->accepted;
    bool is_remounted = now->st_dev != then->st_dev;
    read_notifications();
    if ((now->st_ino != then->st_ino && !is_remounted) || (tracked->events & IN_MODIFY))
        return true;
    if (is_remounted || now->st_mode != then->st_mode || now->st_nlink != then->st_nlink ||
        now->st_uid != then->st_uid || now->st_gid != then->st_gid)
        return false;
    bool has_new_atime = !system_same_time(now->st_atim, then->st_atim);
    if (!(tracked->events & IN_ATTRIB))
        return !has_new_atime;
    // This host has set both times, or a mode or group that the file had already.
    if (tracked->events & IN_CLOSE_WRITE)
        return true;
    bool was_atime_set =
        has_new_atime && system_nanoseconds(now->st_atim) < system_nanoseconds(now->st_ctim);
    return !was_atime_set && !surely_has_no_writer(tracked->file.path);
}

// Whether only this host can write the file.
static bool is_local(const char *path) {
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC,      XFS_MAGIC,
                                     BTRFS_SUPER_MAGIC,     TMPFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC, ZFS_MAGIC};
    struct statfs system;
    bool is_known = statfs(path, &system) == 0;
    for (size_t i = 0; is_known && i < COUNT_OF(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

// To restore the mtime after a mapped write, a program must set attributes, and it has either
// closed the file or still has it.
static bool may_hide_write(const TrackedFile *tracked, const struct stat *now) {
    if (system_same_time(now->st_ctim, tracked->accepted.st_ctim))
        return false;
    return tracked->notifier <= 0 || !is_local(tracked->file.path) ||
           ((tracked->events & IN_ATTRIB) &&
            ((tracked->events & IN_CLOSE_WRITE) || !surely_has_no_writer(tracked->file.path)));
}

static bool has_size_and_time(const struct stat *then, const struct stat *now) {
    return now->st_size == then->st_size && system_same_time(now->st_mtim, then->st_mtim);
}

static Status check_contents(TrackedFile *tracked, const struct stat *now, Error *error) {
    if (!system_file_changed(&tracked->accepted, now))
        return STATUS_OK;
    if (tracked->coverage != COVERAGE_WHOLE && is_rewritten(tracked, now))
        return changed(tracked->file.path, error);
    uint64_t checksum = tracked->checksum;
    struct stat after = *now;
    if (tracked->coverage != COVERAGE_NONE)
        TRY(sum(tracked, tracked->coverage, &checksum, &after, error));
    if (checksum != tracked->checksum || !has_size_and_time(now, &after))
        return changed(tracked->file.path, error);
    tracked->is_in_doubt |= tracked->coverage != COVERAGE_WHOLE && may_hide_write(tracked, now);
    tracked->accepted = *now;
    tracked->events &= IN_MODIFY;
    return STATUS_OK;
}

Status changes_check(NeededFile file, bool is_being_read, Error *error) {
    // Only an open makes NFS ask its server.
    int descriptor = open(file.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat now;
    bool is_there = (descriptor >= 0 && fstat(descriptor, &now) == 0) || stat(file.path, &now) == 0;
    system_close(&descriptor);
    if (!is_there || !has_size_and_time(&file.status, &now))
        return changed(file.path, error);
    if (!system_file_changed(&file.status, &now))
        return STATUS_OK;
    TrackedFile *tracked = find(file);
    if (!tracked)
        return changed(file.path, error);
    SCOPED_LOCK(&tracking.lock);
    // Of several paths to one file, it may be just this one that leads elsewhere now.
    tracked->file.path = file.path;
    TRY(check_contents(tracked, &now, error));
    if (is_being_read && tracked->is_in_doubt)
        return error_set(
            error, STATUS_INVALID,
            "%s may have changed while it was read: its group, mode, links or times "
            "were set, which could hide a write; run again, or use --checkpoint, which "
            "compares all its bytes",
            file.path);
    return STATUS_OK;
}

Status changes_checksum(NeededFile file, uint64_t *checksum, Error *error) {
    TrackedFile *tracked = find(file);
    if (!tracked)
        return error_set(error, STATUS_MACHINE, "%s is not among the job's files", file.path);
    if (tracked->coverage != COVERAGE_WHOLE) {
        TRY(sum(tracked, COVERAGE_WHOLE, checksum, &(struct stat){0}, error));
        TRY(changes_check(file, false, error));
        tracked->coverage = COVERAGE_WHOLE;
        tracked->is_in_doubt = false;
        tracked->checksum = *checksum;
    }
    *checksum = tracked->checksum;
    return STATUS_OK;
}
